// Making data sets from arrays, and reading what their loaders give.
#ifndef SUPPORT_BATCHES_H
#define SUPPORT_BATCHES_H

#include "support/test.h"

// A tensor's worth of the caller's data.
typedef struct {
    const void *data;
    reel_shape shape;
    reel_dtype dtype;
} Samples;

// Over copies. Targets with no data are none.
reel_dataset dataset_of(Samples inputs, Samples targets);

// Sample i has the int64 input i, and the label labels[i] unless that array is NULL.
reel_dataset counting_dataset(int64_t size, const int64_t *labels);

// The elements of successive batches, for free_epoch().
typedef struct {
    double *inputs, *targets;
    int64_t input_count, target_count;
} Epoch;

// What is left of the loader's epoch; and the first epoch of a loader with the default config.
Epoch read_epoch(reel_loader loader);
Epoch read_dataset(reel_dataset dataset);
void free_epoch(Epoch epoch);

// Frees both.
bool epochs_are_equal(Epoch a, Epoch b);

#endif
