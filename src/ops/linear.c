// Matrix products.
#include "ops/linear.h"

#include "ops/activation.h"
#include "ops/broadcast.h"
#include "ops/channels.h"
#include "ops/reduce.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/linear.h>
#include <reel/shape.h>

// Whether an array [batch, rows, columns] is laid out as a product's kernel needs.
static bool matrix_strides(const Array *array, MatrixStrides *strides) {
    const int64_t rows = array->shape.size[1], columns = array->shape.size[2];
    const int64_t batch = array->shape.size[0] == 1 ? 0 : array->stride[0];
    const int64_t row = array->stride[1], column = array->stride[2];
    if ((column == 1 || columns == 1) && (rows == 1 || row >= columns))
        *strides = (MatrixStrides){batch, rows == 1 ? columns : row, 1};
    else if ((row == 1 || rows == 1) && (columns == 1 || column >= rows))
        *strides = (MatrixStrides){batch, 1, columns == 1 ? rows : column};
    else
        return false;
    return true;
}

// `array`'s elements as [batch, rows, columns]: a view if the kernel can take one, or else a copy.
static reel_status as_matrices(Context *context, const Array *array, const reel_shape *shape,
                               Array *matrices, MatrixStrides *strides) {
    Array view;
    if (array_view_as(array, shape, &view) && matrix_strides(&view, strides)) {
        *matrices = array_retain(&view);
        return REEL_OK;
    }
    TRY(array_clone(context, array, array->dtype, layout_row_major(), matrices));
    array_view_as(matrices, shape, matrices);
    matrix_strides(matrices, strides);
    return REEL_OK;
}

// Fills the call's output. `product` comes with its sizes and epilogue; a and b have its elements
// in order.
static reel_status multiply(Call *call, const Array *a, const Array *b, const Array *bias,
                            MatmulArguments *product) {
    Context *context = call->context;
    MatmulGeometry *sizes = &product->geometry;
    const Array *out = &call->output;
    if (array_count(out) == 0) return REEL_OK;
    if (sizes->k == 0) {
        TRY(bias && bias->storage ? array_copy(context, out, bias)
                                  : array_fill(context, out, (Scalar){0}));
        return array_apply(context, product->epilogue.activation, out, out);
    }
    Array left, right = {0};
    TRY(as_matrices(context, a, &REEL_SHAPE(sizes->batch, sizes->m, sizes->k), &left, &sizes->a));
    reel_status status =
        as_matrices(context, b, &REEL_SHAPE(sizes->batch, sizes->k, sizes->n), &right, &sizes->b);
    if (!status) {
        if (right.storage != b->storage) product->b_version = 0;
        product->dtype = call->dtype;
        product->a = array_buffer(&left);
        product->b = array_buffer(&right);
        product->out = array_buffer(out);
        product->epilogue.bias = array_buffer(bias);
        status = context->backend->matmul(context, product);
    }
    array_release(&left);
    array_release(&right);
    return status;
}

static int64_t last_size(const reel_shape *shape) {
    return shape->size[shape->rank - 1];
}

// The number of rows when every axis but the last is merged.
static int64_t leading_count(reel_shape shape) {
    shape.rank--;
    return shape_count(&shape);
}

static reel_tensor as_rows(reel_tape tape, reel_tensor x, const reel_shape *shape) {
    if (shape->rank == 2) return x;
    return reel_reshape(tape, x, REEL_SHAPE(leading_count(*shape), last_size(shape)));
}

// ---- matmul

// The shapes of the operands and the output, with vectors made matrices.
typedef struct {
    reel_shape a, b, out;
} Matmul;

