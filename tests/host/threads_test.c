// The table of what threads may do at once, in docs/training.md. scripts/check-threads runs these
// under ThreadSanitizer.
#include "host/tour.h"
#include "support/modules.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 3 };

static pthread_t threads[THREADS];
static void (*job)(int number);

static void *do_job(void *number) {
    job(*(const int *)number);
    return NULL;
}

static void start(void (*function)(int number)) {
    static int numbers[THREADS] = {0, 1, 2};
    job = function;
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, do_job, &numbers[i]), 0);
}

static void join(void) {
    for (int i = 0; i < THREADS; i++) ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}

// Check's assertions take a lock even when they pass, which would hide races.
#define REQUIRE(condition) ((condition) ? (void)0 : (void)ck_abort_msg("not " #condition))

// Likewise, these order nothing.
#define PEEK(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)
#define BUMP(atomic) atomic_fetch_add_explicit(&(atomic), 1, memory_order_relaxed)

static reel_tape new_tape(reel_mode mode) {
    return reel_tape_new(mode, &(reel_tape_config){.threads = 1});
}

// ---- Separate objects

static const char *const folders[THREADS] = {"0", "1", "2"};

static void take_tour(int number) {
    tour(folders[number], NULL);
}

START_TEST(threads_train_save_and_load_separate_models) {
    tour_prepare();
    start(take_tour);
    join();
    tour("alone", NULL);
    for (int i = 0; i < THREADS; i++) assert_same_tours("alone", folders[i]);
}
END_TEST

static uint64_t trained[THREADS];

// Large enough for every kernel to share out its work.
static void train_on_a_pool(int number) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1 + number});
    const reel_module model = prepared(
        reel_chain(reel_conv_new(8, 16, &(reel_conv_config){.kernel = {3, 3}, .same = true}),
                   reel_batch_norm_new(16, &(reel_batch_norm_config){.activation = {REEL_RELU}}),
                   reel_dropout_new(0.5), reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}}),
                   reel_flatten_new(), reel_dense_new(16 * 8 * 8, 32, NULL)),
        1);
    const reel_optimizer adam = reel_adam_new(model, 0.01, NULL);
    backward_through(tape, model, noise(tape, REEL_SHAPE(12, 8, 16, 16), 1));
    ASSERT_OK(reel_optimizer_step(adam, tape));
    trained[number] = module_hash(model);
    reel_optimizer_free(adam);
    reel_module_free(model);
    reel_tape_free(tape);
}

START_TEST(each_may_have_a_pool) {
    start(train_on_a_pool);
    join();
    for (int i = 1; i < THREADS; i++) ck_assert_uint_eq(trained[i], trained[0]);
}
END_TEST

static void fail_again_and_again(int number) {
    char own[32];
    snprintf(own, sizeof own, "but is %d", 2 + number);
    for (int i = 0; i < 200; i++) {
        const reel_module failed = reel_dropout_new(2 + number);
        ASSERT_FAILS(reel_fail(REEL_ERROR_IO, "%2000s", own), REEL_ERROR_IO, own);
        // Other threads' failures may have pushed out its message, but cannot take its place.
        REQUIRE(reel_check(failed) == REEL_ERROR_ARGUMENT);
        REQUIRE(strstr(reel_last_error(), own) || strstr(reel_last_error(), "too many failures"));
    }
}

START_TEST(each_has_its_own_failures) {
    start(fail_again_and_again);
    join();
}
END_TEST

// ---- One model

enum { VERSIONS = 6 };

static _Atomic uint64_t live, answers[VERSIONS]; // a module's id, and what each version gives
static _Atomic int served;
static _Atomic bool closing;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static reel_tensor request;

static void open_service(void) {
    const reel_tape tape = new_tape(REEL_EVAL);
    request = reel_keep(noise(tape, REEL_SHAPE(2, 1, 6, 6), 1));
    reel_tape_free(tape);
    closing = false;
}

static void close_service(void) {
    ASSERT_OK(reel_tensor_free(request));
}

static void publish(reel_module model, int version) {
    const reel_tape tape = new_tape(REEL_EVAL);
    answers[version] = tensor_hash(reel_forward(tape, model, request));
    reel_tape_free(tape);
    pthread_mutex_lock(&lock);
    const reel_module old = {atomic_exchange(&live, model.id)};
    pthread_mutex_unlock(&lock);
    ASSERT_OK(reel_module_free(old));
}

static void assert_is_an_answer(reel_tensor y) {
    const uint64_t hash = tensor_hash(y);
    int version = 0;
    while (version < VERSIONS && PEEK(answers[version]) != hash) version++;
    REQUIRE(version < VERSIONS);
}

