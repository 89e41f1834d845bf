// Named state: how checkpoints, optimisers and the backward pass see inside an object whose type
// they do not know. An object lists its state; whoever has the list may read it, or write it and
// then call state_restored().
#ifndef CORE_STATE_H
#define CORE_STATE_H

#include "core/memory.h"
#include "core/object.h"

typedef enum { STATE_TENSOR, STATE_INT, STATE_REAL, STATE_TEXT } StateType;

typedef struct {
    char *name; // unique in the list; dots are plain characters, and a slash makes a group
    StateType type;
    // STATE_TENSOR: the list holds a reference. A tensor that is shared has an item for each name,
    // as in PyTorch's state_dict, and all but the first are repeats.
    struct Tensor *tensor;
    bool repeat;
    // The others point into the object: an int64_t, a double, or text of `capacity` bytes.
    void *value;
    size_t capacity;
    bool optional;    // a file may lack it, as one from before it was added does
    bool must_match;  // a load compares this value with the file's, and does not set it
    double low, high; // a load refuses a number outside these, unless both are zero
} StateItem;

struct StateList {
    VECTOR(StateItem) items;
};

// Appends to a zeroed list, which the caller then frees, on failure too.
reel_status state_list(void *object, StateList *list);
void state_list_free(StateList *list);

// Tells the object that the values in its list have been replaced.
void state_restored(void *object);

// A number that changes whenever any module's list gains, loses or exchanges a tensor, or any
// object is restored. A list made, or a step captured, earlier stands while the number is the
// same. It is never zero.
uint64_t state_structure(void);
void state_structure_changed(void);

// For ObjectType.list_state: appends `item` under the formatted name, retaining its tensor.
reel_status state_add(StateList *list, StateItem item, const char *format, ...) REEL_PRINTF(3, 4);

#endif
