// Whole programs, as a user would write them.
#include "support/modules.h"

#include <math.h>
#include <pthread.h>

static reel_tensor normal(reel_tape tape, const char *name, reel_shape shape) {
    return reel_random_normal(tape, name, shape, REEL_FLOAT32, test_device());
}

static double mean_of(reel_tape tape, reel_tensor x) {
    return value_of(reel_mean(tape, x, REEL_ALL_AXES, false));
}

// ---- A GAN

static reel_module perceptron(const char *name, int64_t inputs, uint64_t seed) {
    const reel_dense_config leaky = {.activation = {REEL_LEAKY_RELU, 0.2}};
    return prepared(reel_named(name, reel_chain(reel_dense_new(inputs, 16, &leaky),
                                                reel_dense_new(16, 1, NULL))),
                    seed);
}

static reel_tensor verdict_loss(reel_tape tape, reel_module critic, reel_tensor x, double truth) {
    const reel_tensor logits = reel_forward(tape, critic, x);
    return reel_bce_with_logits(tape, logits, reel_full_like(tape, logits, truth), NULL);
}

START_TEST(a_gan_finds_the_real_mean) {
    const reel_module generator = perceptron("generator", 2, 1),
                      critic = perceptron("critic", 1, 2);
    reel_adam_config config = reel_adam_defaults();
    config.beta1 = 0.5;
    const reel_optimizer generator_adam = reel_adam_new(generator, 2e-3, &config);
    const reel_optimizer critic_adam = reel_adam_new(critic, 1e-2, &config);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    double late_mean = 0;
    for (int step = 0; step < 600; step++) {
        const reel_tensor real = reel_add_scalar(tape, normal(tape, "real", REEL_SHAPE(64, 1)), 3);
        const reel_tensor fake =
            reel_forward(tape, generator, normal(tape, "z", REEL_SHAPE(64, 2)));
        ASSERT_OK(
            reel_backward(tape, reel_add(tape, verdict_loss(tape, critic, real, 1),
                                         verdict_loss(tape, critic, reel_detach(tape, fake), 0))));
        ASSERT_FAILS(reel_optimizer_step(generator_adam, tape), REEL_ERROR_STATE, "no gradient");
        ASSERT_OK(reel_optimizer_step(critic_adam, tape));

        const reel_tensor critic_bias = reel_module_tensor(critic, "1.bias");
        const double gradient = value_of(reel_gradient(tape, critic_bias));
        ASSERT_OK(reel_backward_with(tape, verdict_loss(tape, critic, fake, 1),
                                     &(reel_backward_config){.only = generator}));
        ASSERT_OK(reel_optimizer_step(generator_adam, tape));
        ck_assert_double_eq(value_of(reel_gradient(tape, critic_bias)), gradient);
        if (step >= 500) late_mean += mean_of(tape, fake) / 100;
        ASSERT_OK(reel_tape_reset(tape));
    }
    ck_assert_double_eq_tol(late_mean, 3, 0.3);
    reel_tape_free(tape);
    reel_optimizer_free(generator_adam);
    reel_optimizer_free(critic_adam);
    reel_module_free(generator);
    reel_module_free(critic);
}
END_TEST

// ---- An LSTM

enum { HIDDEN = 12, STREAMS = 32, WINDOW = 4 };

// From (x, h, c) to (y, h, c).
static reel_status lstm_forward(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor gates =
        reel_forward(t, reel_module_child(call->self, "gates"), reel_concat(t, call->inputs, 2, 1));
    reel_tensor gate[4];
    for (int i = 0; i < 4; i++) gate[i] = reel_slice(t, gates, 1, i * HIDDEN, (i + 1) * HIDDEN, 1);
    const reel_tensor c = reel_add(t, reel_mul(t, reel_sigmoid(t, gate[1]), call->inputs[2]),
                                   reel_mul(t, reel_sigmoid(t, gate[0]), reel_tanh(t, gate[2])));
    const reel_tensor h = reel_mul(t, reel_sigmoid(t, gate[3]), reel_tanh(t, c));
    call->outputs[0] = reel_forward(t, reel_module_child(call->self, "head"), h);
    call->outputs[1] = h;
    call->outputs[2] = c;
    return REEL_OK;
}

