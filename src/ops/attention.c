#include "ops/attention.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/fused.h"
#include "tensor/attention_kernels.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <math.h>
#include <reel/activation.h>
#include <reel/create.h>
#include <reel/index.h>
#include <reel/linear.h>
#include <reel/reduce.h>
#include <reel/shape.h>
#include <reel/tensor.h>

enum {
    QUERY = ATTENTION_QUERY,
    KEY = ATTENTION_KEY,
    VALUE = ATTENTION_VALUE,
    BIAS = ATTENTION_BIAS,
    MASK = ATTENTION_MASK,
    PADDING = ATTENTION_PADDING
};

static int64_t rows_of(const reel_shape *shape) {
    return shape->size[shape->rank - 2];
}

static int64_t columns_of(const reel_shape *shape) {
    return shape->size[shape->rank - 1];
}

// `shape` with other matrices.
static reel_shape with_matrices(reel_shape shape, int64_t rows, int64_t columns) {
    shape.size[shape.rank - 2] = rows;
    shape.size[shape.rank - 1] = columns;
    return shape;
}

// ---- Checks

reel_status check_attention_dropout(double rate) {
    if (rate >= 0 && rate <= 1) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the dropout rate must be from 0 to 1, not %g", rate);
}

static reel_status find_weights(const Operand *operands, reel_shape *weights) {
    const reel_shape *query = &operands[QUERY].array.shape, *key = &operands[KEY].array.shape;
    const reel_shape *value = &operands[VALUE].array.shape;
    const char *fault = NULL;
    if (query->rank < 2 || key->rank < 2 || value->rank < 2)
        fault = "each must be [..., length, features]";
    else if (columns_of(query) != columns_of(key))
        fault = "the query and the key must have the same features";
    else if (columns_of(query) == 0)
        fault = "the query and the key have no features";
    else if (rows_of(key) != rows_of(value))
        fault = "the key and the value must have the same length";
    *weights = REEL_SHAPE(1, 1);
    for (int i = QUERY; i <= VALUE && !fault; i++) {
        const reel_shape leading = with_matrices(operands[i].array.shape, 1, 1);
        if (!broadcast_shapes(weights, &leading, weights))
            fault = "the leading axes do not broadcast together";
    }
    if (fault)
        return fail(REEL_ERROR_SHAPE, "query %s, key %s and value %s: %s", SHAPE_TEXT(query),
                    SHAPE_TEXT(key), SHAPE_TEXT(value), fault);
    *weights = with_matrices(*weights, rows_of(query), rows_of(key));
    return check_shape(weights);
}

static bool broadcasts_to(const reel_shape *shape, const reel_shape *target) {
    reel_shape joint;
    return broadcast_shapes(shape, target, &joint) && shape_equal(&joint, target);
}

static reel_status check_masks(Attention *attention, const Operand *operands) {
    const reel_shape *weights = &attention->weights, *padding = &operands[PADDING].array.shape;
    for (int i = BIAS; i <= MASK; i++) {
        const Array *array = &operands[i].array;
        if (array->storage && !broadcasts_to(&array->shape, weights))
            return fail(REEL_ERROR_SHAPE,
                        "the %s %s does not broadcast to the weights, [..., queries, keys] = %s",
                        i == BIAS ? "bias" : "mask", SHAPE_TEXT(&array->shape),
                        SHAPE_TEXT(weights));
    }
    if (!operands[PADDING].array.storage) return REEL_OK;
    const bool batched = padding->rank == 2 && weights->rank > 2;
    if (!(batched || padding->rank == 1) || columns_of(padding) != columns_of(weights) ||
        (batched && padding->size[0] != weights->size[0]))
        return fail(REEL_ERROR_SHAPE,
                    "the padding must be [batch, keys] or [keys], but is %s for the weights %s",
                    SHAPE_TEXT(padding), SHAPE_TEXT(weights));
    attention->padding = (reel_shape){weights->rank};
    for (int axis = 0; axis < weights->rank; axis++) {
        const bool given = axis == weights->rank - 1 || (axis == 0 && batched);
        attention->padding.size[axis] = given ? weights->size[axis] : 1;
    }
    return REEL_OK;
}

