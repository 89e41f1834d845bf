#include "ops/cases.h"
#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>
#include <reel/recurrent.h>

typedef __typeof__(reel_lstm) Recurrent;

enum { TANH, RELU, LSTM, GRU, KINDS, REVERSE = 4, PADDED = 8 };
static Recurrent *const sequences[] = {reel_rnn, reel_rnn, reel_lstm, reel_gru};
static Recurrent *const cells[] = {reel_rnn_cell, reel_rnn_cell, reel_lstm_cell, reel_gru_cell};
static const int64_t gate_counts[] = {1, 1, 4, 3};

static reel_tensor with_state(reel_tape on, reel_tensor y, reel_recurrent_state state) {
    const reel_tensor parts[] = {reel_flatten(on, y, 1), state.hidden, state.cell};
    return reel_concat(on, parts, reel_is_none(state.cell) ? 2 : 3, 1);
}

// ---- Derivatives, layouts and dtypes

static reel_tensor sequence(reel_tape on, const reel_tensor *in, int variant) {
    const int kind = variant % KINDS;
    reel_recurrent_tensors tensors = {in[1], reel_mul_scalar(on, in[2], 0.5), in[3], in[4]};
    if (variant & PADDED) tensors.lengths = TYPED(on, REEL_INT64, REEL_SHAPE(3), 2, 0, 3);
    reel_recurrent_state state = {in[5], in[6]};
    const reel_recurrent_config config = {.reverse = variant & REVERSE, .relu = kind == RELU};
    const reel_tensor y = sequences[kind](on, in[0], &tensors, &state, &config);
    return with_state(on, y, state);
}

#define INPUTS(gates)                                                                              \
    S(3, 3, 3), S(2 * (gates), 3), S(2 * (gates), 2), S(2 * (gates)), S(2 * (gates)), S(3, 2),     \
        S(3, 2)

static const OperationCase cases[] = {
    ROW(sequence, TANH + REVERSE, 6, INPUTS(1)),
    ROW(sequence, RELU + PADDED, 6, INPUTS(1)),
    ROW(sequence, LSTM, 3, INPUTS(4)),
    ROW(sequence, LSTM + PADDED, 7, INPUTS(4)),
    ROW(sequence, LSTM + REVERSE + PADDED, 7, INPUTS(4)),
    ROW(sequence, GRU, 4, INPUTS(3)),
    ROW(sequence, GRU + REVERSE + PADDED, 6, INPUTS(3)),
};

// ---- Sizes that are cut into several tiles

enum {
    X,
    WEIGHT_IH,
    WEIGHT_HH,
    BIAS_IH,
    BIAS_HH,
    HIDDEN,
    CELL,
    OPERANDS,
    STEPS = 3,
    FEATURES = 37
};

typedef struct {
    int64_t kind, batch, units;
    reel_dtype dtype;
} Size;

typedef struct {
    reel_tensor y, gradients[OPERANDS];
} Outcome;

static reel_tensor part(reel_tape on, reel_tensor gates, int64_t index, int64_t units) {
    return reel_slice(on, gates, 1, index * units, (index + 1) * units, 1);
}

// The formulas of the header.
static void plain_step(reel_tape on, Size size, const reel_tensor *in, reel_tensor x,
                       reel_recurrent_state *state) {
    const int64_t n = size.units;
    const reel_tensor a = reel_dense(on, x, in[WEIGHT_IH], in[BIAS_IH], NULL);
    const reel_tensor b = reel_dense(on, state->hidden, in[WEIGHT_HH], in[BIAS_HH], NULL);
    const reel_tensor sum = reel_add(on, a, b), open = reel_sigmoid(on, sum);
    if (size.kind == LSTM) {
        const reel_tensor news =
            reel_mul(on, part(on, open, 0, n), reel_tanh(on, part(on, sum, 2, n)));
        state->cell = reel_add(on, reel_mul(on, part(on, open, 1, n), state->cell), news);
        state->hidden = reel_mul(on, part(on, open, 3, n), reel_tanh(on, state->cell));
    } else if (size.kind == GRU) {
        const reel_tensor z = part(on, open, 1, n);
        const reel_tensor reset = reel_mul(on, part(on, open, 0, n), part(on, b, 2, n));
        const reel_tensor news = reel_tanh(on, reel_add(on, part(on, a, 2, n), reset));
        state->hidden = reel_add(on, reel_mul(on, reel_scalar_sub(on, 1, z), news),
                                 reel_mul(on, z, state->hidden));
    } else {
        state->hidden = reel_tanh(on, sum);
    }
}

typedef enum { WHOLE, BY_CELLS, PLAIN } Way;

