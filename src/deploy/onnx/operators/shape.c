// Sizes, constants, and operators that keep every element.
#include "deploy/onnx/operators/operators.h"
#include "ops/broadcast.h"

#include <inttypes.h>
#include <math.h>
#include <reel/index.h>

// ---- Sizes and constants

static int64_t clamp_axis(int64_t axis, int rank) {
    return axis < 0 ? max64(axis + rank, 0) : min64(axis, rank);
}

static reel_status shape_of(Run *run) {
    const reel_shape shape = input(run, 0).shape;
    const int64_t start = clamp_axis(integer_attribute(run, "start", 0), shape.rank);
    const int64_t end = clamp_axis(integer_attribute(run, "end", shape.rank), shape.rank);
    double *sizes;
    const Datum result = datum_new(run, REEL_INT64, REEL_SHAPE(max64(end - start, 0)), &sizes);
    for (int64_t axis = start; sizes && axis < end; axis++) *sizes++ = (double)shape.size[axis];
    return give(run, result);
}

static reel_status size_of(Run *run) {
    const Datum x = input(run, 0);
    return give(run, datum_scalar(run, REEL_INT64, (double)datum_count(&x)));
}

// A Constant that holds a tensor is no instruction: see constant_of().
static reel_status constant(Run *run) {
    const Onnx__Attribute *value = run->instruction->node->attributes[0];
    const reel_dtype real = output_dtype(run, REEL_FLOAT32);
    if (value->type == ATTRIBUTE_REAL) return give(run, datum_scalar(run, real, value->real));
    if (value->type == ATTRIBUTE_INTEGER)
        return give(run, datum_scalar(run, REEL_INT64, (double)value->integer));
    Datum list;
    if (value->type == ATTRIBUTE_INTEGERS) {
        TRY(read_setting(run, NO_INPUT, value->name, &list));
        return give(run, list);
    }
    double *numbers;
    list = datum_new(run, real, REEL_SHAPE((int64_t)value->n_reals), &numbers);
    for (size_t i = 0; numbers && i < value->n_reals; i++) numbers[i] = value->reals[i];
    return give(run, list);
}

static reel_status check_constant(const Program *program, const Instruction *instruction) {
    (void)program;
    if (instruction->node->n_attributes == 1) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED, "it has %zu values", instruction->node->n_attributes);
}

static reel_status constant_of_shape(Run *run) {
    Datum sizes;
    reel_shape shape;
    double number = 0;
    TRY(read_setting(run, 0, NULL, &sizes));
    TRY(read_shape(&sizes, &shape));
    const SlotId fill = run->instruction->fill;
    const Datum value = fill == NO_SLOT ? (Datum){.dtype = REEL_FLOAT32} : run->values[fill];
    if (value.host && datum_count(&value) == 1)
        number = *value.host;
    else if (fill != NO_SLOT)
        return fail(REEL_ERROR_SHAPE, "the value is %s, not one number", SHAPE_TEXT(&value.shape));
    return give(run, datum_full(run, output_dtype(run, value.dtype), shape, number));
}

static reel_status range(Run *run) {
    double start, limit, delta;
    TRY(read_number(run, 0, &start));
    TRY(read_number(run, 1, &limit));
    TRY(read_number(run, 2, &delta));
    const double count = ceil((limit - start) / delta);
    if (isnan(count) || delta == 0)
        return fail(REEL_ERROR_ARGUMENT, "there is no range from %g to %g by %g", start, limit,
                    delta);
    if (count > MAX_TABLE)
        return fail(REEL_ERROR_UNSUPPORTED,
                    "the range from %g to %g by %g is longer than the limit of %d", start, limit,
                    delta, MAX_TABLE);
    const reel_dtype dtype = output_dtype(run, input(run, 0).dtype);
    if (count > HOST_LIMIT)
        return give_tensor(run, reel_arange(run->tape, start, limit, delta, dtype, run->device));
    double *numbers;
    const Datum result =
        datum_new(run, REEL_FLOAT64, REEL_SHAPE((int64_t)fmax(count, 0)), &numbers);
    for (int64_t i = 0; numbers && i < datum_count(&result); i++)
        numbers[i] = start + (double)i * delta;
    return give(run, datum_cast(run, result, dtype));
}

// ---- Reshaping

static reel_status identity(Run *run) {
    return give(run, input(run, 0));
}