static reel_status settle(Call *call, Attention *attention) {
    reel_attention_config *config = &attention->config;
    TRY(CHECK_RESERVED(config));
    TRY(check_attention_dropout(config->dropout));
    if (!isfinite(config->scale))
        return fail(REEL_ERROR_ARGUMENT, "the scale is %g", config->scale);
    TRY(find_weights(call->operands, &attention->weights));
    TRY(check_masks(attention, call->operands));
    if (config->scale == 0)
        config->scale = 1 / sqrt((double)columns_of(&call->operands[QUERY].array.shape));
    if (tape_settings(call->tape)->dropout == REEL_OFF) config->dropout = 0;
    if (config->dropout == 0) return REEL_OK;
    return tape_random_key(call->tape, config->name, &attention->random);
}

// ---- The kernels' arguments

static bool has_dense_rows(const Array *array) {
    return columns_of(&array->shape) <= 1 || array->stride[array->shape.rank - 1] == 1;
}

// For something with the weights' leading axes and dense rows: the model's layout, if it can be.
static Layout layout_after(const Array *model, const reel_shape *weights) {
    const Layout layout = layout_of(model);
    const int last = weights->rank - 1;
    const bool fits = model->shape.rank == weights->rank && layout.axis[last] == last;
    return fits && !array_may_overlap(model) ? layout : layout_row_major();
}

// `shape` is what the array broadcasts to.
static Matrices matrices_of(const Array *array, const reel_shape *shape) {
    if (!array || !array->storage) return (Matrices){0};
    const Array view = broadcast_view(array, shape);
    const int leading = shape->rank - 2;
    Matrices matrices = {array_buffer(array), .row = view.stride[leading],
                         .column = view.stride[leading + 1]};
    for (int axis = 0; axis < leading; axis++) matrices.leading[axis] = view.stride[axis];
    return matrices;
}

// The shape of an array of sequences, with the weights' leading axes.
static reel_shape repeated(const Attention *attention, const Array *array) {
    return with_matrices(attention->weights, rows_of(&array->shape), columns_of(&array->shape));
}

static Matrices sequences_of(const Attention *attention, const Array *array) {
    const reel_shape shape = repeated(attention, array);
    return matrices_of(array, &shape);
}

static AttentionArguments arguments_for(const Attention *attention, const Array *const *in,
                                        const Array *out, const Array *statistics) {
    const reel_shape *weights = &attention->weights;
    Array padding = {0};
    if (in[PADDING] && in[PADDING]->storage)
        array_view_as(in[PADDING], &attention->padding, &padding);
    reel_shape leading = *weights;
    leading.rank -= 2;
    return (AttentionArguments){.dtype = out->dtype,
                                .leading = leading,
                                .items = shape_count(&leading),
                                .queries = rows_of(weights),
                                .keys = columns_of(weights),
                                .features = columns_of(&in[QUERY]->shape),
                                .outputs = columns_of(&out->shape),
                                .causal = attention->config.causal,
                                .scale = attention->config.scale,
                                .dropout = attention->config.dropout,
                                .random = attention->random,
                                .query = sequences_of(attention, in[QUERY]),
                                .key = sequences_of(attention, in[KEY]),
                                .value = sequences_of(attention, in[VALUE]),
                                .out = sequences_of(attention, out),
                                .mask = matrices_of(in[MASK], weights),
                                .padding = matrices_of(&padding, weights),
                                .bias = matrices_of(in[BIAS], weights),
                                .statistics = array_buffer(statistics)};
}

static bool is_empty(const Attention *attention, const Array *out) {
    return array_count(out) == 0 || columns_of(&attention->weights) == 0;
}