static reel_status matmul_shapes(const reel_shape *a, const reel_shape *b, Matmul *shapes) {
    if (a->rank == 0 || b->rank == 0)
        return fail(REEL_ERROR_SHAPE, "%s by %s: a scalar is no matrix, so use reel_mul",
                    SHAPE_TEXT(a), SHAPE_TEXT(b));
    shapes->a = a->rank == 1 ? REEL_SHAPE(1, a->size[0]) : *a;
    shapes->b = b->rank == 1 ? REEL_SHAPE(b->size[0], 1) : *b;
    reel_shape a_batch = shapes->a, b_batch = shapes->b;
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    const int64_t rows = b_batch.size[b_batch.rank];
    if (last_size(a) != rows)
        return fail(REEL_ERROR_SHAPE, "%s has %" PRId64 " columns, but %s has %" PRId64 " rows",
                    SHAPE_TEXT(a), last_size(a), SHAPE_TEXT(b), rows);
    if (!broadcast_shapes(&a_batch, &b_batch, &shapes->out))
        return fail(REEL_ERROR_SHAPE, "the leading axes of %s and %s do not broadcast together",
                    SHAPE_TEXT(a), SHAPE_TEXT(b));
    shapes->out.size[shapes->out.rank++] = a_batch.size[a_batch.rank];
    shapes->out.size[shapes->out.rank++] = last_size(&shapes->b);
    return REEL_OK;
}

// A borrowed view of an operand with a matrix for each of the output's.
static reel_status repeat_matrices(const Array *array, const reel_shape *out, Array *view) {
    reel_shape shape = *out;
    for (int back = 1; back <= 2; back++)
        shape.size[shape.rank - back] = array->shape.size[array->shape.rank - back];
    TRY(check_shape(&shape));
    *view = broadcast_view(array, &shape);
    return REEL_OK;
}

static reel_status matmul_forward(Call *call) {
    Matmul *shapes = call->attributes;
    Operand *first = &call->operands[0], *second = &call->operands[1];
    TRY(matmul_shapes(&first->array.shape, &second->array.shape, shapes));
    first->keep = second->needs_gradient;
    second->keep = first->needs_gradient;

    reel_shape shape = shapes->out;
    const int64_t m = shape.size[shape.rank - 2], n = last_size(&shape);
    shape.size[--shape.rank] = 0;
    shape.size[--shape.rank] = 0;
    if (first->array.shape.rank > 1) shape.size[shape.rank++] = m;
    if (second->array.shape.rank > 1) shape.size[shape.rank++] = n;
    TRY(call_output(call, &shape, layout_row_major()));
    if (array_count(&call->output) == 0) return REEL_OK;

    Array a, b;
    array_view_as(&first->array, &shapes->a, &a);
    array_view_as(&second->array, &shapes->b, &b);
    MatmulArguments product = {.geometry = {1, leading_count(shapes->out), n, last_size(&a.shape)},
                               .b_version = second->weight_version};
    if (b.shape.rank > 2) { // otherwise all of a's rows make one product
        product.geometry.batch = product.geometry.m / m;
        product.geometry.m = m;
        TRY(repeat_matrices(&a, &shapes->out, &a));
        TRY(repeat_matrices(&b, &shapes->out, &b));
    }
    return multiply(call, &a, &b, NULL, &product);
}

static reel_tensor transposed(reel_tape tape, reel_tensor x) {
    return reel_transpose(tape, x, -1, -2);
}

static reel_status matmul_backward(Backward *pass) {
    const Matmul *shapes = pass->attributes;
    const reel_tape tape = pass->tape;
    BackwardOperand *a = &pass->operands[0], *b = &pass->operands[1];
    reel_tensor g = reel_reshape(tape, pass->gradient, shapes->out);
    if (a->needed) {
        const reel_tensor right = reel_reshape(tape, b->value, shapes->b);
        const reel_tensor full = reel_matmul(tape, g, transposed(tape, right));
        a->gradient = reel_reshape(tape, sum_to_shape(tape, full, &shapes->a), a->shape);
    }
    if (b->needed) {
        reel_tensor left = reel_reshape(tape, a->value, shapes->a);
        if (shapes->b.rank == 2) {
            left = as_rows(tape, left, &shapes->a);
            g = as_rows(tape, g, &shapes->out);
        }
        const reel_tensor full = reel_matmul(tape, transposed(tape, left), g);
        b->gradient = reel_reshape(tape, sum_to_shape(tape, full, &shapes->b), b->shape);
    }
    return REEL_OK;
}

