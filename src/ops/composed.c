// Small layers' operations, made wholly of others.
#include "ops/channels.h"
#include "ops/reduce.h"

#include <inttypes.h>
#include <reel/arithmetic.h>
#include <reel/create.h>
#include <reel/linear.h>
#include <reel/shape.h>

static const reel_shape *shape_at(const Call *call, size_t operand) {
    return &call->operands[operand].array.shape;
}

// ---- PReLU

static reel_status check_slopes(const reel_shape *x, const reel_shape *slopes) {
    const int64_t channels = x->rank < 2 ? 1 : x->size[1];
    if (slopes->rank <= 1 && (shape_count(slopes) == 1 || shape_count(slopes) == channels))
        return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "the slopes are %s, but the input %s needs one, or one for each of its %" PRId64
                " channels",
                SHAPE_TEXT(slopes), SHAPE_TEXT(x), channels);
}

static reel_tensor compose_prelu(reel_tape tape, const Call *call) {
    if (check_slopes(shape_at(call, 0), shape_at(call, 1))) return REEL_NONE;
    const reel_tensor x = call->operands[0].handle, given = call->operands[1].handle;
    const reel_tensor slopes = shape_count(shape_at(call, 1)) == 1
                                   ? reel_reshape(tape, given, REEL_SCALAR)
                                   : along_channels(tape, given, shape_at(call, 0)->rank);
    return reel_where(tape, reel_compare_scalar(tape, x, REEL_GREATER, 0), x,
                      reel_mul(tape, x, slopes));
}

reel_tensor reel_prelu(reel_tape tape, reel_tensor x, reel_tensor slopes) {
    static const Operation prelu = {
        .name = "prelu",
        .operands = {{"the input", OPERAND_FLOAT}, {"the slopes", OPERAND_FLOAT}},
        .compose = compose_prelu};
    return RUN(tape, &prelu, NULL, x, slopes);
}

// ---- Channel dropout

typedef struct {
    const char *name;
    double rate;
} ChannelDropout;

static reel_tensor compose_channel_dropout(reel_tape tape, const Call *call) {
    const ChannelDropout *dropout = call->attributes;
    const reel_tensor x = call->operands[0].handle;
    reel_shape shape = *shape_at(call, 0);
    if (shape.rank < 2) {
        reel_fail(REEL_ERROR_SHAPE, "the input must be [batch, channels, ...], not %s",
                  SHAPE_TEXT(&shape));
        return REEL_NONE;
    }
    if (dropout->rate == 0 || tape_settings(call->tape)->dropout == REEL_OFF)
        return reel_dropout(tape, dropout->name, x, dropout->rate);
    for (int axis = 2; axis < shape.rank; axis++) shape.size[axis] = 1;
    const reel_tensor ones = reel_full(tape, shape, 1, call->dtype, call->context->device);
    return reel_mul(tape, x, reel_dropout(tape, dropout->name, ones, dropout->rate));
}

reel_tensor reel_channel_dropout(reel_tape tape, const char *name, reel_tensor x, double rate) {
    static const Operation channel_dropout = {.name = "channel_dropout",
                                              .operands = {{"the input", OPERAND_FLOAT}},
                                              .compose = compose_channel_dropout};
    return RUN(tape, &channel_dropout, (&(ChannelDropout){name, rate}), x);
}

// ---- Bilinear

enum { FIRST, SECOND, WEIGHT, BIAS };

static reel_status check_bilinear(const Call *call, const reel_dense_config *config) {
    TRY(CHECK_RESERVED(config));
    const reel_shape *a = shape_at(call, FIRST), *b = shape_at(call, SECOND);
    const reel_shape *weight = shape_at(call, WEIGHT);
    if (weight->rank != 3)
        return fail(REEL_ERROR_SHAPE, "the weight must be [out, m, n], not %s", SHAPE_TEXT(weight));
    reel_shape wanted = *a;
    if (a->rank) wanted.size[a->rank - 1] = weight->size[2];
    if (!a->rank || a->size[a->rank - 1] != weight->size[1] || !shape_equal(b, &wanted))
        return fail(REEL_ERROR_SHAPE,
                    "the inputs are %s and %s, but the weight %s takes [..., %" PRId64
                    "] and [..., %" PRId64 "], with the same leading axes",
                    SHAPE_TEXT(a), SHAPE_TEXT(b), SHAPE_TEXT(weight), weight->size[1],
                    weight->size[2]);
    return check_per_channel(&call->operands[BIAS].array, "the bias", weight->size[0]);
}

