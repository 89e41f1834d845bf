// Running modules, the user's above all.
#include "support/modules.h"
#include "support/shared_tape.h"

static reel_module user_module(reel_forward_fn forward, void *user) {
    return reel_module_new("User", &(reel_module_config){.forward = forward, .user = user});
}

static reel_status run_on_ones(reel_module module) {
    return reel_check(reel_forward(tape, module, ones(REEL_SHAPE(4, 3))));
}

static void assert_run_fails(reel_module module, reel_status status, const char *words) {
    ASSERT_FAILS(run_on_ones(module), status, words);
    ASSERT_FAILS(reel_tape_status(tape), status, words);
    ASSERT_OK(reel_tape_reset(tape));
    ASSERT_OK(reel_module_free(module));
}

START_TEST(a_failure_names_its_layer) {
    const reel_module inner = reel_chain(reel_flatten_new(), reel_dense_new(5, 2, NULL));
    const reel_module model =
        prepared(reel_chain(reel_flatten_new(), reel_named("head", inner)), 0);
    assert_run_fails(reel_module_share(model), REEL_ERROR_SHAPE, "model.head.1 (Dense): ");
    assert_run_fails(reel_named("critic", model), REEL_ERROR_SHAPE, "critic.head.1 (Dense): ");
    const reel_module blank = reel_dense_new(3, 2, NULL);
    ASSERT_OK(reel_module_to(blank, test_device()));
    assert_run_fails(blank, REEL_ERROR_STATE, "reel_module_init");
    assert_run_fails(reel_module_new("List", NULL), REEL_ERROR_STATE, "model (List): it has no");
}
END_TEST

START_TEST(bad_arguments_give_failed_outputs) {
    const reel_module layer = reel_flatten_new();
    reel_tensor both[] = {noise(tape, REEL_SHAPE(2, 2), 0), REEL_NONE};
    ASSERT_FAILS(reel_module_call(tape, layer, both, 2, both, 1), REEL_ERROR_ARGUMENT,
                 "it takes 1 input, but the call has 2");
    ASSERT_FAILS(reel_check(reel_forward(tape, layer, both[0])), REEL_ERROR_ARGUMENT, "takes 1");
    both[0] = noise(tape, REEL_SHAPE(2, 2), 0);
    ASSERT_FAILS(reel_module_call(tape, layer, both, 1, both, 2), REEL_ERROR_ARGUMENT, "gives 1");
    ASSERT_FAILS(reel_check(both[1]), REEL_ERROR_ARGUMENT, "gives 1");
    ASSERT_FAILS(reel_module_call(tape, layer, NULL, 1, both, 1), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_module_call(tape, layer, both, 1, NULL, 1), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_check(reel_forward((reel_tape){0}, layer, REEL_NONE)), REEL_ERROR_HANDLE,
                 "reel_forward: the tape");
    reel_module_free(layer);
    ASSERT_FAILS(run_on_ones(layer), REEL_ERROR_HANDLE, "reel_forward: the module has been freed");
}
END_TEST

static reel_status give_nothing(const reel_call *call) {
    return *(reel_status *)call->user;
}

static reel_status complain(const reel_call *call) {
    return reel_fail(REEL_ERROR_USER, "%zu input is too few", call->input_count);
}

static reel_status call_self(const reel_call *call) {
    call->outputs[0] = reel_forward(call->tape, call->self, call->inputs[0]);
    return REEL_OK;
}

START_TEST(a_callbacks_faults_are_reported) {
    assert_run_fails(reel_chain(user_module(complain, NULL)), REEL_ERROR_USER,
                     "model.0 (User): 1 input is too few");
    assert_run_fails(user_module(give_nothing, &(reel_status){REEL_OK}), REEL_ERROR_STATE,
                     "did not set output 0");
    assert_run_fails(user_module(give_nothing, &(reel_status){REEL_ERROR_IO}), REEL_ERROR_IO,
                     "REEL_ERROR_IO and no message");
    assert_run_fails(user_module(call_self, NULL), REEL_ERROR_STATE, "more than 128 deep");
}
END_TEST

