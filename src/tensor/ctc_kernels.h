// The kernels of connectionist temporal classification. tensor/ctc.inc has their arithmetic.
#ifndef TENSOR_CTC_KERNELS_H
#define TENSOR_CTC_KERNELS_H

#include "tensor/backend.h"

// Everything is dense. Only `batch` is sure not to be zero. On a GPU, lengths and labels may be out
// of range, with a fault already noted, so the kernels clamp them.
typedef struct {
    reel_dtype dtype; // float32 or float64
    int64_t batch, steps, classes, longest, blank;
    bool zero_infinity;
    Buffer log_probabilities;            // [batch, steps, classes]
    Buffer labels;                       // int64 [batch, longest]
    Buffer input_lengths, label_lengths; // int64 [batch]; either may be absent
    // In float64, written forward and read backward.
    Buffer alpha;      // [batch, steps, 2 * longest + 1]
    Buffer exact_loss; // [batch], infinite whatever `zero_infinity` says
} CtcArguments;

typedef struct {
    Buffer loss; // [batch]: given
    Buffer beta; // working memory, as large as alpha
    Buffer out;  // of the log-probabilities; it comes as zeros
} CtcGradient;

struct CtcKernels {
    reel_status (*forward)(Context *context, const CtcArguments *arguments, Buffer loss);
    reel_status (*backward)(Context *context, const CtcArguments *arguments,
                            const CtcGradient *gradient);
};

#endif
