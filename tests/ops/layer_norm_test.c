// LayerNorm, RMSNorm, GroupNorm and InstanceNorm.
#include "ops/cases.h"
#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

static reel_tensor layer_norm(reel_tape on, const reel_tensor *in, int variant) {
    const reel_shape shape = variant ? REEL_SHAPE(3, 5) : REEL_SHAPE(19);
    return reel_layer_norm(on, in[0], shape, in[1], in[2], NULL);
}

static reel_tensor rms_norm(reel_tape on, const reel_tensor *in, int variant) {
    return reel_rms_norm(on, in[0], REEL_SHAPE(7), variant ? in[1] : REEL_NONE,
                         &(reel_norm_config){.eps = 1e-3});
}

static reel_tensor group_norm(reel_tape on, const reel_tensor *in, int variant) {
    return reel_group_norm(on, in[0], variant, in[1], in[2], NULL);
}

static reel_tensor instance_norm(reel_tape on, const reel_tensor *in, int variant) {
    return reel_instance_norm(on, in[0], REEL_NONE, variant ? in[1] : REEL_NONE, NULL);
}

static const OperationCase cases[] = {
    ROW(layer_norm, 0, 3, S(2, 2, 19), S(19), S(19)),
    ROW(layer_norm, 1, 3, S(2, 3, 5), S(3, 5), S(3, 5)),
    ROW(rms_norm, 0, 1, S(7)),
    ROW(rms_norm, 1, 2, S(3, 7), S(7)),
    ROW(group_norm, 2, 3, S(2, 6, 2, 3), S(6), S(6)),
    ROW(group_norm, 3, 3, S(2, 15), S(15), S(15)),
    ROW(instance_norm, 1, 2, S(2, 3, 9), S(3)),
};

// Batch, groups, channels in a group, and positions: large enough for the work to be cut up.
static const int64_t sizes[][4] = {{70, 1, 531, 1}, {1, 1, 2100, 1}, {67, 3, 181, 1},
                                   {2, 3, 200, 5},  {1, 5, 1, 2311}, {3, 2, 19, 301}};

typedef struct {
    reel_tensor y, gradients[3];
} Results;

static Results run_group_norm(reel_tape on, int row, reel_dtype dtype, bool recorded) {
    const int64_t *size = sizes[row], channels = size[1] * size[2];
    const reel_shape shapes[] = {REEL_SHAPE(size[0], channels, size[3]), REEL_SHAPE(channels),
                                 REEL_SHAPE(channels)};
    reel_tensor in[3];
    for (int i = 0; i < 3; i++) {
        in[i] = reel_cast(on, noise(on, shapes[i], (uint64_t)i), dtype);
        ASSERT_OK(reel_watch(on, in[i]));
    }
    Results results = {reel_group_norm(on, in[0], size[1], in[1], in[2], NULL)};
    const reel_backward_config config = {reel_cast(on, noise(on, shapes[0], 9), dtype),
                                         .record = recorded};
    ASSERT_OK(reel_backward_with(on, results.y, &config));
    for (int i = 0; i < 3; i++) results.gradients[i] = reel_gradient(on, in[i]);
    if (!recorded) return results;

    // y is linear in the weight and the bias, so their gradients, which are composed, vouch for it.
    const double whole = value_of(total(reel_mul(on, results.y, config.gradient)));
    const double parts = value_of(total(reel_add(on, reel_mul(on, in[1], results.gradients[1]),
                                                 reel_mul(on, in[2], results.gradients[2]))));
    ck_assert_double_eq_tol(whole, parts, 1e-9);
    return results;
}

START_TEST(large_inputs_agree_with_the_composed_rule) {
    const Results wanted = run_group_norm(tape, _i, REEL_FLOAT64, true);
    const Results got = run_group_norm(tape, _i, REEL_FLOAT32, false);
    ck_assert_double_le(distance_between(got.y, wanted.y), 1e-6);
    for (int i = 0; i < 3; i++)
        ck_assert_double_le(distance_between(got.gradients[i], wanted.gradients[i]), 1e-6);
}
END_TEST

START_TEST(the_thread_count_changes_no_bit) {
    uint64_t hashes[2];
    for (int side = 0; side < 2; side++) {
        const reel_tape own =
            reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1 + 2 * side});
        const Results results = run_group_norm(own, _i, REEL_FLOAT32, false);
        hashes[side] = tensor_hash(results.y);
        for (int i = 0; i < 3; i++) hashes[side] += tensor_hash(results.gradients[i]);
        reel_tape_free(own);
    }
    ck_assert_uint_eq(hashes[0], hashes[1]);
}
END_TEST

START_TEST(a_large_mean_costs_no_digits) {
    const reel_dtype dtype = _i ? REEL_FLOAT64 : REEL_FLOAT32;
    const reel_tensor x = reel_add_scalar(
        tape, TYPED(tape, dtype, REEL_SHAPE(1, 1, 4), -1, 1, 1, -1), _i ? 1e15 : 1e7);
    const reel_norm_config exact = {.eps = 1e-30};
    ASSERT_VALUES(reel_layer_norm(tape, x, REEL_SHAPE(4), REEL_NONE, REEL_NONE, &exact),
                  REEL_SHAPE(1, 1, 4), -1, 1, 1, -1);
    ASSERT_VALUES(reel_group_norm(tape, x, 1, REEL_NONE, REEL_NONE, &exact), REEL_SHAPE(1, 1, 4),
                  -1, 1, 1, -1);
}
END_TEST

