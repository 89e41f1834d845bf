// The values of stacked and bidirectional layers are in tests/cases/recurrent.h5.
#include "support/modules.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <reel/recurrent.h>
#include <string.h>

#define CONFIG(...) (&(reel_recurrent_config){__VA_ARGS__})

enum { LIST_BYTES = 512 };

static reel_status list_name(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)tensor, (void)role;
    const size_t length = strlen(user);
    snprintf((char *)user + length, LIST_BYTES - length, "%s ", path);
    return REEL_OK;
}

static void assert_names(reel_module module, const char *wanted) {
    char names[LIST_BYTES] = "";
    ASSERT_OK(reel_module_visit(module, list_name, names));
    ck_assert_str_eq(names, wanted);
    reel_module_free(module);
}

START_TEST(parameters_are_named_and_drawn_as_in_pytorch) {
    assert_names(reel_lstm_cell_new(3, 2, NULL), "weight_ih weight_hh bias_ih bias_hh ");
    assert_names(reel_rnn_new(3, 2, NULL), "weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0 ");
    const reel_module gru = prepared(
        reel_gru_new(3, 16, CONFIG(.layers = 2, .bidirectional = true, .no_bias = true)), 1);
    const reel_tensor weight = reel_module_tensor(gru, "weight_ih_l1_reverse");
    ASSERT_SHAPE(weight, REEL_SHAPE(48, 32));
    ck_assert_double_eq_tol(largest_difference(weight, reel_full_like(tape, weight, 0)), 0.2475,
                            0.0025);
    assert_names(gru, "weight_ih_l0 weight_hh_l0 weight_ih_l0_reverse weight_hh_l0_reverse "
                      "weight_ih_l1 weight_hh_l1 weight_ih_l1_reverse weight_hh_l1_reverse ");
}
END_TEST

START_TEST(a_kept_state_carries_on_in_the_next_step) {
    const reel_module lstm = prepared(reel_lstm_new(3, 4, CONFIG(.layers = 2)), 1);
    const reel_tensor x = reel_keep(noise(tape, REEL_SHAPE(2, 6, 3), 2));
    const reel_tensor whole = reel_keep(reel_forward(tape, lstm, x));
    reel_tensor hidden = REEL_NONE, cell = REEL_NONE;
    for (int start = 0; start < 6; start += 2) {
        reel_tensor io[] = {reel_slice(tape, x, 1, start, start + 2, 1), hidden, cell};
        ASSERT_OK(reel_module_call(tape, lstm, io, 3, io, 3));
        reel_tensor_free(hidden);
        reel_tensor_free(cell);
        hidden = reel_keep(io[1]);
        cell = reel_keep(io[2]);
        ck_assert_double_le(
            largest_difference(io[0], reel_slice(tape, whole, 1, start, start + 2, 1)), 1e-6);
        ASSERT_OK(reel_backward(tape, total(io[0])));
        ASSERT_OK(reel_tape_reset(tape));
    }
    const reel_tensor owned[] = {x, whole, hidden, cell};
    for (size_t i = 0; i < REEL_COUNT(owned); i++) reel_tensor_free(owned[i]);
    reel_module_free(lstm);
}
END_TEST

static reel_status copy_to_cell(const char *path, reel_tensor tensor, reel_role role, void *layer) {
    (void)role;
    char name[32];
    snprintf(name, sizeof name, "%s_l0", path);
    return reel_assign(tensor, reel_module_tensor(*(reel_module *)layer, name));
}

START_TEST(cells_take_the_steps_of_layers) {
    __typeof__(reel_rnn_new) *const constructors[][2] = {{reel_rnn_new, reel_rnn_cell_new},
                                                         {reel_gru_new, reel_gru_cell_new},
                                                         {reel_lstm_new, reel_lstm_cell_new}};
    reel_module layer = prepared(
        constructors[_i][0](3, 4, CONFIG(.reverse = true, .final_only = true, .relu = _i == 0)), 1);
    const reel_module cell = prepared(constructors[_i][1](3, 4, CONFIG(.relu = _i == 0)), 2);
    ASSERT_OK(reel_module_visit(cell, copy_to_cell, &layer));
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 3, 3), 3);
    const size_t parts = _i == 2 ? 2 : 1;
    reel_tensor io[3] = {{0}};
    for (int t = 2; t >= 0; t--) {
        io[0] = reel_select(tape, x, 1, t);
        ASSERT_OK(reel_module_call(tape, cell, io, 1 + parts, io + 1, parts));
    }
    ck_assert_double_le(largest_difference(io[1], reel_forward(tape, layer, x)), 1e-6);
    reel_module_free(layer);
    reel_module_free(cell);
}
END_TEST

