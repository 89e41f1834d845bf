// Resize, and Upsample before it. The common cases are the library's own upsampling. The rest go
// an axis at a time, each output being a weighted sum of inputs.
#include "deploy/onnx/operators/operators.h"
#include "ops/spatial.h"
#include "tensor/axis_map.h"

#include <math.h>
#include <reel/resize.h>

typedef enum { NEAREST, LINEAR, CUBIC } Kernel;

typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_FOR_NEAREST,
    CROP
} Coordinates;

// Before opset 11, positions round down when enlarging and up when shrinking.
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, BY_DIRECTION } Rounding;

typedef struct {
    int64_t input, output;
    double scale, start, end; // the last two are the region, from 0 to 1
} Stretching;

typedef struct {
    Kernel kernel;
    Coordinates coordinates;
    Rounding rounding;
    bool antialias, exclude_outside;
    double cubic;
    Stretching axis[REEL_MAX_RANK];
} Resize;

// ---- Reading the node

static int choice_among(const Run *run, const char *name, const char *const *choices,
                        size_t count) {
    while (--count && !attribute_is(run, name, choices[count])) continue;
    return (int)count;
}

static void read_modes(const Run *run, bool early, Resize *resize) {
    static const char *const kernels[] = {"nearest", "linear", "cubic"};
    static const char *const coordinates[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil"};
    *resize = (Resize){
        (Kernel)choice_among(run, "mode", kernels, REEL_COUNT(kernels)),
        early ? ASYMMETRIC
              : (Coordinates)choice_among(run, "coordinate_transformation_mode", coordinates,
                                          REEL_COUNT(coordinates)),
        early ? BY_DIRECTION
              : (Rounding)choice_among(run, "nearest_mode", roundings, REEL_COUNT(roundings)),
        integer_attribute(run, "antialias", 0),
        integer_attribute(run, "exclude_outside", 0),
        real_attribute(run, "cubic_coeff_a", -0.75)};
}

static reel_status read_per_axis(Run *run, size_t index, const char *name, int count,
                                 const double **numbers) {
    Datum list;
    TRY(read_setting(run, index, NULL, &list));
    drop_if_empty(&list);
    *numbers = list.host;
    if (!*numbers || datum_count(&list) == count) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the list of %s is %s, not [%d]", name, SHAPE_TEXT(&list.shape),
                count);
}

// The one scale that keeps the aspect ratio, or zero if that is not asked for.
static double common_scale(const Run *run, const Resize *resize, const reel_axes *axes,
                           const double *sizes) {
    const bool inside = attribute_is(run, "keep_aspect_ratio_policy", "not_larger");
    if (!sizes || (!inside && !attribute_is(run, "keep_aspect_ratio_policy", "not_smaller")))
        return 0;
    double common = inside ? INFINITY : 0;
    for (int i = 0; i < axes->count; i++)
        common =
            (inside ? fmin : fmax)(common, sizes[i] / (double)resize->axis[axes->axis[i]].input);
    return common;
}

static reel_status read_resize(Run *run, const reel_shape *shape, Resize *resize) {
    const bool early = variant(run) || run->program->opset < 11;
    read_modes(run, early, resize);
    Datum listed;
    reel_axes axes;
    const double *region = NULL, *scales, *sizes;
    TRY(read_setting(run, NO_INPUT, "axes", &listed));
    drop_if_empty(&listed);
    TRY(read_axes(&listed, shape->rank, &axes));
    if (resize->coordinates == CROP) TRY(read_per_axis(run, 1, "bounds", 2 * axes.count, &region));
    TRY(read_per_axis(run, early ? 1 : 2, "scales", axes.count, &scales));
    TRY(read_per_axis(run, 3, "sizes", axes.count, &sizes));
    if (!scales == !sizes) return fail(REEL_ERROR_ARGUMENT, "it needs either scales or sizes");
    for (int axis = 0; axis < shape->rank; axis++)
        resize->axis[axis] = (Stretching){shape->size[axis], shape->size[axis], 1, 0, 1};
    const double common = common_scale(run, resize, &axes, sizes);
    for (int i = 0; i < axes.count; i++) {
        Stretching *axis = &resize->axis[axes.axis[i]];
        const double input = (double)axis->input;
        if (region) {
            axis->start = region[i];
            axis->end = region[axes.count + i];
        }
        // The product is rounded to float32, as a scale of 0.6 or 1/3 has been.
        const double output = scales        ? floorf((float)input * (float)scales[i])
                              : common != 0 ? floor(common * input + 0.5)
                                            : sizes[i];
        if (!axis->input && output == 0) continue;
        if (!(output >= 0 && output <= SPATIAL_LIMIT) || !axis->input)
            return fail(REEL_ERROR_SHAPE, "axis %d of the input %s cannot be resized to %g",
                        axes.axis[i], SHAPE_TEXT(shape), output);
        axis->output = scales && scales[i] == 1 ? axis->input : (int64_t)output;
        axis->scale = scales ? scales[i] : common != 0 ? common : output / input;
    }
    return REEL_OK;
}

