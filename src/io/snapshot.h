// What a save and a load share: the caller's entries, checked, held, and flattened into one list of
// values under their paths in the file.
#ifndef IO_SNAPSHOT_H
#define IO_SNAPSHOT_H

#include "core/state.h"
#include "io/item.h"
#include "layers/in_use.h"
#include "tensor/tensor.h"

#include <reel/checkpoint.h>

typedef struct {
    const char *name, *kind;
    bool is_group;  // an object's state; otherwise one value
    Object *object; // NULL for a number or text
    Use use;        // of a module
    StateList state;
    size_t first_value; // state.items.count of them follow
} Entry;

typedef struct Value {
    char *path; // "model/0.weight"
    const StateItem *item;
    struct Value *twin; // the first one with the same tensor, or NULL if this is it
    Array staged;       // what a load has read for it, text being bytes; absent to leave it alone
} Value;

typedef struct {
    VECTOR(Entry) entries;
    VECTOR(Value) values;
    Context contexts[DEVICE_COUNT]; // open for the CPU and each tensor's device
} Snapshot;

// Fills in a zeroed snapshot, which the caller then closes, on failure too. Until then no other
// thread can use its optimisers, schedules, tapes and loaders, or change its modules.
reel_status snapshot_open(Snapshot *snapshot, const reel_entry *entries, size_t count);
void snapshot_close(Snapshot *snapshot);

// As snapshot_open(), for one module.
reel_status snapshot_open_module(Snapshot *snapshot, reel_module module);

// Whether it holds a distributed model, and this is not the rank that saves those.
bool snapshot_is_saved_elsewhere(const Snapshot *snapshot);

// Puts the staged values in place: all of them or, on failure, none. A twin's is ignored.
reel_status snapshot_restore(Snapshot *snapshot);

static inline Context *snapshot_context(Snapshot *snapshot, reel_device device) {
    return &snapshot->contexts[device_number(device)];
}

// The form in which a tensor or a number is stored.
Form form_of_item(const StateItem *item);

#endif
