// Launching kernels, in the grids of kernels/grids.h. A grid depends on the shape alone, never on
// the GPU, and so does the order of every sum.
#ifndef CUDA_LAUNCH_H
#define CUDA_LAUNCH_H

#include "cuda/kernels/arguments.h"
#include "cuda/module.h"

// Each copies the struct at `argument` before it returns.
reel_status launch_blocks(Context *context, Kernel kernel, int64_t blocks, void *argument);
reel_status launch_threads(Context *context, Kernel kernel, int64_t threads, void *argument);

Divisor divisor_of(int64_t value);

// These take an argument that starts with its Teams, which they fill in. `width` is the number of
// lanes that a team takes.
//
// Keeps each lane within one block, for kernels that pass over it several times.
reel_status launch_whole_lanes(Context *context, Kernel kernel, Lanes lanes, Teams *argument);
reel_status launch_lanes(Context *context, Kernel kernel, Lanes lanes, int width, Teams *argument);
reel_status launch_reduction(Context *context, Reduction kernels, Lanes lanes, int width,
                             Teams *argument);

#endif
