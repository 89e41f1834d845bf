// Each row of the result is blended from the source's rows first, which vectorises along the row
// and leaves few pixels for the pass across it.
#include "data/resize.h"

#include "core/checked.h"
#include "core/memory.h"

#include <math.h>
#include <string.h>

enum { LANES = 4 };
typedef float Pixel __attribute__((vector_size(LANES * sizeof(float))));

// The source's pixels, along one axis, that make a pixel of the result.
typedef struct {
    int64_t first, count;
    const float *weights;
} Taps;

// A triangle, widened by the scale when it shrinks. It takes no pixel at a weight of zero.
static Taps *taps_new(double start, double length, int64_t from_size, int64_t to_size) {
    const double scale = length / (double)to_size, reach = fmax(scale, 1);
    const size_t most = 2 * (size_t)ceil(reach) + 1;
    Taps *taps = memory_allocate((size_t)to_size, sizeof *taps + most * sizeof(float));
    if (!taps) return NULL;
    float *weights = (float *)(taps + to_size);
    for (int64_t i = 0; i < to_size; i++, weights += most) {
        const double middle = start + ((double)i + 0.5) * scale - 0.5;
        const double centre = fmin(fmax(middle, -0.5), (double)from_size - 0.5);
        const int64_t first = max64((int64_t)floor(centre - reach) + 1, 0);
        const int64_t count = min64((int64_t)ceil(centre + reach), from_size) - first;
        double sum = 0;
        for (int64_t k = 0; k < count; k++) sum += reach - fabs((double)(first + k) - centre);
        for (int64_t k = 0; k < count; k++)
            weights[k] = (float)((reach - fabs((double)(first + k) - centre)) / sum);
        taps[i] = (Taps){first, count, weights};
    }
    return taps;
}

static void blend_rows(const Raster *from, int64_t offset, const Taps *rows, float *restrict line,
                       int64_t length) {
    memset(line, 0, (size_t)length * sizeof *line);
    for (int64_t k = 0; k < rows->count; k++) {
        const int64_t start = offset + (rows->first + k) * from->row_step;
        const float weight = rows->weights[k];
        if (from->dtype == REEL_UINT8) {
            const uint8_t *row = (const uint8_t *)from->data + start;
            for (int64_t i = 0; i < length; i++) line[i] += weight * (float)row[i];
        } else {
            const float *row = (const float *)from->data + start;
            for (int64_t i = 0; i < length; i++) line[i] += weight * row[i];
        }
    }
}

// Without fminf(), which is a call. A NaN becomes 0.
static uint8_t byte_of(float level) {
    const float scaled = level * UINT8_MAX + 0.5F;
    return scaled >= UINT8_MAX ? UINT8_MAX : scaled > 0 ? (uint8_t)scaled : 0;
}

// Makes a row of up to LANES channels, which are side by side in `line`.
static void blend_columns(const float *line, int64_t step, const Taps *columns, float white,
                          const Raster *to, int64_t offset, int64_t channels) {
    const Raster out = *to;
    for (int64_t x = 0; x < out.width; x++, offset += out.column_step) {
        const float *source = line + (columns[x].first - columns->first) * step;
        Pixel sum = {0};
        for (int64_t k = 0; k < columns[x].count; k++) {
            Pixel pixel;
            memcpy(&pixel, source + k * step, sizeof pixel);
            sum += columns[x].weights[k] * pixel;
        }
        sum /= white;
        for (int64_t c = 0; c < channels; c++) {
            const int64_t place = offset + c * out.channel_step;
            if (out.dtype == REEL_UINT8)
                ((uint8_t *)out.data)[place] = byte_of(sum[c]);
            else
                ((float *)out.data)[place] = sum[c];
        }
    }
}

static reel_status blend(const Raster *from, const Taps *rows, const Taps *columns,
                         const Raster *to) {
    const int64_t together = from->column_step; // the channels in a line: one, or all
    const Taps *last = &columns[to->width - 1];
    const int64_t length = (last->first + last->count - columns->first) * together;
    float *line = ALLOCATE(float, (size_t)length + LANES);
    if (!line) return REEL_ERROR_MEMORY;
    const float white = from->dtype == REEL_UINT8 ? UINT8_MAX : 1;
    for (int64_t channel = 0; channel < from->channels; channel += together) {
        const int64_t corner = channel * from->channel_step + columns->first * together;
        for (int64_t y = 0; y < to->height; y++) {
            blend_rows(from, corner, &rows[y], line, length);
            for (int64_t c = 0; c < together; c += LANES)
                blend_columns(line + c, together, columns, white, to,
                              (channel + c) * to->channel_step + y * to->row_step,
                              min64(together - c, LANES));
        }
    }
    memory_free(line);
    return REEL_OK;
}

reel_status resize_bilinear(const Raster *from, Window window, const Raster *to) {
    Taps *rows = taps_new(window.top, window.height, from->height, to->height);
    Taps *columns = rows ? taps_new(window.left, window.width, from->width, to->width) : NULL;
    const reel_status status = columns ? blend(from, rows, columns, to) : REEL_ERROR_MEMORY;
    memory_free(rows);
    memory_free(columns);
    return status;
}

static int64_t nearest(double start, double length, int64_t from_size, int64_t i, int64_t to_size) {
    const double centre = start + ((double)i + 0.5) * length / (double)to_size;
    return min64(max64((int64_t)centre, 0), from_size - 1);
}

void resize_nearest(const Raster *from, Window window, const Raster *to) {
    const int64_t bytes = (int64_t)reel_dtype_size(from->dtype);
    for (int64_t y = 0; y < to->height; y++) {
        const int64_t row = nearest(window.top, window.height, from->height, y, to->height);
        for (int64_t x = 0; x < to->width; x++) {
            const int64_t column = nearest(window.left, window.width, from->width, x, to->width);
            const int64_t source = row * from->row_step + column * from->column_step;
            const int64_t target = y * to->row_step + x * to->column_step;
            for (int64_t c = 0; c < to->channels; c++)
                memcpy((char *)to->data + (target + c * to->channel_step) * bytes,
                       (char *)from->data + (source + c * from->channel_step) * bytes,
                       (size_t)bytes);
        }
    }
}
