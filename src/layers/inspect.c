// Looking inside a module, and freezing its parameters.
#include "core/state.h"
#include "layers/in_use.h"
#include "layers/tree.h"

static uint64_t lend(reel_module handle, const char *path, Wanted wanted, const char *function) {
    Use use;
    Module *module = module_enter(&use, handle);
    Place place;
    const reel_status status = module ? tree_find(module, path, wanted, &place) : last_failure();
    uint64_t id = 0;
    if (!status && place.child) id = place.child->module->object.id;
    if (!status && place.member) id = place.member->tensor->object.id;
    return module_leave(&use, status, function) ? error_id() : id;
}

reel_module reel_module_child(reel_module module, const char *path) {
    return (reel_module){lend(module, path, WANT_MODULE, __func__)};
}

reel_tensor reel_module_tensor(reel_module module, const char *path) {
    return (reel_tensor){lend(module, path, WANT_TENSOR, __func__)};
}

int64_t reel_module_parameter_count(reel_module handle) {
    Use use;
    Module *module = module_enter(&use, handle);
    Counts counts = {0};
    const reel_status status = module ? tree_count(module, &counts) : last_failure();
    return module_leave(&use, status, __func__) ? -1 : counts.parameters;
}

reel_device reel_module_device(reel_module handle) {
    Use use;
    Module *module = module_enter(&use, handle);
    reel_device device = REEL_CPU;
    const reel_status status = module ? tree_device(module, &device) : last_failure();
    return module_leave(&use, status, __func__) ? REEL_DEVICE_INVALID : device;
}

reel_status reel_module_visit(reel_module handle, reel_visit_fn visit, void *user) {
    if (!visit) return fail(REEL_ERROR_ARGUMENT, "%s: the function to call is NULL", __func__);
    Use use;
    Module *module = module_enter(&use, handle);
    StateList list = {0};
    reel_status status = module ? state_list(module, &list) : last_failure();
    for (size_t i = 0; i < list.items.count && !status; i++) {
        const StateItem *item = &list.items.items[i];
        if (item->repeat) continue;
        const uint64_t failures = error_count();
        status = visit(item->name, tensor_handle(item->tensor), item->tensor->role, user);
        if (status && (status != reel_last_status() || error_count() == failures))
            status =
                reel_fail(status, "the visit to %s gave %s", item->name, reel_status_name(status));
    }
    state_list_free(&list);
    return module_leave(&use, status, __func__);
}

static reel_status freeze_members(Module *module, const Path *path, void *frozen) {
    (void)path;
    for (const Member *member = module->members; member; member = member->next) {
        if (member->tensor->role == REEL_PARAMETER) member->tensor->frozen = *(bool *)frozen;
    }
    return REEL_OK;
}

static reel_status set_frozen(Module *module, const char *path, bool frozen) {
    Place place = {0};
    if (path) TRY(tree_find(module, path, WANT_EITHER, &place));
    if (place.member) {
        if (place.member->tensor->role != REEL_PARAMETER)
            return fail(REEL_ERROR_ARGUMENT, "\"%s\" is a buffer, and so has no gradient", path);
        place.member->tensor->frozen = frozen;
        return REEL_OK;
    }
    if (place.child) module = place.child->module;
    TRY(tree_walk(module, NULL, NULL));
    return tree_walk(module, freeze_members, &frozen);
}

reel_status reel_module_freeze(reel_module handle, const char *path) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? set_frozen(module, path, true) : last_failure(), __func__);
}

reel_status reel_module_unfreeze(reel_module handle, const char *path) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? set_frozen(module, path, false) : last_failure(), __func__);
}