START_TEST(final_only_joins_the_last_layers_states) {
    const reel_module gru = prepared(
        reel_gru_new(3, 4, CONFIG(.layers = 2, .bidirectional = true, .final_only = true)), 1);
    reel_tensor io[] = {noise(tape, REEL_SHAPE(2, 5, 3), 2), REEL_NONE,
                        TYPED(tape, REEL_INT64, REEL_SHAPE(2), 5, 2)};
    ASSERT_OK(reel_module_call(tape, gru, io, 3, io, 2));
    const reel_tensor last[] = {reel_select(tape, io[1], 0, 2), reel_select(tape, io[1], 0, 3)};
    ck_assert(largest_difference(io[0], reel_concat(tape, last, 2, 1)) == 0);
    reel_module_free(gru);
}
END_TEST

// At a rate of 1 the second layer sees only zeros, and its own output is left alone.
START_TEST(dropout_acts_between_layers_in_training) {
    const reel_module gru = prepared(reel_gru_new(3, 4, CONFIG(.layers = 2, .dropout = 1)), 1);
    const reel_tape evaluating = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor a = noise(evaluating, REEL_SHAPE(2, 3, 3), 2), b = reel_neg(evaluating, a);
    const reel_tensor y = reel_forward(tape, gru, a);
    ck_assert(largest_difference(y, reel_forward(tape, gru, b)) == 0);
    ck_assert(largest_difference(y, reel_full_like(tape, y, 0)) > 0);
    ck_assert(
        largest_difference(reel_forward(evaluating, gru, a), reel_forward(evaluating, gru, b)) > 0);
    reel_tape_free(evaluating);
    reel_module_free(gru);
}
END_TEST

START_TEST(evaluation_sees_new_weights) {
    const reel_module lstm = prepared(reel_lstm_new(4, 4, NULL), 1);
    const reel_tape evaluating = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = noise(evaluating, REEL_SHAPE(2, 3, 4), 2);
    for (uint64_t round = 0; round < 4; round++) {
        if (round == 2) ASSERT_OK(reel_module_init(lstm, 2));
        ck_assert(largest_difference(reel_forward(evaluating, lstm, x),
                                     reel_forward(tape, lstm, x)) == 0);
    }
    reel_tape_free(evaluating);
    reel_module_free(lstm);
}
END_TEST

// ---- Whole steps, with padding and a CTC loss

typedef struct {
    reel_module model;
    reel_optimizer optimizer;
    bool record;
} Run;

static reel_status train(reel_tape on, const reel_tensor *inputs, reel_tensor *outputs,
                         void *user) {
    const Run *run = user;
    reel_tensor io[] = {inputs[0], REEL_NONE, REEL_NONE, inputs[1]};
    reel_module_call(on, run->model, io, 4, io, 1);
    outputs[0] = reel_ctc_loss(on, reel_log_softmax(on, io[0], 2), inputs[2],
                               &(reel_ctc_config){.input_lengths = inputs[1]});
    const reel_status status =
        reel_backward_with(on, outputs[0], &(reel_backward_config){.record = run->record});
    return status || !run->optimizer.id ? status : reel_optimizer_step(run->optimizer, on);
}

static reel_module speller(int layers) {
    const reel_module lstm = reel_lstm_new(
        2, 3, CONFIG(.layers = layers, .bidirectional = layers > 1, .dropout = 0.1 * (layers - 1)));
    return prepared(reel_chain(lstm, reel_dense_new(3 * layers, 3, NULL)), 1);
}

static void make_batch(reel_tape on, reel_tensor *inputs) {
    inputs[0] = noise(on, REEL_SHAPE(2, 3, 2), 2);
    inputs[1] = TYPED(on, REEL_INT64, REEL_SHAPE(2), 3, 2);
    inputs[2] = TYPED(on, REEL_INT64, REEL_SHAPE(2, 2), 1, 1, 2, 1);
}

// The model's hash after learning.
static uint64_t learn(reel_precision precision, bool captured) {
    Run run = {speller(2)};
    run.optimizer = reel_adam_new(run.model, 0.05, NULL);
    const reel_tape on = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = precision});
    const reel_step step = reel_step_new(train, &run, 3, 1, &(reel_step_config){!captured});
    double losses[12];
    for (size_t i = 0; i < REEL_COUNT(losses); i++) {
        reel_tensor inputs[3], loss;
        make_batch(on, inputs);
        ASSERT_OK(reel_step_run(step, on, inputs, 3, &loss, 1));
        losses[i] = value_of(loss);
        ASSERT_OK(reel_tape_reset(on));
    }
    ck_assert_double_lt(losses[REEL_COUNT(losses) - 1], 0.9 * losses[0]);
    const uint64_t hash = module_hash(run.model);
    reel_step_free(step);
    reel_tape_free(on);
    reel_optimizer_free(run.optimizer);
    reel_module_free(run.model);
    return hash;
}

