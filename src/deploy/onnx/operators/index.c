// Operators that choose elements, or join and pad them.
#include "deploy/onnx/operators/operators.h"

#include <inttypes.h>
#include <reel/index.h>
#include <reel/resize.h>
#include <reel/shape.h>

// ---- Cutting and joining

static Datum slice_axis(Run *run, Datum x, int axis, int64_t start, int64_t end, int64_t step) {
    // The library clamps in the same way, and an export must see that it did.
    if (!x.host && step > 0)
        return datum_of(reel_slice(run->tape, x.tensor, axis, start, end, step));
    const int64_t size = x.shape.size[axis], last = step > 0 ? size : size - 1;
    start = min64(max64(start < 0 ? start + size : start, 0), last);
    end = min64(max64(end < 0 ? end + size : end, step > 0 ? 0 : -1), last);
    const int64_t count = step > 0 ? divide_up(end - start, step) : divide_up(start - end, -step);
    return datum_slice(run, x, axis, max64(start, 0), max64(count, 0), step);
}

static reel_status slice(Run *run) {
    Datum x = input(run, 0), starts, ends, listed, steps;
    reel_axes axes;
    TRY(read_setting(run, 1, "starts", &starts));
    TRY(read_setting(run, 2, "ends", &ends));
    TRY(read_setting(run, 3, "axes", &listed));
    TRY(read_setting(run, 4, NULL, &steps));
    TRY(read_axes(&listed, x.shape.rank, &axes));
    const int64_t count = datum_count(&starts);
    if (!starts.host || !ends.host || datum_count(&ends) != count ||
        (listed.host ? axes.count != count : axes.count < count) ||
        (steps.host && datum_count(&steps) != count))
        return fail(REEL_ERROR_SHAPE, "its starts, ends, axes and steps differ in number");
    for (int i = 0; i < count; i++) {
        const int64_t step = steps.host ? setting_at(&steps, i) : 1;
        if (!step) return fail(REEL_ERROR_ARGUMENT, "a step is zero");
        x = slice_axis(run, x, axes.axis[i], setting_at(&starts, i), setting_at(&ends, i), step);
    }
    return give(run, x);
}

static reel_status split(Run *run) {
    const Datum x = input(run, 0);
    const int64_t count = (int64_t)run->instruction->node->n_outputs;
    Datum sizes;
    int axis;
    TRY(read_axis(integer_attribute(run, "axis", 0), x.shape.rank, &axis));
    TRY(read_setting(run, 1, "split", &sizes));
    const int64_t length = x.shape.size[axis];
    bool fits =
        (sizes.host ? datum_count(&sizes) : integer_attribute(run, "num_outputs", count)) == count;
    int64_t start = 0;
    for (int64_t i = 0; i < count && fits; i++) {
        const int64_t size =
            sizes.host ? setting_at(&sizes, i) : min64(divide_up(length, count), length - start);
        fits = size >= 0 && size <= length - start;
        if (fits) TRY(give_at(run, (size_t)i, datum_slice(run, x, axis, start, size, 1)));
        start += size;
    }
    if (fits && start == length) return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "axis %d of the input %s does not split into its %" PRId64 " parts", axis,
                SHAPE_TEXT(&x.shape), count);
}

static reel_status concat(Run *run) {
    int axis;
    TRY(read_axis(integer_attribute(run, "axis", 0), input(run, 0).shape.rank, &axis));
    Datum *parts = run_allocate(run, input_count(run), sizeof *parts);
    if (!parts) return last_failure();
    for (size_t i = 0; i < input_count(run); i++) parts[i] = input(run, i);
    return give(run, datum_concat(run, parts, input_count(run), axis));
}

// ---- By index

// With those that count from the end of `size` positions turned around.
static Datum from_start(Run *run, Datum indices, int64_t size) {
    if (datum_failed(&indices)) return indices;
    if (indices.dtype != REEL_INT64)
        return DATUM_FAIL(REEL_ERROR_DTYPE, "the indices are %s, not integers",
                          reel_dtype_name(indices.dtype));
    bool negative = !indices.host;
    for (int64_t i = 0; !negative && i < datum_count(&indices); i++) negative = indices.host[i] < 0;
    if (!negative) return indices;
    return datum_where(run, datum_compare_number(run, indices, REEL_LESS, 0),
                       datum_combine_number(run, indices, BINARY_ADD, (double)size), indices);
}

// The axis, and the indices along it, which are input 1.
static reel_status read_indices(Run *run, int *axis, Datum *indices) {
    const reel_shape shape = input(run, 0).shape;
    TRY(read_axis(integer_attribute(run, "axis", 0), shape.rank, axis));
    *indices = from_start(run, input(run, 1), shape.size[*axis]);
    return datum_failed(indices) ? error_raise(indices->tensor.id) : REEL_OK;
}