static reel_module lstm_new(void) {
    const reel_module cell = reel_module_new(
        "LSTM", &(reel_module_config){.forward = lstm_forward, .inputs = 3, .outputs = 3});
    reel_module_add_child(cell, "gates", reel_dense_new(1 + HIDDEN, 4 * HIDDEN, NULL));
    reel_module_add_child(cell, "head", reel_dense_new(HIDDEN, 1, NULL));
    return cell;
}

// It must repeat the input before. At a window's start, only the carried state has that.
START_TEST(an_lstm_carries_its_state_across_steps) {
    const reel_module cell = prepared(lstm_new(), 0);
    const reel_optimizer adam = reel_adam_new(cell, 0.02, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    reel_tensor carried[3]; // the latest input, h and c
    for (int i = 0; i < 3; i++)
        carried[i] =
            reel_tensor_new(REEL_SHAPE(STREAMS, i ? HIDDEN : 1), REEL_FLOAT32, test_device());
    double first_loss = INFINITY;
    for (int step = 0; step < 150; step++) {
        reel_tensor state[] = {carried[0], carried[1], carried[2]};
        reel_tensor total = reel_full(tape, REEL_SCALAR, 0, REEL_FLOAT32, test_device());
        for (int time = 0; time < WINDOW; time++) {
            const reel_tensor before = state[0], x = normal(tape, "x", REEL_SHAPE(STREAMS, 1));
            state[0] = x;
            ASSERT_OK(reel_module_call(tape, cell, state, 3, state, 3));
            const reel_tensor loss = reel_mse(tape, state[0], before, NULL);
            if (time == 0) first_loss = value_of(loss);
            total = reel_add(tape, total, loss);
            state[0] = x;
        }
        ASSERT_OK(reel_backward(tape, total));
        reel_clip_gradient_norm(tape, cell, 1);
        ASSERT_OK(reel_optimizer_step(adam, tape));
        for (int i = 0; i < 3; i++) {
            reel_tensor_free(carried[i]);
            carried[i] = reel_keep(state[i]);
        }
        ASSERT_OK(reel_tape_reset(tape));
    }
    ck_assert_double_lt(first_loss, 0.1); // without the state, about 1
    for (int i = 0; i < 3; i++) reel_tensor_free(carried[i]);
    reel_tape_free(tape);
    reel_optimizer_free(adam);
    reel_module_free(cell);
}
END_TEST

// ---- A convolutional network

static reel_module convnet(void) {
    const reel_conv_config same = {.kernel = {3, 3}, .same = true};
    const reel_batch_norm_config relu = {.activation = {REEL_RELU}};
    return prepared(reel_chain(reel_conv_new(3, 16, &same), reel_batch_norm_new(16, &relu),
                               reel_skip_new(reel_conv_new(16, 16, &same), NULL),
                               reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}}),
                               reel_conv_transpose_new(16, 8, &same), reel_flatten_new(),
                               reel_dropout_new(0.2), reel_dense_new(8 * 8 * 8, 5, NULL)),
                    7);
}

static void train(reel_module model, int32_t threads, int steps) {
    const reel_optimizer adamw = reel_adamw_new(model, 1e-2, NULL);
    const reel_schedule schedule = reel_one_cycle_schedule_new(adamw, steps, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){3, threads});
    for (int step = 0; step < steps; step++) {
        const reel_tensor logits =
            reel_forward(tape, model, normal(tape, "x", REEL_SHAPE(37, 3, 16, 16)));
        const reel_tensor labels =
            reel_random_integers(tape, "y", REEL_SHAPE(37), 5, test_device());
        ASSERT_OK(reel_backward(tape, reel_cross_entropy(tape, logits, labels, NULL)));
        reel_clip_gradient_norm(tape, model, 1);
        ASSERT_OK(reel_optimizer_step(adamw, tape));
        ASSERT_OK(reel_schedule_step(schedule));
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_tape_free(tape);
    reel_schedule_free(schedule);
    reel_optimizer_free(adamw);
}