static Outcome outcome_of(reel_tape on, Size size, Way way) {
    const int64_t width = gate_counts[size.kind] * size.units;
    const reel_shape state_shape = REEL_SHAPE(size.batch, size.units);
    const reel_shape shapes[] = {REEL_SHAPE(size.batch, STEPS, FEATURES),
                                 REEL_SHAPE(width, FEATURES),
                                 REEL_SHAPE(width, size.units),
                                 REEL_SHAPE(width),
                                 REEL_SHAPE(width),
                                 state_shape,
                                 state_shape};
    const int count = size.kind == LSTM ? OPERANDS : CELL;
    Draws draws = {.key = 5};
    reel_tensor in[OPERANDS] = {{0}};
    for (int i = 0; i < count; i++) {
        const double scale =
            i == WEIGHT_IH || i == WEIGHT_HH ? 1 / sqrt((double)shapes[i].size[1]) : 0.5;
        in[i] = reel_mul_scalar(on, drawn_tensor(on, &draws, size.dtype, shapes[i]), scale);
        ASSERT_OK(reel_watch(on, in[i]));
    }
    const reel_recurrent_tensors tensors = {in[WEIGHT_IH], in[WEIGHT_HH], in[BIAS_IH], in[BIAS_HH]};
    reel_recurrent_state state = {in[HIDDEN], in[CELL]};
    reel_tensor steps[STEPS];
    for (int t = 0; way != WHOLE && t < STEPS; t++) {
        const reel_tensor x = reel_select(on, in[X], 1, t);
        if (way == PLAIN) plain_step(on, size, in, x, &state);
        steps[t] = way == PLAIN ? state.hidden : cells[size.kind](on, x, &tensors, &state, NULL);
    }
    const reel_tensor y = way == WHOLE ? sequences[size.kind](on, in[X], &tensors, &state, NULL)
                                       : reel_concat(on, steps, STEPS, 1);
    Outcome outcome = {with_state(on, y, state)};
    const reel_tensor seed = drawn_tensor(on, &draws, size.dtype, reel_tensor_shape(outcome.y));
    ASSERT_OK(reel_backward_with(on, outcome.y, &(reel_backward_config){.gradient = seed}));
    for (int i = 0; i < count; i++) outcome.gradients[i] = reel_gradient(on, in[i]);
    return outcome;
}

static void assert_near(const Outcome *got, const Outcome *wanted, double tolerance) {
    ck_assert_double_le(distance_between(got->y, wanted->y), tolerance);
    for (int i = 0; i < OPERANDS && !reel_is_none(wanted->gradients[i]); i++)
        ck_assert_double_le(distance_between(got->gradients[i], wanted->gradients[i]), tolerance);
}

// With three threads, the last three run a step at a time, and the others in chunks of samples.
static const Size sizes[] = {{GRU, 9, 33, REEL_FLOAT64},
                             {LSTM, 5, 67, REEL_FLOAT64},
                             {LSTM, 101, 70},
                             {TANH, 1, 81},
                             {LSTM, 7, 163},
                             {GRU, 33, 187},
                             {TANH, 2, 317}};

START_TEST(large_sizes_follow_the_formulas_at_any_thread_count) {
    const Size size = sizes[_i];
    const double tolerance = size.dtype == REEL_FLOAT64 ? 1e-13 : 2e-6;
    const reel_tape one = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    const reel_tape three = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 3});
    const Outcome whole = outcome_of(one, size, WHOLE), shared = outcome_of(three, size, WHOLE);
    const Outcome plain = outcome_of(tape, size, PLAIN),
                  by_cells = outcome_of(tape, size, BY_CELLS);
    assert_near(&whole, &plain, tolerance);
    assert_near(&by_cells, &plain, tolerance);
    assert_near(&shared, &whole, 0);
    reel_tape_free(one);
    reel_tape_free(three);
}
END_TEST

// ---- Edges

static reel_recurrent_tensors lstm_weights(int64_t features, int64_t units) {
    return (reel_recurrent_tensors){watched(noise(tape, REEL_SHAPE(4 * units, features), 1)),
                                    watched(noise(tape, REEL_SHAPE(4 * units, units), 2)),
                                    watched(noise(tape, REEL_SHAPE(4 * units), 3))};
}

START_TEST(padding_is_never_read) {
    reel_recurrent_tensors tensors = lstm_weights(1, 2), alone = lstm_weights(1, 2);
    tensors.lengths = TYPED(tape, REEL_INT64, REEL_SHAPE(1), 2);
    const reel_recurrent_config config = {.reverse = _i};
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(1, 4, 1), 1, -2, NAN, INFINITY));
    reel_recurrent_state state = {0}, wanted = {0};
    const reel_tensor y = reel_lstm(tape, x, &tensors, &state, &config);
    const reel_tensor cut =
        reel_lstm(tape, VALUES(tape, REEL_SHAPE(1, 2, 1), 1, -2), &alone, &wanted, &config);
    ASSERT_VALUES(reel_slice(tape, y, 1, 2, 4, 1), REEL_SHAPE(1, 2, 2), 0, 0, 0, 0);
    ck_assert_double_le(distance_between(with_state(tape, reel_slice(tape, y, 1, 0, 2, 1), state),
                                         with_state(tape, cut, wanted)),
                        1e-6);
    ASSERT_OK(reel_backward(tape, reel_add(tape, total(y), total(cut))));
    ck_assert_double_le(distance_between(reel_gradient(tape, tensors.weight_ih),
                                         reel_gradient(tape, alone.weight_ih)),
                        1e-6);
    ASSERT_VALUES(reel_slice(tape, reel_gradient(tape, x), 1, 2, 4, 1), REEL_SHAPE(1, 2, 1), 0, 0);
}
END_TEST

