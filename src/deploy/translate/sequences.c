// Attention, and recurrent cells unrolled along their sequence.
#include "deploy/translate/translate.h"
#include "ops/attention.h"
#include "ops/recurrent.h"

#include <math.h>

// ---- Attention

static ValueId causal_mask(Graph *graph, int64_t queries, int64_t keys) {
    const ValueId mask = graph_add_constant(graph, REEL_BOOL, &REEL_SHAPE(queries, keys));
    if (mask == FAILED_VALUE) return mask;
    bool *seen = array_host_data(&graph->values.items[mask].constant);
    for (int64_t i = 0; i < queries * keys; i++) seen[i] = i % keys <= i / keys;
    return mask;
}

ValueId translate_attention(const Traced *t) {
    const Attention *attention = t->attributes;
    Graph *graph = t->graph;
    const ValueId query = t->in[ATTENTION_QUERY], key = t->in[ATTENTION_KEY];
    const ValueId bias = t->in[ATTENTION_BIAS], mask = t->in[ATTENTION_MASK],
                  padding = t->in[ATTENTION_PADDING];
    reel_axes turned = {value_shape(graph, key).rank, {0, 1, 2, 3, 4, 5, 6, 7}};
    turned.axis[turned.count - 2]++;
    turned.axis[turned.count - 1]--;
    ValueId scores = build_matmul(graph, query, build_transpose(graph, key, turned));
    scores =
        build_binary(graph, scores, GRAPH_MUL, build_number(graph, query, attention->config.scale));
    scores = build_binary(graph, scores, GRAPH_ADD, bias);

    const int64_t *size = &attention->weights.size[attention->weights.rank - 2];
    const ValueId hidden = build_number(graph, query, -INFINITY);
    if (attention->config.causal)
        scores = build_where(graph, causal_mask(graph, size[0], size[1]), scores, hidden);
    if (mask != NO_VALUE) scores = build_where(graph, mask, scores, hidden);
    if (padding != NO_VALUE)
        scores =
            build_where(graph, build_reshape(graph, padding, attention->padding), hidden, scores);
    if (scores == FAILED_VALUE) return scores;

    const int last = value_shape(graph, scores).rank - 1;
    ValueId weights = build_unary(graph, GRAPH_SOFTMAX, &(GraphAttributes){.axis = last}, scores);
    if (size[1] && (bias != NO_VALUE || mask != NO_VALUE || padding != NO_VALUE)) {
        const ValueId best = build_reduce(graph, GRAPH_REDUCE_MAX, scores, 1U << last, true);
        const ValueId sees_nothing = build_compare(graph, best, REEL_EQUAL, hidden);
        weights = build_where(graph, sees_nothing, build_number(graph, query, 0), weights);
    }
    return build_matmul(graph, weights, t->in[ATTENTION_VALUE]);
}

// ---- Recurrent cells

typedef ValueId Real;
#define CELL_FUNCTION(name, ...) __attribute__((unused)) static void name(Graph *graph, __VA_ARGS__)
#define ADD(a, b) build_binary(graph, a, GRAPH_ADD, b)
#define SUB(a, b) build_binary(graph, a, GRAPH_SUB, b)
#define MUL(a, b) build_binary(graph, a, GRAPH_MUL, b)
#define ONE_MINUS(a) SUB(build_number(graph, a, 1), a)
#define ZERO_LIKE(a) build_number(graph, a, 0)
#define SIGMOID(a) build_function(graph, a, (Activation){REEL_SIGMOID})
#define TANH(a) build_function(graph, a, (Activation){REEL_TANH})
#define RELU(a) build_function(graph, a, (Activation){REEL_RELU})
#define IF_POSITIVE(v, a, b)                                                                       \
    build_where(graph, build_compare(graph, v, REEL_LESS_EQUAL, ZERO_LIKE(v)), b, a)
#include "tensor/cells.inc"

// Moves `state` on by the step at `time`. `shares` is the input's share of the gates, at all times.
static void take_step(const Traced *t, ValueId shares, int64_t time, ValueId *state) {
    const CellKind kind = ((const RecurrentAttributes *)t->attributes)->kind;
    Graph *graph = t->graph;
    const int64_t batch = t->shape.size[1], units = t->shape.size[2];
    const ValueId share = build_reshape(graph, build_slice(graph, shares, 0, time, 1, 1),
                                        REEL_SHAPE(batch, cell_gates(kind) * units));
    const ValueId sums =
        build_dense(graph, state[HIDDEN], t->in[RECURRENT_WEIGHT_HH], t->in[RECURRENT_BIAS_HH]);
    ValueId gate[MAX_GATES] = {0}, sum[MAX_GATES] = {0}, after[STATE_PARTS] = {0};
    for (int i = 0; i < cell_gates(kind); i++) {
        gate[i] = build_slice(graph, share, 1, i * units, units, 1);
        sum[i] = build_slice(graph, sums, 1, i * units, units, 1);
    }
    cell_forward(graph, kind, gate, sum, state, after);

    const ValueId ends = build_reshape(graph, t->in[RECURRENT_LENGTHS], REEL_SHAPE(batch, 1));
    const ValueId within =
        ends == NO_VALUE
            ? ends
            : build_compare(graph, ends, REEL_GREATER, build_number(graph, ends, (double)time));
    for (int i = HIDDEN; i <= (kind == CELL_LSTM ? MEMORY : HIDDEN); i++)
        state[i] = within == NO_VALUE ? after[i] : build_where(graph, within, after[i], state[i]);
}

ValueId translate_recurrent(const Traced *t) {
    const RecurrentAttributes *attributes = t->attributes;
    Graph *graph = t->graph;
    const ValueId x = t->in[RECURRENT_X];
    const int64_t steps = value_shape(graph, x).size[0];
    const reel_shape one = REEL_SHAPE(t->shape.size[1], t->shape.size[2]);
    const size_t count = (size_t)t->shape.size[0];
    ValueId *slots = ALLOCATE(ValueId, count);
    if (!slots) return FAILED_VALUE;
    ValueId state[] = {t->in[RECURRENT_HIDDEN], t->in[RECURRENT_CELL]};
    for (int i = HIDDEN; i <= (attributes->kind == CELL_LSTM ? MEMORY : HIDDEN); i++) {
        if (state[i] == NO_VALUE) state[i] = graph_add_full(graph, value_dtype(graph, x), &one, 0);
    }
    const ValueId shares =
        build_dense(graph, x, t->in[RECURRENT_WEIGHT_IH], t->in[RECURRENT_BIAS_IH]);
    slots[attributes->reverse ? steps : 0] = state[HIDDEN];
    for (int64_t step = 0; step < steps; step++) {
        const int64_t time = attributes->reverse ? steps - 1 - step : step;
        take_step(t, shares, time, state);
        slots[time + !attributes->reverse] = state[HIDDEN];
    }
    if (attributes->kind == CELL_LSTM) slots[count - 1] = state[MEMORY];
    for (size_t i = 0; i < count; i++)
        slots[i] = build_reshape(graph, slots[i], REEL_SHAPE(1, one.size[0], one.size[1]));
    const ValueId states = build_concat(graph, slots, count, 0);
    memory_free(slots);
    return states;
}