static reel_status reshape(Run *run) {
    const Datum x = input(run, 0);
    Datum sizes;
    reel_shape shape;
    TRY(read_setting(run, 1, NULL, &sizes));
    TRY(read_shape(&sizes, &shape));
    int open = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!shape.size[axis] && axis < x.shape.rank && !integer_attribute(run, "allowzero", 0))
            shape.size[axis] = x.shape.size[axis];
        if (shape.size[axis] == -1) open = axis;
    }
    if (open >= 0) {
        reel_shape known = shape;
        known.size[open] = 1;
        TRY(check_shape(&known));
        if (!shape_count(&known) || datum_count(&x) % shape_count(&known))
            return fail(REEL_ERROR_SHAPE, "the input %s cannot take the shape %s",
                        SHAPE_TEXT(&x.shape), SHAPE_TEXT(&shape));
        shape.size[open] = datum_count(&x) / shape_count(&known);
    }
    return give(run, datum_reshape(run, x, shape));
}

static reel_status flatten(Run *run) {
    const Datum x = input(run, 0);
    const int64_t given = integer_attribute(run, "axis", 1);
    int axis = x.shape.rank;
    if (given != axis) TRY(read_axis(given, x.shape.rank, &axis));
    return give(run, datum_reshape(run, x, as_matrix(&x.shape, axis)));
}

reel_shape as_matrix(const reel_shape *shape, int axis) {
    reel_shape matrix = REEL_SHAPE(1, 1);
    for (int i = 0; i < shape->rank; i++) matrix.size[i >= axis] *= shape->size[i];
    return matrix;
}

static bool is_listed(const reel_axes *axes, int axis) {
    for (int i = 0; i < axes->count; i++) {
        if (axes->axis[i] == axis) return true;
    }
    return false;
}

reel_shape without_axes(const reel_shape *shape, const reel_axes *axes) {
    reel_shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!is_listed(axes, axis)) rest.size[rest.rank++] = shape->size[axis];
    }
    return rest;
}

static reel_status squeeze(Run *run) {
    const Datum x = input(run, 0);
    Datum listed;
    reel_axes axes, ones = {0};
    TRY(read_setting(run, 1, "axes", &listed));
    drop_if_empty(&listed);
    TRY(read_axes(&listed, x.shape.rank, &axes));
    for (int i = 0; i < axes.count; i++) {
        if (x.shape.size[axes.axis[i]] == 1)
            ones.axis[ones.count++] = axes.axis[i];
        else if (listed.host)
            return fail(REEL_ERROR_SHAPE, "axis %d of the input %s is not of size 1", axes.axis[i],
                        SHAPE_TEXT(&x.shape));
    }
    return give(run, datum_reshape(run, x, without_axes(&x.shape, &ones)));
}

static reel_status unsqueeze(Run *run) {
    const Datum x = input(run, 0);
    Datum listed;
    TRY(read_setting(run, 1, "axes", &listed));
    if (!listed.host) return fail(REEL_ERROR_FORMAT, "it lists no axes");
    TRY(check_axis_count(x.shape.rank + datum_count(&listed)));
    reel_shape shape = {x.shape.rank + (int32_t)datum_count(&listed)};
    reel_axes axes;
    TRY(read_axes(&listed, shape.rank, &axes));
    for (int axis = 0, own = 0; axis < shape.rank; axis++)
        shape.size[axis] = is_listed(&axes, axis) ? 1 : x.shape.size[own++];
    return give(run, datum_reshape(run, x, shape));
}

static reel_status transpose(Run *run) {
    const Datum x = input(run, 0);
    Datum listed;
    reel_axes order;
    TRY(read_setting(run, NO_INPUT, "perm", &listed));
    TRY(read_axes(&listed, x.shape.rank, &order));
    if (order.count != x.shape.rank)
        return fail(REEL_ERROR_SHAPE, "perm lists %d axes, but the input is %s", order.count,
                    SHAPE_TEXT(&x.shape));
    for (int i = 0; !listed.host && i < order.count; i++) order.axis[i] = order.count - 1 - i;
    return give(run, datum_permute(run, x, order));
}

