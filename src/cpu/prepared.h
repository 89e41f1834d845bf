// Weights in the form that a kernel wants. While they are not being trained, the form is kept in
// the context's state, for as long as their version stands and every step uses it.
#ifndef CPU_PREPARED_H
#define CPU_PREPARED_H

#include "cpu/cpu.h"

enum { FORM_SETTINGS = 20 };

// Says which weights, and all else that decides what is made of them.
typedef struct {
    Buffer weights;
    uint64_t version;
    const void *maker;
    int64_t settings[FORM_SETTINGS];
} WeightForm;

typedef struct {
    void *data;
    bool filled;  // if not, the caller fills it before doing anything that can fail
    Block *block; // for the caller to free; NULL if the form is kept
} Prepared;

static inline bool keeps_weights(const Context *context, uint64_t version) {
    return context->reuse_weights && version;
}

reel_status prepared_get(Context *context, const WeightForm *form, int64_t bytes,
                         Prepared *prepared);

// For the table.
void prepared_end_step(Context *context);
void prepared_close(Context *context);

#endif
