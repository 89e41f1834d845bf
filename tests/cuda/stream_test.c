// The order of a GPU's work: uploads that do not wait, captured steps, and several threads.
#include "cuda/twin.h"
#include "support/modules.h"

#include <pthread.h>
#include <stdlib.h>

enum { COUNT = 64, SLOTS = 8 };

// A context with a cache that keeps its segments, as a capture needs, and some arrays of COUNT
// floats.
typedef struct {
    Context context;
    const Backend *backend;
    Block *block;
    Buffer slot[SLOTS];
} Bench;

static const Loop all = {1, COUNT, {COUNT}, {{1}, {1}, {1}}};

static void bench_open(Bench *bench) {
    ASSERT_OK(context_open(&bench->context, test_device()));
    bench->backend = bench->context.backend;
    bench->context.cache = block_cache_new(bench->backend, test_device(), 1 << 20);
    ASSERT_OK(
        scratch_allocate(&bench->context, sizeof(float[SLOTS][COUNT]), &bench->block, bench->slot));
    for (int i = 0; i < SLOTS; i++) {
        bench->slot[i].address = bench->slot[0].address + (size_t)i * sizeof(float[COUNT]);
        ASSERT_OK(
            bench->backend->fill(&bench->context, &all, REEL_FLOAT32, bench->slot[i], (Scalar){i}));
    }
}

static void bench_close(Bench *bench) {
    BlockCache *cache = bench->context.cache;
    context_close(&bench->context);
    block_free(bench->block);
    block_cache_free(cache);
}

typedef struct {
    float at[COUNT];
} Values;

static Values read_slot(Bench *bench, int slot) {
    Values values;
    ASSERT_OK(bench->backend->download(&bench->context, &values, bench->slot[slot], sizeof values));
    return values;
}

static reel_status add_into(Bench *bench, int to, int from) {
    return bench->backend->binary(&bench->context, &all, REEL_FLOAT32, BINARY_ADD, bench->slot[to],
                                  &(Pair){bench->slot[to], bench->slot[from]});
}

// More uploads than there are pinned buffers, each from an array that changes at once.
START_TEST(uploads_arrive_in_order_though_nothing_waits) {
    enum { UPLOADS = 200 };
    Bench bench;
    bench_open(&bench);
    for (int i = 1; i <= UPLOADS; i++) {
        const Values values = {{(float)i}};
        ASSERT_OK(bench.backend->upload(&bench.context, bench.slot[1], &values, sizeof values));
        ASSERT_OK(add_into(&bench, 0, 1));
    }
    ck_assert_float_eq(read_slot(&bench, 0).at[0], UPLOADS * (UPLOADS + 1) / 2.0F);
    bench_close(&bench);
}
END_TEST

START_TEST(a_large_upload_arrives_whole) {
    const size_t bytes = (9 << 20) + 3;
    uint8_t *sent = malloc(2 * bytes), *received = sent + bytes;
    ck_assert_ptr_nonnull(sent);
    for (size_t i = 0; i < bytes; i++) sent[i] = (uint8_t)(i % 251);
    const reel_tensor x =
        reel_tensor_from(sent, bytes, REEL_SHAPE((int64_t)bytes), REEL_UINT8, test_device());
    ASSERT_OK(reel_read(x, received, bytes));
    ck_assert_int_eq(memcmp(sent, received, bytes), 0);
    reel_tensor_free(x);
    free(sent);
}
END_TEST

