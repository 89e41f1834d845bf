// Normalisation.
#include "deploy/translate/translate.h"
#include "ops/batch_norm.h"
#include "ops/layer_norm.h"

// Over the axes whose bits are set, in float32 at least.
static ValueId normalise(Graph *graph, ValueId given, unsigned axes, double eps, bool centred) {
    const reel_dtype dtype = value_dtype(graph, given);
    ValueId x = build_cast(graph, given, dtype_wide(dtype));
    if (centred)
        x = build_binary(graph, x, GRAPH_SUB,
                         build_reduce(graph, GRAPH_REDUCE_MEAN, x, axes, true));
    const ValueId squares = build_function(graph, x, (Activation){REEL_SQUARE});
    ValueId spread = build_reduce(graph, GRAPH_REDUCE_MEAN, squares, axes, true);
    spread = build_binary(graph, spread, GRAPH_ADD, build_number(graph, x, eps));
    spread = build_function(graph, spread, (Activation){REEL_SQRT});
    return build_cast(graph, build_binary(graph, x, GRAPH_DIV, spread), dtype);
}

static ValueId scale_channels(const Traced *t, ValueId x) {
    Graph *graph = t->graph;
    x = build_binary(graph, x, GRAPH_MUL, build_along_channels(graph, t->in[1], t->shape.rank));
    return build_binary(graph, x, GRAPH_ADD, build_along_channels(graph, t->in[2], t->shape.rank));
}

static ValueId by_running_statistics(const Traced *t, double eps) {
    ValueId inputs[] = {t->in[0], t->in[1], t->in[2], t->in[4], t->in[5]};
    const reel_dtype dtype = value_dtype(t->graph, inputs[0]);
    for (int i = 1; i <= 2; i++) {
        if (inputs[i] == NO_VALUE)
            inputs[i] = graph_add_full(t->graph, dtype, &REEL_SHAPE(t->shape.size[1]), i == 1);
    }
    return graph_add_node(t->graph, GRAPH_BATCH_NORM, &(GraphAttributes){.epsilon = eps}, inputs,
                          REEL_COUNT(inputs), dtype, &t->shape);
}

ValueId translate_batch_norm(const Traced *t) {
    const BatchNorm *norm = t->attributes;
    const double eps = norm->config.eps;
    const ValueId y = norm->from_batch
                          ? scale_channels(t, normalise(t->graph, t->in[0], ~(1U << 1), eps, true))
                          : by_running_statistics(t, eps);
    return build_function(t->graph, build_binary(t->graph, y, GRAPH_ADD, t->in[3]),
                          norm->activation);
}

ValueId translate_sample_norm(const Traced *t) {
    const SampleNorm *norm = t->attributes;
    Graph *graph = t->graph;
    const double eps = norm->config.eps;
    ValueId x = t->in[0];
    if (norm_is_trailing(norm)) {
        x = normalise(graph, x, ~0U << (t->shape.rank - norm->shape.rank), eps,
                      norm->kind == NORM_LAYER);
        return build_binary(graph, build_binary(graph, x, GRAPH_MUL, t->in[1]), GRAPH_ADD,
                            t->in[2]);
    }
    reel_shape group = t->shape;
    group.size[0] = 1;
    group.size[1] /= max64(norm->groups, 1);
    x = build_reshape(graph, x, REEL_SHAPE(t->shape.size[0], norm->groups, shape_count(&group)));
    return scale_channels(t,
                          build_reshape(graph, normalise(graph, x, 1U << 2, eps, true), t->shape));
}
