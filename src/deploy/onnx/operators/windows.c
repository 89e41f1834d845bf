// Convolution and pooling.
#include "deploy/onnx/operators/operators.h"
#include "ops/spatial.h"

#include <inttypes.h>
#include <math.h>
#include <reel/arithmetic.h>
#include <reel/conv.h>
#include <reel/pool.h>
#include <string.h>

// ---- Attributes

static const struct {
    const char *name;
    size_t per_axis;
    int64_t least;
} lists[] = {{"kernel_shape", 1, 1}, {"strides", 1, 1},        {"dilations", 1, 1},
             {"pads", 2, 0},         {"output_padding", 1, 0}, {"output_shape", 1, 1}};

static reel_status check_window(const Program *program, const Instruction *instruction) {
    for (size_t i = 0; i < REEL_COUNT(lists); i++) {
        const Onnx__Attribute *list = find_attribute(instruction->node, lists[i].name);
        if (list && list->n_integers > lists[i].per_axis * SPATIAL_AXES)
            return fail(REEL_ERROR_UNSUPPORTED, "%s for more than %d axes", lists[i].name,
                        SPATIAL_AXES);
        for (size_t k = 0; list && k < list->n_integers; k++) {
            if (list->integers[k] < lists[i].least || list->integers[k] > SPATIAL_LIMIT / 2)
                return fail(REEL_ERROR_UNSUPPORTED, "%" PRId64 " among its %s", list->integers[k],
                            lists[i].name);
        }
    }
    const SlotId weight = instruction->node->n_inputs > 1 ? instruction->inputs[1] : NO_SLOT;
    const Onnx__Tensor *source = weight == NO_SLOT ? NULL : program->slots.items[weight].source;
    if (!source || source->n_dims <= 2 + SPATIAL_AXES) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED, "a weight for more than %d axes", SPATIAL_AXES);
}

// Leaves `values` alone if the list is absent or empty.
static reel_status read_list(const Run *run, const char *name, int count, int64_t *values) {
    const Onnx__Attribute *list = find_attribute(run->instruction->node, name);
    if (!list || !list->n_integers) return REEL_OK;
    if (list->n_integers != (size_t)count)
        return fail(REEL_ERROR_SHAPE, "it has %zu %s, where its input calls for %d",
                    list->n_integers, name, count);
    for (int i = 0; i < count; i++) values[i] = list->integers[i];
    return REEL_OK;
}

typedef struct {
    int axes;
    int64_t size[3], kernel[3], stride[3], dilation[3], low[3], high[3];
    bool same, upper, automatic;
} Window;

