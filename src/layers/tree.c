#include "layers/tree.h"

#include "core/plain_text.h"
#include "core/state.h"

#include <string.h>

char *path_text(const Path *path) {
    size_t bytes = path ? 0 : 1;
    for (const Path *part = path; part; part = part->outer) bytes += strlen(part->name) + 1;
    char *text = ALLOCATE(char, bytes);
    if (!text) return NULL;
    char *start = text + bytes - 1;
    for (const Path *part = path; part; part = part->outer) {
        const size_t length = strlen(part->name);
        start -= length;
        memcpy(start, part->name, length);
        if (part->outer) *--start = '.';
    }
    return text;
}

typedef struct {
    Visitor visit;
    void *job;
    int64_t visits;
} Walk;

static reel_status walk_from(Walk *walk, Module *module, const Path *path, int depth) {
    if (module->failure) return error_raise(module->failure);
    if (depth > MAX_DEPTH)
        return fail(REEL_ERROR_ARGUMENT, "modules are nested more than %d deep", MAX_DEPTH);
    if (++walk->visits > MAX_MODULES)
        return fail(REEL_ERROR_ARGUMENT,
                    "there are more than %d modules, counting a shared one for each path to it",
                    MAX_MODULES);
    if (walk->visit) TRY(walk->visit(module, path, walk->job));
    for (const Child *child = module->children; child; child = child->next)
        TRY(walk_from(walk, child->module, &(Path){child->name, path}, depth + 1));
    return REEL_OK;
}

reel_status tree_walk(Module *root, Visitor visit, void *job) {
    return walk_from(&(Walk){visit, job}, root, NULL, 1);
}

static reel_status refuse_parent(Module *module, const Path *path, void *parent) {
    (void)path;
    if (module == parent) return fail(REEL_ERROR_ARGUMENT, "a module cannot contain itself");
    return REEL_OK;
}

reel_status tree_check_child(Module *parent, Module *child) {
    return walk_from(&(Walk){refuse_parent, parent}, child, NULL, 2);
}

static reel_status settle(Module *module, const Path *path, void *job) {
    (void)path, (void)job;
    module->settled = true;
    return REEL_OK;
}

void tree_settle(Module *root) {
    tree_walk(root, settle, NULL);
}

static void list_name(char *list, size_t capacity, const char *name) {
    const size_t used = strlen(list);
    if (snprintf(list + used, capacity - used, "%s%s", used ? ", " : "", name) >=
        (int)(capacity - used))
        memcpy(list + capacity - sizeof "...", "...", sizeof "...");
}

// `rest` is the part of `path` that `owner` does not have.
static reel_status not_found(const Module *owner, const char *path, const char *rest) {
    char names[256] = "";
    for (const Member *member = owner->members; member; member = member->next)
        list_name(names, sizeof names, member->name);
    for (const Child *child = owner->children; child; child = child->next)
        list_name(names, sizeof names, child->name);
    return fail(REEL_ERROR_NOT_FOUND, "there is nothing at \"%s\": %.*s (%s) has %s", path,
                rest == path ? INT32_MAX : (int)(rest - path - 1),
                rest == path ? "the module" : path, owner->definition->type.name,
                *names ? names : "no children or tensors");
}

reel_status tree_find(Module *root, const char *path, Wanted wanted, Place *place) {
    if (!path) return fail(REEL_ERROR_ARGUMENT, "the path is NULL");
    Module *owner = root;
    const char *rest = path;
    for (const char *dot; (dot = strchr(rest, '.')); rest = dot + 1) {
        const Child *child = find_child(owner, rest, (size_t)(dot - rest));
        if (!child) break;
        owner = child->module;
        if (owner->failure) break;
    }
    const size_t length = strlen(rest);
    *place = (Place){owner, find_child(owner, rest, length), find_member(owner, rest, length)};
    if (owner->failure || (!place->child && !place->member)) {
        owner->failure ? error_raise(owner->failure) : not_found(owner, path, rest);
        return last_failure();
    }
    if (wanted == WANT_MODULE && !place->child)
        return fail(REEL_ERROR_NOT_FOUND, "\"%s\" is a tensor, not a module", path);
    if (wanted == WANT_TENSOR && !place->member)
        return fail(REEL_ERROR_NOT_FOUND, "\"%s\" is a module, not a tensor", path);
    return REEL_OK;
}

reel_status tree_match(Module *root, const char *pattern, Map *matched) {
    if (!pattern) return fail(REEL_ERROR_ARGUMENT, "the pattern is NULL");
    StateList list = {0};
    reel_status status = state_list(root, &list);
    for (size_t i = 0; i < list.items.count && !status; i++) {
        const StateItem *item = &list.items.items[i];
        if (pattern_matches(pattern, item->name, 0))
            status = map_put(matched, (uintptr_t)item->tensor, 0);
    }
    if (!status && !matched->count)
        status = fail(REEL_ERROR_NOT_FOUND, "\"%s\" matches no tensor's whole path, such as \"%s\"",
                      pattern, list.items.count ? list.items.items[0].name : "weight");
    state_list_free(&list);
    return status;
}

reel_status tree_device(Module *root, reel_device *device) {
    StateList list = {0};
    reel_status status = state_list(root, &list);
    const StateItem *items = list.items.items;
    *device = list.items.count ? array_device(&items[0].tensor->array) : REEL_CPU;
    for (size_t i = 1; i < list.items.count && !status; i++) {
        const reel_device other = array_device(&items[i].tensor->array);
        if (other != *device)
            status = fail(REEL_ERROR_DEVICE,
                          "%s is on %s, but %s is on %s: reel_module_to moves them all to one",
                          items[i].name, reel_device_name(other), items[0].name,
                          reel_device_name(*device));
    }
    state_list_free(&list);
    return status;
}

reel_status tree_count(Module *root, Counts *counts) {
    StateList list = {0};
    const reel_status status = state_list(root, &list);
    *counts = (Counts){0};
    for (size_t i = 0; i < list.items.count; i++) {
        if (list.items.items[i].repeat) continue;
        const Tensor *tensor = list.items.items[i].tensor;
        const int64_t count = array_count(&tensor->array);
        *(tensor->role == REEL_PARAMETER ? &counts->parameters : &counts->buffers) += count;
        if (tensor->frozen) counts->frozen += count;
    }
    state_list_free(&list);
    return status;
}