static reel_status attention_forward(Call *call) {
    Attention *attention = call->attributes;
    Context *context = call->context;
    TRY(settle(call, attention));
    const Array *in[ATTENTION_OPERANDS];
    for (size_t i = 0; i < ATTENTION_OPERANDS; i++) {
        in[i] = &call->operands[i].array;
        call->operands[i].keep = true;
        if (i <= VALUE && !has_dense_rows(in[i])) TRY(call_densify(call, i, layout_row_major()));
    }
    call->keep_output = true;
    const reel_shape *weights = &attention->weights;
    const reel_shape out = with_matrices(*weights, rows_of(weights), columns_of(&in[VALUE]->shape));
    const reel_shape statistics = with_matrices(*weights, rows_of(weights), 2);
    TRY(call_output(call, &out, layout_after(in[QUERY], weights)));
    if (is_empty(attention, &call->output)) return array_fill(context, &call->output, (Scalar){0});
    TRY(array_new(context, &statistics, dtype_wide(call->dtype), layout_row_major(),
                  &call->extras[0]));
    const AttentionArguments arguments = arguments_for(attention, in, &call->output, call->extras);
    return context->backend->attention->forward(context, &arguments);
}

// ---- Backward

// Fills in `made`, by operand, with the weights' leading axes.
static reel_status fused_gradients(Backward *pass, const Array *g, Array *made) {
    const Attention *attention = pass->attributes;
    const Array *in[ATTENTION_OPERANDS];
    for (int i = 0; i < ATTENTION_OPERANDS; i++) in[i] = backward_array(pass->operands[i].value);
    for (int i = QUERY; i <= VALUE; i++) {
        const reel_shape shape = repeated(attention, in[i]);
        TRY((is_empty(attention, g) ? array_zeros : array_new)(
            pass->context, &shape, g->dtype, layout_after(in[i], &shape), &made[i]));
    }
    if (pass->operands[BIAS].needed) // only if there is nothing to compute
        TRY(array_zeros(pass->context, &in[BIAS]->shape, in[BIAS]->dtype, layout_row_major(),
                        &made[BIAS]));
    if (is_empty(attention, g)) return REEL_OK;
    const AttentionArguments arguments =
        arguments_for(attention, in, backward_array(pass->output), backward_array(pass->extras[0]));
    const AttentionGradients gradients = {
        sequences_of(attention, g), sequences_of(attention, &made[QUERY]),
        sequences_of(attention, &made[KEY]), sequences_of(attention, &made[VALUE])};
    return pass->context->backend->attention->backward(pass->context, &arguments, &gradients);
}

static reel_status fused_backward(Backward *pass) {
    const Array *given = backward_array(pass->gradient);
    Array g, made[BIAS + 1] = {{0}};
    if (has_dense_rows(given))
        g = array_retain(given);
    else
        TRY(array_clone(pass->context, given, given->dtype, layout_row_major(), &g));
    const reel_status status = fused_gradients(pass, &g, made);
    array_release(&g);
    return backward_results(pass, status, made, REEL_COUNT(made));
}

// All the weights, before dropout, from a query and a key in the wide dtype.
static reel_tensor composed_weights(const Backward *pass, reel_tensor query, reel_tensor key) {
    const Attention *attention = pass->attributes;
    const BackwardOperand *operands = pass->operands;
    const reel_tape tape = pass->tape;
    const reel_device device = pass->context->device;
    const reel_tensor zero = number_like(tape, query, 0);
    const reel_tensor hidden = reel_full_like(tape, zero, -INFINITY);
    reel_tensor scores = reel_matmul(tape, query, reel_transpose(tape, key, -1, -2));
    scores = reel_mul_scalar(tape, scores, attention->config.scale);
    if (operands[BIAS].value.id) scores = reel_add(tape, scores, operands[BIAS].value);
    if (operands[MASK].value.id) scores = reel_where(tape, operands[MASK].value, scores, hidden);
    if (operands[PADDING].value.id)
        scores = reel_where(tape, reel_reshape(tape, operands[PADDING].value, attention->padding),
                            hidden, scores);
    if (attention->config.causal) {
        const reel_tensor i =
            reel_arange(tape, 0, (double)rows_of(&attention->weights), 1, REEL_INT64, device);
        const reel_tensor j =
            reel_arange(tape, 0, (double)columns_of(&attention->weights), 1, REEL_INT64, device);
        const reel_tensor later =
            reel_compare(tape, j, REEL_GREATER, reel_reshape(tape, i, REEL_SHAPE(-1, 1)));
        scores = reel_where(tape, later, hidden, scores);
    }
    const reel_tensor blind = reel_compare_scalar(tape, reel_max(tape, scores, REEL_AXES(-1), true),
                                                  REEL_EQUAL, -INFINITY);
    return reel_where(tape, blind, zero,
                      reel_softmax(tape, reel_where(tape, blind, zero, scores), -1));
}