// ---- One axis

static bool is_unchanged(const Resize *resize, const Stretching *axis) {
    return axis->input == axis->output &&
           (axis->scale == 1 || resize->coordinates == ALIGN_CORNERS) && axis->start == 0 &&
           axis->end == 1;
}

static bool scale_is_exact(const Stretching *axis) {
    return axis->scale == (double)axis->output / (double)axis->input;
}

// By the sizes where they give the scale, so that a position that should be whole is.
static double unscaled(const Stretching *axis, double place) {
    return scale_is_exact(axis) ? place * (double)axis->input / (double)axis->output
                                : place / axis->scale;
}

static double source_of(const Resize *resize, const Stretching *axis, int64_t output) {
    const double at = (double)output, last = (double)(axis->input - 1),
                 steps = (double)(axis->output - 1);
    const double centred = unscaled(axis, at + 0.5) - 0.5;
    switch (resize->coordinates) {
    case HALF_PIXEL: break;
    case HALF_PIXEL_SYMMETRIC:
        return centred + ((double)axis->input - unscaled(axis, (double)axis->output)) / 2;
    case PYTORCH_HALF_PIXEL: return steps > 0 ? centred : 0;
    case ALIGN_CORNERS: return steps > 0 ? at * last / steps : 0;
    case ASYMMETRIC: return unscaled(axis, at);
    case HALF_PIXEL_FOR_NEAREST: return unscaled(axis, at + 0.5);
    case CROP:
        return axis->start * last +
               (axis->end - axis->start) * (steps > 0 ? at * last / steps : last / 2);
    }
    return centred;
}

static double nearest_to(const Resize *resize, const Stretching *axis, double place) {
    switch (resize->rounding) {
    case PREFER_FLOOR: return ceil(place - 0.5);
    case PREFER_CEIL: return floor(place + 0.5);
    case FLOOR: return floor(place);
    case CEIL: return ceil(place);
    default: return axis->scale < 1 ? ceil(place) : floor(place);
    }
}