static reel_status call_by_path(const reel_call *call) {
    call->outputs[0] =
        reel_forward(call->tape, reel_module_child(call->self, call->user), call->inputs[0]);
    return REEL_OK;
}

static reel_status call_other(const reel_call *call) {
    call->outputs[0] = reel_forward(call->tape, *(reel_module *)call->user, call->inputs[0]);
    return REEL_OK;
}

START_TEST(a_module_called_from_a_callback_is_named_by_its_path) {
    char path[] = "blocks.1";
    const reel_module model = user_module(call_by_path, path);
    reel_module_add_child(model, "blocks",
                          reel_chain(reel_flatten_new(), reel_dense_new(5, 2, NULL)));
    assert_run_fails(prepared(model, 0), REEL_ERROR_SHAPE, "model.blocks.1 (Dense): ");
    reel_module teacher = prepared(reel_named("teacher", reel_dense_new(5, 2, NULL)), 0);
    assert_run_fails(user_module(call_other, &teacher), REEL_ERROR_SHAPE, "model.teacher (Dense)");
    reel_module_free(teacher);
}
END_TEST

static reel_status reverse(const reel_call *call) {
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = call->inputs[call->input_count - 1 - i];
    return REEL_OK;
}

START_TEST(outputs_may_overlap_inputs) {
    const reel_module_config config = {reverse, .inputs = REEL_ANY_COUNT,
                                       .outputs = REEL_ANY_COUNT};
    const reel_module model = reel_chain(reel_module_new("Reverse", &config));
    reel_tensor tensors[11];
    for (int i = 0; i < 11; i++) tensors[i] = reel_full(tape, REEL_SCALAR, i, REEL_INT64, REEL_CPU);
    ASSERT_OK(reel_module_call(tape, model, tensors, 11, tensors, 11));
    for (int i = 0; i < 11; i++) ck_assert_double_eq(value_of(tensors[i]), 10 - i);
    reel_module_free(model);
}
END_TEST

static reel_status note_memory(const reel_call *call) {
    *(int64_t *)call->user = reel_memory_in_use(test_device());
    call->outputs[0] = call->inputs[0];
    return REEL_OK;
}

START_TEST(a_chain_holds_one_intermediate_at_a_time) {
    int64_t during = 0;
    const reel_activation negate = {REEL_NEG};
    const reel_module model =
        reel_chain(reel_activation_new(negate), reel_activation_new(negate),
                   reel_activation_new(negate), user_module(note_memory, &during));
    const reel_tensor x = noise(tape, REEL_SHAPE(1024), 0);
    const int64_t before = reel_memory_in_use(test_device());
    const reel_tensor y = reel_forward(tape, model, x);
    ck_assert_double_eq(largest_difference(y, reel_neg(tape, x)), 0);
    ck_assert_int_eq(during - before, 4096);
    reel_module_free(model);
}
END_TEST

// It renames, rearranges and frees the model that it is in, and releases its own input.
static reel_status tear_down(const reel_call *call) {
    const reel_module model = *(reel_module *)call->user;
    ASSERT_OK(reel_check(reel_named("renamed", model)));
    ASSERT_OK(reel_module_replace(model, "0", reel_flatten_new()));
    ASSERT_OK(reel_module_replace(model, "1", reel_flatten_new()));
    ASSERT_OK(reel_module_replace(model, "2", reel_activation_new((reel_activation){REEL_EXP})));
    ASSERT_OK(reel_module_add_child(model, "3", reel_activation_new((reel_activation){REEL_NEG})));
    ASSERT_OK(reel_module_free(model));
    call->outputs[0] =
        reel_mul(call->tape, call->inputs[0], reel_module_tensor(call->self, "zero"));
    return reel_release(call->tape, call->inputs[0]);
}