START_TEST(each_row_keeps_its_own_nan_or_extreme) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(3, 2), 1, NAN, 5, 5, -1e30, 1e30);
    ASSERT_VALUES(reel_layer_norm(tape, x, REEL_SHAPE(2), REEL_NONE, REEL_NONE, NULL),
                  REEL_SHAPE(3, 2), NAN, NAN, 0, 0, -1, 1);
}
END_TEST

START_TEST(an_empty_input_gives_the_weight_a_gradient_of_zero) {
    const reel_shape shape = _i % 2 ? REEL_SHAPE(0, 2, 3) : REEL_SHAPE(3, 2, 0);
    const reel_tensor x = watched(ones(shape)), weight = watched(ones(REEL_SHAPE(2)));
    const reel_tensor y = reel_instance_norm(tape, x, weight, REEL_NONE, NULL);
    ASSERT_OK(reel_backward_with(tape, total(y), &(reel_backward_config){.record = _i / 2}));
    ASSERT_SHAPE(reel_gradient(tape, x), shape);
    ASSERT_VALUES(reel_gradient(tape, weight), REEL_SHAPE(2), 0, 0);
}
END_TEST

START_TEST(bad_arguments_are_named) {
    const reel_tensor x = ones(REEL_SHAPE(2, 6, 1)), none = REEL_NONE, four = ones(REEL_SHAPE(4));
    ASSERT_REFUSED(reel_layer_norm(tape, x, REEL_SHAPE(6), none, none, NULL), REEL_ERROR_SHAPE,
                   "reel_layer_norm: input [2, 6, 1] does not end in [6]");
    ASSERT_REFUSED(reel_rms_norm(tape, x, REEL_SHAPE(6, 1), four, NULL), REEL_ERROR_SHAPE,
                   "reel_rms_norm: the weight is [4]");
    ASSERT_BAD_ARGUMENT(reel_layer_norm(tape, x, REEL_SCALAR, none, none, NULL), "no axes");
    ASSERT_BAD_ARGUMENT(reel_group_norm(tape, x, 4, none, none, NULL), "6 channels do not divide");
    ASSERT_BAD_ARGUMENT(reel_group_norm(tape, x, 0, none, none, NULL), "into 0 groups");
    ASSERT_BAD_ARGUMENT(reel_group_norm(tape, x, 2, none, none, &(reel_norm_config){NAN}), "eps");
    ASSERT_REFUSED(reel_group_norm(tape, x, 2, none, four, NULL), REEL_ERROR_SHAPE, "the bias");
    ASSERT_REFUSED(reel_group_norm(tape, four, 2, none, none, NULL), REEL_ERROR_SHAPE, "[batch, ");
    ASSERT_REFUSED(reel_instance_norm(tape, x, none, none, NULL), REEL_ERROR_SHAPE, "one position");
    ASSERT_BAD_ARGUMENT(reel_instance_norm_new(3, &(reel_instance_norm_config){.reserved[54] = 1}),
                        "reserved");
    ASSERT_BAD_ARGUMENT(reel_layer_norm_new(REEL_SHAPE(3, 0), NULL), "features must be positive");
    ASSERT_BAD_ARGUMENT(reel_group_norm_new(4, 6, NULL), "reel_group_norm_new: 6 channels");
}
END_TEST

START_TEST(the_layers_have_pytorchs_parameters_and_start_plain) {
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 4, 3), 0), none = REEL_NONE;
    const reel_tensor by_row = reel_layer_norm(tape, x, REEL_SHAPE(3), none, none, NULL);
    const reel_tensor by_pair = reel_group_norm(tape, x, 2, none, none, NULL);
    const struct {
        reel_module layer;
        int64_t parameters;
        reel_tensor wanted;
    } rows[] = {
        {reel_layer_norm_new(REEL_SHAPE(3), NULL), 6, by_row},
        {reel_layer_norm_new(REEL_SHAPE(3), &(reel_norm_config){.no_bias = true}), 3, by_row},
        {reel_rms_norm_new(REEL_SHAPE(4, 3), NULL), 12,
         reel_rms_norm(tape, x, REEL_SHAPE(4, 3), none, NULL)},
        {reel_group_norm_new(2, 4, NULL), 8, by_pair},
        {reel_group_norm_new(2, 4, &(reel_norm_config){.no_affine = true}), 0, by_pair},
        {reel_instance_norm_new(4, NULL), 0, by_row},
        {reel_instance_norm_new(4, &(reel_instance_norm_config){.affine = true}), 8, by_row},
    };
    for (size_t i = 0; i < REEL_COUNT(rows); i++) {
        const reel_module layer = prepared(rows[i].layer, 0);
        ck_assert_int_eq(reel_module_parameter_count(layer), rows[i].parameters);
        ck_assert_double_le(distance_between(reel_forward(tape, layer, x), rows[i].wanted), 1e-6);
        ASSERT_REFUSED(reel_forward(tape, layer, ones(REEL_SHAPE(2, 6, 2))), REEL_ERROR_SHAPE,
                       "input [2, 6, 2]");
        reel_module_free(layer);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
    tcase_add_loop_test(tests, large_inputs_agree_with_the_composed_rule, 0, REEL_COUNT(sizes));
    if (test_device() == REEL_CPU)
        tcase_add_loop_test(tests, the_thread_count_changes_no_bit, 0, REEL_COUNT(sizes));
    tcase_add_loop_test(tests, a_large_mean_costs_no_digits, 0, 2);
    tcase_add_test(tests, each_row_keeps_its_own_nan_or_extreme);
    tcase_add_loop_test(tests, an_empty_input_gives_the_weight_a_gradient_of_zero, 0, 4);
    tcase_add_test(tests, bad_arguments_are_named);
    tcase_add_test(tests, the_layers_have_pytorchs_parameters_and_start_plain);
}
