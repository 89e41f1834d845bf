// Products, normalisation and dropout.
#include "deploy/onnx/operators/operators.h"
#include "layers/tree.h"

#include <float.h>
#include <inttypes.h>
#include <reel/arithmetic.h>
#include <reel/create.h>
#include <reel/linear.h>
#include <reel/norm.h>
#include <reel/reduce.h>
#include <reel/shape.h>

// ---- Products

static reel_status matmul(Run *run) {
    return give_tensor(run, reel_matmul(run->tape, input_tensor(run, 0), input_tensor(run, 1)));
}

static reel_status gemm(Run *run) {
    const reel_tape tape = run->tape;
    const Datum a = input(run, 0), b = input(run, 1), c = input(run, 2);
    if (b.shape.rank != 2)
        return fail(REEL_ERROR_SHAPE, "the second input is %s, not a matrix", SHAPE_TEXT(&b.shape));
    const bool as_weight = integer_attribute(run, "transB", 0);
    const double alpha = real_attribute(run, "alpha", 1), beta = real_attribute(run, "beta", 1);
    const reel_activation activation = {run->instruction->activation};
    reel_tensor x = datum_tensor(run, a), weight = datum_tensor(run, b),
                bias = datum_tensor(run, c);
    if (integer_attribute(run, "transA", 0) && a.shape.rank > 1)
        x = reel_transpose(tape, x, -1, -2);
    if (!as_weight) weight = reel_transpose(tape, weight, 0, 1);
    if (bias.id && beta != 1) bias = beta == 0 ? REEL_NONE : reel_mul_scalar(tape, bias, beta);
    if (alpha == 1 && (!bias.id || shape_equal(&c.shape, &REEL_SHAPE(b.shape.size[!as_weight]))))
        return give_tensor(run,
                           reel_dense(tape, x, weight, bias, &(reel_dense_config){activation}));
    reel_tensor y = reel_dense(tape, x, weight, REEL_NONE, NULL);
    if (alpha != 1) y = reel_mul_scalar(tape, y, alpha);
    if (bias.id) y = reel_add(tape, y, bias);
    return give_tensor(run, reel_activate(tape, y, activation));
}

// ---- Normalisation

// In the library's configs, zero would be the default.
static double not_zero(double setting) {
    return setting == 0 ? DBL_MIN : setting;
}

static double epsilon(const Run *run) {
    return not_zero(real_attribute(run, "epsilon", 1e-5F));
}

static bool statistics_are_frozen(const Run *run, const Slot *mean) {
    Place place;
    return !mean->path || tree_find(run->module, mean->path, WANT_TENSOR, &place) ||
           place.owner->frozen_statistics;
}

// Only statistics that are the module's own are ever updated.
static reel_status batch_norm(Run *run) {
    const Slot *slots = run->program->slots.items;
    const SlotId *inputs = run->instruction->inputs;
    const reel_batch_norm_tensors tensors = {input_tensor(run, 1), input_tensor(run, 2),
                                             input_tensor(run, 3), input_tensor(run, 4)};
    const reel_batch_norm_config config = {
        .momentum = not_zero(1 - real_attribute(run, "momentum", 0.9F)),
        .eps = epsilon(run),
        .activation = {run->instruction->activation},
        .frozen_statistics = !slots[inputs[3]].is_statistic || !slots[inputs[4]].is_statistic ||
                             statistics_are_frozen(run, &slots[inputs[3]])};
    return give_tensor(run, reel_batch_norm(run->tape, input_tensor(run, 0), &tensors, &config));
}

static reel_status instance_norm(Run *run) {
    const reel_instance_norm_config config = {.eps = epsilon(run)};
    return give_tensor(run,
                       reel_instance_norm(run->tape, input_tensor(run, 0), input_tensor(run, 1),
                                          input_tensor(run, 2), &config));
}

// Opset 18 has a scale and a bias for each group, and 21 for each channel.
static reel_tensor for_each_channel(Run *run, size_t index, int64_t groups) {
    Datum values = input(run, index);
    const int64_t channels = input(run, 0).shape.size[1];
    if (datum_count(&values) == groups && groups && channels % groups == 0) {
        values = datum_reshape(run, values, REEL_SHAPE(groups, 1));
        values = datum_broadcast(run, values, REEL_SHAPE(groups, channels / groups));
        values = datum_reshape(run, values, REEL_SHAPE(channels));
    }
    return datum_tensor(run, values);
}

static reel_status group_norm(Run *run) {
    const int64_t groups = integer_attribute(run, "num_groups", 0);
    return give_tensor(run, reel_group_norm(run->tape, input_tensor(run, 0), groups,
                                            for_each_channel(run, 1, groups),
                                            for_each_channel(run, 2, groups),
                                            &(reel_norm_config){.eps = epsilon(run)}));
}

