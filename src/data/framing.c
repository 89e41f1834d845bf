#include "data/framing.h"

#include "core/random.h"

#define WIDEST (4.0 / 3)

// Places in the key's sequence. Each attempt at a resized crop takes two more.
enum { FLIP, FLIP_VERTICAL, TOP, LEFT, FIRST_ATTEMPT, ATTEMPTS = 10 };

static Window resized_crop(double min_area, uint64_t key, double height, double width) {
    for (uint64_t i = FIRST_ATTEMPT; i < FIRST_ATTEMPT + 2 * ATTEMPTS; i += 2) {
        const double area = height * width * (min_area + (1 - min_area) * random_uniform(key, i));
        const double ratio = pow(WIDEST, 2 * random_uniform(key, i + 1) - 1);
        const double h = round(sqrt(area / ratio)), w = round(sqrt(area * ratio));
        if (h >= 1 && w >= 1 && h <= height && w <= width)
            return (Window){(double)random_below(key, TOP, (int64_t)(height - h) + 1),
                            (double)random_below(key, LEFT, (int64_t)(width - w) + 1), h, w};
    }
    const double h = fmin(height, round(width * WIDEST)), w = fmin(width, round(height * WIDEST));
    return (Window){floor((height - h) / 2), floor((width - w) / 2), h, w};
}

// A crop along one axis.
typedef struct {
    double from, from_length; // in the picture
    int64_t to, to_length;    // in the result
} Cut;

static Cut cut(const reel_augment_config *config, uint64_t key, int axis, int64_t length,
               int64_t shorter) {
    const int64_t size = config->size[axis];
    const int64_t scaled = config->shorter_side ? config->shorter_side * length / shorter : length;
    const int64_t spare = scaled - size;
    // Halves go to the even side, as in Python.
    int64_t start = spare < 0 ? spare / 2 : spare / 2 + (spare % 4 == 3);
    if (config->crop == REEL_CROP_RANDOM) {
        const int64_t one = -config->padding, other = spare + config->padding;
        const int64_t low = min64(one, other), high = max64(one, other);
        start = low + random_below(key, axis ? LEFT : TOP, high - low + 1);
    }
    const int64_t first = max64(start, 0), count = max64(min64(start + size, scaled) - first, 0);
    const double scale = (double)length / (double)scaled;
    return (Cut){(double)first * scale, (double)count * scale, first - start, count};
}

Framing framing_draw(const reel_augment_config *config, uint64_t key, int64_t height,
                     int64_t width) {
    Framing framing = {
        {0, 0, (double)height, (double)width}, 0, 0, config->size[0], config->size[1]};
    if (config->crop == REEL_CROP_RANDOM_RESIZED) {
        framing.window = resized_crop(config->min_area, key, (double)height, (double)width);
    } else if (config->crop != REEL_CROP_NONE) {
        const int64_t shorter = min64(height, width);
        const Cut y = cut(config, key, 0, height, shorter), x = cut(config, key, 1, width, shorter);
        framing = (Framing){
            {y.from, x.from, y.from_length, x.from_length}, y.to, x.to, y.to_length, x.to_length};
    }
    framing.flip = config->flip && random_below(key, FLIP, 2);
    framing.flip_vertical = config->flip_vertical && random_below(key, FLIP_VERTICAL, 2);
    return framing;
}

Raster framing_target(const Framing *framing, Raster result) {
    const int64_t row = framing->flip_vertical ? result.height - 1 - framing->top : framing->top;
    const int64_t column = framing->flip ? result.width - 1 - framing->left : framing->left;
    result.data = (char *)result.data + (row * result.row_step + column * result.column_step) *
                                            (int64_t)reel_dtype_size(result.dtype);
    if (framing->flip_vertical) result.row_step = -result.row_step;
    if (framing->flip) result.column_step = -result.column_step;
    result.height = framing->height;
    result.width = framing->width;
    return result;
}

int64_t framing_least_side(const reel_augment_config *config) {
    const int64_t side = max64(config->size[0], config->size[1]);
    if (config->crop != REEL_CROP_RANDOM_RESIZED)
        return config->shorter_side ? config->shorter_side : side;
    return (int64_t)fmin(ceil((double)side * sqrt(WIDEST / config->min_area)), INT32_MAX);
}
