#include "autograd/tape.h"
#include "ops/cases.h"
#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>
#include <reel/attention.h>

enum { CAUSAL = 1, PADDED = 2, MASKED = 4, BIASED = 8, DROPPED = 16 };

static reel_tensor flags(reel_tape on, reel_shape shape, double above, uint64_t seed) {
    return reel_compare_scalar(on, noise(on, shape, seed), REEL_GREATER, above);
}

static reel_tensor attention(reel_tape on, const reel_tensor *in, int variant) {
    const int64_t batch = reel_tensor_size(in[0], 0), queries = reel_tensor_size(in[0], -2);
    const int64_t keys = reel_tensor_size(in[1], -2);
    reel_attention_config config = {.causal = variant & CAUSAL};
    if (variant & PADDED) config.padding = flags(on, REEL_SHAPE(batch, keys), 0.3, 1);
    if (variant & MASKED) config.mask = flags(on, REEL_SHAPE(queries, keys), -0.3, 2);
    if (variant & BIASED) config.bias = in[3];
    return reel_attention(on, in[0], in[1], in[2], &config);
}

static const OperationCase cases[] = {
    ROW(attention, 0, 3, S(3, 4), S(5, 4), S(5, 2)),
    ROW(attention, CAUSAL | PADDED, 3, S(2, 2, 4, 3), S(2, 1, 4, 3), S(2, 1, 4, 5)),
    ROW(attention, MASKED | BIASED, 4, S(2, 4, 3), S(2, 5, 3), S(5, 2), S(2, 1, 5)),
};

// Several blocks and ragged ends, along every axis in turn.
static const struct {
    int64_t batch, queries, keys, features, outputs;
    int options;
} problems[] = {
    {1, 259, 263, 3, 2, CAUSAL},
    {2, 70, 135, 5, 3, PADDED | MASKED | BIASED | DROPPED},
    {1, 150, 67, 4, 4, CAUSAL | DROPPED},
    {1, 66, 140, 4, 4, CAUSAL | PADDED},
    {3, 17, 18, 81, 16, 0},
    {2, 1, 131, 16, 70, PADDED},
};

typedef struct {
    reel_tensor in[3], y, gradients[3];
    reel_attention_config config;
} Solution;

static Solution solve(reel_tape on, int row, reel_dtype dtype, bool recorded) {
    const __typeof__(*problems) p = problems[row];
    const reel_shape weights = REEL_SHAPE(p.batch, p.queries, p.keys);
    const reel_shape shapes[] = {
        REEL_SHAPE(p.batch, p.queries, p.features), REEL_SHAPE(p.batch, p.keys, p.features),
        REEL_SHAPE(p.batch, p.keys, p.outputs), REEL_SHAPE(p.batch, p.queries, p.outputs)};
    Solution s = {.config = {.causal = p.options & CAUSAL, .scale = 0.4, .name = "weights"}};
    if (p.options & PADDED) s.config.padding = flags(on, REEL_SHAPE(p.batch, p.keys), -0.2, 1);
    if (p.options & MASKED) s.config.mask = flags(on, REEL_SHAPE(p.queries, p.keys), 2, 2);
    if (p.options & BIASED) s.config.bias = reel_cast(on, noise(on, weights, 3), dtype);
    if (p.options & DROPPED) s.config.dropout = 0.3;
    for (int i = 0; i < 3; i++) {
        s.in[i] = reel_cast(on, noise(on, shapes[i], 4 + (uint64_t)i), dtype);
        ASSERT_OK(reel_watch(on, s.in[i]));
    }
    s.y = reel_attention(on, s.in[0], s.in[1], s.in[2], &s.config);
    const reel_tensor g = reel_cast(on, noise(on, shapes[3], 7), dtype);
    ASSERT_OK(reel_backward_with(on, s.y, &(reel_backward_config){g, .record = recorded}));
    for (int i = 0; i < 3; i++) s.gradients[i] = reel_gradient(on, s.in[i]);
    if (!recorded) return s;

    // y is linear in the value, so the value's gradient, which is composed, vouches for it.
    ck_assert_double_eq_tol(value_of(total(reel_mul(on, s.y, g))),
                            value_of(total(reel_mul(on, s.in[2], s.gradients[2]))), 1e-10);
    return s;
}

START_TEST(blocks_agree_with_the_composed_rule) {
    const Solution wanted = solve(tape, _i / 2, REEL_FLOAT64, true);
    const reel_tape other = reel_tape_new(REEL_TRAIN, NULL);
    const Solution got = solve(other, _i / 2, _i % 2 ? REEL_FLOAT64 : REEL_FLOAT32, false);
    const double tolerance = _i % 2 ? 1e-13 : 2e-6;
    ck_assert_double_le(distance_between(got.y, wanted.y), tolerance);
    for (int i = 0; i < 3; i++)
        ck_assert_double_le(distance_between(got.gradients[i], wanted.gradients[i]), tolerance);
    reel_tape_free(other);
}
END_TEST

