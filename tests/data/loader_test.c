#include "support/files.h"
#include "support/sweep.h"

#include <math.h>
#include <string.h>

enum { MOST = 64 };

static reel_tape tape;

static void setup(void) {
    scratch_enter();
    tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
}

static void teardown(void) {
    reel_tape_free(tape);
    scratch_leave();
}

// Sample i has the input [i, -i] and the target i.
static reel_loader numbered(int64_t samples, int64_t batch_size, reel_loader_config config) {
    float inputs[MOST][2];
    int64_t targets[MOST];
    for (int i = 0; i < MOST; i++) {
        targets[i] = i;
        inputs[i][0] = (float)i;
        inputs[i][1] = (float)-i;
    }
    const size_t bytes = 8 * (size_t)samples;
    const reel_tensor x =
        reel_tensor_from(inputs, bytes, REEL_SHAPE(samples, 2), REEL_FLOAT32, REEL_CPU);
    const reel_tensor y =
        reel_tensor_from(targets, bytes, REEL_SHAPE(samples), REEL_INT64, REEL_CPU);
    const reel_dataset dataset = reel_dataset_new(x, y, NULL);
    config.device = test_device();
    const reel_loader loader = reel_loader_new(dataset, batch_size, &config);
    reel_tensor_free(x);
    reel_tensor_free(y);
    reel_dataset_free(dataset);
    return loader;
}

typedef struct {
    int64_t count, sample[MOST];
} Order;

// The samples in what is left of the epoch.
static Order finish_epoch(reel_loader loader) {
    Order order = {0};
    int64_t index = reel_loader_position(loader);
    for (reel_batch batch; reel_loader_next(loader, tape, &batch); index++) {
        float inputs[MOST][2];
        ASSERT_OK(reel_read(batch.input, inputs, 8 * (size_t)batch.size));
        ASSERT_OK(reel_read(batch.target, order.sample + order.count, 8 * (size_t)batch.size));
        for (int i = 0; i < batch.size; i++, order.count++)
            ck_assert(inputs[i][0] == (float)order.sample[order.count] &&
                      inputs[i][1] == -inputs[i][0]);
        ck_assert(batch.index == index && reel_tensor_size(batch.input, 0) == batch.size);
        ck_assert_int_eq(reel_tensor_device(batch.input), test_device());
        reel_tape_reset(tape);
        ASSERT_FAILS(reel_check(batch.input), REEL_ERROR_HANDLE, "stale");
    }
    ck_assert_int_eq(index, reel_loader_batches(loader));
    return order;
}

