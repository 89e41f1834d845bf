// What a set of metrics has counted, for the code that shows it.
#ifndef TRAIN_METRICS_H
#define TRAIN_METRICS_H

#include "core/map.h"
#include "core/object.h"
#include "train/document.h"

#include <reel/metrics.h>

typedef struct {
    int64_t labelled, guessed;
    int64_t ranked; // labels that had as many classes ahead of them as this one's number
} ClassCounts;

typedef struct {
    Object object;
    int64_t classes;
    int64_t ignored; // a label to leave out, besides the negative ones
    Name *names;     // or NULL
    int64_t total;
    ClassCounts *counts;
    Map cells; // of the matrix, which for a vocabulary would not fit in memory whole
} Metrics;

// NULL, with an error that names `function`, on failure. Then object_unlock().
Metrics *metrics_lock(reel_metrics handle, const char *function);

int64_t metrics_cell(const Metrics *metrics, int64_t label, int64_t guess);
double metrics_top_k(const Metrics *metrics, int64_t k);

#endif