static void wait_for_requests(int count) {
    for (const int until = PEEK(served) + count; PEEK(served) < until;) sched_yield();
}

static void stop_serving(void) {
    closing = true;
    join();
    ASSERT_OK(reel_module_free((reel_module){atomic_exchange(&live, 0)}));
}

// As the manual shows it.
static reel_module borrow(void) {
    pthread_mutex_lock(&lock);
    const reel_module model = reel_module_share((reel_module){live});
    pthread_mutex_unlock(&lock);
    return model;
}

static void serve(int number) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1 + number});
    while (!PEEK(closing)) {
        const reel_module model = borrow();
        assert_is_an_answer(reel_forward(tape, model, request));
        ASSERT_OK(reel_module_free(model));
        ASSERT_OK(reel_tape_reset(tape));
        BUMP(served);
    }
    reel_tape_free(tape);
}

static reel_module retrained(reel_module model) {
    const reel_module clone = reel_module_clone(model);
    const reel_optimizer sgd = reel_sgd_new(clone, 0.1, NULL);
    const reel_tape tape = new_tape(REEL_TRAIN);
    ASSERT_OK(reel_weights_save("live.h5", model, NULL));
    backward_through(tape, clone, request);
    ASSERT_OK(reel_optimizer_step(sgd, tape));
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
    return clone;
}

START_TEST(a_retrained_clone_is_swapped_in_while_threads_evaluate) {
    publish(tour_model(1), 0);
    start(serve);
    for (int version = 1; version < VERSIONS; version++) {
        publish(retrained((reel_module){live}), version);
        ck_assert_uint_ne(answers[version], answers[version - 1]);
        wait_for_requests(THREADS);
    }
    stop_serving();
}
END_TEST

static void serve_without_a_claim(int number) {
    (void)number;
    const reel_tape tape = new_tape(REEL_EVAL);
    while (!PEEK(closing)) {
        const reel_tensor y = reel_forward(tape, (reel_module){live}, request);
        if (reel_check(y))
            ASSERT_FAILS(reel_check(y), REEL_ERROR_HANDLE,
                         "reel_forward: the module has been freed");
        else
            assert_is_an_answer(y);
        ASSERT_OK(reel_tape_reset(tape));
        BUMP(served);
    }
    reel_tape_free(tape);
}

START_TEST(a_model_may_be_freed_under_a_call) {
    publish(tour_model(1), 0);
    start(serve_without_a_claim);
    for (int i = 0; i < 30; i++) {
        publish(tour_model(1), 0);
        wait_for_requests(1);
    }
    stop_serving();
}
END_TEST

static void claim_and_let_go(int number) {
    (void)number;
    while (!PEEK(closing)) {
        const reel_module model = reel_module_share((reel_module){live});
        if (!reel_check(model)) REQUIRE(reel_module_parameter_count(model) == 0);
        ASSERT_OK(reel_module_free(model));
    }
}

START_TEST(a_share_that_races_with_the_free_is_whole_or_fails) {
    start(claim_and_let_go);
    for (int i = 0; i < 20000; i++)
        ASSERT_OK(reel_module_free((reel_module){atomic_exchange(&live, reel_identity_new().id)}));
    stop_serving();
}
END_TEST

// ---- Changing a model that is running

enum { CAST, LOAD, INIT, REPLACE, TIE, ADD_CHILD, ADD_BUFFER, NAME, CAST_TIED, CHANGES };

// None of these changes what the model gives. Most go through a part of it.
static reel_status change(int kind, reel_module model) {
    const reel_module part = reel_module_child(model, "1"), head = reel_module_child(part, "5");
    const reel_tensor spare = reel_module_tensor(model, "0.spare");
    static int names;
    char name[16];
    snprintf(name, sizeof name, "n%d", names++);
    const reel_dtype other = reel_tensor_dtype(spare) == REEL_FLOAT32 ? REEL_FLOAT64 : REEL_FLOAT32;
    switch (kind) {
    case CAST: return reel_module_cast(reel_module_child(model, "0"), other);
    case LOAD:
        return reel_weights_load("part.safetensors", part, &(reel_weights_config){.partial = true},
                                 NULL);
    case INIT: return reel_module_init_matching(part, "5.*", 1);
    case REPLACE: return reel_module_replace(part, "4", reel_dropout_new(0.5));
    case ADD_CHILD: return reel_module_add_child(head, name, reel_identity_new());
    case ADD_BUFFER: return reel_module_add_value(head, name, REEL_BUFFER, request);
    case NAME: {
        const reel_module named = reel_named(name, reel_module_share(model));
        reel_module_free(named);
        return reel_check(named);
    }
    default: {
        const reel_module twin = reel_module_clone(reel_module_child(model, "0"));
        reel_status status =
            kind == TIE ? reel_module_tie(model, "0.spare", reel_module_tensor(twin, "spare"))
                        : reel_module_tie(twin, "spare", spare);
        if (!status && kind == CAST_TIED) status = reel_module_cast(twin, other);
        reel_module_free(twin);
        return status;
    }
    }
}

