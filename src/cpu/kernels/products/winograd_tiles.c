#include "cpu/kernels/products/winograd_tiles.h"

bool VARIANT(tiling_supports)(const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    for (int i = 1; i < SPATIAL_AXES; i++) {
        if (g->kernel[i] != TAPS || g->stride[i] != 1 || g->dilation[i] != 1) return false;
    }
    return arguments->dtype == REEL_FLOAT32 && g->axes == 2 && g->groups == 1 &&
           g->in_channels % LANES == 0 && g->out_channels % LANES == 0;
}

static TiledAxis tiled_axis(bool back, const ConvGeometry *g, int i) {
    TiledAxis axis = back ? (TiledAxis){g->output[i], g->input[i], TAPS - 1 - g->pad[i]}
                          : (TiledAxis){g->input[i], g->output[i], g->pad[i]};
    axis.tiles = divide_up(axis.target, TILE);
    axis.overhang = axis.tiles * TILE - axis.target >= 2;
    return axis;
}

Tiling VARIANT(tiling_of)(ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    const bool back = pass == CONV_GRAD_DATA;
    const TiledAxis down = tiled_axis(back, g, 1), across = tiled_axis(back, g, 2);
    return (Tiling){down,
                    across,
                    g->batch * down.tiles * across.tiles,
                    host(back ? arguments->y : arguments->x),
                    host(target_of(pass, arguments)),
                    back ? g->out_channels : g->in_channels,
                    target_channels(pass, g)};
}

// Rows over the whole batch, up to the last that the tiles before `end` reach.
static int64_t rows_reached(const Tiling *t, int64_t end, int64_t height, int64_t beyond) {
    const int64_t rows = divide_up(min64(end, t->tiles), t->across.tiles),
                  down = rows % t->down.tiles;
    return rows / t->down.tiles * height +
           (down ? clamp64(down * TILE - t->down.overhang + beyond, 0, height) : 0);
}

static Share rows_added(const Tiling *t, Share tiles, int64_t height, int64_t beyond, int64_t row) {
    const int64_t first = rows_reached(t, tiles.first, height, beyond);
    return (Share){first * row,
                   (rows_reached(t, tiles.first + tiles.count, height, beyond) - first) * row};
}

Lookahead VARIANT(tiles_ahead)(const Tiling *t, Share tiles, bool reads_target, int64_t steps) {
    const Share next = {tiles.first + tiles.count, tiles.count};
    const Share source = rows_added(t, next, t->down.source, TAPS - 1 - t->down.pad,
                                    t->across.source * t->source_channels);
    const Share target = rows_added(t, reads_target ? next : tiles, t->down.target, 0,
                                    t->across.target * t->target_channels);
    return (Lookahead){{stream_of(t->source, source, steps), stream_of(t->target, target, steps)}};
}

void VARIANT(tile_block)(TileBlock *block, const Tiling *t, Share tiles) {
    block->tiling = t;
    block->count = tiles.count;
    int32_t needed[KINDS][KINDS] = {{0}};
    int64_t image = tiles.first / t->across.tiles / t->down.tiles;
    int64_t top = tiles.first / t->across.tiles % t->down.tiles * TILE - t->down.overhang;
    int64_t left = tiles.first % t->across.tiles * TILE - t->across.overhang;
    for (Tile *tile = block->tiles; tile < block->tiles + tiles.count; tile++) {
        tile->image = image;
        tile->top = top;
        tile->left = left;
        const bool down[KINDS] = {top >= 0, true, top + TILE <= t->down.target};
        const bool across[KINDS] = {left >= 0, true, left + TILE <= t->across.target};
        UNROLLED for (int i = 0; i < KINDS; i++) {
            UNROLLED for (int j = 0; j < KINDS; j++) {
                tile->slot[i][j] =
                    PANEL * (down[i] && across[j] ? needed[i][j]++ : (int32_t)tiles.count);
            }
        }
        if ((left += TILE) < t->across.target) continue;
        left = -t->across.overhang;
        if ((top += TILE) < t->down.target) continue;
        top = -t->down.overhang;
        image++;
    }
    for (int i = 0; i < KINDS; i++) {
        for (int j = 0; j < KINDS; j++) block->needed[i][j] = needed[i][j];
    }
}

ALWAYS_INLINE void to_points(Floats to[POINTS], const Floats *from, int side) {
    if (side == POINTS)
        inputs_to_points(to, from);
    else
        outputs_to_points(to, from);
}

typedef struct {
    const float *data;
    int64_t height, width, channels;
} Images;

// The tiles from `tile` on, up to STRIP_TILES, that lie side by side.
static int64_t strip_length(const Tile *tile, int64_t most) {
    int64_t length = 1;
    while (length < min64(most, STRIP_TILES) && tile[length].left > tile[length - 1].left) length++;
    return length;
}

typedef Floats Strip[STRIP_TILES * TILE + TAPS - 1][PANEL_VECTORS][POINTS];

ALWAYS_INLINE void transform_across(Strip strip, const Tile *tiles, int64_t length, int64_t vectors,
                                    float *planes, int64_t plane, int side) {
    for (int i = 0; i < POINTS; i++, planes += POINTS * plane) {
        for (int64_t t = 0; t < length; t++) {
            const int32_t *slot = tiles[t].slot[kind_of(i)];
            float *first = planes + slot[0], *middle = planes + slot[1], *last = planes + slot[2];
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                if (v == vectors) break;
                Floats row[POINTS], points[POINTS];
                UNROLLED for (int j = 0; j < side; j++) row[j] = strip[t * TILE + j][v][i];
                to_points(points, row, side);
                UNROLLED for (int j = 0; j < POINTS; j++) {
                    float *to = j == 0 ? first : j == POINTS - 1 ? last : middle;
                    store(to + j * plane + v * LANES, points[j]);
                }
            }
        }
    }
}

