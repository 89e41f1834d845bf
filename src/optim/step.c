// One optimiser step: everything that can fail, and then the updates.
#include "autograd/profile.h"
#include "optim/optimizer.h"
#include "tensor/transfer.h"

static DeviceRates *find_rates(const Optimizer *optimizer, reel_device device) {
    for (size_t i = 0; i < optimizer->devices.count; i++) {
        DeviceRates *rates = &optimizer->devices.items[i];
        if (array_device(&rates->array) == device) return rates;
    }
    return NULL;
}

static reel_status upload_rates(Optimizer *optimizer, Context *context) {
    DeviceRates *rates = find_rates(optimizer, context->device);
    if (!rates) {
        TRY(VECTOR_RESERVE(optimizer->devices, 1));
        rates = &optimizer->devices.items[optimizer->devices.count];
        TRY(array_new(context, &REEL_SHAPE(sizeof(UpdateRates) / sizeof(double)), REEL_FLOAT64,
                      layout_row_major(), &rates->array));
        optimizer->devices.count++;
    }
    if (rates->uploaded && rates->values.rate == optimizer->method.rates.rate &&
        rates->values.momentum == optimizer->method.rates.momentum)
        return REEL_OK;
    rates->uploaded = false;
    TRY(context->backend->upload(context, array_buffer(&rates->array), &optimizer->method.rates,
                                 sizeof optimizer->method.rates));
    rates->values = optimizer->method.rates;
    rates->uploaded = true;
    return REEL_OK;
}

static reel_status upload_before_replay(Object *object, Context *context) {
    return upload_rates((Optimizer *)object, context);
}

// A replay would zero state that was made while recording, again and again.
static reel_status check_ready_to_capture(const Optimizer *optimizer, const Slot *slot) {
    const Array *weight = &slot->parameter->array;
    if (slot_is_prepared(slot) && find_rates(optimizer, array_device(weight))) return REEL_OK;
    return fail(REEL_ERROR_STATE,
                "%s is being updated for the first time, but a reel_step's function must do the "
                "same work at every call",
                slot->name);
}

static reel_status check_updatable(const Slot *slot, const Array *gradient) {
    const Array *weight = &slot->parameter->array;
    if (dtype_is_half(weight->dtype))
        return fail(REEL_ERROR_DTYPE,
                    "%s is %s, in which small updates are lost: keep the weights in float32",
                    slot->name, reel_dtype_name(weight->dtype));
    if (gradient->dtype != weight->dtype || array_device(gradient) != array_device(weight))
        return fail(REEL_ERROR_STATE,
                    "%s is %s on %s, but its gradient is %s on %s: the module was moved or cast "
                    "during the step",
                    slot->name, reel_dtype_name(weight->dtype),
                    reel_device_name(array_device(weight)), reel_dtype_name(gradient->dtype),
                    reel_device_name(array_device(gradient)));
    return check_initialised(weight, slot->name);
}

// reel_set_gradient() can make a view of a weight a gradient, which the update would then change.
static bool is_a_weight(const Optimizer *optimizer, const Array *gradient) {
    if (array_is_sole_owner(gradient)) return false;
    for (size_t i = 0; i < optimizer->count; i++) {
        if (optimizer->slots[i].parameter->array.storage == gradient->storage) return true;
    }
    return false;
}

static reel_status prepare_slot(Optimizer *optimizer, Tape *tape, Slot *slot,
                                const Array *gradient) {
    const Array *weight = &slot->parameter->array;
    TRY(check_updatable(slot, gradient));
    if (tape_gradient_is_stale(tape, slot->parameter))
        return fail(REEL_ERROR_STATE,
                    "the gradient of %s includes one that has been applied already: call "
                    "reel_tape_reset after each step",
                    slot->name);
    if (array_count(weight) == 0) return REEL_OK;
    Context *context = tape_context(tape, array_device(weight));
    if (!context) return last_failure();
    TRY(tape_is_capturing(tape) ? check_ready_to_capture(optimizer, slot)
                                : upload_rates(optimizer, context));
    TRY(slot_prepare(slot, context));
    TRY((is_a_weight(optimizer, gradient) ? array_clone : array_densify)(
        context, gradient, weight->dtype, layout_of(weight), &slot->gradient));
    if (slot->rule.kind != UPDATE_MUON) return REEL_OK;
    return muon_direction(&optimizer->method, tape, &find_rates(optimizer, context->device)->array,
                          slot);
}

