// Keeps a change to a model apart from the calls that other threads are making with it: to run,
// save, clone, inspect or change it. The change is refused during such a call, and a call that
// comes during the change waits for its end. A callback may still change what its own thread is
// using.
#ifndef LAYERS_IN_USE_H
#define LAYERS_IN_USE_H

#include "core/map.h"
#include "layers/module.h"

#include <pthread.h>

// A call, or a change of tensors. It starts zeroed, and stays in place until use_end().
typedef struct Use {
    struct Use *next;
    pthread_t thread;
    bool begun;
    Module *running;
    Map tensors; // by address
} Use;

void use_begin_call(Use *use, Module *module);

// module_acquire() and module_finish(), with a call between them. The use needs no zeroing.
Module *module_enter(Use *use, reel_module handle);
reel_status module_leave(Use *use, reel_status status, const char *function);

// Name each tensor whose array or elements will change, and then begin. No callback may run before
// the end.
reel_status use_add_tensor(Use *use, const Tensor *tensor);
reel_status use_begin_change(Use *use);

// Also for one that has not begun.
void use_end(Use *use);

// The same, and gives up the reference to the module of a call, if there is one.
void use_release(Use *use);

// Around a brief change to a module's own name, children or members. After a failure there is
// nothing to unlock.
reel_status structure_lock(const Module *module);
void structure_unlock(void);

#endif