// Own kernels, cuBLAS and cuDNN, and scratch that the cache has to reserve. It leaves its result in
// slot 4, and counts its runs in slot 0.
static void step(Bench *bench, uint64_t number) {
    Context *context = &bench->context;
    const Buffer *slot = bench->slot;
    const MatmulGeometry square = {1, 8, 8, 8, {0, 8, 1}, {0, 8, 1}};
    const ConvGeometry pixels = {2,         1,         8,         8,         1,
                                 {1, 2, 4}, {1, 2, 4}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
    Block *block;
    Buffer scratch;
    ASSERT_OK(scratch_allocate(context, (size_t)(number + 1) << 20, &block, &scratch));
    ASSERT_OK(bench->backend->random(context, REEL_FLOAT32, RANDOM_NORMAL, (RandomKey){1, number},
                                     0, COUNT, scratch));
    ASSERT_OK(bench->backend->dropout(context, &all, REEL_FLOAT32, (RandomKey){2, number}, 0.5,
                                      slot[2], scratch));
    ASSERT_OK(bench->backend->matmul(
        context, &(MatmulArguments){REEL_FLOAT32, square, slot[2], scratch, slot[3]}));
    ASSERT_OK(bench->backend->conv(
        context, &(ConvArguments){REEL_FLOAT32, pixels, slot[3], scratch, slot[4]}));
    ASSERT_OK(add_into(bench, 0, 1));
    block_free(block);
}

START_TEST(a_replay_is_the_step_with_its_random_numbers_moved_on) {
    Bench bench;
    Values expected[3];
    void *graph = NULL;
    bench_open(&bench);
    for (uint64_t i = 0; i < 3; i++) {
        step(&bench, 5 + i);
        expected[i] = read_slot(&bench, 4);
    }
    ck_assert_mem_ne(expected[0].at, expected[1].at, sizeof(Values));
    block_cache_trim(bench.context.cache);
    ASSERT_OK(bench.backend->capture_begin(&bench.context));
    step(&bench, 5);
    ASSERT_OK(bench.backend->capture_end(&bench.context, &graph));
    ck_assert_float_eq(read_slot(&bench, 0).at[0], 3);
    for (uint64_t i = 0; i < 3; i++) {
        ASSERT_OK(bench.backend->graph_launch(&bench.context, graph, i));
        const Values replayed = read_slot(&bench, 4);
        ck_assert_mem_eq(replayed.at, expected[i].at, sizeof(Values));
    }
    ck_assert_float_eq(read_slot(&bench, 0).at[0], 6);
    bench.backend->graph_free(test_device(), graph);
    bench_close(&bench);
}
END_TEST

START_TEST(a_capture_refuses_the_host_and_can_be_abandoned) {
    Bench bench, other;
    Values values = {{0}};
    bench_open(&bench);
    bench_open(&other);
    const Backend *backend = bench.backend;
    ASSERT_OK(backend->capture_begin(&bench.context));
    ASSERT_OK(add_into(&bench, 0, 1));
    ASSERT_FAILS(backend->download(&other.context, &values, other.slot[0], sizeof values),
                 REEL_ERROR_STATE, "read a tensor");
    ASSERT_FAILS(backend->upload(&bench.context, bench.slot[0], &values, sizeof values),
                 REEL_ERROR_STATE, "copy from the host");
    ASSERT_FAILS(backend->check_faults(&bench.context, true), REEL_ERROR_STATE, "wait");
    ASSERT_FAILS(backend->capture_begin(&other.context), REEL_ERROR_STATE, "another");
    ASSERT_OK(backend->capture_end(&bench.context, NULL));
    ck_assert_float_eq(read_slot(&bench, 0).at[0], 0);
    ASSERT_OK(backend->capture_begin(&bench.context));
    bench_close(&bench);
    ck_assert_float_eq(read_slot(&other, 1).at[0], 1);
    bench_close(&other);
}
END_TEST

typedef struct {
    reel_module model;
    reel_device device;
    float result;
} Evaluation;

static void *evaluate(void *argument) {
    Evaluation *job = argument;
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    job->result = NAN;
    for (int i = 0; i < 10; i++, reel_tape_reset(tape)) {
        const float pixels[18] = {1, 2, 3, 4, 5, (float)i};
        const reel_tensor x = reel_constant(tape, pixels, sizeof pixels, REEL_SHAPE(1, 2, 3, 3),
                                            REEL_FLOAT32, job->device);
        if (reel_read(reel_forward(tape, job->model, x), &job->result, sizeof job->result)) break;
    }
    reel_tape_free(tape);
    return NULL;
}

// The last thread has a copy of the model on the second GPU, if there is one.
START_TEST(threads_share_a_model_and_use_several_gpus) {
    const reel_module model =
        prepared(reel_chain(reel_conv_new(2, 4, &(reel_conv_config){.kernel = {2, 2}}),
                            reel_flatten_new(), reel_dense_new(16, 1, NULL)),
                 1);
    const reel_device second =
        reel_device_status(reel_cuda_device(1)) ? test_device() : reel_cuda_device(1);
    Evaluation alone = {model, test_device()},
               jobs[] = {alone, alone, {reel_module_clone(model), second}};
    pthread_t threads[REEL_COUNT(jobs)];
    ASSERT_OK(reel_module_to(jobs[2].model, second));
    evaluate(&alone);
    for (size_t i = 0; i < REEL_COUNT(jobs); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, evaluate, &jobs[i]), 0);
    for (size_t i = 0; i < REEL_COUNT(jobs); i++) {
        pthread_join(threads[i], NULL);
        ck_assert_float_eq_tol(jobs[i].result, alone.result, 1e-5F);
    }
    reel_module_free(jobs[2].model);
    reel_module_free(model);
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, uploads_arrive_in_order_though_nothing_waits);
    tcase_add_test(tests, a_large_upload_arrives_whole);
    tcase_add_test(tests, a_replay_is_the_step_with_its_random_numbers_moved_on);
    tcase_add_test(tests, a_capture_refuses_the_host_and_can_be_abandoned);
    tcase_add_test(tests, threads_share_a_model_and_use_several_gpus);
}
