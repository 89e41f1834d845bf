// What the files that turn nodes into steps share. A value is a strided view, so most moves cost
// nothing. After a failure these functions do nothing of use, and no harm.
#ifndef DEPLOY_C_LOWERING_H
#define DEPLOY_C_LOWERING_H

#include "deploy/c/formulas.h"
#include "deploy/c/program.h"

// No buffer, value or window spans more elements, so the kernels can count in int32.
enum { MAX_ELEMENTS = 1 << 29 };

typedef struct {
    Space space; // NOWHERE for an absent operand
    int32_t buffer;
    Array array; // only its offset, shape and strides, which may be negative
} View;

typedef struct {
    View view;             // NOWHERE until it is needed or made
    const GraphNode *user; // the one node that uses it, unless it has other uses
    size_t uses;
    bool fused; // into an earlier step, so the node that makes it is passed over
    size_t packed_at, packed_bytes; // of a product's weight: where it last went, with the biases
} LoweredValue;

typedef struct {
    const Graph *graph;
    LowerMode mode;
    CProgram *program;
    LoweredValue *values;
    reel_status status;
} Lowering;

static inline const reel_shape *shape_of(const Lowering *l, ValueId id) {
    return &l->graph->values.items[id].shape;
}

// A float32 constant's elements, or NULL.
const float *constant_floats(const Graph *graph, ValueId id);

// ---- Views

View view_of(Lowering *l, ValueId id);
View view_in(Space space, int64_t offset, const reel_shape *shape, Layout layout);
View new_buffer(Lowering *l, const reel_shape *shape, Layout layout);

// Adds zeroed weights, of floats or of int8, for the caller to fill before it adds more. NULL on
// failure.
void *new_weights(Lowering *l, const reel_shape *shape, size_t item_bytes, View *view);

View narrowed(View view, int axis, int64_t start, int64_t count, int64_t step);

// These copy where they must.
View dense_view(Lowering *l, View view, Layout layout);
View reshaped(Lowering *l, View view, const reel_shape *shape);

// ---- Steps

void add_step(Lowering *l, Step *step, const View *views, int count);

// Over the shape of views[NEST_Y], to which the other three broadcast. `nest` has the other fields.
void add_nest(Lowering *l, StepKind kind, Nest nest, const View *views);

// Returns `to`.
View add_copy(Lowering *l, View to, View from);

// If a function is all that uses `*value`, takes it over, and moves `*value` on to its output.
void fuse_function(Lowering *l, ValueId *value, Formula **activation, float *parameter);

// ---- Nodes with windows or constant weights

// Whether it is a convolution, or a dense product by a constant matrix.
bool is_product(const Graph *graph, const GraphNode *node);
void lower_product(Lowering *l, const GraphNode *node);
void lower_pool(Lowering *l, const GraphNode *node);

// A BatchNorm node with constant operands is x * scale + shift on each channel.
void batch_norm_terms(const Graph *graph, const GraphNode *node, int64_t channel, double *scale,
                      double *shift);

// Fails with a list of the nodes that cannot be lowered.
reel_status check_support(const Graph *graph);

#endif
