// What the convolution algorithms have in common.
#ifndef CPU_CONVOLUTION_H
#define CPU_CONVOLUTION_H

#include "cpu/cpu.h"

typedef struct {
    const char *name;
    bool (*supports)(ConvPass pass, const ConvArguments *arguments);
    // Includes the epilogue. An algorithm that would misplace the NaNs or infinities it has met
    // hands the work to one that does not.
    reel_status (*run)(Context *context, ConvPass pass, const ConvArguments *arguments);
} ConvAlgorithm;

// One instruction set's algorithms, through which tests and benchmarks reach each of them.
typedef struct ConvAlgorithms {
    const ConvAlgorithm *const *all; // ends with NULL
    const ConvAlgorithm *(*pick)(ConvPass pass, const ConvArguments *arguments);
    // Keeps the multiply-add units full, to measure their peak. Returns how many it did.
    int64_t (*multiply_adds)(int64_t rounds);
} ConvAlgorithms;

// The target is what a pass other than the filter gradient writes.
static inline Buffer target_of(ConvPass pass, const ConvArguments *arguments) {
    return pass == CONV_GRAD_DATA ? arguments->x : arguments->y;
}

static inline int64_t target_pixels(ConvPass pass, const ConvGeometry *g) {
    return g->batch * volume(pass == CONV_GRAD_DATA ? g->input : g->output);
}

static inline int64_t target_channels(ConvPass pass, const ConvGeometry *g) {
    return pass == CONV_GRAD_DATA ? g->in_channels : g->out_channels;
}

// Any geometry, in float32 or float64, without the epilogue: a few windows at a time are unfolded
// into the rows of a matrix. It multiplies exactly the pairs that the definition does.
reel_status unfolded_convolution(Context *context, ConvPass pass, const ConvArguments *arguments);

#endif