static reel_status gather(Run *run) {
    const Datum x = input(run, 0);
    int axis;
    Datum indices;
    TRY(read_indices(run, &axis, &indices));
    TRY(check_axis_count(x.shape.rank - 1 + indices.shape.rank));
    reel_shape shape = {0};
    for (int i = 0; i < x.shape.rank; i++) {
        for (int k = 0; i == axis && k < indices.shape.rank; k++)
            shape.size[shape.rank++] = indices.shape.size[k];
        if (i != axis) shape.size[shape.rank++] = x.shape.size[i];
    }
    indices = datum_reshape(run, indices, REEL_SHAPE(datum_count(&indices)));
    return give(run, datum_reshape(run, datum_take(run, x, axis, indices), shape));
}

static reel_status gather_elements(Run *run) {
    int axis;
    Datum indices;
    TRY(read_indices(run, &axis, &indices));
    return give_tensor(
        run, reel_gather(run->tape, input_tensor(run, 0), axis, datum_tensor(run, indices)));
}

// Each tuple of indices becomes one, into the axes that it covers merged. That is -1, and so an
// error, if any of them is out of range.
static reel_status gather_tuples(Run *run) {
    const Datum x = input(run, 0), tuples = input(run, 1);
    const int last = tuples.shape.rank - 1;
    const int64_t width = last < 0 ? 0 : tuples.shape.size[last];
    if (width < 1 || width > x.shape.rank)
        return fail(REEL_ERROR_SHAPE, "the indices %s do not fit the input %s",
                    SHAPE_TEXT(&tuples.shape), SHAPE_TEXT(&x.shape));
    TRY(check_axis_count(last + x.shape.rank - width));
    reel_shape shape = tuples.shape;
    shape.rank = last;
    const reel_shape list = REEL_SHAPE(shape_count(&shape));
    const Datum none = datum_scalar(run, REEL_INT64, -1);
    Datum places = datum_scalar(run, REEL_INT64, 0), inside = datum_scalar(run, REEL_BOOL, 1);
    for (int axis = 0; axis < width; axis++) {
        const double size = (double)x.shape.size[axis];
        const Datum column = datum_reshape(run, datum_slice(run, tuples, last, axis, 1, 1), list);
        const Datum index = from_start(run, column, x.shape.size[axis]);
        inside = datum_where(run, inside, datum_compare(run, index, REEL_GREATER, none), inside);
        inside =
            datum_where(run, inside, datum_compare_number(run, index, REEL_LESS, size), inside);
        places = datum_combine(run, datum_combine_number(run, places, BINARY_MUL, size), BINARY_ADD,
                               index);
    }
    for (int axis = (int)width; axis < x.shape.rank; axis++)
        shape.size[shape.rank++] = x.shape.size[axis];
    const Datum rows = datum_reshape(run, x, as_matrix(&x.shape, (int)width));
    return give(run,
                datum_reshape(run, datum_take(run, rows, 0, datum_where(run, inside, places, none)),
                              shape));
}

static reel_status check_gather_tuples(const Program *program, const Instruction *instruction) {
    (void)program;
    const Onnx__Attribute *batch = find_attribute(instruction->node, "batch_dims");
    return batch && batch->integer ? fail(REEL_ERROR_UNSUPPORTED, "batch_dims other than 0")
                                   : REEL_OK;
}

static reel_status scatter_elements(Run *run) {
    int axis;
    Datum indices;
    TRY(read_indices(run, &axis, &indices));
    return give_tensor(run, reel_scatter_add(run->tape, input_tensor(run, 0), axis,
                                             datum_tensor(run, indices), input_tensor(run, 2)));
}

static reel_status triangle(Run *run) {
    const Datum x = input(run, 0);
    double diagonal = 0;
    TRY(read_number(run, 1, &diagonal));
    if (x.shape.rank < 2)
        return fail(REEL_ERROR_SHAPE, "the input %s is no matrix", SHAPE_TEXT(&x.shape));
    if (!datum_count(&x)) return give(run, x); // its other sizes may be vast
    const reel_tape tape = run->tape;
    const int64_t *size = &x.shape.size[x.shape.rank - 2];
    const Datum rows = datum_of(reel_arange(tape, 0, (double)size[0], 1, REEL_INT64, run->device));
    const Datum columns =
        datum_of(reel_arange(tape, 0, (double)size[1], 1, REEL_INT64, run->device));
    const Datum offsets =
        datum_combine(run, columns, BINARY_SUB, datum_reshape(run, rows, REEL_SHAPE(size[0], 1)));
    const Datum kept = datum_compare_number(
        run, offsets, integer_attribute(run, "upper", 1) ? REEL_GREATER_EQUAL : REEL_LESS_EQUAL,
        diagonal);
    return give(run, datum_where(run, kept, x, datum_scalar(run, x.dtype, 0)));
}

// ---- Padding

// The library reflects and wraps only once, so a longer way goes by index.
static Datum pad_periodically(Run *run, Datum x, int axis, int64_t before, int64_t after,
                              bool reflect) {
    const int64_t size = x.shape.size[axis], period = reflect ? max64(2 * size - 2, 1) : size;
    double *places;
    const Datum indices = datum_new(run, REEL_INT64, REEL_SHAPE(before + size + after), &places);
    if (!places) return indices;
    for (int64_t i = 0; i < datum_count(&indices); i++) {
        const int64_t phase = ((i - before) % period + period) % period;
        places[i] = (double)(phase < size ? phase : period - phase);
    }
    return datum_take(run, x, axis, indices);
}

