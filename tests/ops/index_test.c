// Gathering, scattering, embedding, ranking, and cutting and stacking.
#include "ops/cases.h"
#include "support/modules.h"

#include <math.h>
#include <reel/index.h>
#include <stdlib.h>

static reel_tensor drawn_indices(reel_tape tape, uint64_t seed, reel_shape shape, int64_t limit) {
    Draws draws = {seed};
    size_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= (size_t)shape.size[axis];
    int64_t *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = draw_between(&draws, 0, limit - 1);
    const reel_tensor index =
        reel_constant(tape, values, count * sizeof *values, shape, REEL_INT64, test_device());
    free(values);
    return index;
}

CASE(gather) {
    if (variant)
        return reel_index_select(tape, in[0], variant - 1,
                                 drawn_indices(tape, 1, REEL_SHAPE(2, 3), 2));
    return reel_gather(tape, in[0], 1, drawn_indices(tape, 1, REEL_SHAPE(2, 5, 3), 3));
}

CASE(scatter) {
    const reel_shape shape = variant ? REEL_SHAPE(2, 2) : reel_tensor_shape(in[1]);
    return (variant ? reel_index_add : reel_scatter_add)(tape, in[0], 1,
                                                         drawn_indices(tape, 2, shape, 3), in[1]);
}

// As in a language model, whose output layer shares the weight.
CASE(tied_embedding) {
    const reel_tensor rows =
        reel_embedding(tape, drawn_indices(tape, 3, REEL_SHAPE(2, 4), 5), in[0], NULL);
    return variant ? reel_dense(tape, rows, in[0], REEL_NONE, NULL) : rows;
}

CASE(top_k) {
    return reel_top_k(tape, in[0], variant, 2, variant, NULL);
}

CASE(restack) {
    reel_tensor parts[3];
    ASSERT_OK(reel_split_along(tape, in[0], 1, NULL, parts, 3));
    parts[1] = reel_mul(tape, parts[1], parts[2]);
    return reel_stack(tape, parts, 3, variant);
}

static const OperationCase cases[] = {
    ROW(gather, 0, 1, S(2, 3, 4)),
    ROW(gather, 1, 1, S(2, 3, 4)),
    ROW(gather, 2, 1, S(2, 3, 4)),
    ROW(gather, 3, 1, S(2, 3, 4)),
    ROW(scatter, 0, 2, S(2, 3, 4), S(2, 5, 4)),
    ROW(scatter, 0, 2, S(2, 3, 4), S(1, 5, 3)),
    ROW(scatter, 1, 2, S(2, 3, 4), S(2, 2, 2, 4)),
    ROW(tied_embedding, 0, 1, S(5, 8)),
    ROW(tied_embedding, 1, 1, S(5, 3)),
    ROW(top_k, 0, 1, S(4, 3)),
    ROW(top_k, 1, 1, S(4, 3)),
    ROW(restack, 1, 1, S(2, 6)),
};

#include "support/shared_tape.h"

#define INDICES(shape, ...) TYPED(tape, REEL_INT64, shape, __VA_ARGS__)

static reel_tensor counting(reel_shape shape, double count, reel_dtype dtype) {
    return reel_reshape(tape, reel_arange(tape, 0, count, 1, dtype, test_device()), shape);
}

START_TEST(arange_counts_in_any_dtype) {
    const reel_device device = test_device();
    ASSERT_VALUES(reel_arange(tape, 5, -2, -3, REEL_INT64, device), REEL_SHAPE(3), 5, 2, -1);
    ASSERT_VALUES(reel_arange(tape, 0, 1, 0.25, REEL_BFLOAT16, device), REEL_SHAPE(4), 0, 0.25, 0.5,
                  0.75);
    ASSERT_VALUES(reel_arange(tape, 255, 253, -1, REEL_UINT8, device), REEL_SHAPE(2), 255, 254);
    ASSERT_SHAPE(reel_arange(tape, 3, 0, 1, REEL_FLOAT32, device), REEL_SHAPE(0));
    ASSERT_REFUSED(reel_arange(tape, 0, 257, 1, REEL_UINT8, device), REEL_ERROR_DTYPE, "hold 256");
    ASSERT_REFUSED(reel_arange(tape, 0, 2, 0.5, REEL_INT64, device), REEL_ERROR_DTYPE, "hold 0.5");
    const double steps[] = {0, NAN, INFINITY, 1e-300};
    for (size_t i = 0; i < REEL_COUNT(steps); i++)
        ASSERT_BAD_ARGUMENT(reel_arange(tape, 0, 1, steps[i], REEL_FLOAT32, device),
                            "cannot count");
}
END_TEST

