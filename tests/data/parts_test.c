// Subsets, splits, windows and streams.
#include "core/memory.h"
#include "data/dataset.h"
#include "support/batches.h"
#include "support/sweep.h"
#include "support/values.h"

#include <math.h>

static void assert_numbers(const double *got, int64_t count, const double *wanted, size_t length) {
    ck_assert_int_eq(count, (int64_t)length);
    for (size_t i = 0; i < length; i++) ck_assert_double_eq(got[i], wanted[i]);
}
#define ASSERT_INPUTS(epoch, ...)                                                                  \
    assert_numbers((epoch).inputs, (epoch).input_count, NUMBERS(__VA_ARGS__))
#define ASSERT_TARGETS(epoch, ...)                                                                 \
    assert_numbers((epoch).targets, (epoch).target_count, NUMBERS(__VA_ARGS__))

static Epoch consume(reel_dataset dataset) {
    const Epoch epoch = read_dataset(dataset);
    reel_dataset_free(dataset);
    return epoch;
}

START_TEST(parts_outlive_their_source_and_keep_its_classes) {
    const reel_dataset all = counting_dataset(6, (int64_t[]){0, 1, 0, 1, 0, 7});
    const reel_dataset middle = reel_dataset_range(all, 1, 4);
    const reel_dataset picked = reel_dataset_subset(middle, (int64_t[]){3, 0, 3}, 3);
    ASSERT_FAILS(reel_check(reel_dataset_subset(middle, (int64_t[]){0, 4}, 2)), REEL_ERROR_ARGUMENT,
                 "reel_dataset_subset: index 1 is 4, but the data set has 4 samples");
    ASSERT_FAILS(reel_check(reel_dataset_subset(middle, NULL, 2)), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_check(reel_dataset_range(all, 3, INT64_MAX)), REEL_ERROR_ARGUMENT, "within");
    reel_dataset_free(all);
    reel_dataset_free(middle);
    ck_assert_int_eq(reel_dataset_classes(picked), 8);
    ck_assert_str_eq(reel_dataset_class_name(picked, 1), "");
    const Epoch epoch = consume(picked);
    ASSERT_INPUTS(epoch, 4, 1, 4);
    ASSERT_TARGETS(epoch, 0, 1, 0);
    free_epoch(epoch);
}
END_TEST

START_TEST(parts_share_names_and_notes_and_nest_only_so_deep) {
    reel_dataset part = counting_dataset(2, (int64_t[]){0, 0});
    Dataset *inside = dataset_acquire(part);
    inside->classes = 1;
    inside->class_names = ALLOCATE(char *, 1);
    inside->class_names[0] = memory_copy_text("cat");
    inside->note = memory_copy_text("skipped a file");
    object_release(inside);
    while (!reel_check(part)) {
        ck_assert_str_eq(reel_dataset_class_name(part, 0), "cat");
        ck_assert_str_eq(reel_dataset_note(part), "skipped a file");
        ck_assert_ptr_null(reel_dataset_class_name(part, 1));
        const reel_dataset next = reel_dataset_range(part, 0, 2);
        reel_dataset_free(part);
        part = next;
    }
    ASSERT_FAILS(reel_check(part), REEL_ERROR_ARGUMENT, "only 64 deep");
}
END_TEST

START_TEST(a_split_divides_every_class) {
    enum { MOST = 200, CLASSES = 9 };
    Draws draws = {.key = 2};
    for (uint64_t round = 0; round < 40; round++) {
        const int64_t size = draw_between(&draws, CLASSES + 1, MOST);
        const double share = (double)draw_between(&draws, 1, 99) / 100;
        int64_t labels[MOST], counts[2][CLASSES] = {0}, seen[MOST] = {0};
        for (int i = 0; i < size; i++)
            labels[i] = draw_between(&draws, 0, draw_between(&draws, 0, CLASSES - 1));
        reel_dataset all = counting_dataset(size, labels), parts[2];
        ASSERT_OK(reel_dataset_split(all, share, round, &parts[0], &parts[1]));
        for (int part = 0; part < 2; part++) {
            const Epoch epoch = consume(parts[part]);
            for (int i = 0; i < epoch.input_count; i++) {
                const int index = (int)epoch.inputs[i];
                ck_assert(!seen[index]++ && epoch.targets[i] == (double)labels[index]);
                counts[part][labels[index]]++;
            }
            free_epoch(epoch);
        }
        for (int i = 0; i < size; i++) ck_assert(seen[i]);
        for (int label = 0; label < CLASSES; label++) {
            const int64_t held = counts[1][label], total = counts[0][label] + held;
            ck_assert(total < 2 ? !held : held > 0 && held < total);
            ck_assert_double_lt(fabs((double)held - share * (double)total), 1);
        }
        reel_dataset_free(all);
    }
}
END_TEST

static Epoch held_out_of(reel_dataset all, uint64_t seed) {
    reel_dataset kept, held_out;
    ASSERT_OK(reel_dataset_split(all, 0.3, seed, &kept, &held_out));
    reel_dataset_free(kept);
    return consume(held_out);
}

