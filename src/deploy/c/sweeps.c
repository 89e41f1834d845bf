// Lowering pooling, convolutions and dense layers: fusing what follows a product, and packing its
// weights.
#include "deploy/c/lowering.h"

#include <math.h>
#include <string.h>

static Sweep window_sweep(const Lowering *l, const GraphNode *node, SweepKind kind) {
    const reel_shape *x = shape_of(l, node->inputs[0]), *y = shape_of(l, node->output);
    const GraphWindow *window = &node->attributes.window;
    const int32_t groups = (int32_t)(kind >= SWEEP_MAX ? x->size[1] : window->groups);
    Sweep sweep = {kind, (int32_t)x->size[0], groups, (int32_t)x->size[1] / groups,
                   (int32_t)y->size[1] / groups};
    for (int axis = 0, own = x->rank - 5; axis < 3; axis++, own++) {
        sweep.in[axis] = own < 0 ? 1 : (int32_t)x->size[2 + own];
        sweep.out[axis] = own < 0 ? 1 : (int32_t)y->size[2 + own];
        sweep.kernel[axis] = own < 0 ? 1 : (int32_t)window->kernel[own];
        sweep.stride[axis] = own < 0 ? 1 : (int32_t)window->stride[own];
        sweep.dilation[axis] = own < 0 ? 1 : (int32_t)max64(window->dilation[own], 1);
        sweep.pad_lo[axis] = own < 0 ? 0 : (int32_t)window->pad_lo[own];
        sweep.pad_hi[axis] = own < 0 ? 0 : (int32_t)window->pad_hi[own];
    }
    return sweep;
}

void lower_pool(Lowering *l, const GraphNode *node) {
    const SweepKind kind = node->op == GRAPH_MAX_POOL       ? SWEEP_MAX
                           : node->attributes.count_padding ? SWEEP_MEAN_WITH_PADDING
                                                            : SWEEP_MEAN;
    const reel_shape *shape = shape_of(l, node->output);
    const Layout layout = layout_channels_last(shape->rank);
    const View x = dense_view(l, view_of(l, node->inputs[0]), layout);
    const View y = l->values[node->output].view = new_buffer(l, shape, layout);
    add_step(l, &(Step){STEP_POOL, .geometry.sweep = window_sweep(l, node, kind)},
             (const View[]){y, x}, 2);
}

// ---- Fusing

typedef struct {
    double scale, shift;
} Affine;

typedef struct {
    const GraphNode *node;
    bool dense; // its channels are the last axis, and not axis 1
    Sweep sweep;
    int64_t channels, taps;
    Affine *affine; // for each channel, of the sums
    ValueId value;  // the last that has been fused
    View views[SWEEP_PLACES];
} Product;

bool is_product(const Graph *graph, const GraphNode *node) {
    if (node->op == GRAPH_CONV || node->op == GRAPH_CONV_TRANSPOSE) return true;
    if (node->op != GRAPH_GEMM && node->op != GRAPH_MATMUL) return false;
    return constant_floats(graph, node->inputs[1]) &&
           graph->values.items[node->inputs[1]].shape.rank == 2 &&
           (node->input_count < 3 || constant_floats(graph, node->inputs[2]));
}

void batch_norm_terms(const Graph *graph, const GraphNode *node, int64_t channel, double *scale,
                      double *shift) {
    enum { WEIGHT, BIAS, MEAN, VARIANCE };
    double given[4];
    for (int i = 0; i < 4; i++) given[i] = constant_floats(graph, node->inputs[1 + i])[channel];
    *scale = given[WEIGHT] / sqrt(given[VARIANCE] + node->attributes.epsilon);
    *shift = given[BIAS] - given[MEAN] * *scale;
}

static ValueId other_operand(const GraphNode *node, ValueId value) {
    return node->inputs[node->inputs[0] == value];
}