static reel_status prepare_slots(Optimizer *optimizer, Tape *tape) {
    bool any = false;
    for (size_t i = 0; i < optimizer->count; i++) {
        Slot *slot = &optimizer->slots[i];
        const Array *gradient =
            tensor_is_trainable(slot->parameter) ? tape_gradient(tape, slot->parameter) : NULL;
        if (gradient) TRY(prepare_slot(optimizer, tape, slot, gradient));
        any = any || gradient;
    }
    if (any) return REEL_OK;
    return fail(REEL_ERROR_STATE,
                "the tape has no gradient for any of the module's parameters: call reel_backward "
                "before the step and reel_tape_reset after it, and do not freeze them all");
}

static UpdateItem item_for(const Slot *slot) {
    UpdateItem item = {.count = array_count(&slot->gradient),
                       .weight = array_buffer(&slot->parameter->array),
                       .gradient = array_buffer(&slot->gradient),
                       .steps = array_buffer(&slot->steps->array)};
    for (int i = 0; i < UPDATE_STATES; i++) {
        if (slot->moments[i]) item.state[i] = array_buffer(&slot->moments[i]->array);
    }
    if (slot->direction.storage) item.state[1] = array_buffer(&slot->direction);
    return item;
}

// Whether a slot is still to be updated, and can be along with the one that has that gradient and
// rule. Rules differ only in what groups can set.
static bool goes_with(const Slot *slot, reel_device device, reel_dtype dtype,
                      const UpdateRule *rule) {
    const Array *gradient = &slot->gradient;
    return gradient->storage && gradient->dtype == dtype && array_device(gradient) == device &&
           slot->rule.kind == rule->kind && slot->rule.rate_factor == rule->rate_factor &&
           slot->rule.decay == rule->decay;
}

// Updates the slots from `first` on that go with it, and drops their gradients.
static reel_status update_alike(Optimizer *optimizer, Tape *tape, Slot *first) {
    const reel_device device = array_device(&first->gradient);
    const reel_dtype dtype = first->gradient.dtype;
    const Slot *end = optimizer->slots + optimizer->count;
    size_t count = 0;
    for (const Slot *slot = first; slot < end; slot++) {
        if (goes_with(slot, device, dtype, &first->rule))
            optimizer->items[count++] = item_for(slot);
    }
    Context *context = tape_context(tape, device);
    const Buffer rates = array_buffer(&find_rates(optimizer, device)->array);
    const reel_status status = context->backend->update(
        context, dtype, first->rule, rates, optimizer->items, count, tape_skip_flag(tape, device));
    for (Slot *slot = first; slot < end; slot++) {
        if (!goes_with(slot, device, dtype, &first->rule)) continue;
        array_changed(&slot->parameter->array);
        tape_spend_gradient(tape, slot->parameter);
        array_release(&slot->gradient);
    }
    return status;
}

static reel_status step(Optimizer *optimizer, Tape *tape) {
    TRY(tape_check(tape));
    TRY(tape_average_gradients(tape));
    TRY(optimizer_follow(optimizer));
    if (tape_is_capturing(tape)) TRY(tape_before_replay(tape, optimizer, upload_before_replay));
    const Stretch stretch = profile_begin(tape);
    reel_status status = prepare_slots(optimizer, tape);
    for (size_t i = 0; i < optimizer->count; i++) {
        Slot *slot = &optimizer->slots[i];
        if (!status && slot->gradient.storage) status = update_alike(optimizer, tape, slot);
        array_release(&slot->gradient);
        array_release(&slot->direction);
    }
    if (!status) profile_end(tape, &stretch, "optimiser");
    return status;
}

reel_status reel_optimizer_step(reel_optimizer handle, reel_tape tape) {
    Optimizer *optimizer = optimizer_lock(handle);
    Tape *entered = optimizer ? tape_enter(tape) : NULL;
    const reel_status status = entered ? step(optimizer, entered) : last_failure();
    if (status) error_locate("%s", __func__);
    if (entered) tape_note_update(entered, status);
    tape_leave(entered);
    object_unlock(optimizer);
    return status;
}
