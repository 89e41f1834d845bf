// Seeded splits. Resumed runs rely on them: the result for a seed must never change.
#include "core/memory.h"
#include "core/random.h"
#include "data/dataset.h"

#include <inttypes.h>
#include <reel/data.h>
#include <stdlib.h>

typedef struct {
    int64_t label;
    uint64_t lot; // no two are equal
    int64_t index;
} Ticket;

static void note_label(void *tickets, int64_t sample, int64_t label) {
    ((Ticket *)tickets)[sample].label = label;
}

static int by_label_and_lot(const void *first, const void *second) {
    const Ticket *a = first, *b = second;
    if (a->label != b->label) return a->label < b->label ? -1 : 1;
    return (a->lot > b->lot) - (a->lot < b->lot);
}

// Each class gives its share, rounded up or down so as to keep the total nearest to its own share.
// Returns that total.
static int64_t choose(const Ticket *tickets, int64_t count, double share, bool *held_out) {
    int64_t total = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && tickets[end].label == tickets[first].label) end++;
        const int64_t size = end - first, low = (int64_t)(share * (double)size);
        int64_t taken = llround(share * (double)end) - total;
        taken = min64(max64(taken, low), (int64_t)ceil(share * (double)size));
        taken = min64(max64(taken, 1), size - 1);
        for (int64_t i = first; i < first + taken; i++) held_out[tickets[i].index] = true;
        total += taken;
    }
    return total;
}

static reel_status draw(const Dataset *source, double share, uint64_t seed, bool *held_out,
                        int64_t *total) {
    Ticket *tickets = ALLOCATE(Ticket, (size_t)source->size);
    if (!tickets) return REEL_ERROR_MEMORY;
    const uint64_t key = random_derive_text(seed, "split");
    for (int64_t i = 0; i < source->size; i++)
        tickets[i] = (Ticket){0, random_bits(key, (uint64_t)i), i};
    const reel_status status =
        dataset_has_labels(source) ? dataset_visit_labels(source, note_label, tickets) : REEL_OK;
    // A class of one is kept. If there are only such, the labels are not classes at all.
    for (*total = 0; !status && !*total;) {
        qsort(tickets, (size_t)source->size, sizeof *tickets, by_label_and_lot);
        *total = choose(tickets, source->size, share, held_out);
        for (int64_t i = 0; i < source->size; i++) tickets[i].label = 0;
    }
    memory_free(tickets);
    return status;
}

static reel_status make_part(Dataset *source, const bool *held_out, bool wanted, int64_t size,
                             Dataset **part) {
    int64_t *indices = ALLOCATE(int64_t, (size_t)size);
    if (!indices) return REEL_ERROR_MEMORY;
    for (int64_t i = 0, count = 0; i < source->size; i++) {
        if (held_out[i] == wanted) indices[count++] = i;
    }
    *part = subset_new(source, indices, size);
    return *part ? REEL_OK : last_failure();
}

reel_status dataset_split(Dataset *source, double share, uint64_t seed, Dataset *parts[PARTS]) {
    parts[PART_KEPT] = parts[PART_HELD_OUT] = NULL;
    if (!(share > 0 && share < 1))
        return fail(REEL_ERROR_ARGUMENT, "the share is %g, but must be above 0 and below 1", share);
    if (source->size < PARTS)
        return fail(REEL_ERROR_ARGUMENT, "the data set has %" PRId64 " samples, too few to split",
                    source->size);
    bool *held_out = ALLOCATE(bool, (size_t)source->size);
    if (!held_out) return REEL_ERROR_MEMORY;
    int64_t total = 0;
    reel_status status = draw(source, share, seed, held_out, &total);
    if (!status)
        status = make_part(source, held_out, false, source->size - total, &parts[PART_KEPT]);
    if (!status) status = make_part(source, held_out, true, total, &parts[PART_HELD_OUT]);
    memory_free(held_out);
    if (!status) return REEL_OK;
    object_release(parts[PART_KEPT]);
    parts[PART_KEPT] = NULL;
    return status;
}

reel_status reel_dataset_split(reel_dataset dataset, double share, uint64_t seed,
                               reel_dataset *kept, reel_dataset *held_out) {
    Dataset *source = dataset_acquire(dataset), *parts[PARTS] = {0};
    reel_status status = source ? REEL_OK : last_failure();
    if (!status && (!kept || !held_out || kept == held_out))
        status = fail(REEL_ERROR_ARGUMENT, "the two parts need a place each");
    if (!status) status = dataset_split(source, share, seed, parts);
    if (kept) *kept = dataset_publish(parts[PART_KEPT], NULL, __func__);
    if (held_out) *held_out = dataset_publish(parts[PART_HELD_OUT], NULL, __func__);
    object_release(source);
    return status ? error_locate("%s", __func__) : REEL_OK;
}