START_TEST(every_dtype_is_gathered) {
    const reel_dtype dtypes[] = {REEL_UINT8, REEL_FLOAT16, REEL_FLOAT32, REEL_INT64};
    for (size_t i = 0; i < REEL_COUNT(dtypes); i++) {
        const reel_tensor x = counting(REEL_SHAPE(3, 2), 6, dtypes[i]);
        ASSERT_VALUES(reel_index_select(tape, x, 0, INDICES(REEL_SHAPE(2, 1), 2, 0)),
                      REEL_SHAPE(2, 1, 2), 4, 5, 0, 1);
        ASSERT_VALUES(reel_index_select(tape, x, -1, INDICES(REEL_SCALAR, 1)), REEL_SHAPE(3), 1, 3,
                      5);
        ASSERT_VALUES(reel_gather(tape, x, 0, INDICES(REEL_SHAPE(1, 2), 2, 0)), REEL_SHAPE(1, 2), 4,
                      1);
        ASSERT_VALUES(reel_one_hot(tape, INDICES(REEL_SHAPE(2), 2, 0), 3, dtypes[i]),
                      REEL_SHAPE(2, 3), 0, 0, 1, 1, 0, 0);
    }
}
END_TEST

// On a GPU the error comes with the read.
START_TEST(an_index_out_of_range_is_named) {
    const reel_tensor x = ones(REEL_SHAPE(3, 1)),
                      index = INDICES(REEL_SHAPE(3, 1), 0, _i % 2 ? -1 : 3, 7);
    const reel_tensor y = _i == 0   ? reel_embedding(tape, index, x, NULL)
                          : _i == 1 ? reel_gather(tape, x, 0, index)
                          : _i == 2 ? reel_scatter_add(tape, x, 0, index, x)
                          : _i == 3 ? reel_index_add(tape, x, 0, reel_squeeze(tape, index, 1), x)
                                    : reel_one_hot(tape, index, 3, REEL_FLOAT32);
    const char *const messages[] = {
        "embedding: index 3 at position 1 is out of range for 3 rows",
        "gather: index -1 at position 1 is out of range for 3 positions", "scatter_add: index 3 at",
        "index_add: index -1 at", "one_hot: index 3 at position 1 is out of range for 3 classes"};
    ASSERT_FAILS(reel_item(total(y), &(double){0}), REEL_ERROR_ARGUMENT, messages[_i]);
}
END_TEST

START_TEST(empty_tensors_are_indexed) {
    const reel_tensor none = reel_full(tape, REEL_SHAPE(0), 0, REEL_INT64, test_device());
    const reel_tensor weight = watched(ones(REEL_SHAPE(2, 1)));
    const reel_tensor y = reel_embedding(tape, none, weight, NULL);
    ASSERT_SHAPE(y, REEL_SHAPE(0, 1));
    ASSERT_OK(reel_backward(tape, total(y)));
    ASSERT_VALUES(reel_gradient(tape, weight), REEL_SHAPE(2, 1), 0, 0);
    ASSERT_VALUES(reel_index_add(tape, weight, 0, none, y), REEL_SHAPE(2, 1), 1, 1);
    ASSERT_SHAPE(reel_top_k(tape, weight, 0, 0, false, NULL), REEL_SHAPE(0, 1));
    const reel_tensor from_nothing = reel_index_select(tape, y, 0, INDICES(REEL_SHAPE(1), 0));
    ASSERT_FAILS(reel_item(from_nothing, &(double){0}), REEL_ERROR_ARGUMENT, "for 0 positions");
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    const reel_tensor x = ones(REEL_SHAPE(2, 3)), index = INDICES(REEL_SHAPE(3, 1), 0, 0, 0);
    ASSERT_REFUSED(reel_gather(tape, x, 1, index), REEL_ERROR_SHAPE,
                   "reel_gather: the index [3, 1]");
    ASSERT_REFUSED(reel_gather(tape, x, 1, x), REEL_ERROR_DTYPE, "must be int64");
    ASSERT_REFUSED(reel_index_add(tape, x, 0, index, x), REEL_ERROR_SHAPE, "a source [3, 1, 3]");
    ASSERT_REFUSED(reel_scatter_add(tape, REEL_NONE, 0, index, x), REEL_ERROR_HANDLE,
                   "input is none");
    ASSERT_REFUSED(reel_index_select(tape, ones(REEL_SHAPE(1, 1, 1, 1, 1, 1, 1, 1)), 0, index),
                   REEL_ERROR_SHAPE, "more than 8 axes");
    ASSERT_REFUSED(reel_embedding(tape, index, ones(REEL_SHAPE(2)), NULL), REEL_ERROR_SHAPE,
                   "[rows, features]");
    ASSERT_BAD_ARGUMENT(
        reel_embedding(tape, index, x, &(reel_embedding_config){.padding_index = 1}),
        "set `padding` too");
    ASSERT_BAD_ARGUMENT(reel_embedding_new(2, 3, &(reel_embedding_config){true, -3}),
                        "out of range for 2 rows");
    ASSERT_BAD_ARGUMENT(reel_embedding_new(0, 3, NULL), "must be positive");
    ASSERT_BAD_ARGUMENT(reel_one_hot(tape, index, 0, REEL_FLOAT32), "reel_one_hot: the number");
    reel_tensor indices;
    ASSERT_BAD_ARGUMENT(reel_top_k(tape, x, 0, 3, false, &indices), "reel_top_k: cannot take 3");
    ASSERT_BAD_ARGUMENT(indices, "reel_top_k: cannot take 3");
    ASSERT_REFUSED(reel_top_k((reel_tape){0}, x, 0, 1, false, &indices), REEL_ERROR_HANDLE,
                   "reel_top_k");
}
END_TEST

