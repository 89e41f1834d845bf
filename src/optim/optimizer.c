// An optimiser's life, its rate and its named state.
#include "optim/optimizer.h"

#include <float.h>

reel_status check_setting(const char *name, double value, double low, double high) {
    if (value >= low && value <= high) return REEL_OK;
    if (high == DBL_MAX)
        return fail(REEL_ERROR_ARGUMENT, "%s must be finite and at least %g, but is %g", name, low,
                    value);
    return fail(REEL_ERROR_ARGUMENT, "%s must be at least %g and %s %g, but is %g", name, low,
                high == BELOW_ONE ? "below" : "at most", high, value);
}

static void destroy(Object *object) {
    Optimizer *optimizer = (Optimizer *)object;
    optimizer_free_slots(optimizer);
    for (size_t i = 0; i < optimizer->devices.count; i++)
        array_release(&optimizer->devices.items[i].array);
    memory_free(optimizer->devices.items);
    for (size_t i = 0; i < optimizer->groups.count; i++)
        memory_free(optimizer->groups.items[i].pattern);
    memory_free(optimizer->groups.items);
    object_release(optimizer->module);
}

static reel_status list_setting(StateList *list, const char *name, double *value, double high) {
    const StateItem item = {.type = STATE_REAL, .value = value, .high = high};
    return state_add(list, item, "%s", name);
}

static double *setting_in(Method *method, const Setting *setting) {
    return (double *)((char *)method + setting->offset);
}

bool method_has_momentum(const Method *method) {
    for (const Setting *setting = method->settings; setting->name; setting++) {
        if (setting->offset == offsetof(Method, rates.momentum)) return true;
    }
    return false;
}

static reel_status list_settings(Method *method, StateList *list) {
    const StateItem kind = {.type = STATE_TEXT,
                            .value = method->kind,
                            .capacity = sizeof method->kind,
                            .must_match = true};
    TRY(state_add(list, kind, "kind"));
    TRY(list_setting(list, "rate", &method->rates.rate, DBL_MAX));
    TRY(list_setting(list, "weight_decay", &method->rule.decay, DBL_MAX));
    for (const Setting *setting = method->settings; setting->name; setting++)
        TRY(list_setting(list, setting->name, setting_in(method, setting), setting->high));
    return method->rule.kind == UPDATE_MUON ? list_muon(&method->muon, list) : REEL_OK;
}

static reel_status list_slot(Slot *slot, StateList *list) {
    Context context;
    TRY(context_open(&context, array_device(&slot->parameter->array)));
    const reel_status status = slot_prepare(slot, &context);
    context_close(&context);
    TRY(status);
    static const char *const names[UPDATE_STATES] = {"m", "v", "u"};
    for (int i = 0; i < UPDATE_STATES; i++) {
        const StateItem moment = {.tensor = slot->moments[i]};
        if (moment.tensor) TRY(state_add(list, moment, "%s/%s", names[i], slot->name));
    }
    return state_add(list, (StateItem){.tensor = slot->steps}, "steps/%s", slot->name);
}

// State that does not exist yet is made, as zeros, so that there is something to load into.
static reel_status list_state(Object *object, StateList *list) {
    Optimizer *optimizer = (Optimizer *)object;
    TRY(optimizer_follow(optimizer));
    TRY(list_settings(&optimizer->method, list));
    TRY(list_groups(optimizer, list));
    for (size_t i = 0; i < optimizer->count; i++) TRY(list_slot(&optimizer->slots[i], list));
    return REEL_OK;
}

static const ObjectType optimizer_type = {
    .kind = KIND_OPTIMIZER, .destroy = destroy, .list_state = list_state};

static reel_status set_up(Optimizer *optimizer, reel_module module) {
    Method *method = &optimizer->method;
    TRY(check_setting("the rate", method->rates.rate, 0, DBL_MAX));
    TRY(check_setting("weight_decay", method->rule.decay, 0, DBL_MAX));
    for (const Setting *setting = method->settings; setting->name; setting++)
        TRY(check_setting(setting->name, *setting_in(method, setting), 0, setting->high));
    method->rule.rate_factor = 1;
    optimizer->first_rate = method->rates.rate;
    optimizer->module = object_acquire(module.id, KIND_MODULE, "the module");
    return optimizer->module ? optimizer_follow(optimizer) : last_failure();
}

reel_optimizer optimizer_new(const char *function, reel_status status, reel_module module,
                             const Method *method) {
    Optimizer *optimizer = status ? NULL : object_new(&optimizer_type, sizeof *optimizer);
    if (optimizer) optimizer->method = *method;
    if (optimizer && !set_up(optimizer, module)) return (reel_optimizer){object_publish(optimizer)};
    error_locate("%s", function);
    object_release(optimizer);
    return FAILED(reel_optimizer);
}

reel_status reel_optimizer_free(reel_optimizer optimizer) {
    return object_free(optimizer.id, KIND_OPTIMIZER, __func__);
}

Optimizer *optimizer_lock(reel_optimizer handle) {
    return object_lock(handle.id, KIND_OPTIMIZER, "the optimiser");
}

double reel_optimizer_rate(reel_optimizer handle) {
    Optimizer *optimizer = optimizer_lock(handle);
    if (!optimizer) error_locate("%s", __func__);
    const double rate = optimizer ? optimizer->method.rates.rate : NAN;
    object_unlock(optimizer);
    return rate;
}

reel_status reel_optimizer_set_rate(reel_optimizer handle, double rate) {
    Optimizer *optimizer = optimizer_lock(handle);
    reel_status status = optimizer ? check_outside_step("setting a rate") : last_failure();
    if (!status) status = check_setting("the rate", rate, 0, DBL_MAX);
    if (!status) optimizer->method.rates.rate = rate;
    object_unlock(optimizer);
    return status ? error_locate("%s", __func__) : REEL_OK;
}