static sem_t arrived, released;

// Reads its parameter, and passes its input on; after a wait, if it has user data.
static reel_status gate(const reel_call *call) {
    if (call->user) {
        sem_post(&arrived);
        sem_wait(&released);
    }
    *call->outputs = *call->inputs;
    return reel_check(reel_neg(call->tape, reel_module_tensor(call->self, "spare")));
}

static reel_module gated_model(bool waits) {
    const reel_module first =
        reel_module_new("Gate", &(reel_module_config){gate, waits ? &arrived : NULL});
    reel_module_add_parameter(first, "spare", REEL_SHAPE(3), NULL);
    ASSERT_OK(reel_module_init(first, 1));
    const reel_module part = tour_model(1);
    ASSERT_OK(reel_weights_save("part.safetensors", part, NULL));
    return reel_chain(first, part);
}

static void serve_once(int number) {
    (void)number;
    const reel_tape tape = new_tape(REEL_EVAL);
    ASSERT_OK(reel_check(reel_forward(tape, (reel_module){live}, request)));
    reel_tape_free(tape);
}

START_TEST(a_change_is_refused_while_another_thread_runs_the_model) {
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    const reel_module model = gated_model(true), clone = reel_module_clone(model);
    live = model.id;
    start(serve_once);
    for (int i = 0; i < THREADS; i++) sem_wait(&arrived);
    for (int kind = 0; kind < CHANGES; kind++) {
        ASSERT_FAILS(change(kind, model), REEL_ERROR_STATE, "another thread is using this model");
        ASSERT_OK(change(kind, clone));
    }
    for (int i = 0; i < THREADS; i++) sem_post(&released);
    join();
    for (int kind = 0; kind < CHANGES; kind++) ASSERT_OK(change(kind, model));
    live = 0;
    reel_module_free(clone);
    reel_module_free(model);
}
END_TEST

static void *try_a_cast(void *status) {
    *(reel_status *)status = reel_module_cast((reel_module){live}, REEL_FLOAT64);
    return NULL;
}

static reel_status cast_on_another_thread(void) {
    reel_status status = REEL_OK;
    REQUIRE(!pthread_create(threads, NULL, try_a_cast, &status) && !pthread_join(*threads, NULL));
    return status;
}

static reel_status cast_meanwhile(const reel_call *call) {
    *(int *)call->user += cast_on_another_thread() == REEL_ERROR_STATE;
    *call->outputs = reel_tanh(call->tape, reel_module_tensor(call->self, "weight"));
    return REEL_OK;
}

START_TEST(and_while_it_recomputes_the_model) {
    int refusals = 0;
    const reel_module model =
        reel_module_new("Busy", &(reel_module_config){cast_meanwhile, &refusals});
    reel_module_add_parameter(model, "weight", REEL_SCALAR, NULL);
    ASSERT_OK(reel_module_init(model, 1));
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    live = model.id;
    const reel_tape tape = new_tape(REEL_TRAIN);
    ASSERT_OK(reel_backward(tape, reel_forward(tape, model, request)));
    ck_assert_int_eq(refusals, 2);
    live = 0;
    reel_tape_free(tape);
    reel_module_free(model);
}
END_TEST

static reel_status visit_meanwhile(const char *name, reel_tensor tensor, reel_role role,
                                   void *refusals) {
    (void)name, (void)tensor, (void)role;
    *(int *)refusals += cast_on_another_thread() == REEL_ERROR_STATE;
    return REEL_OK;
}

START_TEST(and_while_it_visits_the_model) {
    int refusals = 0;
    const reel_module model = prepared(reel_dense_new(2, 2, NULL), 1);
    live = model.id;
    ASSERT_OK(reel_module_visit(model, visit_meanwhile, &refusals));
    ck_assert_int_eq(refusals, 2);
    ASSERT_OK(cast_on_another_thread());
    live = 0;
    reel_module_free(model);
}
END_TEST

static void *change_at_the_first_chance(void *written) {
    while (reel_module_init((reel_module){live}, 2)) sched_yield();
    REQUIRE(access(written, F_OK) == 0);
    return NULL;
}

