// Matrix products and normalisation: the operations and their layers.
#include "tensors.h"

static const reel_dense_config *a_dense_config(bool for_layer) {
    reel_dense_config *config = scratch(sizeof *config);
    *config = (reel_dense_config){an_activation(), for_layer && a_flag()};
    return CONFIG(*config);
}

FUZZ(reel_matmul) {
    const reel_tape tape = a_tape();
    const reel_tensor a = a_tensor(ANY_RANK);
    const int64_t inner = size_along(shape_of(a), -1);
    const reel_shape batch = without_axis(without_axis(shape_of(a), -1), -1);
    const reel_shape b = joined(last_axes(batch, one_of(4)), REEL_SHAPE(inner, a_size(3)));
    KEEP(reel_matmul(tape, a, operand_for(a, rarely() ? REEL_SHAPE(inner) : b)));
}

FUZZ(reel_dense) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    const int64_t outputs = a_size(USUAL_SIZE);
    KEEP(reel_dense(tape, x, operand_for(x, REEL_SHAPE(outputs, size_along(shape_of(x), -1))),
                    optional_operand(x, REEL_SHAPE(outputs)), a_dense_config(false)));
}

FUZZ(reel_bilinear) {
    const reel_tape tape = a_tape();
    const reel_tensor a = a_tensor(ANY_RANK);
    const int64_t outputs = a_size(3), m = size_along(shape_of(a), -1), n = a_size(2);
    KEEP(reel_bilinear(tape, a, operand_for(a, with_size(shape_of(a), -1, n)),
                       operand_for(a, REEL_SHAPE(outputs, m, n)),
                       optional_operand(a, REEL_SHAPE(outputs)), a_dense_config(false)));
}

FUZZ(reel_weight_norm) {
    const reel_tape tape = a_tape();
    const reel_tensor v = a_tensor(ANY_RANK);
    reel_shape shape = shape_of(v);
    for (int i = 1; i < shape.rank; i++) shape.size[i] = 1;
    KEEP(reel_weight_norm(tape, v, operand_for(v, shape)));
}

FUZZ(reel_dense_new) {
    const int64_t inputs = a_size(USUAL_SIZE);
    keep_layer(reel_dense_new(inputs, a_size(USUAL_SIZE), a_dense_config(true)),
               with_size(last_axes(USUAL_SHAPE, 4 - one_of(4)), -1, inputs));
}

FUZZ(reel_bilinear_new) {
    const int64_t m = a_size(USUAL_SIZE), n = a_size(USUAL_SIZE);
    keep_layer(reel_bilinear_new(m, n, a_size(USUAL_SIZE), a_dense_config(true)),
               REEL_SHAPE(USUAL_BATCH, m))
        ->inputs[1] = REEL_SHAPE(USUAL_BATCH, n);
}

FUZZ(reel_scale_new) {
    const reel_shape shape = a_shape(ANY_RANK);
    keep_layer(reel_scale_new(shape, a_dense_config(true)), shape);
}

// ---- Normalisation

static reel_shape with_channels(int64_t channels) {
    reel_shape shape = with_size(USUAL_SHAPE, 1, channels);
    shape.rank -= one_of(3);
    return shape;
}

static const reel_batch_norm_config *a_batch_norm_config(bool for_layer) {
    reel_batch_norm_config *config = scratch(sizeof *config);
    *config = (reel_batch_norm_config){a_real(0), a_real(0), an_activation(), rarely(),
                                       for_layer && rarely()};
    return CONFIG(*config);
}

// The running statistics are written to, so they are the caller's and no tape watches them.
static reel_tensor a_statistic(reel_shape shape, reel_dtype dtype) {
    if (rarely()) return tensor_of(shape, dtype);
    const reel_tensor tensor = reel_tensor_new(shape, dtype, home_device());
    inspect(tensor);
    return tensor;
}

FUZZ(reel_batch_norm) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    const reel_shape channels = REEL_SHAPE(size_along(shape_of(x), 1));
    reel_batch_norm_tensors tensors = {optional_operand(x, channels),
                                       optional_operand(x, channels)};
    if (!rarely()) {
        tensors.running_mean = a_statistic(channels, dtype_of(x));
        tensors.running_var = a_statistic(channels, dtype_of(x));
        tensors.num_batches_tracked = a_flag() ? REEL_NONE : a_statistic(REEL_SCALAR, REEL_INT64);
    }
    if (a_flag()) tensors.residual = twin_of(x);
    KEEP(reel_batch_norm(tape, x, CONFIG(tensors), a_batch_norm_config(false)));
}

FUZZ(reel_batch_norm_new) {
    const int64_t channels = a_size(USUAL_SIZE);
    keep_layer(reel_batch_norm_new(channels, a_batch_norm_config(true)), with_channels(channels));
}

FUZZ(reel_prelu_new) {
    const int64_t channels = a_size(USUAL_SIZE);
    keep_layer(reel_prelu_new(channels), with_channels(channels));
}

static const reel_norm_config *a_norm_config(bool for_layer) {
    reel_norm_config *config = scratch(sizeof *config);
    *config = (reel_norm_config){a_real(0), for_layer && rarely(), for_layer && rarely()};
    return CONFIG(*config);
}

FUZZ(reel_layer_norm) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    const reel_shape shape = last_axes(shape_of(x), 1 + one_of(3));
    KEEP(reel_layer_norm(tape, x, just_shape(shape), optional_operand(x, shape),
                         optional_operand(x, shape), a_norm_config(false)));
}

FUZZ(reel_rms_norm) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    const reel_shape shape = last_axes(shape_of(x), 1 + one_of(3));
    KEEP(reel_rms_norm(tape, x, just_shape(shape), optional_operand(x, shape),
                       a_norm_config(false)));
}

static void norm_layer(reel_module function(reel_shape, const reel_norm_config *)) {
    const reel_shape shape = a_shape(1 + one_of(2));
    keep_layer(function(shape, a_norm_config(true)), joined(REEL_SHAPE(USUAL_BATCH), shape));
}

LIKE(norm_layer, reel_layer_norm_new)
LIKE(norm_layer, reel_rms_norm_new)

FUZZ(reel_group_norm) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    const reel_shape channels = REEL_SHAPE(size_along(shape_of(x), 1));
    KEEP(reel_group_norm(tape, x, a_size(1), optional_operand(x, channels),
                         optional_operand(x, channels), a_norm_config(false)));
}

FUZZ(reel_group_norm_new) {
    const int64_t groups = a_size(2), channels = just(groups * a_size(2));
    keep_layer(reel_group_norm_new(groups, channels, a_norm_config(true)), with_channels(channels));
}

FUZZ(reel_instance_norm) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    const reel_shape channels = REEL_SHAPE(size_along(shape_of(x), 1));
    reel_instance_norm_config config = {a_real(0)};
    KEEP(reel_instance_norm(tape, x, optional_operand(x, channels), optional_operand(x, channels),
                            CONFIG(config)));
}

FUZZ(reel_instance_norm_new) {
    const int64_t channels = a_size(USUAL_SIZE);
    reel_instance_norm_config config = {a_real(0), a_flag()};
    keep_layer(reel_instance_norm_new(channels, CONFIG(config)), with_channels(channels));
}
