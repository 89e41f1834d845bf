// Constants, random numbers and dropout.
#include "autograd/operation.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/create.h>

typedef struct {
    reel_shape shape;
    reel_dtype dtype;
    reel_device device;
} Blank;

static reel_status check_blank(Call *call, const Blank *blank) {
    TRY(check_shape(&blank->shape));
    TRY(check_dtype(blank->dtype));
    call->dtype = blank->dtype;
    return call_use_device(call, blank->device);
}

typedef struct {
    Blank blank;
    const void *data;
    size_t bytes;
} Constant;

static reel_status constant_forward(Call *call) {
    const Constant *constant = call->attributes;
    const Blank *blank = &constant->blank;
    TRY(check_blank(call, blank));
    TRY(check_host_data(constant->data, constant->bytes, &blank->shape, blank->dtype));
    TRY(call_output(call, &blank->shape, layout_row_major()));
    return array_upload(call->context, &call->output, constant->data);
}

reel_tensor reel_constant(reel_tape tape, const void *data, size_t bytes, reel_shape shape,
                          reel_dtype dtype, reel_device device) {
    static const Operation constant = {.name = "constant", .forward = constant_forward};
    return operation_run(tape, __func__, &constant,
                         &(Constant){{shape, dtype, device}, data, bytes}, NULL, 0);
}

typedef struct {
    double value;
    Blank blank; // unless there is an operand to take after
} Full;

static reel_status full_forward(Call *call) {
    const Full *full = call->attributes;
    const Array *like = call->count ? &call->operands[0].array : NULL;
    if (!like) TRY(check_blank(call, &full->blank));
    Scalar value;
    TRY(scalar_from(full->value, call->dtype, &value));
    TRY(like ? call_output(call, &like->shape, layout_of(like))
             : call_output(call, &full->blank.shape, layout_row_major()));
    return array_fill(call->context, &call->output, value);
}

reel_tensor reel_full(reel_tape tape, reel_shape shape, double value, reel_dtype dtype,
                      reel_device device) {
    static const Operation full = {.name = "full", .forward = full_forward};
    return operation_run(tape, __func__, &full, &(Full){value, {shape, dtype, device}}, NULL, 0);
}

reel_tensor reel_full_like(reel_tape tape, reel_tensor like, double value) {
    static const Operation full = {.name = "full",
                                   .operands = {{"the tensor to take after", OPERAND_ANY}},
                                   .precision = PRECISION_MOVE,
                                   .forward = full_forward};
    return RUN(tape, &full, &(Full){value}, like);
}

typedef struct {
    RandomKind kind;
    const char *name;
    Blank blank;
    int64_t limit;
} Draw;

// 16-bit numbers are drawn as float32. Uniform ones shrink first, so that none rounds up to 1.
static reel_status narrow(Call *call, RandomKind kind, const Array *drawn) {
    const double largest_below_one = call->dtype == REEL_BFLOAT16 ? 1 - 0x1p-8 : 1 - 0x1p-11;
    if (kind == RANDOM_UNIFORM)
        TRY(array_combine(call->context, BINARY_MUL, drawn, drawn, NULL, largest_below_one));
    return array_clone(call->context, drawn, call->dtype, layout_row_major(), &call->output);
}

static reel_status random_forward(Call *call) {
    const Draw *draw = call->attributes;
    TRY(check_blank(call, &draw->blank));
    if (draw->kind == RANDOM_INTEGER && draw->limit < 1)
        return fail(REEL_ERROR_ARGUMENT, "the limit must be positive, not %" PRId64, draw->limit);
    if (draw->kind != RANDOM_INTEGER && !dtype_is_float(call->dtype))
        return fail(REEL_ERROR_DTYPE, "the dtype must be floating, not %s",
                    reel_dtype_name(call->dtype));
    Context *context = call->context;
    Array *drawn = dtype_is_half(call->dtype) ? &call->extras[0] : &call->output;
    RandomKey key;
    TRY(array_new(context, &draw->blank.shape, dtype_wide(call->dtype), layout_row_major(), drawn));
    TRY(tape_random_key(call->tape, draw->name, &key));
    if (array_count(drawn))
        TRY(context->backend->random(context, drawn->dtype, draw->kind, key, draw->limit,
                                     array_count(drawn), array_buffer(drawn)));
    return drawn == &call->output ? REEL_OK : narrow(call, draw->kind, drawn);
}

static const Operation random_draw = {.name = "random", .forward = random_forward};

reel_tensor reel_random_uniform(reel_tape tape, const char *name, reel_shape shape,
                                reel_dtype dtype, reel_device device) {
    Draw draw = {RANDOM_UNIFORM, name, {shape, dtype, device}};
    return operation_run(tape, __func__, &random_draw, &draw, NULL, 0);
}

reel_tensor reel_random_normal(reel_tape tape, const char *name, reel_shape shape, reel_dtype dtype,
                               reel_device device) {
    Draw draw = {RANDOM_NORMAL, name, {shape, dtype, device}};
    return operation_run(tape, __func__, &random_draw, &draw, NULL, 0);
}

reel_tensor reel_random_integers(reel_tape tape, const char *name, reel_shape shape, int64_t limit,
                                 reel_device device) {
    Draw draw = {RANDOM_INTEGER, name, {shape, REEL_INT64, device}, limit};
    return operation_run(tape, __func__, &random_draw, &draw, NULL, 0);
}

// The gradient is dropped out with the same key, so no mask is saved.
typedef struct {
    const char *name;
    double rate;
    bool keyed;
    RandomKey key;
} Dropout;

static reel_status dropout_forward(Call *call) {
    Dropout *dropout = call->attributes;
    const Array *x = &call->operands[0].array;
    if (!(dropout->rate >= 0 && dropout->rate <= 1))
        return fail(REEL_ERROR_ARGUMENT, "the rate must be from 0 to 1, not %g", dropout->rate);
    if (dropout->rate == 0 || tape_settings(call->tape)->dropout == REEL_OFF)
        return call_view(call, x);
    if (!dropout->keyed) TRY(tape_random_key(call->tape, dropout->name, &dropout->key));
    dropout->keyed = true;
    TRY(call_output(call, &x->shape, layout_of(x)));
    if (array_count(x) == 0) return REEL_OK;
    Array logical = *x;
    array_set_dense_strides(&logical, layout_row_major());
    const Loop loop = LOOP_OVER(&call->output, x, &logical);
    return call->context->backend->dropout(call->context, &loop, call->dtype, dropout->key,
                                           dropout->rate, array_buffer(&call->output),
                                           array_buffer(x));
}

static reel_status dropout_backward(Backward *pass);

static const Operation drop_out = {.name = "dropout",
                                   .operands = {{"the input", OPERAND_FLOAT}},
                                   .attribute_bytes = sizeof(Dropout),
                                   .forward = dropout_forward,
                                   .backward = dropout_backward};

static reel_status dropout_backward(Backward *pass) {
    Dropout dropout = *(const Dropout *)pass->attributes;
    pass->operands[0].gradient = RUN(pass->tape, &drop_out, &dropout, pass->gradient);
    return REEL_OK;
}

reel_tensor reel_dropout(reel_tape tape, const char *name, reel_tensor x, double rate) {
    return RUN(tape, &drop_out, (&(Dropout){name, rate}), x);
}