START_TEST(the_thread_count_changes_no_bit) {
    uint64_t hashes[4] = {0};
    for (int threads = 1; threads <= 3; threads += 2) {
        const reel_tape own = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = threads});
        const Solution s = solve(own, _i, REEL_FLOAT32, false);
        for (int i = 0; i < 4; i++) hashes[i] ^= tensor_hash(i < 3 ? s.gradients[i] : s.y);
        reel_tape_free(own);
    }
    ck_assert_uint_eq(hashes[0] | hashes[1] | hashes[2] | hashes[3], 0);
}
END_TEST

// With equal scores and the identity for values, the output is the weights.
START_TEST(dropout_is_that_of_reel_dropout) {
    const reel_tape other = reel_tape_new(_i ? REEL_TRAIN : REEL_EVAL, NULL);
    const reel_tensor eye = reel_keep(VALUES(tape, REEL_SHAPE(2, 2), 1, 0, 0, 1));
    const reel_tensor query =
        reel_full(other, REEL_SHAPE(3, 20, 2), 0, REEL_FLOAT32, test_device());
    const reel_attention_config config = {.dropout = _i == 2 ? 1 : 0.25, .name = "a"};
    const reel_tensor halves = reel_mul_scalar(tape, ones(REEL_SHAPE(3, 20, 2)), 0.5);
    const reel_tensor wanted = reel_dropout(tape, "a", halves, _i ? config.dropout : 0);
    ck_assert_double_le(largest_difference(reel_attention(other, query, eye, eye, &config), wanted),
                        1e-6);
    reel_tensor_free(eye);
    reel_tape_free(other);
}
END_TEST

START_TEST(a_query_that_sees_nothing_gives_zeros) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(2, 1), 3, 5));
    const reel_attention_config config = {.causal = true,
                                          .padding = TYPED(tape, REEL_BOOL, REEL_SHAPE(2), 1, 0)};
    const reel_tensor y = reel_attention(tape, x, x, x, &config);
    ASSERT_VALUES(y, REEL_SHAPE(2, 1), 0, 5);
    ASSERT_OK(reel_backward_with(tape, total(y), &(reel_backward_config){.record = _i}));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(2, 1), 0, 1);
}
END_TEST

// Such a bias is a common way to mask, and it swallows every score of a row that is all padding.
START_TEST(a_huge_bias_leaves_weights_that_sum_to_one) {
    const reel_tensor x = ones(REEL_SHAPE(2, 1)), value = watched(ones(REEL_SHAPE(2, 1)));
    const reel_attention_config config = {.bias = VALUES(tape, REEL_SHAPE(1), -3e38)};
    ASSERT_OK(reel_backward(tape, total(reel_attention(tape, x, x, value, &config))));
    ASSERT_VALUES(reel_gradient(tape, value), REEL_SHAPE(2, 1), 1, 1);
}
END_TEST

START_TEST(a_nan_reaches_the_queries_that_see_it) {
    const reel_tensor x = ones(REEL_SHAPE(3, 1)), key = VALUES(tape, REEL_SHAPE(3, 1), 1e4, NAN, 0);
    ASSERT_VALUES(reel_attention(tape, x, key, x, &(reel_attention_config){.causal = true}),
                  REEL_SHAPE(3, 1), 1, NAN, NAN);
}
END_TEST

START_TEST(empty_sequences_give_zeros) {
    const int64_t queries = _i % 2 ? 1 : 0, keys = 1 - queries;
    const reel_tensor query = watched(ones(REEL_SHAPE(queries, 2)));
    const reel_tensor key = watched(ones(REEL_SHAPE(keys, 2)));
    const reel_attention_config config = {.bias = watched(ones(REEL_SHAPE(1)))};
    const reel_tensor sum = total(reel_attention(tape, query, key, key, &config));
    ASSERT_VALUES(sum, REEL_SCALAR, 0);
    ASSERT_OK(reel_backward_with(tape, sum, &(reel_backward_config){.record = _i / 2}));
    ASSERT_VALUES(reel_gradient(tape, queries ? query : key), REEL_SHAPE(1, 2), 0, 0);
    ASSERT_VALUES(reel_gradient(tape, config.bias), REEL_SHAPE(1), 0);
}
END_TEST

// All that has been allocated, the kernels' scratch included, whether or not it is still held.
static int64_t bytes_so_far(reel_tape of) {
    Tape *entered = tape_enter(of);
    const CacheUsage usage = block_cache_usage(tape_context(entered, test_device())->cache);
    tape_leave(entered);
    return (int64_t)usage.handed_out;
}

static int64_t bytes_for_a_step(int64_t length) {
    const reel_tape own = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    const reel_tensor x = noise(own, REEL_SHAPE(16, length, 1), 0);
    const reel_attention_config config = {true, flags(own, REEL_SHAPE(length), 1, 1),
                                          .dropout = 0.1};
    ASSERT_OK(reel_watch(own, x));
    const int64_t before = bytes_so_far(own);
    const reel_tensor y = reel_attention(own, x, x, x, &config);
    ASSERT_OK(reel_backward_with(own, y, &(reel_backward_config){x}));
    const int64_t bytes = bytes_so_far(own) - before;
    reel_tape_free(own);
    return bytes;
}

