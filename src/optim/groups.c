// Parameter groups: patterns that give parameters settings of their own.
#include "core/plain_text.h"
#include "optim/optimizer.h"

#include <float.h>
#include <string.h>

// By any of its names. Only a shared parameter has more than its slot's.
static bool matches(const Optimizer *optimizer, const Slot *slot, const char *pattern) {
    if (pattern_matches(pattern, slot->name, 0)) return true;
    for (size_t i = 0; i < optimizer->listed.items.count; i++) {
        const StateItem *item = &optimizer->listed.items.items[i];
        if (item->repeat && item->tensor == slot->parameter &&
            pattern_matches(pattern, item->name, 0))
            return true;
    }
    return false;
}

// The value of the latest group of that kind that has the slot, or `otherwise`.
static double group_value(const Optimizer *optimizer, const Slot *slot, GroupKind kind,
                          double otherwise) {
    for (size_t i = optimizer->groups.count; i-- > 0;) {
        const Group *group = &optimizer->groups.items[i];
        if (group->kind == kind && matches(optimizer, slot, group->pattern)) return group->value;
    }
    return otherwise;
}

// A parameter that has state keeps its method, even if it gains or loses a name.
static bool takes_adamw(const Optimizer *optimizer, const Slot *slot) {
    if (optimizer->method.rule.kind != UPDATE_MUON) return false;
    if (slot->moments[0]) return slot->rule.kind != UPDATE_MUON;
    return slot->parameter->array.shape.rank < 2 ||
           group_value(optimizer, slot, GROUP_ADAMW, 0) != 0;
}

void apply_groups(Optimizer *optimizer) {
    const Method *method = &optimizer->method;
    for (Slot *slot = optimizer->slots; slot < optimizer->slots + optimizer->count; slot++) {
        slot->rule = takes_adamw(optimizer, slot) ? method->muon.adamw : method->rule;
        slot->rule.rate_factor = group_value(optimizer, slot, GROUP_RATE, slot->rule.rate_factor);
        slot->rule.decay = group_value(optimizer, slot, GROUP_DECAY, slot->rule.decay);
    }
}

reel_status list_groups(Optimizer *optimizer, StateList *list) {
    static const char *const names[] = {
        [GROUP_RATE] = "rate_factor", [GROUP_DECAY] = "weight_decay"};
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        Group *group = &optimizer->groups.items[i];
        const StateItem pattern = {.type = STATE_TEXT,
                                   .value = group->pattern,
                                   .capacity = strlen(group->pattern) + 1,
                                   .must_match = true};
        const StateItem value = {.type = STATE_REAL, .value = &group->value, .high = DBL_MAX};
        TRY(state_add(list, pattern, "groups/%zu/pattern", i));
        if (group->kind != GROUP_ADAMW)
            TRY(state_add(list, value, "groups/%zu/%s", i, names[group->kind]));
    }
    return REEL_OK;
}

reel_status rate_factor(const char *name, double rate, double first_rate, double *factor) {
    TRY(check_setting(name, rate, 0, DBL_MAX));
    TRY(check_setting("the rate", first_rate, 0, DBL_MAX));
    *factor = rate == first_rate ? 1 : rate / first_rate;
    if (isfinite(*factor)) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "%s is kept in proportion to the rate that the optimiser is made with, which must "
                "therefore be above 0",
                name);
}

static reel_status check_members(const Optimizer *optimizer, GroupKind kind, const char *pattern) {
    bool any = false;
    for (const Slot *slot = optimizer->slots; slot < optimizer->slots + optimizer->count; slot++) {
        if (!matches(optimizer, slot, pattern)) continue;
        if (kind == GROUP_ADAMW && slot->rule.kind == UPDATE_MUON && slot->moments[0])
            return fail(REEL_ERROR_STATE,
                        "%s has Muon's state already: choose before the first step, save or load",
                        slot->name);
        any = true;
    }
    if (any) return REEL_OK;
    return fail(REEL_ERROR_NOT_FOUND, "\"%s\" matches no parameter's whole path, such as \"%s\"",
                pattern, optimizer->count ? optimizer->slots[0].name : "weight");
}