// What the forward pass's dropout multiplied each weight by.
static reel_tensor dropout_factors(Backward *pass, reel_dtype dtype) {
    const Attention *attention = pass->attributes;
    Context *context = pass->context;
    Array factors = {0};
    reel_status status =
        array_new(context, &attention->weights, dtype, layout_row_major(), &factors);
    if (!status) status = array_fill(context, &factors, (Scalar){.real = 1});
    if (!status) {
        const Loop loop = LOOP_OVER(&factors, &factors, &factors);
        status = context->backend->dropout(context, &loop, dtype, attention->random,
                                           attention->config.dropout, array_buffer(&factors),
                                           array_buffer(&factors));
    }
    return backward_result(pass, status, &factors);
}

static void composed_backward(Backward *pass) {
    const Attention *attention = pass->attributes;
    BackwardOperand *operands = pass->operands;
    const reel_tape tape = pass->tape;
    const reel_dtype wide = dtype_wide(reel_tensor_dtype(pass->gradient));
    const reel_tensor g = reel_cast(tape, pass->gradient, wide);
    reel_tensor in[VALUE + 1];
    for (int i = QUERY; i <= VALUE; i++) in[i] = reel_cast(tape, operands[i].value, wide);
    const reel_tensor weights = composed_weights(pass, in[QUERY], in[KEY]);
    reel_tensor kept = weights;
    if (attention->config.dropout > 0) kept = reel_mul(tape, weights, dropout_factors(pass, wide));
    operands[VALUE].gradient = reel_matmul(tape, reel_transpose(tape, kept, -1, -2), g);

    const reel_tensor products =
        reel_mul(tape, kept, reel_matmul(tape, g, reel_transpose(tape, in[VALUE], -1, -2)));
    const reel_tensor total = reel_sum(tape, products, REEL_AXES(-1), true);
    operands[BIAS].gradient = reel_sub(tape, products, reel_mul(tape, weights, total));
    const reel_tensor scores =
        reel_mul_scalar(tape, operands[BIAS].gradient, attention->config.scale);
    operands[QUERY].gradient = reel_matmul(tape, scores, in[KEY]);
    operands[KEY].gradient = reel_matmul(tape, reel_transpose(tape, scores, -1, -2), in[QUERY]);
}

static reel_status attention_backward(Backward *pass) {
    BackwardOperand *operands = pass->operands;
    if ((pass->recorded || operands[BIAS].needed) &&
        !is_empty(pass->attributes, backward_array(pass->gradient)))
        composed_backward(pass);
    else
        TRY(fused_backward(pass));
    for (int i = QUERY; i <= BIAS; i++) {
        if (operands[i].needed)
            operands[i].gradient =
                sum_to_shape(pass->tape, operands[i].gradient, &operands[i].shape);
    }
    return REEL_OK;
}

reel_tensor reel_attention(reel_tape tape, reel_tensor query, reel_tensor key, reel_tensor value,
                           const reel_attention_config *config) {
    static const Operation operation = {
        .name = "attention",
        .operands = {[QUERY] = {"the query", OPERAND_FLOAT},
                     [KEY] = {"the key", OPERAND_FLOAT},
                     [VALUE] = {"the value", OPERAND_FLOAT},
                     [BIAS] = {"the bias", OPERAND_WIDE, true},
                     [MASK] = {"the mask", OPERAND_BOOL, true},
                     [PADDING] = {"the padding", OPERAND_BOOL, true}},
        .precision = PRECISION_LOW,
        .attribute_bytes = sizeof(Attention),
        .forward = attention_forward,
        .backward = attention_backward};
    Attention attention = {0};
    if (config) attention.config = *config;
    return RUN(tape, &operation, &attention, query, key, value, attention.config.bias,
               attention.config.mask, attention.config.padding);
}
