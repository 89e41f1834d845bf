// Making optimisers, and their settings and named state.
#include "optim/optimizer.h"

#include <float.h>
#include <string.h>

#define ADAM_MARKER UINT64_C(0x6d6164616c656572) // "reeladam"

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
    object_release(optimizer->module);
}

static reel_status list_setting(StateList *list, const char *name, double *value, double high) {
    const StateItem item = {.type = STATE_REAL, .value = value, .high = high};
    return state_add(list, item, "%s", name);
}

static reel_status list_settings(Optimizer *optimizer, StateList *list) {
    const StateItem kind = {.type = STATE_TEXT,
                            .value = optimizer->kind,
                            .capacity = sizeof optimizer->kind,
                            .must_match = true};
    UpdateRule *rule = &optimizer->rule;
    TRY(state_add(list, kind, "kind"));
    TRY(list_setting(list, "rate", &optimizer->rates.rate, DBL_MAX));
    TRY(list_setting(list, "weight_decay", &rule->decay, DBL_MAX));
    if (rule->kind == UPDATE_SGD) return REEL_OK;
    const bool adam = rule->kind == UPDATE_ADAM || rule->kind == UPDATE_ADAMW;
    TRY(list_setting(list, adam ? "beta1" : "momentum", &optimizer->rates.momentum, BELOW_ONE));
    if (!adam) return REEL_OK;
    TRY(list_setting(list, "beta2", &rule->beta2, BELOW_ONE));
    return list_setting(list, "eps", &rule->eps, DBL_MAX);
}

static reel_status list_slot(const Optimizer *optimizer, Slot *slot, StateList *list) {
    Context context;
    TRY(context_open(&context, array_device(&slot->parameter->array)));
    const reel_status status = slot_prepare(optimizer, slot, &context);
    context_close(&context);
    TRY(status);
    for (int i = 0; i < UPDATE_STATES && slot->moments[i]; i++)
        TRY(state_add(list, (StateItem){.tensor = slot->moments[i]}, "%c/%s", "mv"[i],
                      slot -> name));
    return state_add(list, (StateItem){.tensor = slot->steps}, "steps/%s", slot->name);
}

// State that does not exist yet is made, as zeros, so that there is something to load into.
static reel_status list_state(Object *object, StateList *list) {
    Optimizer *optimizer = (Optimizer *)object;
    TRY(optimizer_follow(optimizer));
    TRY(list_settings(optimizer, list));
    for (size_t i = 0; i < optimizer->count; i++)
        TRY(list_slot(optimizer, &optimizer->slots[i], list));
    return REEL_OK;
}

static const ObjectType optimizer_type = {
    .kind = KIND_OPTIMIZER, .destroy = destroy, .list_state = list_state};

static Optimizer *optimizer_new(reel_module module, UpdateRule rule, UpdateRates rates) {
    static const char kinds[][sizeof((Optimizer *)0)->kind] = {[UPDATE_SGD] = "sgd",
                                                               [UPDATE_MOMENTUM] = "sgd-momentum",
                                                               [UPDATE_NESTEROV] = "sgd-nesterov",
                                                               [UPDATE_ADAM] = "adam",
                                                               [UPDATE_ADAMW] = "adamw"};
    if (check_setting("the rate", rates.rate, 0, DBL_MAX) ||
        check_setting("weight_decay", rule.decay, 0, DBL_MAX))
        return NULL;
    Optimizer *optimizer = object_new(&optimizer_type, sizeof *optimizer);
    if (!optimizer) return NULL;
    memcpy(optimizer->kind, kinds[rule.kind], sizeof optimizer->kind);
    optimizer->rule = rule;
    optimizer->rates = rates;
    optimizer->module = object_acquire(module.id, KIND_MODULE, "the module");
    if (optimizer->module && !optimizer_follow(optimizer)) return optimizer;
    object_release(optimizer);
    return NULL;
}

static reel_optimizer publish(Optimizer *optimizer, const char *function) {
    if (!optimizer) error_locate("%s", function);
    return (reel_optimizer){object_publish(optimizer)};
}

static reel_status check_sgd_config(const reel_sgd_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_setting("the momentum", config->momentum, 0, BELOW_ONE));
    if (config->nesterov && config->momentum == 0)
        return fail(REEL_ERROR_ARGUMENT, "nesterov needs a momentum");
    return REEL_OK;
}

reel_optimizer reel_sgd_new(reel_module module, double rate, const reel_sgd_config *given) {
    const reel_sgd_config config = given ? *given : (reel_sgd_config){0};
    if (check_sgd_config(&config)) return publish(NULL, __func__);
    const UpdateKind kind = config.nesterov       ? UPDATE_NESTEROV
                            : config.momentum > 0 ? UPDATE_MOMENTUM
                                                  : UPDATE_SGD;
    const UpdateRule rule = {.kind = kind, .decay = config.weight_decay};
    return publish(optimizer_new(module, rule, (UpdateRates){rate, config.momentum}), __func__);
}

reel_adam_config reel_adam_defaults(void) {
    return (reel_adam_config){.marker = ADAM_MARKER, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
}

reel_adam_config reel_adamw_defaults(void) {
    reel_adam_config config = reel_adam_defaults();
    config.weight_decay = 0.01;
    return config;
}

static reel_status check_adam_config(const reel_adam_config *config) {
    if (config->marker != ADAM_MARKER)
        return fail(REEL_ERROR_ARGUMENT,
                    "the config must start from reel_adam_defaults() or reel_adamw_defaults(), "
                    "since zero is a real value for its fields");
    TRY(CHECK_RESERVED(config));
    TRY(check_setting("beta1", config->beta1, 0, BELOW_ONE));
    TRY(check_setting("beta2", config->beta2, 0, BELOW_ONE));
    return check_setting("eps", config->eps, 0, DBL_MAX);
}

static Optimizer *adam_new(UpdateKind kind, reel_module module, double rate,
                           reel_adam_config config) {
    if (check_adam_config(&config)) return NULL;
    const UpdateRule rule = {kind, config.weight_decay, config.beta2, config.eps};
    return optimizer_new(module, rule, (UpdateRates){rate, config.beta1});
}

reel_optimizer reel_adam_new(reel_module module, double rate, const reel_adam_config *config) {
    return publish(adam_new(UPDATE_ADAM, module, rate, config ? *config : reel_adam_defaults()),
                   __func__);
}

reel_optimizer reel_adamw_new(reel_module module, double rate, const reel_adam_config *config) {
    return publish(adam_new(UPDATE_ADAMW, module, rate, config ? *config : reel_adamw_defaults()),
                   __func__);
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
    const double rate = optimizer ? optimizer->rates.rate : NAN;
    object_unlock(optimizer);
    return rate;
}

reel_status reel_optimizer_set_rate(reel_optimizer handle, double rate) {
    Optimizer *optimizer = optimizer_lock(handle);
    reel_status status = optimizer ? check_outside_step("setting a rate") : last_failure();
    if (!status) status = check_setting("the rate", rate, 0, DBL_MAX);
    if (!status) optimizer->rates.rate = rate;
    object_unlock(optimizer);
    return status ? error_locate("%s", __func__) : REEL_OK;
}
