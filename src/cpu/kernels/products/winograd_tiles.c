#include "cpu/kernels/products/winograd_tiles.h"

bool VARIANT(tiling_supports)(ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    const int64_t taps = divide_up(g->kernel[1], g->stride[1]);
    return arguments->dtype == REEL_FLOAT32 && g->axes == 2 && g->groups == 1 &&
           g->kernel[1] == g->kernel[2] && g->stride[1] == g->stride[2] && g->stride[1] <= 2 &&
           g->dilation[1] == 1 && g->dilation[2] == 1 && taps >= MIN_SIDE && taps <= MAX_SIDE &&
           (pass != CONV_GRAD_DATA || g->stride[1] == 1 || g->in_channels % LANES == 0);
}

static Images images_of(Buffer data, const int64_t size[SPATIAL_AXES], int64_t channels,
                        int64_t fold) {
    return (Images){host(data),
                    size[1],
                    size[2],
                    channels,
                    fold,
                    .run = fold * channels,
                    .padded_run = round_up(fold * channels, LANES)};
}

static TiledAxis tiled_axis(int64_t cells, int64_t side) {
    const int64_t tiles = divide_up(cells, side);
    return (TiledAxis){cells, tiles, tiles * side - cells >= 2};
}

Tiling VARIANT(tiling_of)(ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    const int64_t fold = g->stride[1], taps = divide_up(g->kernel[1], fold);
    Images x = images_of(arguments->x, g->input, g->in_channels, fold);
    Images y = images_of(arguments->y, g->output, g->out_channels, 1);
    x.above = g->pad[1];
    x.before = g->pad[2];
    Tiling t = {x, y, g->kernel[1], taps, POINTS + 1 - taps};
    if (pass == CONV_GRAD_DATA) {
        // Cells are counted from the first that has a pixel, and y is padded to match.
        const int64_t top = -divide_up(-x.above, fold), left = -divide_up(-x.before, fold);
        x.above -= top * fold;
        x.before -= left * fold;
        y.above = taps - 1 - top;
        y.before = taps - 1 - left;
        t.source = y;
        t.target = x;
    }
    t.down = tiled_axis(divide_up(t.target.height + t.target.above, t.target.fold), t.side);
    t.across = tiled_axis(divide_up(t.target.width + t.target.before, t.target.fold), t.side);
    t.tiles = g->batch * t.down.tiles * t.across.tiles;
    return t;
}

reel_status VARIANT(tiling_prepare)(Context *context, Tiling *t, int64_t count, int64_t **table,
                                    Block **block) {
    const size_t bytes =
        (size_t)(STRIP_PIXELS * max64(t->source.padded_run, t->target.padded_run)) * sizeof(float);
    Buffer memory;
    TRY(scratch_allocate(context, bytes + (size_t)count * sizeof **table, block, &memory));
    t->zeros = memset(host(memory), 0, bytes);
    *table = (int64_t *)((char *)host(memory) + bytes);
    return REEL_OK;
}

void VARIANT(tile_block)(TileBlock *block, const Tiling *t, Share tiles) {
    block->tiling = t;
    block->count = tiles.count;
    int32_t needed[KINDS][KINDS] = {{0}};
    int64_t image = tiles.first / t->across.tiles / t->down.tiles;
    int64_t top = tiles.first / t->across.tiles % t->down.tiles * t->side - t->down.overhang;
    int64_t left = tiles.first % t->across.tiles * t->side - t->across.overhang;
    for (Tile *tile = block->tiles; tile < block->tiles + tiles.count; tile++) {
        tile->image = image;
        tile->top = top;
        tile->left = left;
        const bool down[KINDS] = {top >= 0, true, top + t->side <= t->down.cells};
        const bool across[KINDS] = {left >= 0, true, left + t->side <= t->across.cells};
        UNROLLED for (int i = 0; i < KINDS; i++) {
            UNROLLED for (int j = 0; j < KINDS; j++) {
                tile->slot[i][j] =
                    PANEL * (down[i] && across[j] ? needed[i][j]++ : (int32_t)tiles.count);
            }
        }
        if ((left += t->side) < t->across.cells) continue;
        left = -t->across.overhang;
        if ((top += t->side) < t->down.cells) continue;
        top = -t->down.overhang;
        image++;
    }
    for (int i = 0; i < KINDS; i++) {
        for (int j = 0; j < KINDS; j++) block->needed[i][j] = needed[i][j];
    }
}

// The end of the last row that the tiles before `end` reach, going `beyond` cells past their own.
static int64_t reached(const Tiling *t, const Images *images, int64_t end, int64_t beyond) {
    const int64_t rows = divide_up(min64(end, t->tiles), t->across.tiles);
    const int64_t cells = rows % t->down.tiles * t->side - t->down.overhang + beyond;
    const int64_t within = clamp64(cells * images->fold - images->above, 0, images->height);
    return (rows / t->down.tiles * images->height + (rows % t->down.tiles ? within : 0)) *
           images->width * images->channels;
}

static Stream rows_added(const Tiling *t, const Images *images, Share tiles, int64_t beyond,
                         int64_t steps) {
    const int64_t first = reached(t, images, tiles.first, beyond);
    const int64_t end = reached(t, images, tiles.first + tiles.count, beyond);
    return stream_of(images->data, (Share){first, end - first}, steps);
}

Lookahead VARIANT(tiles_ahead)(const Tiling *t, Share tiles, bool reads_target, int64_t steps) {
    const Share next = {tiles.first + tiles.count, tiles.count};
    return (Lookahead){{rows_added(t, &t->source, next, t->taps - 1, steps),
                        rows_added(t, &t->target, reads_target ? next : tiles, 0, steps)}};
}
