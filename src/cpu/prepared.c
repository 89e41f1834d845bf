#include "cpu/prepared.h"

#include "core/memory.h"

#include <string.h>

// The context's state is a list of these.
typedef struct Kept {
    struct Kept *next;
    WeightForm form;
    Block *block;
    Buffer data;
    bool used; // in this step
} Kept;

static Kept *find(const Context *context, const WeightForm *form) {
    Kept *kept = context->state;
    while (kept && (kept->form.weights.address != form->weights.address ||
                    kept->form.maker != form->maker ||
                    memcmp(kept->form.settings, form->settings, sizeof form->settings) != 0))
        kept = kept->next;
    return kept;
}

static Kept *add(Context *context, int64_t bytes) {
    Kept *kept = ALLOCATE(Kept, 1);
    if (!kept || scratch_allocate(context, (size_t)bytes, &kept->block, &kept->data)) {
        memory_free(kept);
        return NULL;
    }
    kept->next = context->state;
    context->state = kept;
    return kept;
}

reel_status prepared_get(Context *context, const WeightForm *form, int64_t bytes,
                         Prepared *prepared) {
    *prepared = (Prepared){0};
    if (!keeps_weights(context, form->version)) {
        Buffer data;
        TRY(scratch_allocate(context, (size_t)bytes, &prepared->block, &data));
        prepared->data = host(data);
        return REEL_OK;
    }
    Kept *kept = find(context, form);
    if (!kept) kept = add(context, bytes);
    if (!kept) return last_failure();
    *prepared = (Prepared){host(kept->data), kept->form.version == form->version};
    kept->form = *form;
    kept->used = true;
    return REEL_OK;
}

static void sweep(Context *context, bool keep_used) {
    Kept *survivors = NULL;
    for (Kept *kept = context->state, *next; kept; kept = next) {
        next = kept->next;
        if (keep_used && kept->used) {
            kept->used = false;
            kept->next = survivors;
            survivors = kept;
        } else {
            block_free(kept->block);
            memory_free(kept);
        }
    }
    context->state = survivors;
}

void prepared_end_step(Context *context) {
    sweep(context, true);
}

void prepared_close(Context *context) {
    sweep(context, false);
}