START_TEST(memory_grows_in_step_with_the_length) {
    const int64_t length = test_device() == REEL_CPU ? 256 : 32;
    const int64_t shorter = bytes_for_a_step(length), longer = bytes_for_a_step(4 * length);
    ck_assert_int_le(longer, 4 * shorter);
    ck_assert_int_lt(longer, 16 * (4 * length) * (4 * length)); // a byte for each weight
}
END_TEST

static int64_t bytes_to_join_heads(const reel_tensor *parts) {
    const int64_t before = bytes_so_far(tape);
    const reel_tensor y = reel_attention(tape, parts[0], parts[1], parts[2], NULL);
    ASSERT_SHAPE(reel_flatten(tape, reel_transpose(tape, y, 1, 2), 2), REEL_SHAPE(2, 5, 24));
    return bytes_so_far(tape) - before;
}

START_TEST(a_packed_projection_is_read_in_place) {
    const reel_tensor packed = noise(tape, REEL_SHAPE(2, 5, 3, 4, 6), 0);
    reel_tensor views[3], copies[3];
    for (int i = 0; i < 3; i++) {
        views[i] = reel_transpose(tape, reel_select(tape, packed, 2, i), 1, 2);
        copies[i] = reel_copy(tape, views[i]);
    }
    // The copies' heads must be joined by one more.
    ck_assert_int_lt(bytes_to_join_heads(views), bytes_to_join_heads(copies));
    ck_assert_uint_eq(tensor_hash(reel_attention(tape, views[0], views[1], views[2], NULL)),
                      tensor_hash(reel_attention(tape, copies[0], copies[1], copies[2], NULL)));
}
END_TEST

static void assert_refused(reel_shape key, reel_shape value, reel_attention_config config,
                           reel_status status, const char *words) {
    ASSERT_REFUSED(reel_attention(tape, ones(REEL_SHAPE(2, 3, 4)), ones(key), ones(value), &config),
                   status, words);
}

START_TEST(bad_arguments_are_named) {
    typedef reel_attention_config Config;
    const reel_shape fit = REEL_SHAPE(2, 5, 4);
    const reel_tensor turned = flags(tape, REEL_SHAPE(5, 2), 0, 0);
    assert_refused(REEL_SHAPE(4), fit, (Config){0}, REEL_ERROR_SHAPE, "[..., length, features]");
    assert_refused(REEL_SHAPE(2, 5, 3), fit, (Config){0}, REEL_ERROR_SHAPE, "the same features");
    assert_refused(fit, REEL_SHAPE(2, 6, 4), (Config){0}, REEL_ERROR_SHAPE, "the same length");
    assert_refused(
        fit, REEL_SHAPE(3, 5, 4), (Config){0}, REEL_ERROR_SHAPE,
        "reel_attention: query [2, 3, 4], key [2, 5, 4] and value [3, 5, 4]: the leading");
    assert_refused(fit, fit, (Config){.mask = turned}, REEL_ERROR_SHAPE,
                   "the mask [5, 2] does not");
    assert_refused(fit, fit, (Config){.padding = turned}, REEL_ERROR_SHAPE, "[batch, keys]");
    assert_refused(fit, fit, (Config){.bias = turned}, REEL_ERROR_DTYPE, "must be floating");
    assert_refused(fit, fit, (Config){.mask = ones(REEL_SHAPE(5))}, REEL_ERROR_DTYPE, "be bool");
    assert_refused(fit, fit, (Config){.dropout = NAN}, REEL_ERROR_ARGUMENT, "dropout");
    assert_refused(fit, fit, (Config){.scale = INFINITY}, REEL_ERROR_ARGUMENT, "scale");
    assert_refused(fit, fit, (Config){.reserved = {1}}, REEL_ERROR_ARGUMENT, "reserved");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
    tcase_add_loop_test(tests, blocks_agree_with_the_composed_rule, 0, 2 * REEL_COUNT(problems));
    if (test_device() == REEL_CPU)
        tcase_add_loop_test(tests, the_thread_count_changes_no_bit, 0, 2);
    tcase_add_loop_test(tests, dropout_is_that_of_reel_dropout, 0, 3);
    tcase_add_loop_test(tests, a_query_that_sees_nothing_gives_zeros, 0, 2);
    tcase_add_test(tests, a_huge_bias_leaves_weights_that_sum_to_one);
    tcase_add_test(tests, a_nan_reaches_the_queries_that_see_it);
    tcase_add_loop_test(tests, empty_sequences_give_zeros, 0, 4);
    tcase_add_test(tests, memory_grows_in_step_with_the_length);
    tcase_add_test(tests, a_packed_projection_is_read_in_place);
    tcase_add_test(tests, bad_arguments_are_named);
}
