// The models that reel-bench times. torch_bench.py has their twins.
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include <reel/reel.h>

typedef struct {
    const char *name;
    reel_module (*new_model)(int64_t size, int64_t classes);
    reel_optimizer (*new_optimizer)(reel_module model);
    int64_t batch;
    int64_t channels; // 0 for a sequence of tokens, with a class for each
    int spatial_axes; // 0 for images flattened to size * size features
    int64_t size;     // along each spatial axis
    int64_t classes;  // 0 for the mean squared error against the input
} Workload;

// Ends with an entry that has no name.
extern const Workload workloads[];

#endif
