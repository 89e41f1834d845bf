#include "layers/module.h"

#include "core/random.h"
#include "core/state.h"
#include "layers/in_use.h"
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
    map_free(&module->child_index.later);
    map_free(&module->member_index.later);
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

// An optimiser or an average holds its model between calls, and comes here without entering it.
static reel_status list_state(Object *object, StateList *list) {
    Use use = {0};
    use_begin_call(&use, (Module *)object);
    const reel_status status = tree_walk(use.running, list_members, list);
    use_end(&use);
    return status;
}

static void restored(Object *object) {
    Use use = {0};
    use_begin_call(&use, (Module *)object);
    tree_settle(use.running);
    use_end(&use);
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

// Most lists are no longer than this, and are simply gone through.
enum { FEW = 16 };

// The entry whose name, at offset `name_at`, is this one; or NULL, and the key is one that is free.
// The hash starts from an address, so that no file can hold names that are sure to collide.
static void *find_later(const NameIndex *index, const char *name, size_t length, size_t name_at,
                        uint64_t *key) {
    *key = (uintptr_t)index;
    for (size_t i = 0; i < length; i++) *key = random_derive(*key, (unsigned char)name[i]);
    for (const int64_t *found; (found = map_find(&index->later, *key)); ++*key) {
        char *entry = (char *)(uintptr_t)*found; // NOLINT(performance-no-int-to-ptr)
        if (is_named(entry + name_at, name, length)) return entry;
    }
    return NULL;
}

Child *find_child(const Module *module, const char *name, size_t length) {
    Child *child = module->children;
    for (int i = 0; child && i < FEW; i++, child = child->next) {
        if (is_named(child->name, name, length)) return child;
    }
    if (!child) return NULL;
    return find_later(&module->child_index, name, length, offsetof(Child, name), &(uint64_t){0});
}

Member *find_member(const Module *module, const char *name, size_t length) {
    Member *member = module->members;
    for (int i = 0; member && i < FEW; i++, member = member->next) {
        if (is_named(member->name, name, length)) return member;
    }
    if (!member) return NULL;
    return find_later(&module->member_index, name, length, offsetof(Member, name), &(uint64_t){0});
}

// A zeroed Child or Member that ends with `name`, at offset `name_at`, and is now the index's last;
// or NULL with an error.
static void *new_entry(const Module *module, NameIndex *index, const char *name, size_t name_at) {
    if (check_name(name)) return NULL;
    const size_t length = strlen(name);
    if (find_child(module, name, length) || find_member(module, name, length)) {
        reel_fail(REEL_ERROR_ARGUMENT, "the name \"%s\" is already taken in this %s", name,
                  module->definition->type.name);
        return NULL;
    }
    char *block = memory_allocate(1, name_at + length + 1);
    if (!block) return NULL;
    if (index->count >= FEW) {
        uint64_t key;
        find_later(index, name, length, name_at, &key);
        if (map_put(&index->later, key, (int64_t)(uintptr_t)block)) {
            memory_free(block);
            return NULL;
        }
    }
    memcpy(block + name_at, name, length + 1);
    index->count++;
    return index->last = block;
}

reel_status module_append_child(Module *module, const char *name, Module *child) {
    TRY(structure_lock(module));
    Child *last = module->child_index.last;
    Child *added = new_entry(module, &module->child_index, name, offsetof(Child, name));
    if (added) {
        added->module = child;
        object_claim(child);
        *(last ? &last->next : &module->children) = added;
        state_structure_changed();
    }
    structure_unlock();
    return added ? REEL_OK : last_failure();
}

reel_status module_append_member(Module *module, const char *name, Tensor *tensor,
                                 Initialiser initialiser) {
    TRY(structure_lock(module));
    Member *last = module->member_index.last;
    Member *added = new_entry(module, &module->member_index, name, offsetof(Member, name));
    if (added) {
        added->tensor = tensor;
        added->initialiser = initialiser;
        object_claim(tensor);
        *(last ? &last->next : &module->members) = added;
        state_structure_changed();
    }
    structure_unlock();
    return added ? REEL_OK : last_failure();
}