reel_tensor reel_matmul(reel_tape tape, reel_tensor a, reel_tensor b) {
    static const Operation matmul = {
        .name = "matmul",
        .operands = {{"the first operand", OPERAND_FLOAT}, {"the second operand", OPERAND_FLOAT}},
        .precision = PRECISION_LOW,
        .attribute_bytes = sizeof(Matmul),
        .forward = matmul_forward,
        .backward = matmul_backward};
    return RUN(tape, &matmul, &(Matmul){0}, a, b);
}

// ---- dense

enum { X, WEIGHT, BIAS };

static reel_status check_dense(const reel_shape *x, const reel_shape *weight, const Array *bias) {
    if (weight->rank != 2)
        return fail(REEL_ERROR_SHAPE, "the weight must be [outputs, inputs], not %s",
                    SHAPE_TEXT(weight));
    if (x->rank == 0) return fail(REEL_ERROR_SHAPE, "the input is a scalar, with no features");
    if (last_size(x) != weight->size[1])
        return fail(REEL_ERROR_SHAPE,
                    "input %s has %" PRId64 " features, but the weight %s takes %" PRId64,
                    SHAPE_TEXT(x), last_size(x), SHAPE_TEXT(weight), weight->size[1]);
    return check_per_channel(bias, "the bias", weight->size[0]);
}

static reel_status dense_forward(Call *call) {
    Dense *dense = call->attributes;
    Operand *x = &call->operands[X], *weight = &call->operands[WEIGHT];
    const Array *bias = &call->operands[BIAS].array;
    TRY(CHECK_RESERVED(&dense->config));
    TRY(activation_from(dense->config.activation, &dense->activation));
    TRY(check_dense(&x->array.shape, &weight->array.shape, bias));
    x->keep = weight->needs_gradient;
    weight->keep = x->needs_gradient;
    call->keep_output = dense->activation.kind != REEL_IDENTITY;

    const int64_t outputs = weight->array.shape.size[0], inputs = weight->array.shape.size[1];
    dense->out = x->array.shape;
    dense->out.size[dense->out.rank - 1] = outputs;
    TRY(call_densify(call, BIAS, layout_row_major()));
    TRY(call_output(call, &dense->out, layout_row_major()));
    Array turned = weight->array;
    turned.shape = REEL_SHAPE(inputs, outputs);
    turned.stride[0] = weight->array.stride[1];
    turned.stride[1] = weight->array.stride[0];
    MatmulArguments product = {.geometry = {1, leading_count(dense->out), outputs, inputs},
                               .b_version = weight->weight_version,
                               .epilogue.activation = dense->activation};
    return multiply(call, &x->array, &turned, bias, &product);
}

static reel_status dense_backward(Backward *pass) {
    const Dense *dense = pass->attributes;
    const reel_tape tape = pass->tape;
    BackwardOperand *x = &pass->operands[X], *weight = &pass->operands[WEIGHT];
    const reel_tensor g = activation_gradient(pass, dense->activation, pass->output);
    const reel_tensor rows = as_rows(tape, g, &dense->out);
    if (pass->operands[BIAS].needed)
        pass->operands[BIAS].gradient = sum_wide(tape, rows, REEL_AXES(0));
    if (weight->needed)
        weight->gradient =
            reel_matmul(tape, transposed(tape, rows), as_rows(tape, x->value, &x->shape));
    if (x->needed) x->gradient = reel_matmul(tape, g, weight->value);
    return REEL_OK;
}

reel_tensor reel_dense(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                       const reel_dense_config *config) {
    static const Operation operation = {.name = "dense",
                                        .operands = {[X] = {"the input", OPERAND_FLOAT},
                                                     [WEIGHT] = {"the weight", OPERAND_FLOAT},
                                                     [BIAS] = {"the bias", OPERAND_WIDE, true}},
                                        .precision = PRECISION_LOW,
                                        .attribute_bytes = sizeof(Dense),
                                        .forward = dense_forward,
                                        .backward = dense_backward};
    Dense dense = {0};
    if (config) dense.config = *config;
    return operation_run_activated(tape, __func__, &operation, &dense, &dense.config.activation,
                                   OPERANDS(x, weight, bias));
}