static Datum pad_axis(Run *run, Datum x, int axis, int64_t before, int64_t after,
                      reel_pad_config config) {
    const int64_t size = x.shape.size[axis], most = max64(before, after);
    const bool reflect = config.mode == REEL_PAD_REFLECT;
    if (!most) return x;
    if ((reflect || config.mode == REEL_PAD_CIRCULAR) && size && most > size - reflect)
        return pad_periodically(run, x, axis, before, after, reflect);
    config.axes = REEL_AXES(axis);
    config.pad_lo[0] = before;
    config.pad_hi[0] = after;
    return datum_of(reel_pad(run->tape, datum_tensor(run, x), &config));
}

Datum pad_with_number(Run *run, Datum x, const int64_t *before, const int64_t *after,
                      double number) {
    for (int axis = x.shape.rank; axis-- > 0;)
        x = pad_axis(run, x, axis, before[axis], after[axis], (reel_pad_config){.value = number});
    return x;
}

// Cropping goes first, unless it reaches into a constant that the other end gains.
static Datum pad_or_crop(Run *run, Datum x, int axis, int64_t before, int64_t after,
                         reel_pad_config config) {
    const int64_t start = max64(-before, 0), size = x.shape.size[axis] + before + after;
    const int64_t gains[] = {max64(before, 0), max64(after, 0)}, kept = size - gains[0] - gains[1];
    if (kept >= 0)
        return pad_axis(run, datum_slice(run, x, axis, start, kept, 1), axis, gains[0], gains[1],
                        config);
    if (size >= 0 && config.mode == REEL_PAD_CONSTANT)
        return datum_slice(run, pad_axis(run, x, axis, gains[0], gains[1], config), axis, start,
                           size, 1);
    return DATUM_FAIL(REEL_ERROR_SHAPE, "it crops more than there is of axis %d of the input %s",
                      axis, SHAPE_TEXT(&x.shape));
}

static reel_status pad(Run *run) {
    Datum x = input(run, 0), amounts, listed;
    reel_axes axes;
    reel_pad_config config = {.value = real_attribute(run, "value", 0),
                              .mode = attribute_is(run, "mode", "reflect") ? REEL_PAD_REFLECT
                                      : attribute_is(run, "mode", "edge")  ? REEL_PAD_REPLICATE
                                      : attribute_is(run, "mode", "wrap")  ? REEL_PAD_CIRCULAR
                                                                           : REEL_PAD_CONSTANT};
    TRY(read_setting(run, 1, "pads", &amounts));
    TRY(read_number(run, 2, &config.value));
    TRY(read_setting(run, 3, NULL, &listed));
    TRY(read_axes(&listed, x.shape.rank, &axes));
    if (config.mode != REEL_PAD_CONSTANT) config.value = 0;
    if (!amounts.host || datum_count(&amounts) != 2 * axes.count)
        return fail(REEL_ERROR_SHAPE, "it does not have two pads for each of %d axes", axes.count);
    for (int i = axes.count; i-- > 0 && !datum_failed(&x);) {
        x = pad_or_crop(run, x, axes.axis[i], setting_at(&amounts, i),
                        setting_at(&amounts, axes.count + i), config);
    }
    return give(run, x);
}

const Operator index_operators[] = {
    {"Slice", slice, 1, 5, SETTINGS_FROM(1),
     ATTRIBUTES(INTEGERS("starts"), INTEGERS("ends"), INTEGERS("axes"))},
    {"Split", split, 1, 2, .extra_outputs = MANY, SETTINGS_FROM(1),
     ATTRIBUTES(INTEGER("axis"), INTEGERS("split"), INTEGER("num_outputs"))},
    {"Concat", concat, 1, MANY, ATTRIBUTES(REQUIRED("axis", ATTRIBUTE_INTEGER))},
    {"Gather", gather, 2, 2, ATTRIBUTES(INTEGER("axis"))},
    {"GatherElements", gather_elements, 2, 2, ATTRIBUTES(INTEGER("axis"))},
    {"GatherND", gather_tuples, 2, 2, ATTRIBUTES(INTEGER("batch_dims")), check_gather_tuples},
    {"ScatterElements", scatter_elements, 3, 3,
     ATTRIBUTES(INTEGER("axis"), {"reduction", ATTRIBUTE_TEXT, "|add|", true})},
    {"Trilu", triangle, 1, 2, SETTINGS_FROM(1), ATTRIBUTES(INTEGER("upper"))},
    {"Pad", pad, 1, 4, SETTINGS_FROM(1),
     ATTRIBUTES(CHOICE("mode", "constant|reflect|edge|wrap"), INTEGERS("pads"), REAL("value"))},
    {NULL}};
