// From Winograd's planes to the target.
#include "cpu/kernels/products/winograd_tiles.h"

// Some channels of one pixel of each cell: whole vectors, or less than one.
typedef struct {
    int64_t row, column; // of the pixel, in its cell
    Share channels;
    int64_t in_planes; // the first one's number there
    Finish finish;
} Part;

// Which of a tile's cells along an axis have their pixel inside the image. The first has `at`.
static inline Share inside(int64_t at, int64_t size, int64_t fold, int side) {
    const int64_t shift = fold - 1, first = clamp64((shift - at) >> shift, 0, side);
    return (Share){first, clamp64((size - at + shift) >> shift, first, side) - first};
}

typedef enum { PLAIN, FUSED, RAGGED } Storing;

// What a spare slot holds reaches only outputs that are dropped.
ALWAYS_INLINE Floats finish_tile(const Images *images, const Tile *tile, const Planes *planes,
                                 const Part *part, Storing storing, int side) {
    const int64_t top = tile->top * images->fold + part->row - images->above;
    const int64_t left = tile->left * images->fold + part->column - images->before;
    const Share rows = inside(top, images->height, images->fold, side);
    const Share columns = inside(left, images->width, images->fold, side);
    const unsigned stored = ((1U << rows.count) - 1) << rows.first;
    const int64_t run = images->run, line = images->width * run, plane = planes->plane;
    const int64_t corner =
        ((tile->image * images->height + top) * images->width + left) * images->channels;
    const int64_t count = part->channels.count;
    const Finish *finish = &part->finish;
    float *out = images->data;
    Floats watched = {0};
    for (int64_t c = 0; c < count; c += LANES) {
        const float *from = planes->data + channel_offset(planes, part->in_planes + c);
        Floats half[MAX_SIDE][POINTS], points[POINTS], outputs[MAX_SIDE], total = {0};
        UNROLLED for (int i = 0; i < POINTS; i++) {
            UNROLLED for (int j = 0; j < POINTS; j++, from += plane) {
                points[j] = load(from + tile->slot[kind_of(i)][kind_of(j)]);
            }
            collect(outputs, points, side, false);
            UNROLLED for (int j = 0; j < side; j++) half[j][i] = outputs[j];
        }
        const int64_t channel = part->channels.first + c;
        for (int64_t j = columns.first; j < columns.first + columns.count; j++) {
            collect(outputs, half[j], side, false);
            Floats column = {0};
            int64_t at = corner + j * run + channel;
            UNROLLED for (int i = 0; i < side; i++, at += line) {
                if (__builtin_expect(!(stored & 1U << i), 0)) continue;
                column += outputs[i];
                if (storing == PLAIN)
                    store(out + at, outputs[i]);
                else if (storing == FUSED)
                    store(out + at, finish_vector(finish, outputs[i], channel, at));
                else
                    VARIANT(finish_some)(finish, out, outputs[i], channel, at, count);
            }
            total += column;
        }
        watched = watch(watched, total);
    }
    return watched;
}

ALWAYS_INLINE Floats finish_part(const TileBlock *block, Planes planes, Part part, Storing storing,
                                 int side) {
    const Images images = block->tiling->target;
    Floats watched = {0};
    for (int64_t i = 0; i < block->count; i++) {
        const Tile tile = block->tiles[i];
        watched += finish_tile(&images, &tile, &planes, &part, storing, side);
    }
    return watched;
}

#define DEFINE_FINISH(name, storing)                                                               \
    static NEVER_INLINE Floats name(const TileBlock *block, const Planes *planes,                  \
                                    const Part *part) {                                            \
        return WITH_SIDE(block->tiling->side, finish_part, block, *planes, *part, storing);        \
    }

DEFINE_FINISH(finish_plain, PLAIN)
DEFINE_FINISH(finish_fused, FUSED)
DEFINE_FINISH(finish_ragged, RAGGED)

static Floats finish_any_part(const TileBlock *block, const Planes *planes, const Part *part) {
    const Finish *finish = &part->finish;

    if (part->channels.count < LANES) return finish_ragged(block, planes, part);
    if (finish->scale || finish->bias || finish->addend || finish->relu)
        return finish_fused(block, planes, part);
    return finish_plain(block, planes, part);
}

bool VARIANT(finish_tiles)(const TileBlock *block, const Planes *planes, Share channels,
                           const Epilogue *epilogue) {
    const Images *images = &block->tiling->target;
    Floats watched = {0};
    for (int64_t done = 0; done < channels.count;) {
        const int64_t pixel = (channels.first + done) / images->channels;
        const int64_t first = (channels.first + done) % images->channels;
        const int64_t count = min64(images->channels - first, channels.count - done);
        const Part part = {pixel / images->fold,
                           pixel % images->fold,
                           {first, count < LANES ? count : count / LANES * LANES},
                           done,
                           finish_from(epilogue, 0, 0)};
        watched += finish_any_part(block, planes, &part);
        done += part.channels.count;
    }
    return all_finite(watched);
}