START_TEST(a_run_is_the_same_at_any_thread_count) {
    const int32_t threads[] = {1, 2, 5};
    uint64_t hashes[3];
    for (int i = 0; i < 3; i++) {
        const reel_module model = convnet();
        const uint64_t start = module_hash(model);
        train(model, threads[i], 5);
        hashes[i] = module_hash(model);
        ck_assert_uint_ne(hashes[i], start);
        ck_assert_uint_eq(hashes[i], hashes[0]);
        reel_module_free(model);
    }
}
END_TEST

static uint64_t evaluate(reel_module model) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    const uint64_t hash =
        tensor_hash(reel_forward(tape, model, noise(tape, REEL_SHAPE(2, 3, 16, 16), 0)));
    reel_tape_free(tape);
    return hash;
}

typedef struct {
    reel_module model;
    uint64_t expected;
    int wrong;
} Server;

static void *serve(void *job) {
    Server *server = job;
    for (int request = 0; request < 50; request++)
        server->wrong += evaluate(server->model) != server->expected;
    return NULL;
}

START_TEST(threads_evaluate_one_model_while_its_clone_trains) {
    const reel_module model = convnet();
    const uint64_t expected = evaluate(model);
    Server servers[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        servers[i] = (Server){model, expected};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, serve, &servers[i]), 0);
    }
    const reel_module clone = reel_module_clone(model);
    train(clone, 2, 4);
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(servers[i].wrong, 0);
    }
    ck_assert_uint_ne(evaluate(clone), expected);
    reel_module_free(clone);
    reel_module_free(model);
}
END_TEST

START_TEST(backward_works_after_the_input_and_the_model_are_freed) {
    uint64_t hashes[2];
    for (int free_early = 0; free_early < 2; free_early++) {
        const reel_module model = convnet();
        const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
        const reel_tensor drawn = noise(tape, REEL_SHAPE(2, 3, 16, 16), 0), x = reel_keep(drawn);
        ASSERT_OK(reel_release(tape, drawn));
        const reel_tensor gain = reel_full(tape, REEL_SCALAR, 2, REEL_FLOAT32, test_device());
        ASSERT_OK(reel_watch(tape, gain));
        const reel_tensor y = reel_forward(tape, model, reel_mul(tape, x, gain));
        if (free_early) {
            ASSERT_OK(reel_tensor_free(x));
            ASSERT_OK(reel_module_free(model));
        }
        ASSERT_OK(reel_backward(tape, reel_sum(tape, y, REEL_ALL_AXES, false)));
        hashes[free_early] = tensor_hash(reel_gradient(tape, gain));
        if (!free_early) {
            reel_tensor_free(x);
            reel_module_free(model);
        }
        reel_tape_free(tape);
    }
    ck_assert_uint_eq(hashes[0], hashes[1]);
}
END_TEST

// ---- Sharing

// Both models are y = w * w * x, so the loss is w^4 for x = 1.
START_TEST(shared_and_tied_weights_sum_their_gradients_and_step_once) {
    const reel_dense_config plain = {.no_bias = true};
    const reel_module first = reel_dense_new(1, 1, &plain);
    const reel_module model =
        reel_chain(first, _i ? reel_module_share(first) : reel_dense_new(1, 1, &plain));
    const reel_tensor w = reel_module_tensor(first, "weight");
    if (!_i) ASSERT_OK(reel_module_tie(model, "1.weight", w));
    ASSERT_OK(reel_module_to(model, test_device()));
    ASSERT_OK(reel_write(w, &(float){2}, sizeof(float)));
    const reel_optimizer sgd = reel_sgd_new(model, 0.25, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    backward_through(tape, model, reel_full_like(tape, w, 1));
    ASSERT_OK(reel_optimizer_step(sgd, tape));
    ck_assert_double_eq(value_of(w), 2 - 0.25 * 32);
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_test(tests, a_gan_finds_the_real_mean);
    tcase_add_test(tests, an_lstm_carries_its_state_across_steps);
    tcase_add_test(tests, a_run_is_the_same_at_any_thread_count);
    tcase_add_test(tests, threads_evaluate_one_model_while_its_clone_trains);
    tcase_add_test(tests, backward_works_after_the_input_and_the_model_are_freed);
    tcase_add_loop_test(tests, shared_and_tied_weights_sum_their_gradients_and_step_once, 0, 2);
}
