// Counted objects, and the table that turns handles into them.
//
// Two counts govern an object. References keep its memory. Claims keep its handle open, and all of
// them together hold one reference. A claim is either the caller's, which reel_x_free() gives up,
// or an owner's: a tape's on a result, a module's on a child or parameter. So a parameter's handle
// closes with its module, while an optimiser that refers to it goes on safely.
#ifndef CORE_OBJECT_H
#define CORE_OBJECT_H

#include "core/error.h"

#include <stdatomic.h>

typedef enum {
    KIND_TENSOR = 1,
    KIND_TAPE,
    KIND_MODULE,
    KIND_OPTIMIZER,
    KIND_SCHEDULE,
    KIND_DATASET,
    KIND_LOADER,
    KIND_STEP,
    KIND_AVERAGE,
    KIND_METRICS,
    KIND_LOG,
    KIND_PROGRESS,
    KIND_GROUP,
    KIND_ARCHIVE,
    KIND_END
} ObjectKind;

typedef struct Object Object;
typedef struct StateList StateList;

typedef struct {
    ObjectKind kind;
    void (*destroy)(Object *object); // frees what it holds, not itself; it may be half built
    // The named-state interface of core/state.h; NULL where there is none.
    reel_status (*list_state)(Object *object, StateList *list);
    void (*state_restored)(Object *object);
} ObjectType;

// The first member of every object, so that the functions below take any of them.
struct Object {
    const ObjectType *type;
    uint64_t id;
    _Atomic int32_t claims; // of both sorts
    _Atomic int32_t caller_claims;
    _Atomic bool busy;
};

// A zeroed object of `bytes` bytes with one reference, and a handle that is not open yet. Raises
// an error and returns NULL on failure.
void *object_new(const ObjectType *type, size_t bytes);

// The object behind an open handle, with a new reference; or NULL, with an error that calls it
// `role` ("the weight").
void *object_acquire(uint64_t id, ObjectKind kind, const char *role);

// The same, but raising nothing.
void *object_find(uint64_t id, ObjectKind kind);

void *object_retain(void *object);
void object_release(void *object); // takes NULL

// Turns the reference of a new object into the caller's claim, and returns the id. For NULL, it
// returns a failed id: `return (reel_loader){object_publish(loader)};`.
uint64_t object_publish(void *object);

// An owner's claim. The first opens the handle, even if another thread has just closed it.
void object_claim(void *object);
void object_unclaim(void *object); // takes NULL

// Gives the caller one more claim.
void object_share(void *object);

// Turns one of the caller's claims into an owner's. False, raising nothing, if there is none.
bool object_take_over(void *object);

// The body of every reel_x_free(). `function` is for the message.
reel_status object_free(uint64_t id, ObjectKind kind, const char *function);

// As object_acquire(), for an object that one thread at a time may use: a second is refused.
void *object_lock(uint64_t id, ObjectKind kind, const char *role);
void *object_lock_held(void *object, const char *role); // for one that the caller refers to
void object_unlock(void *object);                       // takes NULL

// From now on this thread works for that object, which waits for it, and so is refused its handle.
void object_serve(uint64_t id);

// The number of objects alive, by which tests find leaks.
int64_t object_count(void);

#endif
