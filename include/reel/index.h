// Reading and adding by position. Indices are int64 and count from 0. One that is negative or out
// of range is an error, which a GPU reports at the next synchronisation. Sums over repeated indices
// are made in a fixed order on every device.
#ifndef REEL_INDEX_H
#define REEL_INDEX_H

#include <reel/types.h>

// start, start + step and so on, short of `stop`. It is made on the device, so a reel_step may call
// it. An integer dtype must hold every element exactly.
REEL_API reel_tensor reel_arange(reel_tape tape, double start, double stop, double step,
                                 reel_dtype dtype, reel_device device);

// Whole slices of x, which has any dtype. The axes of `index` take the place of `axis`: from
// [2, 9, 3], axis 1 and an index [4, 5] give [2, 4, 5, 3].
REEL_API reel_tensor reel_index_select(reel_tape tape, reel_tensor x, int axis, reel_tensor index);

// The reverse: x, with each slice of `source` added at its index. `source` has the shape that
// reel_index_select() would give.
REEL_API reel_tensor reel_index_add(reel_tape tape, reel_tensor x, int axis, reel_tensor index,
                                    reel_tensor source);

// Single elements of x, which has any dtype: for axis 1, y[i, j, k] = x[i, index[i, j, k], k].
// `index` has x's rank and, along the other axes, at most its sizes.
REEL_API reel_tensor reel_gather(reel_tape tape, reel_tensor x, int axis, reel_tensor index);

// The reverse: x, with source[i, j, k] added at [i, index[i, j, k], k]. `source` has the shape of
// `index`.
REEL_API reel_tensor reel_scatter_add(reel_tape tape, reel_tensor x, int axis, reel_tensor index,
                                      reel_tensor source);

// [index's axes..., classes], with 1 at each index and 0 elsewhere.
REEL_API reel_tensor reel_one_hot(reel_tape tape, reel_tensor index, int64_t classes,
                                  reel_dtype dtype);

typedef struct reel_embedding_config {
    bool padding;          // row `padding_index` gets no gradient, and a layer starts it at zero
    int64_t padding_index; // needs `padding`, since 0 is a common choice; -1 is the last row
    uint64_t reserved[6];
} reel_embedding_config;
REEL_FIXED_SIZE(reel_embedding_config, 64);

// The rows of weight [rows, features] that `index` names, as [index's axes..., features].
REEL_API reel_tensor reel_embedding(reel_tape tape, reel_tensor index, reel_tensor weight,
                                    const reel_embedding_config *config);

// The layer. Its "weight" starts standard normal.
REEL_API reel_module reel_embedding_new(int64_t rows, int64_t features,
                                        const reel_embedding_config *config);

#endif
