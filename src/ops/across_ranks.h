// Sums over the ranks, for operations whose samples are spread among them.
#ifndef OPS_ACROSS_RANKS_H
#define OPS_ACROSS_RANKS_H

#include "autograd/operation.h"

// Whether BatchNorm on this tape takes its statistics over every rank's samples.
bool statistics_are_shared(const Tape *tape);

// Turns the mean and biased variance of this rank's `*rows`, which are unset if that is 0, into
// those of all ranks' rows, and counts them.
reel_status share_statistics(Call *call, const Array *mean, const Array *variance, int64_t *rows);

// A new array [2, channels] of the sums over all ranks of two like arrays [channels].
reel_status share_gradient_sums(const Backward *pass, const Array *first, const Array *second,
                                Array *sums);

#endif