static reel_status start_a_change(const reel_call *call) {
    char **written = call->user;
    if (*written) REQUIRE(!pthread_create(threads, NULL, change_at_the_first_chance, *written));
    *written = NULL;
    *call->outputs = *call->inputs;
    return REEL_OK;
}

START_TEST(and_until_an_export_is_written) {
    const char *written = _i ? "model.c" : "model.onnx";
    const reel_module model = reel_chain(
        tour_model(1), reel_module_new("Starter", &(reel_module_config){start_a_change, &written}));
    live = model.id;
    ASSERT_OK(_i ? reel_export_c(".", model, &request, 1, NULL, NULL)
                 : reel_onnx_export("model.onnx", model, &request, 1, NULL));
    ck_assert_int_eq(pthread_join(*threads, NULL), 0);
    live = 0;
    reel_module_free(model);
}
END_TEST

static _Atomic int requested;

// One request for each that is asked for, so that changes find gaps between them.
static void serve_on_request(int number) {
    const reel_tape tape = new_tape(REEL_EVAL);
    for (int next = number; !PEEK(closing); sched_yield()) {
        if (PEEK(requested) <= next) continue;
        assert_is_an_answer(reel_forward(tape, (reel_module){live}, request));
        ASSERT_OK(reel_tape_reset(tape));
        next += THREADS;
    }
    reel_tape_free(tape);
}

// Each of these walks the model and reads its tensors.
static void read_on_request(int number) {
    const reel_module model = {live};
    const reel_entry entry = reel_module_entry("model", model);
    for (int next = number; !PEEK(closing); sched_yield()) {
        if (PEEK(requested) <= next) continue;
        const reel_module clone = reel_module_clone(model);
        REQUIRE(reel_module_parameter_count(model) > 0 && !reel_check(clone));
        REQUIRE(!(number ? reel_weights_save("read.safetensors", model, NULL)
                         : reel_checkpoint_save("read.h5", &entry, 1)));
        reel_module_free(clone);
        next += THREADS;
    }
}

// These keep the model, or its weights, beyond one walk.
static void build_on_request(int number) {
    const reel_module model = {live}, part = reel_module_child(model, "1");
    for (int next = number; !PEEK(closing); sched_yield()) {
        if (PEEK(requested) <= next) continue;
        const reel_module chain = reel_chain(reel_module_share(model));
        const reel_module normed =
            reel_weight_norm_new(reel_module_share(reel_module_child(part, "5")));
        const reel_optimizer sgd = reel_sgd_new(model, 0.1, NULL);
        REQUIRE(!reel_check(chain) && !reel_check(normed) && !reel_check(sgd));
        if (number == 0) REQUIRE(!reel_onnx_export("read.onnx", part, &request, 1, NULL));
        if (number == 1) REQUIRE(!reel_export_c(".", part, &request, 1, NULL, NULL));
        reel_optimizer_free(sgd);
        reel_module_free(normed);
        reel_module_free(chain);
        next += THREADS;
    }
}

START_TEST(no_call_sees_half_a_change) {
    static void (*const calls[])(int) = {serve_on_request, read_on_request, build_on_request};
    const reel_module model = gated_model(false);
    publish(model, 0);
    requested = 0;
    start(calls[_i]);
    for (int i = 0; i < 4 * CHANGES; i++) {
        BUMP(requested);
        for (reel_status status; (status = change(i % CHANGES, model)); sched_yield())
            ASSERT_FAILS(status, REEL_ERROR_STATE, "another thread is using this model");
    }
    stop_serving();
}
END_TEST

enum { PAIRS = 2000 };

static reel_module pairs[PAIRS][2];
static reel_status added[PAIRS][2];

static void add_the_other(int number) {
    for (int i = 0; i < PAIRS && number < 2; i++) {
        const reel_module other = reel_module_share(pairs[i][!number]);
        for (BUMP(requested); PEEK(requested) < 2 * (i + 1);) sched_yield();
        added[i][number] = reel_module_add_child(pairs[i][number], "other", other);
    }
}

START_TEST(two_threads_cannot_put_two_modules_inside_each_other) {
    for (int i = 0; i < 2 * PAIRS; i++) pairs[i / 2][i % 2] = prepared(reel_identity_new(), 1);
    requested = 0;
    start(add_the_other);
    join();
    for (int i = 0; i < PAIRS; i++) {
        REQUIRE(added[i][0] || added[i][1]);
        reel_module_free(pairs[i][0]);
        reel_module_free(pairs[i][1]);
    }
}
END_TEST