// Each of the four sizes is zero in turn, with and without a recorded pass.
START_TEST(any_size_may_be_zero) {
    int64_t size[] = {2, 3, 2, 1};
    size[_i % 4] = 0;
    const reel_recurrent_tensors tensors = lstm_weights(size[2], size[3]);
    const reel_shape x_shape = REEL_SHAPE(size[0], size[1], size[2]);
    const reel_tensor x = watched(ones(x_shape));
    const reel_recurrent_state start = {watched(ones(REEL_SHAPE(size[0], size[3]))),
                                        watched(ones(REEL_SHAPE(size[0], size[3])))};
    reel_recurrent_state state = start;
    const reel_tensor y = reel_lstm(tape, x, &tensors, &state, NULL);
    ASSERT_SHAPE(y, REEL_SHAPE(size[0], size[1], size[3]));
    const reel_tensor loss = total(with_state(tape, y, state));
    ASSERT_OK(reel_backward_with(tape, loss, &(reel_backward_config){.record = _i >= 4}));
    ASSERT_SHAPE(reel_gradient(tape, x), x_shape);
    if (size[1] > 0) return;
    ASSERT_VALUES(with_state(tape, y, state), REEL_SHAPE(2, 2), 1, 1, 1, 1);
    ASSERT_VALUES(reel_gradient(tape, start.hidden), REEL_SHAPE(2, 1), 1, 1);
    ASSERT_VALUES(reel_gradient(tape, start.cell), REEL_SHAPE(2, 1), 1, 1);
    ASSERT_VALUES(reel_gradient(tape, tensors.weight_hh), REEL_SHAPE(4, 1), 0, 0, 0, 0);
}
END_TEST

START_TEST(saturated_gates_stay_finite) {
    const reel_recurrent_tensors tensors = lstm_weights(1, 3);
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(1, 3, 1), 1e30, -200, 200));
    const reel_tensor loss = total(reel_lstm(tape, x, &tensors, NULL, NULL));
    ASSERT_OK(reel_backward(tape, loss));
    ck_assert(isfinite(value_of(reel_add(tape, loss, total(reel_gradient(tape, x))))));
}
END_TEST

START_TEST(mistakes_are_named) {
    reel_recurrent_tensors tensors = lstm_weights(3, 2);
    const reel_tensor x = ones(REEL_SHAPE(2, 5, 3));
    ASSERT_REFUSED(reel_lstm(tape, ones(REEL_SHAPE(2, 3)), &tensors, NULL, NULL), REEL_ERROR_SHAPE,
                   "reel_lstm: the input must be [batch, time, features], not [2, 3]");
    ASSERT_REFUSED(reel_lstm_cell(tape, ones(REEL_SHAPE(2, 4)), &tensors, NULL, NULL),
                   REEL_ERROR_SHAPE,
                   "reel_lstm_cell: input [2, 4] has 4 features, but weight_ih [8, 3] takes 3");
    ASSERT_REFUSED(reel_gru(tape, x, &tensors, NULL, NULL), REEL_ERROR_SHAPE,
                   "[3 * hidden, hidden], not [8, 2]");
    ASSERT_BAD_ARGUMENT(reel_lstm(tape, x, NULL, NULL, NULL), "NULL");
    ASSERT_BAD_ARGUMENT(reel_lstm(tape, x, &tensors, NULL, &(reel_recurrent_config){.relu = true}),
                        "is for an RNN");
    ASSERT_BAD_ARGUMENT(
        reel_lstm(tape, x, &tensors, NULL, &(reel_recurrent_config){.bidirectional = true}),
        "reel_lstm_new");

    reel_recurrent_state state = {.cell = ones(REEL_SHAPE(1, 2))};
    reel_lstm(tape, x, &tensors, &state, NULL);
    ASSERT_REFUSED(state.hidden, REEL_ERROR_SHAPE, "the cell state is [1, 2]");
    ASSERT_REFUSED(state.cell, REEL_ERROR_SHAPE, "it must be [2, 2]");
    state = (reel_recurrent_state){0};
    reel_lstm((reel_tape){0}, x, &tensors, &state, NULL);
    ck_assert_int_ne(reel_check(state.cell), REEL_OK);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
    tcase_add_loop_test(tests, large_sizes_follow_the_formulas_at_any_thread_count, 0,
                        REEL_COUNT(sizes));
    tcase_add_loop_test(tests, padding_is_never_read, 0, 2);
    tcase_add_loop_test(tests, any_size_may_be_zero, 0, 8);
    tcase_add_test(tests, saturated_gates_stay_finite);
    tcase_add_test(tests, mistakes_are_named);
}
