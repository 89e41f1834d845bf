// Cutting images into Winograd's tiles, and taking blocks of tiles to and from its 36 planes.
//
// A stride of 2 is folded away: each 2x2 cell of x counts as one pixel with four times the
// channels, which a filter half as wide then sweeps at stride 1.
//
// A tile that overhangs the target on some side does not need the point that reaches only its
// outermost output there. Tiles are placed to overhang on both sides where they can, and a plane
// holds only those that need it. So a 3x3 filter on a 7x7 image takes 121 multiplications, not 144.
#ifndef CPU_KERNELS_PRODUCTS_WINOGRAD_TILES_H
#define CPU_KERNELS_PRODUCTS_WINOGRAD_TILES_H

#include "cpu/convolution.h"
#include "cpu/kernels/products/winograd_transforms.h"

enum {
    MAX_TILES = 128,                     // in a block
    STRIP_TILES = PANEL <= LINE ? 8 : 4, // transformed together
    STRIP_PIXELS = (STRIP_TILES - 1) * MAX_SIDE + POINTS,
    KINDS = 3 // of point: the first, the middle four, and the last
};

// A cell at (i, j) starts at pixel (i * fold - above, j * fold - before). Each of its rows is a
// run of floats, which takes up whole vectors in the planes.
typedef struct {
    float *data;
    int64_t height, width, channels;
    int64_t fold, above, before;
    int64_t run, padded_run;
} Images;

// Of a cell: without its padding, and with.
static inline int64_t depth_of(const Images *images) {
    return images->fold * images->run;
}

static inline int64_t padded_depth_of(const Images *images) {
    return images->fold * images->padded_run;
}

typedef struct {
    int64_t cells, tiles; // of the target
    int64_t overhang;     // before the first tile
} TiledAxis;

// The source and the target are x and y, or the reverse for the data gradient.
typedef struct {
    Images source, target;
    int64_t kernel, taps, side; // the widths of the filter, of its folded form, and of a tile
    TiledAxis down, across;
    int64_t tiles;      // in the whole batch
    const float *zeros; // read in place of rows outside an image
} Tiling;

bool VARIANT(tiling_supports)(ConvPass pass, const ConvArguments *arguments);
Tiling VARIANT(tiling_of)(ConvPass pass, const ConvArguments *arguments);

// Allocates the zeros, and for the caller's use a table of `count` offsets. The caller frees
// `block`.
reel_status VARIANT(tiling_prepare)(Context *context, Tiling *tiling, int64_t count,
                                    int64_t **table, Block **block);

// Where a filter keeps the folded tap (i, j) for row `row` of a cell of x, from float `at` of its
// run to the end. There may be fewer or none, and the rest are then zero.
static inline Share folded_tap(const Tiling *t, const Images *x, int64_t i, int64_t j, int64_t row,
                               int64_t at) {
    const int64_t down = i * x->fold + row, line = t->kernel * x->channels;
    return (Share){down * line + j * x->run + at,
                   down < t->kernel ? min64(x->run, line - j * x->run) - at : 0};
}

// A folded filter of odd width ends in zeros for a cell's second row and column, and the outermost
// point is that tap alone: the last point, or the first if the taps are reversed. This says whether
// a plane's filters are all zero for a pixel of the cell.
static inline bool plane_ignores(const Tiling *t, bool reversed, int plane, int64_t pixel) {
    const int outermost = reversed ? 0 : POINTS - 1;
    return t->kernel % 2 && ((pixel / 2 && plane / POINTS == outermost) ||
                             (pixel % 2 && plane % POINTS == outermost));
}

// The same for a panel of x's cells.
static inline bool plane_ignores_panel(const Tiling *t, bool reversed, int plane, int64_t first) {
    const Images *x = reversed ? &t->target : &t->source;
    return x->fold > 1 && x->channels % PANEL == 0 &&
           plane_ignores(t, reversed, plane, first / x->channels);
}

typedef struct {
    int64_t image, top, left; // in cells of the target
    int32_t slot[KINDS]
                [KINDS]; // in floats, in planes of each kind; a spare one if it is not needed
} Tile;

typedef struct {
    const Tiling *tiling;
    int64_t count, needed[KINDS][KINDS];
    Tile tiles[MAX_TILES];
} TileBlock;

// They go in pairs, since an odd row costs a product as much as two. The first block is the
// largest.
static inline Share tiles_of_block(const Tiling *tiling, int64_t blocks, int64_t block) {
    const Share pairs = share_of(divide_up(tiling->tiles, 2), blocks, block);
    return (Share){2 * pairs.first, min64(2 * pairs.count, tiling->tiles - 2 * pairs.first)};
}

void VARIANT(tile_block)(TileBlock *block, const Tiling *tiling, Share tiles);

// Fetches, over that many steps, the rows of the source that follow those which some tiles read;
// and the rows of the target that they write or, with `reads_target`, that follow those.
Lookahead VARIANT(tiles_ahead)(const Tiling *tiling, Share tiles, bool reads_target, int64_t steps);

static inline int kind_of(int point) {
    return (point > 0) + (point == POINTS - 1);
}

static inline int64_t tiles_in_plane(const TileBlock *block, int plane) {
    return block->needed[kind_of(plane / POINTS)][kind_of(plane % POINTS)];
}

// A matrix [rows, channels] for each plane, cut into panels.
typedef struct {
    float *data;
    int64_t plane, panel; // strides
} Planes;

// Without memory so far.
static inline Planes planes_of(int64_t rows, int64_t channels) {
    return (Planes){NULL, spread_stride(divide_up(channels, PANEL) * rows * PANEL), rows * PANEL};
}

// With room for the spare slot.
static inline Planes tile_planes(int64_t tiles, int64_t channels) {
    return planes_of(tiles + 1, channels);
}

static inline int64_t bytes_of(const Planes *planes) {
    return PLANES * planes->plane * (int64_t)sizeof(float);
}

// Places the planes at `*memory`, and moves that past them.
static inline Planes planes_at(const Planes *planes, float **memory) {
    const Planes placed = {*memory, planes->plane, planes->panel};
    *memory += PLANES * planes->plane;
    return placed;
}

static inline int64_t channel_offset(const Planes *planes, int64_t channel) {
    return (int64_t)((uint64_t)channel / PANEL) * planes->panel + (channel & (PANEL - 1));
}

// The stretch of a plane that holds some channels.
static inline Share panels_in(const Planes *planes, int plane, Share channels) {
    const int64_t first = channels.first / PANEL;
    return (Share){plane * planes->plane + first * planes->panel,
                   (divide_up(channels.first + channels.count, PANEL) - first) * planes->panel};
}

// Some tiles of a block into `inputs`; and, unless it is NULL, those of the target into
// `gradients`.
void VARIANT(transform_tiles)(const TileBlock *block, Share tiles, const Planes *inputs,
                              const Planes *gradients);

// The same for all of them, on every thread.
void VARIANT(transform_block)(Context *context, const TileBlock *block, const Planes *inputs,
                              const Planes *gradients);

// Writes some channels of the target's cells from planes that hold just those. Returns whether all
// the sums were finite.
bool VARIANT(finish_tiles)(const TileBlock *block, const Planes *planes, Share channels,
                           const Epilogue *epilogue);

#endif
