#include "layers/in_use.h"

#include "layers/tree.h"

// It guards the list, and every module's structure, so that any tree in the list can be walked.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change_ended = PTHREAD_COND_INITIALIZER;
static Use *uses;

// A module's structure, or some tensors.
typedef struct {
    const Module *module;
    const Map *tensors;
    bool found;
} Target;

static reel_status stop_at_target(Module *module, const Path *path, void *job) {
    (void)path;
    Target *target = job;
    target->found = module == target->module;
    for (const Member *member = module->members; member && target->tensors; member = member->next)
        target->found |= map_find(target->tensors, (uintptr_t)member->tensor) != NULL;
    return target->found ? REEL_ERROR_STATE : REEL_OK; // only to end the walk
}

static bool reaches(Module *root, Target target) {
    tree_walk(root, stop_at_target, &target);
    return target.found;
}

static reel_status check_not_running(Target target) {
    for (const Use *use = uses; use; use = use->next) {
        if (use->running && !pthread_equal(use->thread, pthread_self()) &&
            reaches(use->running, target))
            return fail(REEL_ERROR_STATE, "another thread is using this model: change a "
                                          "reel_module_clone of it, and swap that in");
    }
    return REEL_OK;
}

static bool is_changing(Module *module) {
    for (const Use *use = uses; use; use = use->next) {
        if (!use->running && reaches(module, (Target){.tensors = &use->tensors})) return true;
    }
    return false;
}

static void enlist(Use *use) {
    use->thread = pthread_self();
    use->begun = true;
    use->next = uses;
    uses = use;
}

void use_begin_call(Use *use, Module *module) {
    use->running = module;
    pthread_mutex_lock(&lock);
    while (is_changing(module)) pthread_cond_wait(&change_ended, &lock);
    enlist(use);
    pthread_mutex_unlock(&lock);
}

reel_status use_add_tensor(Use *use, const Tensor *tensor) {
    return map_put(&use->tensors, (uintptr_t)tensor, 0);
}

reel_status use_begin_change(Use *use) {
    pthread_mutex_lock(&lock);
    const reel_status status = check_not_running((Target){.tensors = &use->tensors});
    if (!status) enlist(use);
    pthread_mutex_unlock(&lock);
    return status;
}

void use_end(Use *use) {
    if (use->begun) {
        pthread_mutex_lock(&lock);
        Use **link = &uses;
        while (*link != use) link = &(*link)->next;
        *link = use->next;
        if (!use->running) pthread_cond_broadcast(&change_ended);
        pthread_mutex_unlock(&lock);
    }
    map_free(&use->tensors);
}

void use_release(Use *use) {
    use_end(use);
    object_release(use->running);
}

Module *module_enter(Use *use, reel_module handle) {
    *use = (Use){0};
    Module *module = module_acquire(handle);
    if (module) use_begin_call(use, module);
    return module;
}

reel_status module_leave(Use *use, reel_status status, const char *function) {
    use_end(use);
    return module_finish(use->running, status, function);
}

// A module that is still being constructed has no claim, and no other thread can know of it.
reel_status structure_lock(const Module *module) {
    pthread_mutex_lock(&lock);
    const reel_status status =
        atomic_load(&module->object.claims) ? check_not_running((Target){module}) : REEL_OK;
    if (status) pthread_mutex_unlock(&lock);
    return status;
}

void structure_unlock(void) {
    pthread_mutex_unlock(&lock);
}