static bool same(Order a, Order b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

START_TEST(an_epoch_gives_each_sample_once) {
    Draws draws = {.key = 1};
    for (int round = 0; round < 60; round++) {
        const int64_t samples = round < 4 ? 0 : draw_between(&draws, 1, MOST);
        const int64_t size = round % 7 == 6 ? INT64_MAX : draw_between(&draws, 1, 20);
        const reel_loader_config config = {.shuffle = round & 1, .drop_last = round & 2};
        const reel_loader loader = numbered(samples, size, config);
        for (int epoch = 0; epoch < 2; epoch++) {
            ck_assert_int_eq(reel_loader_epoch(loader), epoch);
            const Order order = finish_epoch(loader);
            ck_assert_int_eq(order.count, config.drop_last ? samples / size * size : samples);
            bool seen[MOST] = {0};
            for (int i = 0; i < order.count; i++) {
                ck_assert(!seen[order.sample[i]] && (config.shuffle || order.sample[i] == i));
                seen[order.sample[i]] = true;
            }
        }
        reel_loader_free(loader);
    }
}
END_TEST

START_TEST(the_order_depends_on_seed_and_epoch_alone) {
    const reel_loader a = numbered(10, 3, (reel_loader_config){.seed = 7, .shuffle = true});
    const reel_loader b = numbered(10, 4, (reel_loader_config){.seed = 7, .shuffle = true});
    const reel_loader c = numbered(10, 3, (reel_loader_config){.seed = 8, .shuffle = true});
    const Order first = finish_epoch(a), second = finish_epoch(a), other = finish_epoch(c);
    // A checkpoint resumes within this order, so no release may change it.
    ck_assert(same(first, (Order){10, {3, 9, 6, 5, 7, 8, 2, 4, 0, 1}}));
    ck_assert(!same(first, second) && !same(first, other) && !same(second, other));
    ASSERT_OK(reel_loader_seek(b, 1));
    ck_assert(same(finish_epoch(b), second));
    ASSERT_OK(reel_loader_seek(b, 0));
    ck_assert(same(finish_epoch(b), first));
    reel_loader_free(a);
    reel_loader_free(b);
    reel_loader_free(c);
}
END_TEST

START_TEST(every_order_is_equally_likely) {
    enum { EACH = 200 };
    const reel_loader loader = numbered(3, 3, (reel_loader_config){.shuffle = true});
    int counts[3][3] = {0};
    for (int epoch = 0; epoch < 6 * EACH; epoch++) {
        const Order order = finish_epoch(loader);
        counts[order.sample[0]][order.sample[1]]++;
    }
    double chi_square = 0;
    for (int first = 0; first < 3; first++) {
        for (int gap = 1; gap < 3; gap++)
            chi_square += pow(counts[first][(first + gap) % 3] - EACH, 2) / EACH;
    }
    ck_assert_double_lt(chi_square, 20.5); // the 0.999 quantile for 5 degrees of freedom
    reel_loader_free(loader);
}
END_TEST

// After 3 batches the epoch is used up, but its end has not been reported.
START_TEST(a_loaded_loader_goes_on_where_the_saved_one_was) {
    const reel_loader saved =
        numbered(10, 4, (reel_loader_config){.seed = UINT64_MAX, .shuffle = true});
    const reel_loader loaded = numbered(10, 4, (reel_loader_config){.shuffle = true});
    reel_batch batch;
    ck_assert(reel_loader_next(loaded, tape, &batch));
    for (int i = 0; i < _i; i++) reel_loader_next(saved, tape, &batch);
    const reel_entry entries[] = {reel_loader_entry("data", saved),
                                  reel_loader_entry("data", loaded)};
    ASSERT_OK(reel_checkpoint_save("run.h5", &entries[0], 1));
    ASSERT_OK(reel_checkpoint_load("run.h5", &entries[1], 1, NULL));
    ck_assert(reel_loader_epoch(loaded) == _i / 4 && reel_loader_position(loaded) == _i % 4);
    for (int epoch = 0; epoch < 2; epoch++)
        ck_assert(same(finish_epoch(saved), finish_epoch(loaded)));
    reel_loader_free(saved);
    reel_loader_free(loaded);
}
END_TEST

START_TEST(a_position_among_other_batches_is_refused) {
    const reel_loader saved = numbered(10, 2, (reel_loader_config){.shuffle = true});
    const reel_loader other = numbered(9, 4, (reel_loader_config){.drop_last = true});
    reel_batch batch;
    for (int i = 0; i < 3; i++) reel_loader_next(saved, tape, &batch);
    const reel_entry entries[] = {reel_loader_entry("data", saved),
                                  reel_loader_entry("data", other),
                                  reel_loader_entry("again", other)};
    ASSERT_OK(reel_checkpoint_save("run.h5", &entries[0], 1));
    ASSERT_FAILS(reel_checkpoint_load("run.h5", &entries[1], 1, NULL), REEL_ERROR_MISMATCH,
                 "\n  mismatched: data/samples is 10 in the file, but 9 here"
                 "\n  mismatched: data/batch_size is 2 in the file, but 4 here"
                 "\n  mismatched: data/shuffle is 1 in the file, but 0 here"
                 "\n  mismatched: data/drop_last is 0 in the file, but 1 here"
                 "\n  mismatched: data/position is 3 in the file, but must be from 0 to 2");
    ASSERT_FAILS(reel_checkpoint_save("run.h5", &entries[1], 2), REEL_ERROR_ARGUMENT,
                 "\"data\" and \"again\" are the same loader");
    ck_assert_int_eq(reel_loader_position(other), 0);
    reel_loader_free(saved);
    reel_loader_free(other);
}
END_TEST

START_TEST(a_failure_arrives_as_a_batch_and_moves_nothing) {
    const reel_loader loader = numbered(10, 4, (reel_loader_config){.shuffle = true});
    reel_batch batch;
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const bool given = reel_loader_next(loader, tape, &batch);
        const bool failed = sweep_failed(&sweep, reel_check(batch.input));
        ck_assert(given && reel_loader_position(loader) == !failed);
        if (!failed) break;
        ASSERT_FAILS(reel_check(batch.input), REEL_ERROR_MEMORY, "reel_loader_next");
        ASSERT_FAILS(reel_check(batch.target), REEL_ERROR_MEMORY, "reel_loader_next");
        ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_MEMORY, "reel_loader_next");
        reel_tape_reset(tape);
    }
    ck_assert(reel_loader_next(loader, (reel_tape){0}, &batch));
    ASSERT_FAILS(reel_check(batch.input), REEL_ERROR_HANDLE, "the tape is none");
    ck_assert(!reel_loader_next(loader, tape, NULL));
    ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_ARGUMENT, "the batch is NULL");
    ASSERT_FAILS(reel_loader_seek(loader, -1), REEL_ERROR_ARGUMENT, "the epoch is -1");
    ck_assert(reel_loader_epoch(loader) == 0 && reel_loader_position(loader) == 1);
    reel_loader_free(loader);
    ck_assert_int_eq(reel_loader_batches(loader), -1);

    ck_assert(reel_loader_next(numbered(10, 0, (reel_loader_config){0}), tape, &batch));
    ASSERT_FAILS(reel_check(batch.input), REEL_ERROR_ARGUMENT,
                 "reel_loader_new: the batch size is 0");
    ASSERT_FAILS(reel_check(numbered(10, 1, (reel_loader_config){.reserved = {1}})),
                 REEL_ERROR_ARGUMENT, "reserved");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_test(tests, an_epoch_gives_each_sample_once);
    tcase_add_test(tests, the_order_depends_on_seed_and_epoch_alone);
    tcase_add_test(tests, every_order_is_equally_likely);
    tcase_add_loop_test(tests, a_loaded_loader_goes_on_where_the_saved_one_was, 0, 6);
    tcase_add_test(tests, a_position_among_other_batches_is_refused);
    tcase_add_test(tests, a_failure_arrives_as_a_batch_and_moves_nothing);
}
