// The kinds of starting value.
#ifndef LAYERS_INITIALISER_H
#define LAYERS_INITIALISER_H

#include "core/threads.h"
#include "layers/module.h"

// Checks a config for a tensor of `dtype`, and fills in its defaults.
reel_status initialiser_from(const reel_tensor_config *config, reel_dtype dtype,
                             Initialiser *initialiser);

// Whether the shape has the axes that the kind needs.
bool initialiser_suits(const Initialiser *initialiser, const reel_shape *shape);

// The fan-in or fan-out of a weight of two axes or more.
double weight_fan(const reel_shape *weight, bool out);

// mean + scale * x, where x is standard normal or uniform from -1 to 1, given that it lies from
// `low` to `high`.
typedef struct {
    bool normal;
    double scale, mean, low, high;
} Distribution;

// For the random kinds whose elements are independent.
Distribution distribution_of(const Initialiser *initialiser, const reel_shape *shape);
double distribution_draw(const Distribution *distribution, uint64_t key, uint64_t index);

// A row-major matrix, uniformly distributed among those with orthonormal rows or columns, times
// `gain`.
void draw_orthogonal(ThreadPool *threads, uint64_t key, int64_t rows, int64_t columns, double gain,
                     double *matrix);

// The bodies of reel_module_set_init() and reel_module_init_matching().
reel_status module_set_init(Module *module, const char *pattern, const reel_tensor_config *config);
reel_status module_init_matching(Module *module, const char *pattern, uint64_t seed);

#endif
