#include "core/object.h"

#include "core/memory.h"

#include <inttypes.h>
#include <pthread.h>

// An id is kind, generation and slot: 8, 28 and 28 bits. A slot's state is its generation and its
// references, 32 bits each. One compare-and-swap thus checks a handle and takes a reference.
enum { FIELD_BITS = 28, FIELD_MASK = (1 << FIELD_BITS) - 1 };
enum { PAGE_SLOTS = 1 << 12, PAGES = (1 << FIELD_BITS) / PAGE_SLOTS };
#define REFERENCES UINT32_MAX

typedef struct {
    _Atomic uint64_t state;
    Object *object;
    uint32_t next_free; // an index plus one
} Slot;

// Pages never move and are never freed, so a lookup needs no lock.
static _Atomic(Slot *) pages[PAGES];
static uint32_t slots_made, first_free;
static int64_t alive;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local uint64_t served;

static const char *const kind_names[KIND_END] = {
    [KIND_TENSOR] = "tensor",          [KIND_TAPE] = "tape",
    [KIND_MODULE] = "module",          [KIND_OPTIMIZER] = "optimiser",
    [KIND_SCHEDULE] = "schedule",      [KIND_DATASET] = "data set",
    [KIND_LOADER] = "loader",          [KIND_STEP] = "step",
    [KIND_ARCHIVE] = "archive",        [KIND_AVERAGE] = "moving average",
    [KIND_METRICS] = "set of metrics", [KIND_LOG] = "log",
    [KIND_PROGRESS] = "progress bar",  [KIND_GROUP] = "group of processes",
};

static ObjectKind kind_of(uint64_t id) {
    return (ObjectKind)(id >> 2 * FIELD_BITS);
}

static uint64_t generation_of(uint64_t id) {
    return id >> FIELD_BITS & FIELD_MASK;
}

static Slot *slot_of(uint64_t id) {
    const uint64_t index = id & FIELD_MASK;
    Slot *page = atomic_load_explicit(&pages[index / PAGE_SLOTS], memory_order_acquire);
    return page ? &page[index % PAGE_SLOTS] : NULL;
}

static _Atomic uint64_t *state_of(const Object *object) {
    const uint64_t index = object->id & FIELD_MASK;
    return &pages[index / PAGE_SLOTS][index % PAGE_SLOTS].state;
}

static reel_status take_slot(uint32_t *index) {
    if (first_free) {
        *index = first_free - 1;
        first_free = slot_of(*index)->next_free;
        return REEL_OK;
    }
    if (slots_made > FIELD_MASK)
        return fail(REEL_ERROR_MEMORY, "too many objects are alive: is a tape never reset?");
    if (slots_made % PAGE_SLOTS == 0) {
        Slot *page = ALLOCATE(Slot, PAGE_SLOTS);
        if (!page) return REEL_ERROR_MEMORY;
        atomic_store(&pages[slots_made / PAGE_SLOTS], page);
    }
    *index = slots_made++;
    return REEL_OK;
}

void *object_new(const ObjectType *type, size_t bytes) {
    Object *object = memory_allocate(1, bytes);
    if (!object) return NULL;
    uint32_t index = 0;
    pthread_mutex_lock(&lock);
    const reel_status status = take_slot(&index);
    alive += !status;
    pthread_mutex_unlock(&lock);
    if (status) {
        memory_free(object);
        return NULL;
    }
    Slot *slot = slot_of(index);
    const uint64_t generation = (atomic_load(&slot->state) >> 32) + 1;
    object->type = type;
    object->id = (uint64_t)type->kind << 2 * FIELD_BITS | generation << FIELD_BITS | index;
    slot->object = object;
    atomic_store_explicit(&slot->state, generation << 32 | 1, memory_order_release);
    return object;
}

void *object_retain(void *object) {
    atomic_fetch_add_explicit(state_of(object), 1, memory_order_relaxed);
    return object;
}

void object_release(void *object) {
    Object *base = object;
    if (!base || (atomic_fetch_sub(state_of(base), 1) & REFERENCES) != 1) return;
    const uint64_t id = base->id;
    base->type->destroy(base);
    memory_free(base);

    Slot *slot = slot_of(id);
    pthread_mutex_lock(&lock);
    alive--;
    slot->object = NULL;
    if (generation_of(id) < FIELD_MASK) { // otherwise the slot retires
        slot->next_free = first_free;
        first_free = (uint32_t)(id & FIELD_MASK) + 1;
    }
    pthread_mutex_unlock(&lock);
}

