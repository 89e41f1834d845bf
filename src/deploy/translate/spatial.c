// Convolution, pooling, padding and resizing.
#include "deploy/translate/translate.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/remap.h"
#include "tensor/convert.h"

// ---- Convolution

// With the geometry's padding before each axis, and after it just what the last window reaches.
// Either may be negative.
static GraphWindow window_of(const ConvGeometry *g) {
    GraphWindow window = {.groups = g->groups};
    for (int own = 0, axis = SPATIAL_AXES - g->axes; own < g->axes; own++, axis++) {
        window.kernel[own] = g->kernel[axis];
        window.stride[own] = g->stride[axis];
        window.dilation[own] = g->dilation[axis];
        window.pad_lo[own] = g->pad[axis];
        window.pad_hi[own] = (g->output[axis] - 1) * g->stride[axis] + 1 - g->pad[axis] +
                             (g->kernel[axis] - 1) * g->dilation[axis] - g->input[axis];
    }
    return window;
}

static ValueId add_conv(const Traced *t, GraphOp op, GraphWindow window, ValueId x, ValueId bias,
                        const reel_shape *shape) {
    const ValueId inputs[] = {x, t->in[CONV_W], bias};
    return graph_add_node(t->graph, op, &(GraphAttributes){window}, inputs,
                          bias == NO_VALUE ? 2 : 3, value_dtype(t->graph, x), shape);
}

ValueId translate_conv(const Traced *t) {
    const Conv *conv = t->attributes;
    GraphWindow window = window_of(&conv->geometry);
    ValueId x = t->in[CONV_X];
    reel_shape shape = value_shape(t->graph, x);
    int64_t before[REEL_MAX_RANK] = {0};
    for (int axis = 0; axis < conv->geometry.axes; axis++) {
        int64_t *low = &window.pad_lo[axis], *high = &window.pad_hi[axis];
        // Up to a stride more changes nothing, so the two sides are made equal where they can be.
        const int64_t most = *high + window.stride[axis] - 1;
        *high = max64(*high, min64(max64(*low, 0), most));
        if (*low >= 0 && *high >= 0) continue;
        before[2 + axis] = *low;
        shape.size[2 + axis] += *low + *high;
        *low = *high = 0;
    }
    x = build_pad(t->graph, x, before, shape, 0);
    x = add_conv(t, GRAPH_CONV, window, x, t->in[CONV_BIAS], &t->shape);
    return build_function(t->graph, x, conv->activation);
}

// Padding crops a transposed convolution's output. If it would have to add to it, or take away
// everything, it is done apart, before the bias.
ValueId translate_conv_transpose(const Traced *t) {
    const Conv *conv = t->attributes;
    Graph *graph = t->graph;
    GraphWindow window = window_of(&conv->geometry);
    reel_shape shape = t->shape;
    int64_t before[REEL_MAX_RANK] = {0};
    bool apart = false;
    for (int axis = 0; axis < conv->geometry.axes; axis++) {
        int64_t *low = &window.pad_lo[axis], *high = &window.pad_hi[axis];
        if (*low >= 0 && *high > -window.stride[axis]) {
            *high = max64(*high, 0);
            continue;
        }
        apart = true;
        before[2 + axis] = -*low;
        shape.size[2 + axis] += *low + *high;
        *low = *high = 0;
    }
    const ValueId bias = t->in[CONV_BIAS];
    ValueId y =
        add_conv(t, GRAPH_CONV_TRANSPOSE, window, t->in[CONV_Y], apart ? NO_VALUE : bias, &shape);
    if (apart)
        y = build_binary(graph, build_pad(graph, y, before, t->shape, 0), GRAPH_ADD,
                         build_along_channels(graph, bias, shape.rank));
    return build_function(graph, y, conv->activation);
}

// ---- Pooling

// For adaptive windows of differing sizes: each is a slice, reduced.
static ValueId pool_unevenly(Graph *graph, const Pool *pool, ValueId x, int axis, int own) {
    const size_t count = (size_t)pool->geometry.output[axis];
    ValueId *parts = ALLOCATE(ValueId, count);
    for (size_t i = 0; parts && i < count; i++) {
        const PoolWindow window = pool_window(&pool->geometry, axis, (int64_t)i);
        parts[i] =
            build_reduce(graph, pool->is_max ? GRAPH_REDUCE_MAX : GRAPH_REDUCE_MEAN,
                         build_slice(graph, x, own, window.origin, window.end, 1), 1U << own, true);
    }
    x = parts ? build_concat(graph, parts, count, own) : FAILED_VALUE;
    memory_free(parts);
    return x;
}

ValueId translate_pool(const Traced *t) {
    const Pool *pool = t->attributes;
    const PoolGeometry *g = &pool->geometry;
    GraphAttributes attributes = {.window.groups = 1, .count_padding = g->count_padding};
    GraphWindow *window = &attributes.window;
    ValueId x = t->in[0];
    bool pools = false;
    for (int own = 0, axis = SPATIAL_AXES + 2 - t->shape.rank; axis < SPATIAL_AXES; own++, axis++) {
        const bool even = g->input[axis] % g->output[axis] == 0;
        const int64_t size = even ? g->input[axis] / g->output[axis] : 1;
        if (g->adaptive && !even) x = pool_unevenly(t->graph, pool, x, axis, 2 + own);
        window->kernel[own] = g->adaptive ? size : g->kernel[axis];
        window->stride[own] = g->adaptive ? size : g->stride[axis];
        window->dilation[own] = g->dilation[axis];
        window->pad_lo[own] = window->pad_hi[own] = g->pad[axis];
        pools |= window->kernel[own] > 1 || window->stride[own] > 1;
    }
    if (!pools) return x;
    return graph_add_node(t->graph, pool->is_max ? GRAPH_MAX_POOL : GRAPH_AVERAGE_POOL, &attributes,
                          &x, 1, value_dtype(t->graph, x), &t->shape);
}