// So that setting a group again and again does not lengthen the list.
static void drop_same_group(Optimizer *optimizer, const Group *group) {
    size_t kept = 0;
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        const Group old = optimizer->groups.items[i];
        if (old.kind == group->kind && strcmp(old.pattern, group->pattern) == 0)
            memory_free(old.pattern);
        else
            optimizer->groups.items[kept++] = old;
    }
    optimizer->groups.count = kept;
}

static reel_status add_group(Optimizer *optimizer, Group group, const char *pattern) {
    TRY(check_outside_step("changing a parameter group"));
    if (!pattern) return fail(REEL_ERROR_ARGUMENT, "the pattern is NULL");
    if (group.kind == GROUP_ADAMW && optimizer->method.rule.kind != UPDATE_MUON)
        return fail(REEL_ERROR_ARGUMENT, "the optimiser is %s, not muon", optimizer->method.kind);
    if (group.kind == GROUP_DECAY) TRY(check_setting("weight_decay", group.value, 0, DBL_MAX));
    if (group.kind == GROUP_RATE)
        TRY(rate_factor("a group's rate", group.value, optimizer->first_rate, &group.value));
    TRY(optimizer_follow(optimizer));
    TRY(check_members(optimizer, group.kind, pattern));
    TRY(VECTOR_RESERVE(optimizer->groups, 1));
    group.pattern = memory_copy_text(pattern);
    if (!group.pattern) return REEL_ERROR_MEMORY;
    drop_same_group(optimizer, &group);
    VECTOR_PUSH(optimizer->groups, group);
    state_structure_changed(); // the slots follow, and captured steps are recorded again
    return REEL_OK;
}

static reel_status set_group(const char *function, reel_optimizer handle, GroupKind kind,
                             const char *pattern, double value) {
    Optimizer *optimizer = optimizer_lock(handle);
    const reel_status status =
        optimizer ? add_group(optimizer, (Group){kind, .value = value}, pattern) : last_failure();
    object_unlock(optimizer);
    return status ? error_locate("%s", function) : REEL_OK;
}

reel_status reel_optimizer_set_group_rate(reel_optimizer optimizer, const char *pattern,
                                          double rate) {
    return set_group(__func__, optimizer, GROUP_RATE, pattern, rate);
}

reel_status reel_optimizer_set_group_decay(reel_optimizer optimizer, const char *pattern,
                                           double weight_decay) {
    return set_group(__func__, optimizer, GROUP_DECAY, pattern, weight_decay);
}

reel_status reel_muon_use_adamw(reel_optimizer muon, const char *pattern) {
    return set_group(__func__, muon, GROUP_ADAMW, pattern, 1);
}

static reel_status find_rate(Optimizer *optimizer, const char *path, double *rate) {
    if (!path) return fail(REEL_ERROR_ARGUMENT, "the path is NULL");
    TRY(optimizer_follow(optimizer));
    const Tensor *wanted = NULL;
    for (size_t i = 0; i < optimizer->listed.items.count; i++) {
        const StateItem *item = &optimizer->listed.items.items[i];
        if (strcmp(item->name, path) == 0) wanted = item->tensor;
    }
    for (const Slot *slot = optimizer->slots; slot < optimizer->slots + optimizer->count; slot++) {
        if (slot->parameter != wanted) continue;
        *rate = optimizer->method.rates.rate * slot->rule.rate_factor;
        return REEL_OK;
    }
    return fail(REEL_ERROR_NOT_FOUND, "there is no parameter at \"%s\"", path);
}

double reel_optimizer_parameter_rate(reel_optimizer handle, const char *path) {
    Optimizer *optimizer = optimizer_lock(handle);
    double rate = NAN;
    if (!optimizer || find_rate(optimizer, path, &rate)) error_locate("%s", __func__);
    object_unlock(optimizer);
    return rate;
}
