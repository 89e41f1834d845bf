// A queue of batches that threads make ahead of time. They share out the rows of the oldest, so the
// memory does not grow with their number. One thread at a time calls these.
#ifndef DATA_PREFETCH_H
#define DATA_PREFETCH_H

#include "data/dataset.h"

// The one that is wanted now, and two more.
enum { PREFETCH_BATCHES = 3 };

// The indices must stand while it is in the queue.
typedef struct {
    uint64_t key;
    const int64_t *indices;
    int64_t count;
} Request;

typedef struct Prefetch Prefetch;

// It borrows the data set, and works for the loader of that id. NULL, with an error, on failure.
Prefetch *prefetch_new(uint64_t loader, const Dataset *dataset, int threads);

// These two take NULL, and wait only for the rows that threads have started.
void prefetch_free(Prefetch *prefetch);
void prefetch_clear(Prefetch *prefetch);

// Whether this is a child of the process that has the threads. If so, only those two may be called.
bool prefetch_was_forked(const Prefetch *prefetch);

// The number in the queue. Another can be added while it is below PREFETCH_BATCHES.
int prefetch_count(const Prefetch *prefetch);
reel_status prefetch_add(Prefetch *prefetch, Context *cpu, Request request);

// Helps to finish the oldest batch, and hands over its arrays. False if any of its rows failed.
bool prefetch_take(Prefetch *prefetch, Context *cpu, Array batch[MAX_FIELDS]);

#endif