// Whether a node only scales and shifts each channel of the product.
static bool is_affine(const Lowering *l, const Product *p, const GraphNode *node) {
    const reel_shape *shape = shape_of(l, p->value);
    const int axis = p->dense ? shape->rank - 1 : 1;
    if (node->op == GRAPH_BATCH_NORM) return axis == 1;
    const bool ordered = node->op == GRAPH_SUB || node->op == GRAPH_DIV;
    if (ordered ? node->inputs[0] != p->value : node->op != GRAPH_ADD && node->op != GRAPH_MUL)
        return false;
    const ValueId other = other_operand(node, p->value);
    const reel_shape *given = shape_of(l, other);
    const int own = axis - (shape->rank - given->rank);
    return constant_floats(l->graph, other) && shape_equal(shape, shape_of(l, node->output)) &&
           shape_count(given) == (own < 0 ? 1 : given->size[own]);
}

static Affine affine_of(const Lowering *l, const Product *p, const GraphNode *node, int64_t c) {
    Affine affine = {1, 0};
    if (node->op == GRAPH_BATCH_NORM) {
        batch_norm_terms(l->graph, node, c, &affine.scale, &affine.shift);
        return affine;
    }
    const ValueId other = other_operand(node, p->value);
    const double number = constant_floats(l->graph, other)[c % shape_count(shape_of(l, other))];
    if (node->op == GRAPH_MUL || node->op == GRAPH_DIV)
        affine.scale = node->op == GRAPH_MUL ? number : 1 / number;
    else
        affine.shift = node->op == GRAPH_ADD ? number : -number;
    return affine;
}

// An infinite scale does not distribute over a sum.
static bool fold_affine(const Lowering *l, Product *p, const GraphNode *node) {
    if (!is_affine(l, p, node)) return false;
    for (int64_t c = 0; c < p->channels; c++) {
        if (!isfinite(affine_of(l, p, node, c).scale)) return false;
    }
    for (int64_t c = 0; c < p->channels; c++) {
        const Affine next = affine_of(l, p, node, c), *so_far = &p->affine[c];
        p->affine[c] =
            (Affine){so_far->scale * next.scale, so_far->shift * next.scale + next.shift};
    }
    return true;
}

static bool keeps_channels(const Lowering *l, const Product *p, const GraphNode *node) {
    const reel_shape *shape = shape_of(l, node->output);
    return p->dense && node->op == GRAPH_RESHAPE && shape->rank &&
           shape->size[shape->rank - 1] == p->channels;
}

// An addend of the product's shape that exists already.
static bool is_residual(const Lowering *l, const Product *p, const GraphNode *node) {
    if (node->op != GRAPH_ADD) return false;
    const ValueId other = other_operand(node, p->value);
    return l->values[other].view.space && shape_equal(shape_of(l, other), shape_of(l, p->value));
}

static void absorb(Lowering *l, Product *p, const GraphNode *node) {
    p->value = node->output;
    l->values[p->value].fused = true;
}

static void fuse_followers(Lowering *l, Product *p, Layout layout) {
    const GraphNode *next;
    while ((next = l->values[p->value].user) &&
           (keeps_channels(l, p, next) || fold_affine(l, p, next)))
        absorb(l, p, next);
    if (next && is_residual(l, p, next)) {
        p->views[SWEEP_RESIDUAL] = dense_view(l, view_of(l, other_operand(next, p->value)), layout);
        absorb(l, p, next);
    }
    fuse_function(l, &p->value, &p->sweep.activation, &p->sweep.parameter);
}

// ---- Packing

static bool is_depthwise(const Product *p) {
    return p->sweep.groups == p->channels && p->sweep.groups > 1 && p->sweep.inputs == 1 &&
           p->taps <= MAX_INT8_TERMS;
}