START_TEST(a_captured_step_learns_in_every_precision) {
    ck_assert_uint_eq(learn((reel_precision)_i, true), learn((reel_precision)_i, false));
}
END_TEST

// In float32, in float64, and with a recorded backward pass.
START_TEST(any_allocation_may_fail) {
    Run run = {speller(1), .record = _i == 2};
    const reel_dtype dtype = _i == 1 ? REEL_FLOAT64 : REEL_FLOAT32;
    ASSERT_OK(reel_module_cast(run.model, dtype));
    for (MemorySweep sweep = {.stride = run.record ? 7 : 1}; sweep_next(&sweep);) {
        reel_tensor inputs[3], loss;
        make_batch(tape, inputs);
        inputs[0] = reel_cast(tape, inputs[0], dtype);
        sweep_arm(&sweep);
        sweep_failed(&sweep, train(tape, inputs, &loss, &run));
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_module_free(run.model);
}
END_TEST

// ---- Mistakes

START_TEST(bad_settings_are_refused) {
    ASSERT_BAD_ARGUMENT(reel_lstm_new(3, 0, NULL), "reel_lstm_new: the number of hidden units");
    ASSERT_BAD_ARGUMENT(reel_gru_new(3, 2, CONFIG(.layers = -1)), "`layers`");
    ASSERT_BAD_ARGUMENT(reel_gru_new(3, 2, CONFIG(.dropout = 0.5)), "there is only one");
    ASSERT_BAD_ARGUMENT(reel_gru_new(3, 2, CONFIG(.layers = 2, .dropout = 2)), "from 0 to 1");
    ASSERT_BAD_ARGUMENT(reel_rnn_new(3, 2, CONFIG(.reverse = true, .bidirectional = true)),
                        "exclude");
    ASSERT_BAD_ARGUMENT(reel_rnn_cell_new(3, 2, CONFIG(.layers = 2)), "are for reel_rnn_new");
    ck_assert_int_ne(reel_check(reel_lstm_new(3, INT64_MAX, NULL)), REEL_OK);
}
END_TEST

START_TEST(bad_inputs_are_named) {
    const reel_module gru = prepared(reel_gru_new(3, 2, NULL), 1);
    const reel_tensor x = ones(REEL_SHAPE(2, 4, 3));
    reel_tensor out[3];
    ASSERT_REFUSED(reel_forward(tape, gru, ones(REEL_SHAPE(2, 4, 5))), REEL_ERROR_SHAPE,
                   "model (GRU): input [2, 4, 5] has 5 features");
    ASSERT_FAILS(reel_module_call(tape, gru, (reel_tensor[]){x, ones(REEL_SHAPE(2, 2))}, 2, out, 1),
                 REEL_ERROR_SHAPE, "here [1, batch, 2], not [2, 2]");
    ASSERT_FAILS(reel_module_call(tape, gru, &x, 1, out, 3), REEL_ERROR_ARGUMENT,
                 "at most 2 outputs");
    ASSERT_FAILS(reel_module_call(tape, gru, NULL, 0, out, 1), REEL_ERROR_ARGUMENT,
                 "from 1 to 3 inputs");
    // On a GPU this error comes with the read.
    const reel_tensor in[] = {x, REEL_NONE, TYPED(tape, REEL_INT64, REEL_SHAPE(2), 4, 5)};
    reel_module_call(tape, gru, in, 3, out, 1);
    ASSERT_FAILS(reel_item(total(out[0]), &(double){0}), REEL_ERROR_ARGUMENT,
                 "the length at position 1 is negative, or more than the number of steps");
    reel_module_free(gru);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, parameters_are_named_and_drawn_as_in_pytorch);
    tcase_add_test(tests, a_kept_state_carries_on_in_the_next_step);
    tcase_add_loop_test(tests, cells_take_the_steps_of_layers, 0, 3);
    tcase_add_test(tests, final_only_joins_the_last_layers_states);
    tcase_add_test(tests, dropout_acts_between_layers_in_training);
    tcase_add_test(tests, evaluation_sees_new_weights);
    tcase_add_loop_test(tests, a_captured_step_learns_in_every_precision, 0, 3);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 3);
    tcase_add_test(tests, bad_settings_are_refused);
    tcase_add_test(tests, bad_inputs_are_named);
}