// The scale and the bias may broadcast. The second and third outputs are statistics.
static reel_status layer_norm(Run *run) {
    const reel_tape tape = run->tape;
    const Datum x = input(run, 0);
    const reel_norm_config config = {.eps = epsilon(run)};
    int first;
    TRY(read_axis(integer_attribute(run, "axis", -1), x.shape.rank, &first));
    reel_shape shape = {0};
    reel_axes axes = {0};
    for (int axis = first; axis < x.shape.rank; axis++) {
        shape.size[shape.rank++] = x.shape.size[axis];
        axes.axis[axes.count++] = axis;
    }
    const Datum scale = input(run, 1), shift = input(run, 2);
    const bool fused = shape_equal(&scale.shape, &shape) &&
                       (!datum_present(&shift) || shape_equal(&shift.shape, &shape));
    const reel_tensor given = datum_tensor(run, x), weight = datum_tensor(run, scale),
                      bias = datum_tensor(run, shift);
    reel_tensor y = variant(run)
                        ? reel_rms_norm(tape, given, shape, fused ? weight : REEL_NONE, &config)
                        : reel_layer_norm(tape, given, shape, fused ? weight : REEL_NONE,
                                          fused ? bias : REEL_NONE, &config);
    if (!fused) y = reel_mul(tape, y, weight);
    if (!fused && bias.id) y = reel_add(tape, y, bias);
    TRY(give_tensor(run, y));
    if (variant(run) || run->instruction->node->n_outputs == 1) return REEL_OK;
    const reel_tensor wide = reel_cast(tape, given, output_dtype(run, REEL_FLOAT32));
    const reel_tensor variance = reel_variance(tape, wide, 0, axes, true);
    TRY(give_at(run, 1, datum_of(reel_mean(tape, wide, axes, true))));
    return give_at(run, 2, datum_of(reel_rsqrt(tape, reel_add_scalar(tape, variance, config.eps))));
}

// Each channel is divided by a power of the mean square of those around it.
static reel_status local_response_norm(Run *run) {
    const reel_dtype dtype = input(run, 0).dtype;
    const Datum x = datum_cast(run, input(run, 0), dtype_wide(dtype));
    const int64_t size = integer_attribute(run, "size", 0);
    if (x.shape.rank < 2 || size < 1 || size > HOST_LIMIT)
        return fail(REEL_ERROR_SHAPE, "the input %s has no %" PRId64 " channels to sum over",
                    SHAPE_TEXT(&x.shape), size);
    TRY(count_taps(run, size));
    const int64_t before[REEL_MAX_RANK] = {0, (size - 1) / 2}, after[REEL_MAX_RANK] = {0, size / 2};
    const Datum squares =
        pad_with_number(run, datum_combine(run, x, BINARY_MUL, x), before, after, 0);
    Datum sum = datum_slice(run, squares, 1, 0, x.shape.size[1], 1);
    for (int64_t i = 1; i < size; i++)
        sum = datum_combine(run, sum, BINARY_ADD,
                            datum_slice(run, squares, 1, i, x.shape.size[1], 1));
    sum = datum_combine_number(run, sum, BINARY_MUL,
                               real_attribute(run, "alpha", 1e-4F) / (double)size);
    sum = datum_combine_number(run, sum, BINARY_ADD, real_attribute(run, "bias", 1));
    sum = datum_combine_number(run, sum, BINARY_POW, real_attribute(run, "beta", 0.75));
    return give(run, datum_cast(run, datum_combine(run, x, BINARY_DIV, sum), dtype));
}

// ---- Dropout

static reel_status dropout(Run *run) {
    double rate = real_attribute(run, "ratio", 0.5);
    TRY(read_number(run, 1, &rate));
    return give_tensor(run, reel_dropout(run->tape, run->instruction->node->outputs[0],
                                         input_tensor(run, 0), rate));
}

static reel_status check_dropout(const Program *program, const Instruction *instruction) {
    const SlotId mode = instruction->node->n_inputs > 2 ? instruction->inputs[2] : NO_SLOT;
    if (mode == NO_SLOT || program->slots.items[mode].source) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED,
                "a training_mode that is not constant: the tape has the mode");
}

#define TRAILING ATTRIBUTES(INTEGER("axis"), REAL("epsilon"), INTEGER("stash_type"))

const Operator layer_operators[] = {
    {"MatMul", matmul, 2, 2},
    {"Gemm", gemm, 2, 3, .takes_activation = true,
     ATTRIBUTES(REAL("alpha"), REAL("beta"), INTEGER("transA"), INTEGER("transB"))},
    {"BatchNormalization", batch_norm, 5, 5, .takes_activation = true,
     ATTRIBUTES(REAL("epsilon"), REAL("momentum"), INTEGER("training_mode"))},
    {"InstanceNormalization", instance_norm, 3, 3, ATTRIBUTES(REAL("epsilon"))},
    {"GroupNormalization", group_norm, 3, 3,
     ATTRIBUTES(REQUIRED("num_groups", ATTRIBUTE_INTEGER), REAL("epsilon"), INTEGER("stash_type"))},
    {"LayerNormalization", layer_norm, 2, 3, false, .extra_outputs = 2, TRAILING},
    {"RMSNormalization", layer_norm, 2, 2, true, TRAILING},
    {"LRN", local_response_norm, 1, 1,
     ATTRIBUTES(REQUIRED("size", ATTRIBUTE_INTEGER), REAL("alpha"), REAL("beta"), REAL("bias"))},
    {"Dropout", dropout, 1, 3, SETTINGS_FROM(1), ATTRIBUTES(REAL("ratio"), INTEGER("seed")),
     check_dropout},
    {NULL}};