// Each tile takes a square of `side` pixels, the first from (top, left); outside the image they are
// zero. Columns are transformed first, and once for both the squares that they lie in.
ALWAYS_INLINE void transform_strip(const Images *images, const Tile *tiles, int64_t length,
                                   int64_t top, int64_t left, const float *zeros,
                                   const Planes *planes, int side) {
    const int64_t channels = images->channels, width = (length - 1) * TILE + side;
    const int64_t first = clamp64(-left, 0, width),
                  end = clamp64(images->width - left, first, width);
    const float *rows[POINTS];
    UNROLLED for (int i = 0; i < side; i++) {
        const bool inside = top + i >= 0 && top + i < images->height && first < end;
        const int64_t row = inside ? tiles->image * images->height + top + i : 0;
        rows[i] = inside ? images->data + (row * images->width + left + first) * channels : zeros;
    }
    Strip strip;
    for (int64_t j = 0; j < first; j++) memset(strip[j], 0, sizeof strip[j]);
    for (int64_t j = end; j < width; j++) memset(strip[j], 0, sizeof strip[j]);
    for (int64_t c = 0; c < channels; c += PANEL) {
        const int64_t vectors = min64(PANEL, channels - c) / LANES;
        for (int64_t j = first, at = c; j < end; j++, at += channels) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                if (v == vectors) break;
                Floats column[POINTS];
                UNROLLED for (int i = 0; i < side; i++) column[i] = load(rows[i] + at + v * LANES);
                to_points(strip[j][v], column, side);
            }
        }
        transform_across(strip, tiles, length, vectors, planes->data + channel_offset(planes, c),
                         planes->plane, side);
    }
}

ALWAYS_INLINE void transform_tiles(const Images *images, const Tile *tile, int64_t count,
                                   int64_t above, int64_t before, const float *zeros,
                                   const Planes *planes, int side) {
    for (int64_t length; count > 0; tile += length, count -= length) {
        length = strip_length(tile, count);
        transform_strip(images, tile, length, tile->top - above, tile->left - before, zeros, planes,
                        side);
    }
}

void VARIANT(transform_source)(const TileBlock *block, Share tiles, const float *zeros,
                               const Planes *planes) {
    const Tiling *t = block->tiling;
    const Images images = {t->source, t->down.source, t->across.source, t->source_channels};
    transform_tiles(&images, block->tiles + tiles.first, tiles.count, t->down.pad, t->across.pad,
                    zeros, planes, POINTS);
}

void VARIANT(transform_target)(const TileBlock *block, Share tiles, const float *zeros,
                               const Planes *planes) {
    const Tiling *t = block->tiling;
    const Images images = {t->target, t->down.target, t->across.target, t->target_channels};
    transform_tiles(&images, block->tiles + tiles.first, tiles.count, 0, 0, zeros, planes, TILE);
}

// What a spare slot holds reaches only outputs that are dropped.
ALWAYS_INLINE Floats finish_tile(const Tiling *t, const Tile *tile, const Planes *planes,
                                 Share channels, const Finish *finish, bool plain) {
    const int64_t pixel = t->target_channels, row = t->across.target * pixel, plane = planes->plane;
    const int64_t corner = (tile->image * t->down.target + tile->top) * row + tile->left * pixel;
    const int64_t first = tile->left < 0, end = min64(TILE, t->across.target - tile->left);
    const int64_t top = tile->top < 0, bottom = min64(TILE, t->down.target - tile->top);
    float *target = t->target;
    Floats watched = {0};
    for (int64_t c = 0; c < channels.count; c += LANES) {
        const float *from = planes->data + channel_offset(planes, c);
        Floats half[TILE][POINTS];
        UNROLLED for (int i = 0; i < POINTS; i++) {
            Floats points[POINTS], outputs[TILE];
            UNROLLED for (int j = 0; j < POINTS; j++, from += plane) {
                points[j] = load(from + tile->slot[kind_of(i)][kind_of(j)]);
            }
            points_to_outputs(outputs, points);
            UNROLLED for (int j = 0; j < TILE; j++) half[j][i] = outputs[j];
        }
        const int64_t channel = channels.first + c;
        for (int64_t j = first; j < end; j++) {
            Floats outputs[TILE], total = {0};
            points_to_outputs(outputs, half[j]);
            UNROLLED for (int i = 0; i < TILE; i++) {
                if (i < top || i >= bottom) continue;
                const int64_t at = corner + i * row + j * pixel + channel;
                total += outputs[i];
                store(target + at,
                      plain ? outputs[i] : finish_vector(finish, outputs[i], channel, at));
            }
            watched = watch(watched, total);
        }
    }
    return watched;
}

bool VARIANT(finish_target)(const TileBlock *block, const Planes *planes, Share channels,
                            const Epilogue *epilogue) {
    const Finish finish = finish_from(epilogue, 0, 0);
    const bool plain = !finish.scale && !finish.bias && !finish.addend && !finish.relu;
    Floats watched = {0};
    for (int64_t i = 0; i < block->count; i++) {
        const Tile tile = block->tiles[i];
        watched += plain ? finish_tile(block->tiling, &tile, planes, channels, &finish, true)
                         : finish_tile(block->tiling, &tile, planes, channels, &finish, false);
    }
    return all_finite(watched);
}