// Long runs of one index, lanes wider than a panel, and more than one chunk of work.
START_TEST(scattering_adds_what_a_plain_loop_does) {
    static const struct {
        int64_t outer, length, count, inner;
    } sizes[] = {{1, 3, 300, 2}, {2, 40, 70, 19}, {1, 90, 33, 260}, {600, 30, 2, 1}};
    const bool shared = _i % 2;
    const int64_t outer = sizes[_i / 2].outer, length = sizes[_i / 2].length;
    const int64_t count = sizes[_i / 2].count, inner = sizes[_i / 2].inner;
    const reel_shape part = REEL_SHAPE(outer, count, inner);
    const reel_tensor x = noise(tape, REEL_SHAPE(outer, length, inner), 1),
                      source = noise(tape, part, 2);
    const reel_tensor index = drawn_indices(tape, 3, shared ? REEL_SHAPE(count) : part, length);
    const reel_tensor y = (shared ? reel_index_add : reel_scatter_add)(tape, x, 1, index, source);
    double *sums = values_of(x), *terms = values_of(source), *places = values_of(index);
    for (int64_t i = 0; i < outer * count * inner; i++) {
        const int64_t at = (int64_t)places[shared ? i / inner % count : i];
        sums[(i / inner / count * length + at) * inner + i % inner] += terms[i];
    }
    const size_t size = (size_t)reel_tensor_count(x);
    ck_assert_double_lt(
        distance_between(y, values_tensor(tape, REEL_FLOAT64, reel_tensor_shape(x), sums, size)),
        2e-7);
    free(sums);
    free(terms);
    free(places);
}
END_TEST

START_TEST(a_frequent_index_keeps_its_accuracy) {
    const reel_shape shape = REEL_SHAPE(1000);
    const reel_tensor index = reel_full(tape, shape, 0, REEL_INT64, test_device());
    const reel_tensor terms = reel_full(tape, shape, 0.1, REEL_FLOAT32, test_device());
    const reel_tensor zero = VALUES(tape, REEL_SHAPE(1), 0);
    ck_assert_double_eq(value_of(reel_index_add(tape, zero, 0, index, terms)), 100);
    ck_assert_double_eq(value_of(reel_scatter_add(tape, zero, 0, index, terms)), 100);
}
END_TEST

START_TEST(top_k_is_the_start_of_a_stable_sort) {
    const int64_t length = 300, k = (const int64_t[]){1, 5, 17, 300}[_i / 2];
    const bool smallest = _i % 2;
    reel_tensor x = drawn_indices(tape, 4, REEL_SHAPE(length, 2), 40), indices;
    if (k > 1)
        x = reel_sub_scalar(tape, reel_cast(tape, x, k == 17 ? REEL_FLOAT32 : REEL_FLOAT16), 20);
    double *best = values_of(reel_top_k(tape, x, 0, k, smallest, &indices));
    double *all = values_of(x), *places = values_of(indices);
    int64_t wrong = 0;
    for (int64_t i = 0; i < 2 * k; i++) {
        const int64_t at = 2 * (int64_t)places[i] + i % 2;
        int64_t ahead = 0;
        for (int64_t j = i % 2; j < 2 * length; j += 2)
            ahead += all[j] == all[at] ? j < at : (all[j] < all[at]) == smallest;
        wrong += ahead != i / 2 || best[i] != all[at];
    }
    ck_assert_int_eq(wrong, 0);
    free(best);
    free(all);
    free(places);
}
END_TEST