// With no labels, and with integers that are all different and so no classes.
START_TEST(a_split_depends_on_its_seed_alone) {
    const int64_t distinct[] = {9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    const reel_dataset all = counting_dataset(10, _i ? distinct : NULL);
    const Epoch first = held_out_of(all, 1);
    ASSERT_INPUTS(first, 0, 2, 6); // a resumed run relies on this, so no release may change it
    ck_assert(!epochs_are_equal(first, held_out_of(all, 2)));
    reel_dataset_free(all);
}
END_TEST

START_TEST(a_split_that_fails_gives_failed_parts) {
    reel_dataset all = counting_dataset(4, (int64_t[]){0, 0, 1, 1}), a, b;
    ASSERT_FAILS(reel_dataset_split(all, NAN, 0, &a, &b), REEL_ERROR_ARGUMENT, "the share");
    ASSERT_FAILS(reel_check(b), REEL_ERROR_ARGUMENT, "reel_dataset_split: the share");
    ASSERT_FAILS(reel_dataset_split(all, 0.5, 0, &a, NULL), REEL_ERROR_ARGUMENT, "a place each");
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        if (sweep_failed(&sweep, reel_dataset_split(all, 0.5, 0, &a, &b)))
            ck_assert(reel_check(a) && reel_check(b));
    }
    const reel_dataset one = reel_dataset_range(all, 0, 1), made[] = {all, one, a, b};
    ASSERT_FAILS(reel_dataset_split(one, 0.5, 0, &a, &b), REEL_ERROR_ARGUMENT, "too few");
    for (size_t i = 0; i < REEL_COUNT(made); i++) ASSERT_OK(reel_dataset_free(made[i]));
}
END_TEST

START_TEST(windows_take_their_targets_from_later_steps) {
    const reel_dataset series = counting_dataset(8, NULL);
    Epoch epoch = consume(reel_dataset_windows(series, 3, 3, &(reel_windows_config){.shift = 1}));
    ASSERT_INPUTS(epoch, 0, 1, 2, 3, 4, 5);
    ASSERT_TARGETS(epoch, 1, 2, 3, 4, 5, 6);
    free_epoch(epoch);
    epoch = consume(
        reel_dataset_windows(series, 4, 1, &(reel_windows_config){.shift = 3, .target_length = 2}));
    ASSERT_INPUTS(epoch, 0, 1, 2, 3, 1, 2, 3, 4);
    ASSERT_TARGETS(epoch, 5, 6, 6, 7);
    free_epoch(epoch);
    epoch = consume(reel_dataset_windows(series, 8, INT64_MAX, NULL));
    ck_assert(epoch.input_count == 8 && epoch.target_count == 0);
    free_epoch(epoch);
    ASSERT_FAILS(reel_check(reel_dataset_windows(series, 8, 1, &(reel_windows_config){.shift = 1})),
                 REEL_ERROR_SHAPE, "8 steps, too few");
    ASSERT_FAILS(reel_check(reel_dataset_windows(series, 2, 0, NULL)), REEL_ERROR_ARGUMENT,
                 "stride");
    ASSERT_FAILS(
        reel_check(reel_dataset_windows(series, 2, 1, &(reel_windows_config){.last_target = true})),
        REEL_ERROR_ARGUMENT, "needs a shift");
    reel_dataset_free(series);
}
END_TEST

START_TEST(a_window_of_features_can_have_its_last_label) {
    const reel_dataset series =
        dataset_of((Samples){(float[]){0, 1, 2, 3, 4, 5}, REEL_SHAPE(3, 2)},
                   (Samples){(int64_t[]){7, 8, 9}, REEL_SHAPE(3), REEL_INT64});
    const reel_dataset windows =
        reel_dataset_windows(series, 2, 1, &(reel_windows_config){.last_target = true});
    const reel_shape shape = reel_dataset_input_shape(windows);
    ck_assert(shape_equal(&shape, &REEL_SHAPE(2, 2)));
    const Epoch epoch = consume(windows);
    ASSERT_INPUTS(epoch, 0, 1, 2, 3, 2, 3, 4, 5);
    ASSERT_TARGETS(epoch, 8, 9);
    free_epoch(epoch);
    reel_dataset_free(series);
}
END_TEST

START_TEST(each_row_of_a_stream_goes_on_in_the_next_batch) {
    const reel_dataset series = counting_dataset(15, NULL);
    const reel_dataset windows = reel_dataset_windows(series, 2, 2, NULL);
    const reel_loader loader = reel_loader_new(windows, 2, &(reel_loader_config){.streams = true});
    ck_assert_int_eq(reel_loader_samples(loader), 6);
    const Epoch epoch = read_epoch(loader);
    ASSERT_INPUTS(epoch, 0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11);
    ck_assert(epochs_are_equal(epoch, read_epoch(loader)));
    const reel_loader_config both = {.shuffle = true, .streams = true};
    ASSERT_FAILS(reel_check(reel_loader_new(windows, 2, &both)), REEL_ERROR_ARGUMENT, "shuffled");
    reel_loader_free(loader);
    reel_dataset_free(windows);
    reel_dataset_free(series);
}
END_TEST

TESTS {
    tcase_add_test(tests, parts_outlive_their_source_and_keep_its_classes);
    tcase_add_test(tests, parts_share_names_and_notes_and_nest_only_so_deep);
    tcase_add_test(tests, a_split_divides_every_class);
    tcase_add_loop_test(tests, a_split_depends_on_its_seed_alone, 0, 2);
    tcase_add_test(tests, a_split_that_fails_gives_failed_parts);
    tcase_add_test(tests, windows_take_their_targets_from_later_steps);
    tcase_add_test(tests, a_window_of_features_can_have_its_last_label);
    tcase_add_test(tests, each_row_of_a_stream_goes_on_in_the_next_batch);
}