START_TEST(a_callback_may_tear_down_the_running_model) {
    reel_module model;
    const reel_module vandal = user_module(tear_down, &model);
    reel_module_add_parameter(vandal, "zero", REEL_SCALAR, NULL);
    model = reel_named("first", reel_chain(reel_dense_new(3, 1, NULL), vandal, reel_flatten_new()));
    const reel_tensor y = reel_forward(tape, prepared(model, 0), noise(tape, REEL_SHAPE(1, 3), 0));
    ck_assert_double_eq(value_of(y), -1);
    ASSERT_FAILS(reel_check(model), REEL_ERROR_HANDLE, "freed");
    ASSERT_OK(reel_backward(tape, y));
}
END_TEST

static reel_status reset_tape(const reel_call *call) {
    return reel_tape_reset(call->tape);
}

static reel_status free_tape(const reel_call *call) {
    call->outputs[0] = reel_neg(call->tape, call->inputs[0]);
    return reel_tape_free(call->tape);
}

START_TEST(a_callback_cannot_pull_the_tape_away) {
    assert_run_fails(reel_chain(reel_flatten_new(), user_module(reset_tape, NULL)),
                     REEL_ERROR_STATE, "cannot be reset");
    const reel_module model =
        reel_chain(reel_flatten_new(), user_module(free_tape, NULL), reel_flatten_new());
    ASSERT_FAILS(run_on_ones(model), REEL_ERROR_HANDLE, "the tape has been freed");
    reel_module_free(model);
    open_tape();
}
END_TEST

static reel_status evaluate_apart(const reel_call *call) {
    const reel_tape own = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = reel_keep(call->inputs[0]);
    const reel_tensor y = reel_keep(reel_forward(own, reel_module_child(call->self, "inner"), x));
    call->outputs[0] = reel_detach(call->tape, y);
    reel_tensor_free(x);
    reel_tensor_free(y);
    return reel_tape_free(own);
}

START_TEST(a_callback_may_run_a_child_on_a_tape_of_its_own) {
    const reel_module model = user_module(evaluate_apart, NULL);
    reel_module_add_child(model, "inner", reel_dropout_new(0.5));
    const reel_tensor x = noise(tape, REEL_SHAPE(64), 0);
    ck_assert_double_eq(largest_difference(reel_forward(tape, model, x), x), 0);
    reel_module_free(model);
}
END_TEST

static void count_release(void *count) {
    ++*(int *)count;
}

START_TEST(user_data_is_released_once) {
    int releases = 0;
    reel_module_config config = {.user = &releases, .release = count_release};
    const reel_module original = reel_module_new("Kept", &config);
    const reel_module clone = reel_module_clone(original);
    reel_module_free(original);
    ck_assert_int_eq(releases, 0);
    reel_module_free(clone);
    ck_assert_int_eq(releases, 1);
    ASSERT_FAILS(reel_check(reel_module_new(NULL, &config)), REEL_ERROR_ARGUMENT, "type");
    config.inputs = -2;
    ASSERT_FAILS(reel_check(reel_module_new("Odd", &config)), REEL_ERROR_ARGUMENT, "-2");
    ck_assert_int_eq(releases, 3);
}
END_TEST

START_TEST(dropout_is_keyed_by_path_and_not_by_call_order) {
    reel_module models[2];
    for (int i = 0; i < 2; i++)
        models[i] = reel_named(i ? "critic" : "generator",
                               reel_chain(reel_dropout_new(0.5), reel_dropout_new(0.5)));
    uint64_t hashes[2][2];
    for (int first = 0; first < 2; first++) {
        const reel_tape fresh = reel_tape_new(REEL_TRAIN, NULL);
        const reel_tensor x = reel_full(fresh, REEL_SHAPE(4000), 1, REEL_FLOAT32, test_device());
        for (int turn = 0; turn < 2; turn++) {
            const reel_tensor y = reel_forward(fresh, models[first ^ turn], x);
            // Two equal masks would keep a half, and give a mean of 2.
            ck_assert_double_eq_tol(value_of(reel_mean(fresh, y, REEL_ALL_AXES, false)), 1, 0.15);
            hashes[first][first ^ turn] = tensor_hash(y);
        }
        reel_tape_free(fresh);
    }
    ck_assert(hashes[0][0] == hashes[1][0] && hashes[0][1] == hashes[1][1]);
    ck_assert_uint_ne(hashes[0][0], hashes[0][1]);
    reel_module_free(models[0]);
    reel_module_free(models[1]);
}
END_TEST