START_TEST(the_padding_row_starts_at_zero_and_stays_there) {
    const reel_module layer =
        prepared(reel_embedding_new(3, 1, &(reel_embedding_config){true, -2}), 1);
    const reel_tensor weight = reel_module_tensor(layer, "weight");
    ASSERT_VALUES(reel_compare_scalar(tape, weight, REEL_EQUAL, 0), REEL_SHAPE(3, 1), 0, 1, 0);
    ASSERT_OK(
        reel_backward(tape, total(reel_forward(tape, layer, INDICES(REEL_SHAPE(4), 2, 1, 2, 0)))));
    ASSERT_VALUES(reel_gradient(tape, weight), REEL_SHAPE(3, 1), 1, 0, 2);
    ASSERT_OK(reel_module_free(layer));
}
END_TEST

START_TEST(tensors_are_split_and_stacked) {
    const reel_tensor x = counting(REEL_SHAPE(2, 3), 6, REEL_INT64);
    reel_tensor parts[3];
    ASSERT_OK(reel_split_along(tape, x, -1, (const int64_t[]){1, 0, 2}, parts, 3));
    ASSERT_SHAPE(parts[1], REEL_SHAPE(2, 0));
    ASSERT_VALUES(parts[2], REEL_SHAPE(2, 2), 1, 2, 4, 5);
    ASSERT_REFUSED(reel_stack(tape, parts, 3, 0), REEL_ERROR_SHAPE, "part 1 is [2, 0]");
    ASSERT_OK(reel_split_along(tape, x, 0, NULL, parts, 2));
    ASSERT_VALUES(reel_stack(tape, parts, 2, -1), REEL_SHAPE(1, 3, 2), 0, 3, 1, 4, 2, 5);
    ASSERT_SHAPE(reel_unsqueeze(tape, reel_squeeze(tape, parts[1], 0), 1), REEL_SHAPE(3, 1));

    ASSERT_REFUSED(reel_squeeze(tape, x, 0), REEL_ERROR_SHAPE, "does not have size 1");
    ASSERT_BAD_ARGUMENT(reel_stack(tape, parts, 2, 3),
                        "reel_stack: a new axis of [1, 3] must be from -3 to 2");
    ASSERT_BAD_ARGUMENT(reel_stack(tape, NULL, 2, 0), "no tensors");
    ASSERT_FAILS(reel_split_along(tape, x, 1, NULL, parts, 2), REEL_ERROR_SHAPE, "2 equal parts");
    ASSERT_REFUSED(parts[1], REEL_ERROR_SHAPE, "reel_split_along");
    ASSERT_FAILS(reel_split_along(tape, x, 1, (const int64_t[]){INT64_MAX, INT64_MAX, 5}, parts, 3),
                 REEL_ERROR_SHAPE, "add up to more");
    ASSERT_FAILS(reel_split_along(tape, x, 1, NULL, NULL, 3), REEL_ERROR_ARGUMENT, "is NULL");
    ASSERT_FAILS(reel_split_along(tape, x, 1, NULL, parts, 0), REEL_ERROR_ARGUMENT, "no room");
}
END_TEST

// The sum's gradient reaches both of its operands as one array, which a slice must not add into.
START_TEST(a_slice_leaves_a_shared_gradient_alone) {
    const reel_tensor x = watched(ones(REEL_SHAPE(2))), other = watched(ones(REEL_SHAPE(2)));
    const reel_tensor first = reel_select(tape, x, 0, 0);
    const reel_tensor y =
        reel_mul(tape, reel_add(tape, x, other), VALUES(tape, REEL_SHAPE(2), 2, 3));
    ASSERT_OK(reel_backward(tape, reel_add(tape, first, total(y))));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(2), 3, 3);
    ASSERT_VALUES(reel_gradient(tape, other), REEL_SHAPE(2), 2, 3);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, arange_counts_in_any_dtype);
    tcase_add_test(tests, every_dtype_is_gathered);
    tcase_add_loop_test(tests, an_index_out_of_range_is_named, 0, 5);
    tcase_add_test(tests, empty_tensors_are_indexed);
    tcase_add_test(tests, bad_arguments_are_refused);
    tcase_add_loop_test(tests, scattering_adds_what_a_plain_loop_does, 0, 8);
    tcase_add_test(tests, a_frequent_index_keeps_its_accuracy);
    tcase_add_loop_test(tests, top_k_is_the_start_of_a_stable_sort, 0, 8);
    tcase_add_test(tests, the_padding_row_starts_at_zero_and_stays_there);
    tcase_add_test(tests, tensors_are_split_and_stacked);
    tcase_add_test(tests, a_slice_leaves_a_shared_gradient_alone);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
}
