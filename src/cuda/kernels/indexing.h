// The arguments of the kernels in gather.cu, resample.cu and sort.cu.
#ifndef CUDA_KERNELS_INDEXING_H
#define CUDA_KERNELS_INDEXING_H

#include "cuda/kernels/arguments.h"
#include "tensor/indexing_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

// A thread for each cell of [outer, positions, columns].
typedef struct {
    int64_t count;
    Divisor positions, columns;
} Cells;

// ---- gather.cu

typedef struct {
    Teams teams;
    Faults faults;
    Buffer index;
    int64_t limit;
} CheckLaunch;

Reduction check_indices_kernels(void);

typedef struct {
    reel_dtype dtype;
    Scalar start, step;
    int64_t count;
    Buffer out;
} ArangeLaunch;

Kernel arange_kernel(void);

// A cell is a unit of the part: a power of two of bytes, up to a pack.
typedef struct {
    Cells cells;
    Selection selection;
    Buffer part, whole;
    uint64_t fill[PACK_BYTES / sizeof(uint64_t)];
} GatherLaunch;

Kernel gather_kernel(int unit_bytes);

// ---- resample.cu

// A cell is an element of the result, or a pack.
typedef struct {
    Cells cells;
    AxisMap map;
    bool adjoint;
    Buffer out, x;
} ResampleLaunch;

Kernel map_sources_kernel(void);
Kernel resample_kernel(reel_dtype dtype, bool packed);

// A cell is a piece of a lane. With `totals` and no `out`, the kernel only writes each one's total.
typedef struct {
    Cells cells;
    int64_t length, piece;
    bool backwards;
    Buffer out, x, totals;
} CumsumLaunch;

Kernel cumsum_kernel(reel_dtype dtype);

// ---- sort.cu

enum { MERGE_WAYS = 16, SCATTER_PIECE = 32 };

// A lane's positions, sorted within stretches of `span`. Only the first `pitch` of each are kept.
typedef struct {
    int64_t span, pitch, slots; // the last is for the whole lane
    Buffer positions;           // [outer, slots, inner]; absent for a span of 1
} Runs;

// A cell is a slot of `from`.
typedef struct {
    Cells cells;
    reel_dtype dtype;
    bool descending;
    int64_t length;
    Runs from, to;
    Buffer x;
} MergeLaunch;

Kernel merge_kernel(void);

// With the part in the order of its indices, and that cut into pieces, the first kernel has a cell
// for each piece, and adds up what continues there from the piece before. The second has one for
// each element, and the first of those with one index adds them all to the whole.
typedef struct {
    Cells cells;
    Selection selection;
    Buffer order;    // laid out as the index
    Buffer partials; // a double for each piece
    Buffer whole, part;
} ScatterLaunch;

Kernel scatter_pieces_kernel(reel_dtype dtype);
Kernel scatter_add_kernel(reel_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