// One output channel's weights, scaled, in the order [taps, inputs].
static void gather_channel(const Lowering *l, const Product *p, int64_t c, float *row) {
    const int64_t inputs = p->sweep.inputs, outputs = p->sweep.outputs;
    const bool inputs_first = p->node->op == GRAPH_CONV_TRANSPOSE || p->node->op == GRAPH_MATMUL;
    const int64_t start = inputs_first ? c / outputs * inputs * outputs + c % outputs : c * inputs;
    const int64_t stride = inputs_first ? outputs : 1;
    const float *weights = constant_floats(l->graph, p->node->inputs[1]);
    for (int64_t i = 0; i < inputs; i++) {
        for (int64_t tap = 0; tap < p->taps; tap++)
            row[tap * inputs + i] =
                (float)(weights[(start + i * stride) * p->taps + tap] * p->affine[c].scale);
    }
}

// What one unit of a channel's int8 weights stands for.
static float int8_unit(Lowering *l, const Product *p, const float *row, int64_t depth) {
    float largest = 0;
    for (int64_t k = 0; k < depth && !l->status; k++) {
        largest = fmaxf(largest, fabsf(row[k]));
        if (isfinite(row[k])) continue;
        l->status = fail(REEL_ERROR_ARGUMENT, "int8 cannot hold the NaN or infinity in a weight %s",
                         SHAPE_TEXT(shape_of(l, p->node->inputs[1])));
    }
    return isnormal(largest / INT8_MAX) ? largest / INT8_MAX : 1;
}

// Returns the number of terms in a row. Afterwards each affine scale is the channel's int8 unit.
static int64_t pack_weights(Lowering *l, Product *p) {
    const bool int8 = l->mode == LOWER_INT8, depthwise = is_depthwise(p);
    const int64_t depth = p->taps * p->sweep.inputs, per_term = int8 && !depthwise ? 2 : 1;
    const int64_t terms = divide_up(depth, per_term);
    void *packed = new_weights(l, &REEL_SHAPE(p->channels, terms, per_term),
                               int8 ? 1 : sizeof(float), &p->views[SWEEP_WEIGHTS]);
    float *row = packed ? ALLOCATE(float, (size_t)depth) : NULL;
    if (packed && !row) l->status = REEL_ERROR_MEMORY;
    for (int64_t c = 0; row && c < p->channels; c++) {
        gather_channel(l, p, c, row);
        const float unit = int8 ? int8_unit(l, p, row, depth) : 1;
        if (l->status) break;
        p->affine[c].scale = unit;
        const int64_t own = c % p->sweep.outputs, column = depthwise ? c : own % BLOCK;
        const int64_t width =
            depthwise ? p->channels : min64(BLOCK, p->sweep.outputs - (own - column));
        const int64_t first = (c - column) * terms + column;
        for (int64_t k = 0; !int8 && k < depth; k++) ((float *)packed)[first + k * width] = row[k];
        for (int64_t k = 0; int8 && k < depth; k++)
            ((int8_t *)packed)[(first + k / per_term * width) * per_term + k % per_term] =
                (int8_t)lrintf(row[k] / unit);
    }
    memory_free(row);
    return terms;
}

static void pack_biases(Lowering *l, Product *p) {
    const bool int8 = l->mode == LOWER_INT8;
    float *numbers =
        new_weights(l, &REEL_SHAPE(1 + int8, p->channels), sizeof(float), &p->views[SWEEP_BIASES]);
    for (int64_t c = 0; numbers && c < p->channels; c++) {
        numbers[c] = (float)p->affine[c].shift;
        if (int8) numbers[p->channels + c] = (float)p->affine[c].scale;
    }
}

// A layer that runs many times, as an unrolled recurrent one does, keeps one copy of its weights.
// The product's own are those from `start` on.
static void share_weights(Lowering *l, Product *p, size_t start) {
    LoweredValue *weight = &l->values[p->node->inputs[1]];
    const unsigned char *all = l->program->weights.items;
    const size_t bytes = l->program->weights.count - start;
    if (l->status) return;
    if (bytes != weight->packed_bytes || memcmp(all + weight->packed_at, all + start, bytes) != 0) {
        weight->packed_at = start;
        weight->packed_bytes = bytes;
        return;
    }
    const int64_t back = (int64_t)(start - weight->packed_at),
                  floats = back / (int64_t)sizeof(float);
    p->views[SWEEP_WEIGHTS].array.offset -= l->mode == LOWER_INT8 ? back : floats;
    p->views[SWEEP_BIASES].array.offset -= floats;
    l->program->weights.count = start;
}