// ---- Flipping, padding and resizing

static ValueId gather_taps(Graph *graph, ValueId x, int axis, const AxisMap *map, bool second) {
    const ValueId places = graph_add_constant(graph, REEL_INT64, &REEL_SHAPE(map->output));
    if (places == FAILED_VALUE) return places;
    int64_t *place = array_host_data(&graph->values.items[places].constant);
    for (int64_t i = 0; i < map->output; i++) {
        const Taps taps = map_taps(map, i);
        place[i] = taps.first + (second && taps.fraction != 0);
    }
    return build_gather(graph, x, axis, places);
}

static ValueId weigh_taps(Graph *graph, ValueId x, int axis, const AxisMap *map, bool second) {
    const reel_dtype dtype = value_dtype(graph, x);
    const reel_shape shape = {value_shape(graph, x).rank - axis, {map->output, 1, 1}};
    const ValueId weights = x == FAILED_VALUE ? x : graph_add_constant(graph, dtype, &shape);
    if (weights == FAILED_VALUE) return weights;
    for (int64_t i = 0; i < map->output; i++) {
        const double fraction = map_taps(map, i).fraction;
        write_double(dtype, array_host_data(&graph->values.items[weights].constant), i,
                     second ? fraction : 1 - fraction);
    }
    return build_binary(graph, gather_taps(graph, x, axis, map, second), GRAPH_MUL, weights);
}

static ValueId map_axis(Graph *graph, ValueId x, int axis, const AxisMap *map) {
    if (map->kind == MAP_FLIP)
        return build_slice(graph, x, axis, max64(map->input - 1, 0), map->input, -1);
    if (map->kind != MAP_LINEAR) return gather_taps(graph, x, axis, map, false);
    const ValueId first = weigh_taps(graph, x, axis, map, false);
    return build_binary(graph, first, GRAPH_ADD, weigh_taps(graph, x, axis, map, true));
}

// Whether a resizing follows from the two sizes alone, as the graph's own nodes do.
static bool is_regular(const AxisMap *map) {
    if (map->kind == MAP_LINEAR)
        return map->shift == 0 ||
               fabs(map->ratio * (double)map->output / (double)map->input - 1) < 1e-12;
    if (map->kind != MAP_NEAREST || map->output % map->input) return false;
    for (int64_t i = 0; i < map->output; i++) {
        if (map_taps(map, i).first != i / (map->output / map->input)) return false;
    }
    return true;
}

ValueId translate_remap(const Traced *t) {
    const Remap *remap = t->attributes;
    ValueId x = t->in[0];
    if (!remap->axes) return x;
    const reel_dtype dtype = value_dtype(t->graph, x);
    const AxisMap *first = &remap->map[__builtin_ctz(remap->axes)];
    int64_t before[REEL_MAX_RANK] = {0};
    bool regular = dtype_is_float(dtype);
    for (int axis = 0; axis < t->shape.rank; axis++) {
        if (!(remap->axes >> axis & 1)) continue;
        before[axis] = remap->map[axis].before;
        regular &= is_regular(&remap->map[axis]);
    }
    if (first->kind == MAP_CONSTANT)
        return build_pad(t->graph, x, before, t->shape,
                         dtype_is_float(dtype) ? remap->constant.real
                                               : (double)remap->constant.integer);
    if (regular) {
        const bool linear = first->kind == MAP_LINEAR;
        return graph_add_node(t->graph, linear ? GRAPH_RESIZE_LINEAR : GRAPH_RESIZE_NEAREST,
                              &(GraphAttributes){.align_corners = linear && first->shift == 0}, &x,
                              1, dtype, &t->shape);
    }
    for (int axis = t->shape.rank; axis-- > 0;) {
        if (remap->axes >> axis & 1) x = map_axis(t->graph, x, axis, &remap->map[axis]);
    }
    return x;
}

// The deep tensor is [batch, channels, fine..., coarse...], and the wide one pairs each coarse axis
// with its fine one.
ValueId translate_shuffle(const Traced *t) {
    const Shuffle *shuffle = t->attributes;
    const reel_shape given = value_shape(t->graph, t->in[0]);
    const reel_shape *wide = shuffle->inverse ? &given : &t->shape;
    const int axes = given.rank - 2;
    reel_shape split = {given.rank + axes, {wide->size[0], wide->size[1]}};
    reel_axes order = {split.rank, {0, 1}};
    for (int i = 0; i < 2 * axes; i++) {
        const int in_wide = 2 + i, in_deep = 2 + i / 2 + (i % 2 ? 0 : axes);
        const int from = shuffle->inverse ? in_wide : in_deep;
        split.size[from] = i % 2 ? shuffle->factor : wide->size[2 + i / 2] / shuffle->factor;
        order.axis[shuffle->inverse ? in_deep : in_wide] = from;
    }
    const ValueId x = build_reshape(t->graph, t->in[0], split);
    return build_reshape(t->graph, build_transpose(t->graph, x, order), t->shape);
}