// Both directions go through six axes: the batch, the channels, and two each of blocks and of
// positions within one.
static reel_status move_blocks(Run *run) {
    const Datum x = input(run, 0);
    const bool to_space = variant(run), channels_first = attribute_is(run, "mode", "CRD");
    const int64_t block = integer_attribute(run, "blocksize", 0), *size = x.shape.size;
    if (x.shape.rank != 4 || block < 1 || block > INT16_MAX || !datum_count(&x) ||
        (to_space ? size[1] % (block * block) : size[2] % block || size[3] % block))
        return fail(REEL_ERROR_SHAPE, "the input %s does not divide into blocks of %" PRId64,
                    SHAPE_TEXT(&x.shape), block);
    const int64_t n = size[0], c = size[1], h = size[2], w = size[3], fewer = c / (block * block);
    if (to_space) {
        const Datum split =
            datum_reshape(run, x,
                          channels_first ? REEL_SHAPE(n, fewer, block, block, h, w)
                                         : REEL_SHAPE(n, block, block, fewer, h, w));
        const Datum moved = datum_permute(
            run, split, channels_first ? REEL_AXES(0, 1, 4, 2, 5, 3) : REEL_AXES(0, 3, 4, 1, 5, 2));
        return give(run, datum_reshape(run, moved, REEL_SHAPE(n, fewer, h * block, w * block)));
    }
    const Datum split = datum_reshape(run, x, REEL_SHAPE(n, c, h / block, block, w / block, block));
    const Datum moved = datum_permute(
        run, split, channels_first ? REEL_AXES(0, 1, 3, 5, 2, 4) : REEL_AXES(0, 3, 5, 1, 2, 4));
    return give(run,
                datum_reshape(run, moved, REEL_SHAPE(n, c * block * block, h / block, w / block)));
}

// ---- Repeating

static reel_status expand(Run *run) {
    const Datum x = input(run, 0);
    Datum sizes;
    reel_shape shape, joint;
    TRY(read_setting(run, 1, NULL, &sizes));
    TRY(read_shape(&sizes, &shape));
    if (!broadcast_shapes(&x.shape, &shape, &joint))
        return fail(REEL_ERROR_SHAPE, "the input %s does not broadcast with %s",
                    SHAPE_TEXT(&x.shape), SHAPE_TEXT(&shape));
    return give(run, datum_broadcast(run, x, joint));
}

static reel_status tile(Run *run) {
    Datum x = input(run, 0), repeats;
    TRY(read_setting(run, 1, NULL, &repeats));
    if (datum_count(&repeats) != x.shape.rank)
        return fail(REEL_ERROR_SHAPE, "there are %" PRId64 " repeats for the input %s",
                    datum_count(&repeats), SHAPE_TEXT(&x.shape));
    for (int axis = 0; axis < x.shape.rank; axis++) {
        const int64_t times = setting_at(&repeats, axis);
        if (times == 1) continue;
        const reel_shape matrix = as_matrix(&x.shape, axis);
        const reel_shape repeated = REEL_SHAPE(matrix.size[0], times, matrix.size[1]);
        reel_shape shape = x.shape;
        if (times < 0 || !checked_multiply(shape.size[axis], times, &shape.size[axis]))
            return fail(REEL_ERROR_SHAPE, "an axis cannot be repeated %" PRId64 " times", times);
        x = datum_reshape(run, x, REEL_SHAPE(matrix.size[0], 1, matrix.size[1]));
        x = datum_reshape(run, datum_broadcast(run, x, repeated), shape);
    }
    return give(run, x);
}

#define BLOCKS ATTRIBUTES(REQUIRED("blocksize", ATTRIBUTE_INTEGER), CHOICE("mode", "DCR|CRD"))

const Operator shape_operators[] = {
    {"Shape", shape_of, 1, 1, SETTINGS_FROM(0), ATTRIBUTES(INTEGER("start"), INTEGER("end"))},
    {"Size", size_of, 1, 1, SETTINGS_FROM(0)},
    {"Constant", constant,
     ATTRIBUTES(REAL("value_float"), {"value_floats", ATTRIBUTE_REALS}, INTEGER("value_int"),
                INTEGERS("value_ints")),
     check_constant},
    {"ConstantOfShape", constant_of_shape, 1, 1, SETTINGS_FROM(0),
     ATTRIBUTES({"value", ATTRIBUTE_TENSOR})},
    {"Range", range, 3, 3, SETTINGS_FROM(0), ATTRIBUTES(INTEGER("stash_type"))},
    {"Identity", identity, 1, 1},
    {"Reshape", reshape, 2, 2, SETTINGS_FROM(1), ATTRIBUTES(INTEGER("allowzero"))},
    {"Flatten", flatten, 1, 1, ATTRIBUTES(INTEGER("axis"))},
    {"Squeeze", squeeze, 1, 2, SETTINGS_FROM(1), ATTRIBUTES(INTEGERS("axes"))},
    {"Unsqueeze", unsqueeze, 1, 2, SETTINGS_FROM(1), ATTRIBUTES(INTEGERS("axes"))},
    {"Transpose", transpose, 1, 1, ATTRIBUTES(INTEGERS("perm"))},
    {"DepthToSpace", move_blocks, 1, 1, true, BLOCKS},
    {"SpaceToDepth", move_blocks, 1, 1, false, BLOCKS},
    {"Expand", expand, 2, 2, SETTINGS_FROM(1)},
    {"Tile", tile, 2, 2, SETTINGS_FROM(1)},
    {NULL}};