// ---- A product's step

static Sweep dense_sweep(const Lowering *l, const GraphNode *node) {
    const reel_shape *x = shape_of(l, node->inputs[0]), *y = shape_of(l, node->output);
    const int32_t inputs = (int32_t)x->size[x->rank - 1], outputs = (int32_t)y->size[y->rank - 1];
    return (Sweep){SWEEP_CONV,
                   (int32_t)(shape_count(x) / inputs),
                   1,
                   inputs,
                   outputs,
                   .in = {1, 1, 1},
                   .out = {1, 1, 1},
                   .kernel = {1, 1, 1},
                   .stride = {1, 1, 1},
                   .dilation = {1, 1, 1}};
}

// Whether each output pixel's window is just the input pixel in the same place.
static bool is_pointwise(const Sweep *s) {
    for (int axis = 0; axis < 3; axis++) {
        if (s->kernel[axis] > 1 || s->stride[axis] > 1 || s->pad_lo[axis] ||
            s->in[axis] != s->out[axis])
            return false;
    }
    return true;
}

static void add_product(Lowering *l, Product *p) {
    const ValueId input = p->node->inputs[0];
    const Layout layout =
        p->dense ? layout_row_major() : layout_channels_last(shape_of(l, input)->rank);
    // Only a buffer can be made int8.
    View x = dense_view(l, view_of(l, input), layout);
    if (l->mode != LOWER_FLOAT && x.space != IN_ARENA)
        x = add_copy(l, new_buffer(l, &x.array.shape, layout), x);
    p->views[SWEEP_X] = x;
    fuse_followers(l, p, layout);
    const size_t start = l->program->weights.count;
    const int64_t terms = pack_weights(l, p);
    pack_biases(l, p);
    share_weights(l, p, start);

    const reel_shape *shape = shape_of(l, p->value);
    p->views[SWEEP_Y] = l->values[p->value].view = new_buffer(l, shape, layout);
    if (!is_depthwise(p) && (l->mode != LOWER_FLOAT || !is_pointwise(&p->sweep))) {
        const int64_t rows = min64(TILE_ROWS, shape_count(shape) / p->channels);
        p->views[SWEEP_SCRATCH] = new_buffer(l, &REEL_SHAPE(rows, terms), layout_row_major());
    }
    const bool int8 = l->mode == LOWER_INT8;
    Step step = {is_depthwise(p) ? STEP_DEPTHWISE
                 : int8          ? STEP_PRODUCT_INT8
                                 : STEP_PRODUCT_FLOAT,
                 .geometry.sweep = p->sweep};
    step.places[SWEEP_WEIGHTS].scale = int8 ? 1 : 0;
    add_step(l, &step, p->views, SWEEP_PLACES);
}

void lower_product(Lowering *l, const GraphNode *node) {
    Product p = {node, node->op == GRAPH_GEMM || node->op == GRAPH_MATMUL, .value = node->output};
    p.sweep =
        p.dense ? dense_sweep(l, node)
                : window_sweep(l, node, node->op == GRAPH_CONV ? SWEEP_CONV : SWEEP_CONV_TRANSPOSE);
    p.channels = (int64_t)p.sweep.groups * p.sweep.outputs;
    p.taps = (int64_t)p.sweep.kernel[0] * p.sweep.kernel[1] * p.sweep.kernel[2];
    p.affine = ALLOCATE(Affine, (size_t)p.channels);
    if (!p.affine) {
        l->status = REEL_ERROR_MEMORY;
        return;
    }
    const float *bias = node->input_count > 2 ? constant_floats(l->graph, node->inputs[2]) : NULL;
    for (int64_t c = 0; c < p.channels; c++) p.affine[c] = (Affine){1, bias ? bias[c] : 0};
    add_product(l, &p);
    memory_free(p.affine);
}