static double kernel_at(const Resize *resize, double distance) {
    const double d = fabs(distance), a = resize->cubic;
    if (resize->kernel == LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static double within(const Stretching *axis, double place) {
    return fmax(0, fmin(place, (double)(axis->input - 1)));
}

// Fills in `places` and `weights`, each [taps, outputs].
static void find_taps(const Resize *resize, const Stretching *axis, double narrowing, int64_t taps,
                      double *places, double *weights) {
    for (int64_t output = 0; output < axis->output; output++) {
        const double source = source_of(resize, axis, output);
        double total = 0;
        for (int64_t tap = 0, at = output; tap < taps; tap++, at += axis->output) {
            const int64_t offset = tap + 1 - taps / 2;
            const double place = floor(source) + (double)offset;
            places[at] = within(axis, place);
            const bool counts = !resize->exclude_outside || places[at] == place;
            total += weights[at] = counts ? kernel_at(resize, (place - source) * narrowing) : 0;
        }
        for (int64_t tap = 0; tap < taps && total != 0; tap++)
            weights[tap * axis->output + output] /= total;
    }
}

static reel_shape along(int rank, int axis, int64_t size) {
    return (reel_shape){rank - axis, {size, 1, 1, 1, 1, 1, 1, 1}};
}

static Datum interpolate(Run *run, const Resize *resize, Datum x, int number) {
    const Stretching *axis = &resize->axis[number];
    const double narrowing = resize->antialias && axis->output ? fmin(axis->scale, 1) : 1;
    const int64_t count = axis->output,
                  taps = 2 * (int64_t)ceil((resize->kernel == CUBIC ? 2 : 1) / narrowing);
    if (count_taps(run, taps)) return DATUM_FAILURE;
    double *places;
    datum_new(run, REEL_FLOAT64, REEL_SHAPE(2, taps, count), &places);
    if (!places) return DATUM_FAILURE;
    double *weights = places + taps * count;
    find_taps(resize, axis, narrowing, taps, places, weights);
    Datum sum = {0};
    for (int64_t tap = 0; tap < taps; tap++) {
        const Datum indices = {REEL_NONE, places + tap * count, REEL_INT64, REEL_SHAPE(count)};
        const Datum weight = {REEL_NONE, weights + tap * count, x.dtype,
                              along(x.shape.rank, number, count)};
        const Datum term =
            datum_combine(run, datum_take(run, x, number, indices), BINARY_MUL, weight);
        sum = tap ? datum_combine(run, sum, BINARY_ADD, term) : term;
    }
    return sum;
}

static Datum choose_nearest(Run *run, const Resize *resize, Datum x, int number) {
    const Stretching *axis = &resize->axis[number];
    double *places;
    const Datum indices = datum_new(run, REEL_INT64, REEL_SHAPE(axis->output), &places);
    for (int64_t i = 0; places && i < axis->output; i++)
        places[i] = within(axis, nearest_to(resize, axis, source_of(resize, axis, i)));
    return places ? datum_take(run, x, number, indices) : indices;
}

// Where a crop reaches outside the input.
static Datum extrapolate(Run *run, const Resize *resize, Datum x, int number) {
    const Stretching *axis = &resize->axis[number];
    double *inside;
    const Datum mask =
        datum_new(run, REEL_BOOL, along(x.shape.rank, number, axis->output), &inside);
    for (int64_t i = 0; inside && i < axis->output; i++) {
        const double source = source_of(resize, axis, i);
        inside[i] = within(axis, source) == source;
    }
    return datum_where(run, mask, x,
                       datum_scalar(run, x.dtype, real_attribute(run, "extrapolation_value", 0)));
}

// ---- The whole

static bool upsampling_matches(const Resize *resize, const Stretching *axis) {
    if (!axis->output) return false;
    if (is_unchanged(resize, axis)) return true;
    if (resize->kernel == LINEAR) {
        const bool centred = resize->coordinates <= HALF_PIXEL_SYMMETRIC ||
                             (resize->coordinates == PYTORCH_HALF_PIXEL && axis->output > 1);
        return (!resize->antialias || axis->scale >= 1) &&
               (resize->coordinates == ALIGN_CORNERS || (centred && scale_is_exact(axis)));
    }
    if (resize->kernel != NEAREST || resize->coordinates == CROP || axis->output > MAX_TABLE)
        return false;
    const AxisMap map = {MAP_NEAREST, axis->input, axis->output,
                         .ratio = (double)axis->input / (double)axis->output};
    for (int64_t i = 0; i < axis->output; i++) {
        if ((double)map_taps(&map, i).first !=
            within(axis, nearest_to(resize, axis, source_of(resize, axis, i))))
            return false;
    }
    return true;
}

static bool is_upsampling(const Resize *resize, int rank, reel_upsample_config *config) {
    if (rank < 3 || rank > 2 + SPATIAL_AXES || !is_unchanged(resize, &resize->axis[0]) ||
        !is_unchanged(resize, &resize->axis[1]))
        return false;
    const bool linear = resize->kernel == LINEAR;
    *config =
        (reel_upsample_config){.mode = linear ? REEL_UPSAMPLE_LINEAR : REEL_UPSAMPLE_NEAREST,
                               .align_corners = linear && resize->coordinates == ALIGN_CORNERS};
    for (int axis = 2; axis < rank; axis++) {
        if (!upsampling_matches(resize, &resize->axis[axis])) return false;
        config->size[axis - 2] = resize->axis[axis].output;
    }
    return true;
}

static reel_status resize_input(Run *run) {
    Datum x = input(run, 0);
    const int rank = x.shape.rank;
    Resize resize;
    reel_upsample_config config;
    TRY(read_resize(run, &x.shape, &resize));
    if (resize.kernel != NEAREST && !dtype_is_float(x.dtype))
        return fail(REEL_ERROR_UNSUPPORTED, "only the mode \"nearest\" is supported for %s",
                    reel_dtype_name(x.dtype));
    if (is_upsampling(&resize, rank, &config))
        return give_tensor(run, reel_upsample(run->tape, datum_tensor(run, x), &config));
    for (int axis = rank; axis-- > 0 && !datum_failed(&x);) {
        if (!is_unchanged(&resize, &resize.axis[axis]))
            x = (resize.kernel == NEAREST ? choose_nearest : interpolate)(run, &resize, x, axis);
    }
    for (int axis = 0; axis < rank && resize.coordinates == CROP && !datum_failed(&x); axis++) {
        if (!is_unchanged(&resize, &resize.axis[axis])) x = extrapolate(run, &resize, x, axis);
    }
    return give(run, x);
}

const Operator resize_operators[] = {
    {"Upsample", resize_input, 2, 2, true, SETTINGS_FROM(1),
     ATTRIBUTES(CHOICE("mode", "nearest|linear"))},
    {"Resize", resize_input, 1, 4, false, SETTINGS_FROM(1),
     ATTRIBUTES(CHOICE("mode", "nearest|linear|cubic"),
                CHOICE("coordinate_transformation_mode",
                       "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                       "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"),
                CHOICE("nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil"),
                CHOICE("keep_aspect_ratio_policy", "stretch|not_larger|not_smaller"),
                INTEGERS("axes"), INTEGER("antialias"), INTEGER("exclude_outside"),
                REAL("cubic_coeff_a"), REAL("extrapolation_value"))},
    {NULL}};
