#include "ops/conv_norm.h"

#include "autograd/trace.h"
#include "ops/batch_norm.h"
#include "ops/conv.h"

#include <reel/shape.h>
#include <reel/tensor.h>

bool conv_norm_folds(reel_tape handle, const reel_batch_norm_config *config) {
    Tape *tape = tape_enter(handle);
    const bool folds = tape && !tape_is_recording(tape) && !is_tracing() &&
                       !tape_settings(tape)->find_non_finite &&
                       (tape_settings(tape)->batch_statistics == REEL_OFF ||
                        (config && config->frozen_statistics));
    tape_leave(tape);
    return folds;
}

// The normalisation becomes a scale and a shift in the convolution's epilogue. The weights are not
// touched, so what the back end has made of them still serves.
static reel_tensor fold(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                        reel_conv_config conv, const reel_batch_norm_tensors *tensors,
                        const reel_batch_norm_config *norm) {
    const reel_tensor spread =
        reel_sqrt(tape, reel_add_scalar(tape, tensors->running_var, norm->eps));
    const reel_tensor scale = tensors->weight.id ? reel_div(tape, tensors->weight, spread)
                                                 : reel_scalar_div(tape, 1, spread);
    const reel_tensor offset = bias.id ? reel_sub(tape, bias, tensors->running_mean)
                                       : reel_neg(tape, tensors->running_mean);
    reel_tensor shift = reel_mul(tape, offset, scale);
    if (tensors->bias.id) shift = reel_add(tape, shift, tensors->bias);
    conv.activation = norm->activation;
    return conv_scaled(tape, x, weight, scale, shift, tensors->residual, &conv);
}

// Folding pays on the CPU, where it saves a sweep. Whatever is unusual or wrong takes the plain
// way, which has the right message for it.
static bool is_ordinary(reel_tensor weight, reel_tensor bias,
                        const reel_batch_norm_tensors *tensors) {
    const reel_dtype dtype = reel_tensor_dtype(weight);
    if (reel_tensor_device(weight) != REEL_CPU || dtype_is_half(dtype)) return false;
    const reel_shape channels = REEL_SHAPE(reel_tensor_size(weight, 0));
    const reel_tensor values[] = {bias, tensors->weight, tensors->bias, tensors->running_mean,
                                  tensors->running_var};
    for (size_t i = 0; i < REEL_COUNT(values); i++) {
        if (!values[i].id) continue;
        const reel_shape shape = reel_tensor_shape(values[i]);
        if (!shape_equal(&channels, &shape) || reel_tensor_dtype(values[i]) != dtype ||
            reel_tensor_device(values[i]) != REEL_CPU)
            return false;
    }
    return true;
}

reel_tensor conv_norm(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                      const reel_conv_config *conv_config, const reel_batch_norm_tensors *tensors,
                      const reel_batch_norm_config *norm_config) {
    Tape *entered = tape_enter(tape);
    if (!entered) return FAILED(reel_tensor);
    reel_batch_norm_config norm = norm_config ? *norm_config : (reel_batch_norm_config){0};
    const bool folds = is_ordinary(weight, bias, tensors) && !settle_batch_norm_config(&norm);
    Scope scope = {.operation = folds ? "reel_conv" : NULL};
    tape_begin(entered, &scope);
    reel_tensor y = folds ? fold(tape, x, weight, bias, *conv_config, tensors, &norm)
                          : reel_batch_norm(tape, reel_conv(tape, x, weight, bias, conv_config),
                                            tensors, norm_config);
    tape_end(entered, &scope, REEL_OK, &y, 1);
    tape_leave(entered);
    return y;
}
