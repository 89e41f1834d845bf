// Gradient clipping. It is made of operations, and so never waits for a device.
#include "autograd/operation.h"
#include "core/state.h"
#include "ops/arithmetic.h"

#include <reel/activation.h>
#include <reel/create.h>
#include <reel/optimizer.h>
#include <reel/reduce.h>
#include <reel/shape.h>
#include <reel/tensor.h>

// What PyTorch adds to the norm before dividing by it.
static const double norm_guard = 1e-6;

typedef struct {
    reel_tape tape;
    Tape *entered;
    StateList list;
    double limit;
} Clip;

// The gradient of the list's i-th tensor, or NULL if it has none to clip.
static const Array *gradient_at(const Clip *clip, size_t i) {
    const StateItem *item = &clip->list.items.items[i];
    if (item->repeat || !tensor_is_trainable(item->tensor)) return NULL;
    return tape_gradient(clip->entered, item->tensor);
}

static reel_tensor parameter_at(const Clip *clip, size_t i) {
    return tensor_handle(clip->list.items.items[i].tensor);
}

static reel_tensor converted(reel_tape tape, reel_tensor x, reel_dtype dtype, reel_device device) {
    if (reel_tensor_dtype(x) != dtype) x = reel_cast(tape, x, dtype);
    return reel_tensor_device(x) == device ? x : reel_to(tape, x, device);
}

// On the first gradient's device, in the widest of their dtypes.
static reel_tensor joint_norm(const Clip *clip) {
    reel_dtype dtype = REEL_FLOAT32;
    reel_device device = REEL_CPU;
    for (size_t i = clip->list.items.count; i-- > 0;) {
        const Array *gradient = gradient_at(clip, i);
        if (gradient) device = array_device(gradient);
        if (gradient && gradient->dtype == REEL_FLOAT64) dtype = REEL_FLOAT64;
    }
    const reel_tape tape = clip->tape;
    reel_tensor total = reel_full(tape, REEL_SCALAR, 0, dtype, device);
    for (size_t i = 0; i < clip->list.items.count; i++) {
        const Array *array = gradient_at(clip, i);
        if (!array) continue;
        const reel_device own = array_device(array);
        Scope scope = {0};
        tape_begin(clip->entered, &scope);
        const reel_tensor gradient =
            converted(tape, reel_gradient(tape, parameter_at(clip, i)), dtype, own);
        const reel_tensor sum = reel_sum(tape, reel_square(tape, gradient), REEL_ALL_AXES, false);
        total = reel_add(tape, total, converted(tape, sum, dtype, device));
        tape_end(clip->entered, &scope, REEL_OK, &total, 1);
    }
    return reel_sqrt(tape, total);
}

// x, but `limit` wherever x is beyond it. A NaN stays.
static reel_tensor bounded(reel_tape tape, reel_tensor x, reel_comparison beyond, double limit) {
    const reel_tensor mask = reel_compare_scalar(tape, x, beyond, limit);
    return reel_where(tape, mask, number_like(tape, x, limit), x);
}

// Multiplies every gradient by `scale`, or clamps it if that is none. Each has a scope of its own,
// so that the old gradient goes as soon as the new one is there.
static reel_status replace_gradients(const Clip *clip, reel_tensor scale) {
    const reel_tape tape = clip->tape;
    for (size_t i = 0; i < clip->list.items.count; i++) {
        const Array *array = gradient_at(clip, i);
        if (!array) continue;
        const reel_dtype dtype = array->dtype;
        const reel_device device = array_device(array);
        Scope scope = {0};
        tape_begin(clip->entered, &scope);
        reel_tensor gradient = reel_gradient(tape, parameter_at(clip, i));
        if (reel_is_none(scale)) {
            gradient = bounded(tape, gradient, REEL_GREATER, clip->limit);
            gradient = bounded(tape, gradient, REEL_LESS, -clip->limit);
        } else {
            gradient = reel_mul(tape, gradient, converted(tape, scale, dtype, device));
        }
        const reel_status status = reel_set_gradient(tape, parameter_at(clip, i), gradient);
        TRY(tape_end(clip->entered, &scope, status, NULL, 0));
    }
    return REEL_OK;
}

// Clips by the joint norm, which it gives, or by value if `norm` is NULL.
static reel_status clip_listed(const Clip *clip, reel_tensor *norm) {
    if (!(clip->limit >= 0))
        return fail(REEL_ERROR_ARGUMENT, "the limit must be at least 0, but is %g", clip->limit);
    TRY(tape_average_gradients(clip->entered));
    if (!norm) return replace_gradients(clip, REEL_NONE);
    const reel_tape tape = clip->tape;
    *norm = joint_norm(clip);
    const reel_tensor ratio =
        reel_scalar_div(tape, clip->limit, reel_add_scalar(tape, *norm, norm_guard));
    const reel_tensor scale = bounded(tape, ratio, REEL_GREATER, 1);
    TRY(reel_check(scale));
    return replace_gradients(clip, scale);
}

static reel_status clip_gradients(const char *function, reel_tape tape, reel_module handle,
                                  double limit, reel_tensor *norm) {
    Clip clip = {tape, tape_enter(tape), .limit = limit};
    if (!clip.entered) return tape_fail(NULL, function);
    Scope scope = {.operation = function};
    tape_begin(clip.entered, &scope);
    Object *module = object_acquire(handle.id, KIND_MODULE, "the module");
    reel_status status = module ? state_list(module, &clip.list) : last_failure();
    static const Operation whole = {.name = "clipping"};
    operation_begin(clip.entered, NULL);
    if (!status) status = clip_listed(&clip, norm);
    status = operation_end(clip.entered, status, &whole, NULL, 0, norm ? *norm : REEL_NONE);
    status = tape_end(clip.entered, &scope, status, norm, norm != NULL);
    state_list_free(&clip.list);
    object_release(module);
    tape_leave(clip.entered);
    return status;
}

reel_tensor reel_clip_gradient_norm(reel_tape tape, reel_module module, double limit) {
    reel_tensor norm = REEL_NONE;
    return clip_gradients(__func__, tape, module, limit, &norm) ? FAILED(reel_tensor) : norm;
}

reel_status reel_clip_gradient_value(reel_tape tape, reel_module module, double limit) {
    return clip_gradients(__func__, tape, module, limit, NULL);
}
