// Cutting images into Winograd's tiles, and taking blocks of tiles to and from its 36 planes.
//
// A tile that overhangs the target on some side does not need the point that reaches only its
// outermost output there. Tiles are placed to overhang on both sides where they can, and a plane
// holds only those that need it. So a 7x7 image costs 121 multiplications, not 144.
#ifndef CPU_KERNELS_PRODUCTS_WINOGRAD_TILES_H
#define CPU_KERNELS_PRODUCTS_WINOGRAD_TILES_H

#include "cpu/convolution.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/kernels/products/winograd_transforms.h"

enum {
    MAX_TILES = 256,
    KINDS = 3, // of point: the first, the middle four, and the last
    STRIP_TILES = 128 / PANEL < 8 ? 4 : 8,
    ZERO_PIXELS = STRIP_TILES * TILE + TAPS - 1
};

typedef struct {
    int64_t source, target, pad;
    int64_t tiles, overhang; // the latter before the first tile
} TiledAxis;

// The source and the target are x and y, or the reverse for the data gradient.
typedef struct {
    TiledAxis down, across;
    int64_t tiles; // in the whole batch
    const float *source;
    float *target;
    int64_t source_channels, target_channels;
} Tiling;

bool VARIANT(tiling_supports)(const ConvArguments *arguments);
Tiling VARIANT(tiling_of)(ConvPass pass, const ConvArguments *arguments);

typedef struct {
    int64_t image, top, left; // of its outputs
    int32_t slot[KINDS]
                [KINDS]; // in floats, in planes of each kind; a spare one if it is not needed
} Tile;

typedef struct {
    const Tiling *tiling;
    int64_t count, needed[KINDS][KINDS];
    Tile tiles[MAX_TILES];
} TileBlock;

// Fetches, over that many tiles of products, the rows of the source that follow those which a block
// reads, and the rows of the target that it writes or, with `reads_target`, that follow those.
Lookahead VARIANT(tiles_ahead)(const Tiling *tiling, Share tiles, bool reads_target, int64_t steps);

void VARIANT(tile_block)(TileBlock *block, const Tiling *tiling, Share tiles);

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

static inline int64_t bytes_of(const Planes *planes) {
    return PLANES * planes->plane * (int64_t)sizeof(float);
}

// With room for the spare slot.
static inline Planes tile_planes(int64_t tiles, int64_t channels) {
    return planes_of(tiles + 1, channels);
}

static inline int64_t channel_offset(const Planes *planes, int64_t channel) {
    return channel / PANEL * planes->panel + channel % PANEL;
}

// The stretch of a plane that holds some channels.
static inline Share panels_in(const Planes *planes, int plane, Share channels) {
    const int64_t first = channels.first / PANEL;
    return (Share){plane * planes->plane + first * planes->panel,
                   (divide_up(channels.first + channels.count, PANEL) - first) * planes->panel};
}

// `zeros` holds ZERO_PIXELS pixels of whichever image is read.
void VARIANT(transform_source)(const TileBlock *block, Share tiles, const float *zeros,
                               const Planes *planes);
void VARIANT(transform_target)(const TileBlock *block, Share tiles, const float *zeros,
                               const Planes *planes);

// Writes some channels of the target from planes that hold just those. Returns whether all the
// sums were finite.
bool VARIANT(finish_target)(const TileBlock *block, const Planes *planes, Share channels,
                            const Epilogue *epilogue);

#endif