static int64_t extent(const Window *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

// `weight` is NULL for pooling. Padding is left at zero if it is automatic.
static reel_status read_window(const Run *run, const reel_shape *weight, Window *window) {
    const reel_shape shape = input(run, 0).shape;
    TRY(check_spatial_shape(&shape, "the input"));
    if (weight) TRY(check_spatial_shape(weight, "the weight"));
    *window = (Window){shape.rank - 2, .upper = attribute_is(run, "auto_pad", "SAME_UPPER")};
    window->same = window->upper || attribute_is(run, "auto_pad", "SAME_LOWER");
    window->automatic = window->same || attribute_is(run, "auto_pad", "VALID");
    const int axes = window->axes;
    int64_t pads[2 * SPATIAL_AXES] = {0};
    if (!window->automatic) TRY(read_list(run, "pads", 2 * axes, pads));
    for (int axis = 0; axis < axes; axis++) {
        window->size[axis] = shape.size[2 + axis];
        window->kernel[axis] = weight ? weight->size[2 + axis] : 0;
        window->stride[axis] = window->dilation[axis] = 1;
        window->low[axis] = pads[axis];
        window->high[axis] = pads[axes + axis];
    }
    TRY(read_list(run, "kernel_shape", axes, window->kernel));
    TRY(read_list(run, "strides", axes, window->stride));
    return read_list(run, "dilations", axes, window->dilation);
}

// An odd element goes at the end for SAME_UPPER, and otherwise at the start.
static void share_padding(Window *window, int axis, int64_t total) {
    window->low[axis] = max64(window->upper ? total / 2 : total - total / 2, 0);
    window->high[axis] = total - window->low[axis];
}

static void pad_to_same(Window *window) {
    for (int axis = 0; window->same && axis < window->axes; axis++) {
        const int64_t size = window->size[axis], stride = window->stride[axis];
        share_padding(
            window, axis,
            max64((divide_up(size, stride) - 1) * stride + extent(window, axis) - size, 0));
    }
}

// ---- Convolution

// Output padding is so much less cropping at the end.
static reel_status crop_transposed(const Run *run, Window *window) {
    int64_t extra[SPATIAL_AXES] = {0}, wanted[SPATIAL_AXES] = {0};
    TRY(read_list(run, "output_padding", window->axes, extra));
    TRY(read_list(run, "output_shape", window->axes, wanted));
    for (int axis = 0; axis < window->axes; axis++) {
        const int64_t size = window->size[axis], stride = window->stride[axis];
        const int64_t full = (size - 1) * stride + extent(window, axis) + extra[axis];
        if (!wanted[axis] && window->same) {
            wanted[axis] = size * stride;
            if (wanted[axis] > full)
                return fail(REEL_ERROR_UNSUPPORTED,
                            "auto_pad SAME is not supported for a kernel shorter than its stride: "
                            "ONNX and ONNX Runtime give different sizes, so set output_shape");
        }
        if (wanted[axis]) share_padding(window, axis, full - wanted[axis]);
        window->high[axis] -= extra[axis];
    }
    return REEL_OK;
}

static reel_conv_config conv_config(const Window *window) {
    reel_conv_config config = {0};
    memcpy(config.kernel, window->kernel, sizeof config.kernel);
    memcpy(config.stride, window->stride, sizeof config.stride);
    memcpy(config.dilation, window->dilation, sizeof config.dilation);
    return config;
}

static reel_status conv(Run *run) {
    const bool transposed = variant(run);
    const reel_shape weight = input(run, 1).shape;
    Window window;
    TRY(read_window(run, &weight, &window));
    if (transposed)
        TRY(crop_transposed(run, &window));
    else
        pad_to_same(&window);
    reel_conv_config config = conv_config(&window);
    memcpy(config.pad_lo, window.low, sizeof config.pad_lo);
    memcpy(config.pad_hi, window.high, sizeof config.pad_hi);
    config.groups = integer_attribute(run, "group", 1);
    config.activation.kind = run->instruction->activation;
    return give_tensor(run, (transposed ? reel_conv_transpose : reel_conv)(
                                run->tape, input_tensor(run, 0), input_tensor(run, 1),
                                input_tensor(run, 2), &config));
}

// ---- Pooling

typedef enum { LARGEST, AVERAGE, NORM } Pooling;

static reel_pool_config pool_config(const Window *window) {
    reel_pool_config config = {0};
    memcpy(config.kernel, window->kernel, sizeof config.kernel);
    memcpy(config.stride, window->stride, sizeof config.stride);
    memcpy(config.dilation, window->dilation, sizeof config.dilation);
    return config;
}

static bool is_dilated(const Window *window) {
    return window->dilation[0] > 1 || window->dilation[1] > 1 || window->dilation[2] > 1;
}

static double tap_count(const Window *window) {
    double taps = 1;
    for (int axis = 0; axis < window->axes; axis++) taps *= (double)window->kernel[axis];
    return taps;
}

// With no padding. The library's means are not dilated, so that takes a convolution.
static Datum mean_of_windows(Run *run, Datum x, const Window *window) {
    if (!is_dilated(window)) {
        const reel_pool_config config = pool_config(window);
        return datum_of(reel_mean_pool(run->tape, datum_tensor(run, x), &config));
    }
    reel_conv_config config = conv_config(window);
    config.groups = x.shape.size[1];
    const reel_shape shape = {
        2 + window->axes, {config.groups, 1, config.kernel[0], config.kernel[1], config.kernel[2]}};
    const Datum weight = datum_full(run, x.dtype, shape, 1 / tap_count(window));
    return datum_of(
        reel_conv(run->tape, datum_tensor(run, x), datum_tensor(run, weight), REEL_NONE, &config));
}

// The padding that whole windows need, by the tensor's axes: what is declared, as far as they
// reach, and then what the last runs over.
typedef struct {
    int64_t before[REEL_MAX_RANK], after[REEL_MAX_RANK], over[REEL_MAX_RANK];
} Margins;

static reel_status find_margins(const Window *window, bool ceil_mode, Margins *margins) {
    *margins = (Margins){0};
    for (int axis = 0; axis < window->axes; axis++) {
        const int64_t stride = window->stride[axis], reach = window->size[axis] + window->low[axis];
        const int64_t slack = reach + window->high[axis] - extent(window, axis);
        int64_t count = ceil_mode ? divide_up(slack, stride) + 1 : divide_up(slack + 1, stride);
        count -= ceil_mode && (count - 1) * stride >= reach;
        if (count < 1)
            return fail(REEL_ERROR_SHAPE, "the input is smaller than the window on spatial axis %d",
                        axis);
        const int64_t needed = max64((count - 1) * stride + extent(window, axis) - reach, 0);
        margins->before[2 + axis] = window->low[axis];
        margins->after[2 + axis] = min64(needed, window->high[axis]);
        margins->over[2 + axis] = needed - margins->after[2 + axis];
    }
    return REEL_OK;
}

// With `inner` in the declared padding, and `outer` beyond it.
static Datum with_margins(Run *run, Datum x, const Margins *margins, double inner, double outer) {
    static const int64_t none[REEL_MAX_RANK];
    x = pad_with_number(run, x, margins->before, margins->after, inner);
    return pad_with_number(run, x, none, margins->over, outer);
}

// For what the library's own pooling does not take. A mean is divided by the share of its window
// that counts, which is the same mean of a mask.
static Datum pool_padded(Run *run, const Window *window, const Margins *margins) {
    Datum x = input(run, 0);
    if (variant(run) == LARGEST) {
        const reel_dtype dtype = x.dtype;
        const reel_pool_config config = pool_config(window);
        x = with_margins(run, datum_as_floats(run, x), margins, -INFINITY, -INFINITY);
        return datum_cast(run, datum_of(reel_max_pool(run->tape, datum_tensor(run, x), &config)),
                          dtype);
    }
    if (variant(run) == NORM) {
        const double p = (double)integer_attribute(run, "p", 2);
        x = datum_of(reel_pow_scalar(run->tape, reel_abs(run->tape, datum_tensor(run, x)), p));
        x = mean_of_windows(run, with_margins(run, x, margins, 0, 0), window);
        return datum_combine_number(
            run, datum_combine_number(run, x, BINARY_MUL, tap_count(window)), BINARY_POW, 1 / p);
    }
    reel_shape plane = x.shape;
    plane.size[0] = plane.size[1] = 1;
    const Datum mask = with_margins(run, datum_full(run, x.dtype, plane, 1), margins,
                                    integer_attribute(run, "count_include_pad", 0) != 0, 0);
    return datum_combine(run, mean_of_windows(run, with_margins(run, x, margins, 0, 0), window),
                         BINARY_DIV, mean_of_windows(run, mask, window));
}

static reel_status pool(Run *run) {
    const Pooling pooling = (Pooling)variant(run);
    Window window;
    TRY(read_window(run, NULL, &window));
    TRY(check_positive_setting(window.kernel, "kernel_shape", window.axes, true));
    pad_to_same(&window);
    reel_pool_config config = pool_config(&window);
    config.ceil_mode = integer_attribute(run, "ceil_mode", 0) && !window.automatic;
    config.exclude_padding = pooling == AVERAGE && !integer_attribute(run, "count_include_pad", 0);
    bool native = dtype_is_float(input(run, 0).dtype) &&
                  (pooling == LARGEST || (pooling == AVERAGE && !is_dilated(&window)));
    for (int axis = 0; axis < window.axes; axis++) {
        config.pad[axis] = window.low[axis];
        native &=
            window.low[axis] == window.high[axis] && window.low[axis] <= extent(&window, axis) / 2;
    }
    if (native)
        return give_tensor(run, (pooling == LARGEST ? reel_max_pool : reel_mean_pool)(
                                    run->tape, input_tensor(run, 0), &config));
    Margins margins;
    TRY(find_margins(&window, config.ceil_mode, &margins));
    if (pooling == AVERAGE && !config.exclude_padding && is_dilated(&window) &&
        any_is_set(&margins.over[2]))
        return fail(REEL_ERROR_UNSUPPORTED,
                    "count_include_pad is not supported for a dilated window that runs over the "
                    "end: ONNX's tests and ONNX Runtime divide it differently");
    return give(run, pool_padded(run, &window, &margins));
}

#define SLIDING                                                                                    \
    CHOICE("auto_pad", "NOTSET|SAME_UPPER|SAME_LOWER|VALID"), INTEGERS("pads"),                    \
        INTEGERS("strides"), INTEGERS("dilations")
#define CONVOLVING SLIDING, INTEGERS("kernel_shape"), POSITIVE("group")
#define POOLING SLIDING, REQUIRED("kernel_shape", ATTRIBUTE_INTEGERS), INTEGER("ceil_mode")

const Operator window_operators[] = {
    {"Conv", conv, 2, 3, false, .takes_activation = true, ATTRIBUTES(CONVOLVING), check_window},
    {"ConvTranspose", conv, 2, 3, true, .takes_activation = true,
     ATTRIBUTES(CONVOLVING, INTEGERS("output_padding"), INTEGERS("output_shape")), check_window},
    {"MaxPool", pool, 1, 1, LARGEST, ATTRIBUTES(POOLING, INTEGER("storage_order")), check_window},
    {"AveragePool", pool, 1, 1, AVERAGE, ATTRIBUTES(POOLING, INTEGER("count_include_pad")),
     check_window},
    {"LpPool", pool, 1, 1, NORM, ATTRIBUTES(POOLING, POSITIVE("p")), check_window},
    {NULL}};