// ---- One tape, and the other objects that are for one thread at a time

static reel_tape tape;
static reel_optimizer optimizer;
static reel_loader loader;
static reel_tensor result;
static _Atomic int refusals;

static void allow_refusal(reel_status status) {
    if (!status) return;
    ASSERT_FAILS(status, REEL_ERROR_STATE, "in use by another thread");
    BUMP(refusals);
}

static void share_a_tape(int number) {
    (void)number;
    const reel_tape own = new_tape(REEL_EVAL);
    for (int i = 0; i < 50 || PEEK(refusals) < 20; i++) {
        const reel_tensor y = reel_forward(tape, (reel_module){live}, request);
        allow_refusal(reel_check(y));
        if (!reel_check(y)) assert_is_an_answer(y);
        allow_refusal(reel_release(tape, y));
        assert_is_an_answer(result);
        allow_refusal(reel_optimizer_set_rate(optimizer, i));
        reel_batch batch;
        if (reel_loader_next(loader, own, &batch)) allow_refusal(reel_check(batch.input));
        reel_tape_reset(own);
    }
    reel_tape_free(own);
}

START_TEST(a_second_thread_on_one_tape_is_refused) {
    const reel_module model = tour_model(1);
    const reel_dataset dataset = reel_dataset_new(request, REEL_NONE, NULL);
    publish(model, 0);
    tape = new_tape(REEL_EVAL);
    optimizer = reel_sgd_new(model, 1, NULL);
    loader = reel_loader_new(dataset, 1, &(reel_loader_config){.threads = 1});
    result = reel_forward(tape, model, request);
    start(share_a_tape);
    stop_serving();
    ASSERT_OK(reel_tape_status(tape));
    reel_loader_free(loader);
    reel_dataset_free(dataset);
    reel_optimizer_free(optimizer);
    reel_tape_free(tape);
}
END_TEST

static void train_until_freed(int number) {
    if (number) return;
    for (reel_status status = REEL_OK; !status; BUMP(served)) {
        reel_batch batch;
        if (!reel_loader_next(loader, tape, &batch)) continue;
        const reel_tensor y = reel_forward(tape, (reel_module){live}, batch.input);
        status = reel_backward(tape, reel_mean(tape, y, REEL_ALL_AXES, false));
        if (!status) status = reel_optimizer_step(optimizer, tape);
        if (!status) status = reel_tape_reset(tape);
        if (status) ASSERT_FAILS(status, REEL_ERROR_HANDLE, "");
    }
}

START_TEST(any_handle_may_be_freed_under_a_training_loop) {
    for (int first = 0; first < 8; first++) {
        const reel_module model = tour_model(1);
        const reel_dataset dataset = reel_dataset_new(request, REEL_NONE, NULL);
        live = model.id;
        tape = new_tape(REEL_TRAIN);
        optimizer = reel_sgd_new(model, 0.01, NULL);
        loader = reel_loader_new(dataset, 1, &(reel_loader_config){.threads = 2});
        start(train_until_freed);
        ASSERT_OK(reel_dataset_free(dataset));
        wait_for_requests(2);
        for (int i = first; i < first + 4; i++) {
            ASSERT_OK(i % 4 == 0   ? reel_tape_free(tape)
                      : i % 4 == 1 ? reel_module_free(model)
                      : i % 4 == 2 ? reel_optimizer_free(optimizer)
                                   : reel_loader_free(loader));
            if (i == first) join();
        }
    }
    live = 0;
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_service, close_service);
    tcase_add_test(tests, threads_train_save_and_load_separate_models);
    tcase_add_test(tests, each_may_have_a_pool);
    tcase_add_test(tests, each_has_its_own_failures);
    tcase_add_test(tests, a_retrained_clone_is_swapped_in_while_threads_evaluate);
    tcase_add_test(tests, a_model_may_be_freed_under_a_call);
    tcase_add_test(tests, a_share_that_races_with_the_free_is_whole_or_fails);
    tcase_add_test(tests, a_change_is_refused_while_another_thread_runs_the_model);
    tcase_add_test(tests, and_while_it_recomputes_the_model);
    tcase_add_test(tests, and_while_it_visits_the_model);
    tcase_add_loop_test(tests, and_until_an_export_is_written, 0, 2);
    tcase_add_loop_test(tests, no_call_sees_half_a_change, 0, 3);
    tcase_add_test(tests, two_threads_cannot_put_two_modules_inside_each_other);
    tcase_add_test(tests, a_second_thread_on_one_tape_is_refused);
    tcase_add_test(tests, any_handle_may_be_freed_under_a_training_loop);
}