// One product takes b through every output's matrix, and a sum along m brings in a.
static reel_tensor compose_bilinear(reel_tape tape, const Call *call) {
    const reel_dense_config *config = call->attributes;
    if (check_bilinear(call, config)) return REEL_NONE;
    const Operand *in = call->operands;
    const int64_t *size = shape_at(call, WEIGHT)->size, outputs = size[0], m = size[1], n = size[2];
    reel_shape shape = *shape_at(call, FIRST);
    shape.size[shape.rank - 1] = 1;
    const int64_t rows = shape_count(&shape);
    shape.size[shape.rank - 1] = outputs;

    const reel_tensor stacked = reel_reshape(tape, in[WEIGHT].handle, REEL_SHAPE(outputs * m, n));
    reel_tensor y = reel_dense(tape, in[SECOND].handle, stacked, REEL_NONE, NULL);
    y = reel_mul(tape, reel_reshape(tape, y, REEL_SHAPE(rows, outputs, m)),
                 reel_reshape(tape, in[FIRST].handle, REEL_SHAPE(rows, 1, m)));
    y = reel_reshape(tape, reel_sum(tape, y, REEL_AXES(2), false), shape);
    if (in[BIAS].handle.id) y = reel_add(tape, y, in[BIAS].handle);
    return reel_activate(tape, y, config->activation);
}

reel_tensor reel_bilinear(reel_tape tape, reel_tensor a, reel_tensor b, reel_tensor weight,
                          reel_tensor bias, const reel_dense_config *given) {
    static const Operation bilinear = {.name = "bilinear",
                                       .operands = {{"the first input", OPERAND_FLOAT},
                                                    {"the second input", OPERAND_FLOAT},
                                                    {"the weight", OPERAND_FLOAT},
                                                    {"the bias", OPERAND_FLOAT, true}},
                                       .compose = compose_bilinear};
    reel_dense_config config = given ? *given : (reel_dense_config){0};
    return RUN(tape, &bilinear, &config, a, b, weight, bias);
}

// ---- Weight normalisation

static reel_status check_lengths(const reel_shape *v, const reel_shape *g) {
    if (v->rank < 2)
        return fail(REEL_ERROR_SHAPE, "v needs two axes or more, but is %s", SHAPE_TEXT(v));
    reel_shape wanted = *v;
    for (int axis = 1; axis < wanted.rank; axis++) wanted.size[axis] = 1;
    if (shape_equal(g, &wanted)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "g is %s, but v %s needs %s", SHAPE_TEXT(g), SHAPE_TEXT(v),
                SHAPE_TEXT(&wanted));
}

static reel_tensor compose_weight_norm(reel_tape tape, const Call *call) {
    if (check_lengths(shape_at(call, 0), shape_at(call, 1))) return REEL_NONE;
    const reel_tensor v = call->operands[0].handle, g = call->operands[1].handle;
    const reel_axes row = axes_except(shape_at(call, 0)->rank, 0);
    const reel_tensor norms = reel_sqrt(tape, reel_sum(tape, reel_square(tape, v), row, true));
    return reel_mul(tape, v, reel_div(tape, g, norms));
}

reel_tensor reel_weight_norm(reel_tape tape, reel_tensor v, reel_tensor g) {
    static const Operation weight_norm = {.name = "weight_norm",
                                          .operands = {{"v", OPERAND_FLOAT}, {"g", OPERAND_FLOAT}},
                                          .precision = PRECISION_FULL,
                                          .compose = compose_weight_norm};
    return RUN(tape, &weight_norm, NULL, v, g);
}
