// The attributes of the operations that read and add by position, and their checks.
#ifndef OPS_INDEX_H
#define OPS_INDEX_H

#include "autograd/operation.h"
#include "tensor/indexing_kernels.h"

#include <reel/index.h>

// For "arange". Its length is the output's.
typedef struct {
    double start, stop, step;
    reel_dtype dtype;
    reel_device device;
} Arange;

// For "gather" and "index_select" (x, index), and for their adjoints "scatter_add" and "index_add"
// (source, index, x), where an absent x is zeros.
typedef struct {
    int axis;
    bool shared;     // one index serves a whole slice
    int64_t skipped; // a position that reads as zero and takes nothing, or -1
    int64_t frozen;  // one that gets no gradient, or -1
    const IndexNames *names;
    reel_shape whole; // x's
    Layout layout;    // likewise
} Indexing;

// For "top_k", which gives the positions; the values are gathered.
typedef struct {
    int axis;
    int64_t k;
    bool smallest;
} TopK;

// Checks the config of a weight with that many rows, and gives its padding row or -1.
reel_status embedding_padding_row(const reel_embedding_config *config, int64_t rows, int64_t *row);

// The lanes along one axis of an array that is dense in `layout`.
Lanes lanes_along(const reel_shape *shape, Layout layout, int axis);

// Makes an int64 operand dense and row-major, and checks that its elements are below `limit`.
reel_status call_check_indices(Call *call, size_t operand, const IndexNames *names, int64_t limit);

#endif