void *object_find(uint64_t id, ObjectKind kind) {
    Slot *slot = kind_of(id) == kind && id != served ? slot_of(id) : NULL;
    if (!slot) return NULL;
    uint64_t state = atomic_load(&slot->state);
    do {
        if (state >> 32 != generation_of(id) || !(state & REFERENCES)) return NULL;
    } while (!atomic_compare_exchange_weak(&slot->state, &state, state + 1));
    if (slot->object->id == id && atomic_load(&slot->object->claims)) return slot->object;
    object_release(slot->object); // the kind was forged, or the handle is not open
    return NULL;
}

static reel_status explain(uint64_t id, ObjectKind kind, const char *role) {
    if (id_is_failed(id)) return error_raise(id);
    if (!id) return fail(REEL_ERROR_HANDLE, "%s is none (a zero handle)", role);
    if (id == served)
        return fail(REEL_ERROR_STATE, "%s cannot be used by one of its own threads", role);
    const ObjectKind given = kind_of(id);
    const Slot *slot = given && given < KIND_END && generation_of(id) ? slot_of(id) : NULL;
    if (!slot || generation_of(id) > atomic_load(&slot->state) >> 32)
        return fail(REEL_ERROR_HANDLE, "%s is not a handle (0x%" PRIx64 "): is it uninitialised?",
                    role, id);
    if (given != kind)
        return fail(REEL_ERROR_HANDLE, "%s has the wrong kind of handle: %s, not %s", role,
                    kind_names[given], kind_names[kind]);
    if (kind == KIND_TENSOR)
        return fail(REEL_ERROR_HANDLE,
                    "%s is stale: it was freed or released, or its tape was reset (reel_keep makes "
                    "a result last)",
                    role);
    return fail(REEL_ERROR_HANDLE, "%s has been freed", role);
}

void *object_acquire(uint64_t id, ObjectKind kind, const char *role) {
    void *object = object_find(id, kind);
    if (!object) explain(id, kind, role);
    return object;
}

void object_claim(void *object) {
    Object *base = object;
    if (atomic_fetch_add(&base->claims, 1) == 0) object_retain(base);
}

void object_unclaim(void *object) {
    Object *base = object;
    if (base && atomic_fetch_sub(&base->claims, 1) == 1) object_release(base);
}

void object_share(void *object) {
    Object *base = object;
    object_claim(base);
    atomic_fetch_add(&base->caller_claims, 1);
}

uint64_t object_publish(void *object) {
    Object *base = object;
    if (!base) return error_id();
    const uint64_t id = base->id;
    object_share(base);
    object_release(base);
    return id;
}

bool object_take_over(void *object) {
    Object *base = object;
    int32_t claims = atomic_load(&base->caller_claims);
    do {
        if (claims == 0) return false;
    } while (!atomic_compare_exchange_weak(&base->caller_claims, &claims, claims - 1));
    return true;
}

reel_status object_free(uint64_t id, ObjectKind kind, const char *function) {
    if (!id || id_is_failed(id)) return REEL_OK;
    Object *object = object_acquire(id, kind, "the handle");
    if (!object) return error_locate("%s", function);
    const bool owned = object_take_over(object);
    if (owned) object_unclaim(object);
    object_release(object);
    if (owned) return REEL_OK;
    return fail(REEL_ERROR_HANDLE, "%s: this %s is not the caller's to free: it belongs to %s",
                function, kind_names[kind],
                kind == KIND_TENSOR ? "a tape or a module" : "a container");
}

void *object_lock_held(void *object, const char *role) {
    Object *base = object;
    if (!atomic_exchange(&base->busy, true)) return object_retain(base);
    reel_fail(REEL_ERROR_STATE, "%s is in use by another thread", role);
    return NULL;
}

void *object_lock(uint64_t id, ObjectKind kind, const char *role) {
    Object *object = object_acquire(id, kind, role);
    void *locked = object ? object_lock_held(object, role) : NULL;
    object_release(object);
    return locked;
}

void object_unlock(void *object) {
    Object *base = object;
    if (!base) return;
    atomic_store(&base->busy, false);
    object_release(base);
}

void object_serve(uint64_t id) {
    served = id;
}

int64_t object_count(void) {
    pthread_mutex_lock(&lock);
    const int64_t count = alive;
    pthread_mutex_unlock(&lock);
    return count;
}

reel_status reel_handle_status(uint64_t id) {
    void *object = object_acquire(id, kind_of(id), "the handle");
    if (!object) return last_failure();
    object_release(object);
    return REEL_OK;
}
