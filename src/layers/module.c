#include "layers/module.h"

#include "core/state.h"
#include "layers/tree.h"

#include <string.h>

// A tree that was grown from its root downwards may be too deep to recurse over, so the children
// of a module that goes wait in a list, which only the first destroy() on the thread works off.
static void drop_children(Child *children) {
    static _Thread_local Child *waiting;
    static _Thread_local bool working;
    while (children) {
        Child *child = children;
        children = child->next;
        child->next = waiting;
        waiting = child;
    }
    if (working) return;
    working = true;
    while (waiting) {
        Child *child = waiting;
        waiting = child->next;
        object_unclaim(child->module);
        memory_free(child);
    }
    working = false;
}

static void destroy(Object *object) {
    Module *module = (Module *)object;
    Definition *definition = module->definition;
    if (definition && atomic_fetch_sub(&definition->references, 1) == 1) {
        call_release(definition->release, definition->user);
        memory_free(definition);
    }
    while (module->members) {
        Member *member = module->members;
        module->members = member->next;
        object_unclaim(member->tensor);
        memory_free(member);
    }
    drop_children(module->children);
    memory_free(module->name);
}

static reel_status list_members(Module *module, const Path *path, void *list) {
    for (reel_role role = REEL_PARAMETER; role <= REEL_BUFFER; role++) {
        for (const Member *member = module->members; member; member = member->next) {
            if (member->tensor->role != role) continue;
            char *name = path_text(&(Path){member->name, path});
            if (!name) return REEL_ERROR_MEMORY;
            const StateItem item = {.type = STATE_TENSOR, .tensor = member->tensor};
            const reel_status status = state_add(list, item, "%s", name);
            memory_free(name);
            TRY(status);
        }
    }
    return REEL_OK;
}

static reel_status list_state(Object *object, StateList *list) {
    return tree_walk((Module *)object, list_members, list);
}

static void restored(Object *object) {
    tree_settle((Module *)object);
}

static const ObjectType module_type = {
    .kind = KIND_MODULE, .destroy = destroy, .list_state = list_state, .state_restored = restored};

Module *module_new(const ModuleType *type, const void *settings, size_t bytes) {
    Definition *definition = memory_allocate(1, sizeof *definition + bytes);
    Module *module = definition ? object_new(&module_type, sizeof *module) : NULL;
    if (!module) {
        memory_free(definition);
        return NULL;
    }
    atomic_init(&definition->references, 1);
    definition->type = *type;
    if (settings) memcpy(definition->settings, settings, bytes);
    module->definition = definition;
    return module;
}

Module *module_like(const Module *original) {
    Module *module = object_new(&module_type, sizeof *module);
    if (!module) return NULL;
    module->definition = original->definition;
    atomic_fetch_add(&module->definition->references, 1);
    return module;
}

reel_module module_publish(Module *module, reel_status status, const char *function) {
    if (module && !status) return (reel_module){object_publish(module)};
    error_locate("%s", function);
    object_release(module);
    return FAILED(reel_module);
}

Module *module_acquire(reel_module handle) {
    Module *module = object_acquire(handle.id, KIND_MODULE, "the module");
    if (!module || !module->failure) return module;
    error_raise(module->failure);
    object_release(module);
    return NULL;
}

reel_status module_finish(Module *module, reel_status status, const char *function) {
    if (status) error_locate("%s", function);
    object_release(module);
    return status;
}

void module_discard(reel_module handle) {
    Module *module = object_find(handle.id, KIND_MODULE);
    if (module && object_take_over(module)) object_unclaim(module);
    object_release(module);
}

reel_status reel_module_free(reel_module module) {
    return object_free(module.id, KIND_MODULE, __func__);
}

reel_status check_name(const char *name) {
    if (!name) return fail(REEL_ERROR_ARGUMENT, "the name is NULL");
    if (!*name || strpbrk(name, "./"))
        return fail(REEL_ERROR_ARGUMENT, "the name \"%s\" is empty, or has a dot or slash", name);
    return REEL_OK;
}

static bool is_named(const char *own, const char *name, size_t length) {
    return strncmp(own, name, length) == 0 && !own[length];
}

Child *find_child(const Module *module, const char *name, size_t length) {
    Child *child = module->children;
    while (child && !is_named(child->name, name, length)) child = child->next;
    return child;
}

Member *find_member(const Module *module, const char *name, size_t length) {
    Member *member = module->members;
    while (member && !is_named(member->name, name, length)) member = member->next;
    return member;
}

// A zeroed Child or Member that ends with `name`, at offset `name_at`; or NULL with an error.
static void *named_block(const Module *module, const char *name, size_t name_at) {
    if (check_name(name)) return NULL;
    const size_t length = strlen(name);
    if (find_child(module, name, length) || find_member(module, name, length)) {
        reel_fail(REEL_ERROR_ARGUMENT, "the name \"%s\" is already taken in this %s", name,
                  module->definition->type.name);
        return NULL;
    }
    char *block = memory_allocate(1, name_at + length + 1);
    if (block) memcpy(block + name_at, name, length + 1);
    return block;
}

reel_status module_append_child(Module *module, const char *name, Module *child) {
    Child **end = &module->children;
    while (*end) end = &(*end)->next;
    *end = named_block(module, name, offsetof(Child, name));
    if (!*end) return last_failure();
    (*end)->module = child;
    object_claim(child);
    state_structure_changed();
    return REEL_OK;
}

reel_status module_append_member(Module *module, const char *name, Tensor *tensor,
                                 Initialiser initialiser) {
    Member *added = named_block(module, name, offsetof(Member, name));
    if (!added) return last_failure();
    added->tensor = tensor;
    added->initialiser = initialiser;
    object_claim(tensor);
    Member **end = &module->members;
    while (*end) end = &(*end)->next;
    *end = added;
    state_structure_changed();
    return REEL_OK;
}