START_TEST(statistics_stay_when_a_later_layer_fails) {
    const reel_module model =
        prepared(reel_chain(reel_batch_norm_new(3, NULL), reel_dense_new(5, 2, NULL)), 0);
    const uint64_t before = module_hash(model);
    assert_run_fails(reel_module_share(model), REEL_ERROR_SHAPE, "model.1 (Dense)");
    ck_assert_uint_eq(module_hash(model), before);
    ASSERT_OK(reel_module_replace(model, "1", reel_flatten_new()));
    ASSERT_OK(run_on_ones(model));
    ck_assert_double_eq(value_of(reel_module_tensor(model, "0.num_batches_tracked")), 1);
    reel_module_free(model);
}
END_TEST

START_TEST(frozen_parameters_get_no_gradient) {
    const reel_module model =
        prepared(reel_chain(reel_batch_norm_new(3, NULL), reel_dense_new(3, 2, NULL)), 0);
    ASSERT_OK(reel_module_freeze(model, NULL));
    ASSERT_OK(reel_module_unfreeze(model, "1"));
    ASSERT_OK(reel_module_freeze(model, "1.bias"));
    ASSERT_FAILS(reel_module_freeze(model, "0.running_var"), REEL_ERROR_ARGUMENT, "buffer");
    backward_through(tape, model, noise(tape, REEL_SHAPE(4, 3), 0));
    ck_assert(reel_is_none(reel_gradient(tape, reel_module_tensor(model, "0.weight"))));
    ck_assert(reel_is_none(reel_gradient(tape, reel_module_tensor(model, "1.bias"))));
    ASSERT_OK(reel_check(reel_gradient(tape, reel_module_tensor(model, "1.weight"))));
    ck_assert_double_eq(value_of(reel_module_tensor(model, "0.num_batches_tracked")), 1);
    reel_module_free(model);
}
END_TEST

static reel_status refuse_visit(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)path, (void)tensor, (void)role, (void)user;
    return REEL_ERROR_IO;
}

START_TEST(a_bare_status_does_not_borrow_an_old_message) {
    reel_fail(REEL_ERROR_IO, "something long ago");
    assert_run_fails(user_module(give_nothing, &(reel_status){REEL_ERROR_IO}), REEL_ERROR_IO,
                     "model (User): failed with REEL_ERROR_IO and no message");
    const reel_module layer = reel_dense_new(1, 1, NULL);
    ASSERT_FAILS(reel_module_visit(layer, refuse_visit, NULL), REEL_ERROR_IO,
                 "the visit to weight gave REEL_ERROR_IO");
    reel_module_free(layer);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_failure_names_its_layer);
    tcase_add_test(tests, bad_arguments_give_failed_outputs);
    tcase_add_test(tests, a_callbacks_faults_are_reported);
    tcase_add_test(tests, a_module_called_from_a_callback_is_named_by_its_path);
    tcase_add_test(tests, outputs_may_overlap_inputs);
    tcase_add_test(tests, a_chain_holds_one_intermediate_at_a_time);
    tcase_add_test(tests, a_callback_may_tear_down_the_running_model);
    tcase_add_test(tests, a_callback_cannot_pull_the_tape_away);
    tcase_add_test(tests, a_callback_may_run_a_child_on_a_tape_of_its_own);
    tcase_add_test(tests, user_data_is_released_once);
    tcase_add_test(tests, dropout_is_keyed_by_path_and_not_by_call_order);
    tcase_add_test(tests, statistics_stay_when_a_later_layer_fails);
    tcase_add_test(tests, frozen_parameters_get_no_gradient);
    tcase_add_test(tests, a_bare_status_does_not_borrow_an_old_message);
}
