// Parallel and the small layers. Their operations are also checked by tests/cases/layers.h5.
#include "support/modules.h"
#include "support/shared_tape.h"

#include <stdlib.h>

static reel_module activation(reel_activation_kind kind) {
    return reel_activation_new((reel_activation){kind});
}

static reel_module three_branches(reel_parallel_config config) {
    const reel_module branches[] = {reel_identity_new(), activation(REEL_NEG),
                                    reel_named("square", activation(REEL_SQUARE))};
    return reel_parallel_new(branches, 3, &config);
}

START_TEST(a_parallel_merges_its_branches) {
    static const double expected[][2] = {[REEL_MERGE_ADD] = {9, 0.25},
                                         [REEL_MERGE_MUL] = {-81, -0.0625},
                                         [REEL_MERGE_MAX] = {9, 0.5},
                                         [REEL_MERGE_MEAN] = {3, 0.25 / 3}};
    const reel_module parallel = three_branches((reel_parallel_config){(reel_merge)_i});
    const reel_tensor y = reel_forward(tape, parallel, VALUES(tape, REEL_SHAPE(2, 1), 3, -0.5));
    if (_i == REEL_MERGE_CONCAT)
        ASSERT_VALUES(y, REEL_SHAPE(2, 3), 3, -3, 9, -0.5, 0.5, 0.25);
    else
        ASSERT_VALUES(y, REEL_SHAPE(2, 1), expected[_i][0], expected[_i][1]);
    reel_module_free(parallel);
}
END_TEST

START_TEST(a_parallel_takes_and_gives_a_tensor_for_each_branch) {
    const reel_module apart =
        three_branches((reel_parallel_config){REEL_MERGE_NONE, .activation = {REEL_RELU}});
    const reel_module joined = three_branches((reel_parallel_config){REEL_MERGE_CONCAT, -1});
    const reel_module sum = three_branches((reel_parallel_config){0});
    reel_tensor x[] = {VALUES(tape, REEL_SHAPE(1), 1), VALUES(tape, REEL_SHAPE(1), 2),
                       VALUES(tape, REEL_SHAPE(2), 3, 4)};
    reel_tensor y;
    ASSERT_OK(reel_module_call(tape, apart, x, 3, x, 3));
    ASSERT_OK(reel_module_call(tape, joined, x, 3, &y, 1));
    ASSERT_VALUES(y, REEL_SHAPE(4), 1, 0, 81, 256);
    ASSERT_FAILS(reel_module_call(tape, sum, x, 3, &y, 1), REEL_ERROR_SHAPE, "square gives [2]");
    ASSERT_FAILS(reel_module_call(tape, sum, x, 2, &y, 1), REEL_ERROR_ARGUMENT, "3 branches");
    ASSERT_BAD_ARGUMENT(reel_forward(tape, apart, x[0]), "an output for each");
    ASSERT_BAD_ARGUMENT(three_branches((reel_parallel_config){.axis = 2}), "takes an axis");
    ASSERT_BAD_ARGUMENT(
        reel_skip_new(reel_identity_new(), &(reel_skip_config){.merge = REEL_MERGE_NONE}), "merge");
    reel_module_free(apart);
    reel_module_free(joined);
    reel_module_free(sum);
}
END_TEST

START_TEST(maxout_sends_the_gradient_to_the_winner) {
    const reel_module maxout =
        reel_maxout_new((reel_module[]){reel_identity_new(), activation(REEL_SQUARE)}, 2);
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(2), 0.25, 3));
    ASSERT_OK(reel_backward(tape, total(reel_forward(tape, maxout, x))));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(2), 1, 6);
    reel_module_free(maxout);
}
END_TEST

START_TEST(scale_prelu_and_bilinear_start_as_documented) {
    const reel_module model =
        prepared(reel_chain(reel_prelu_new(2), reel_scale_new(REEL_SHAPE(2, 1), NULL)), 0);
    const reel_tensor x = VALUES(tape, REEL_SHAPE(1, 2, 2), 1, -4, 3, -8);
    ASSERT_VALUES(reel_forward(tape, model, x), REEL_SHAPE(1, 2, 2), 1, -1, 3, -2);
    ASSERT_OK(reel_write(reel_module_tensor(model, "1.weight"), (float[]){2, 3}, 8));
    ASSERT_OK(reel_write(reel_module_tensor(model, "1.bias"), (float[]){0, 10}, 8));
    ASSERT_VALUES(reel_forward(tape, model, x), REEL_SHAPE(1, 2, 2), 2, -2, 19, 4);

    const reel_module bilinear = prepared(reel_bilinear_new(16, 2, 30, NULL), 0);
    const reel_tensor w = reel_module_tensor(bilinear, "weight");
    ck_assert_double_eq_tol(value_of(reel_max(tape, w, REEL_ALL_AXES, false)), 0.245, 0.005);
    reel_tensor both[] = {ones(REEL_SHAPE(0, 16)), ones(REEL_SHAPE(0, 2))};
    ASSERT_OK(reel_module_call(tape, bilinear, both, 2, both, 1));
    ASSERT_SHAPE(both[0], REEL_SHAPE(0, 30));
    ASSERT_REFUSED(reel_forward(tape, model, ones(REEL_SHAPE(1, 2))), REEL_ERROR_SHAPE,
                   "model.1 (Scale): the weight [2, 1] does not broadcast");
    ASSERT_BAD_ARGUMENT(reel_bilinear_new(1, 0, 1, NULL), "inputs");
    ASSERT_BAD_ARGUMENT(reel_prelu_new(0), "reel_prelu_new");
    reel_module_free(bilinear);
    reel_module_free(model);
}
END_TEST

START_TEST(channel_dropout_drops_whole_channels) {
    const reel_module dropout = reel_channel_dropout_new(0.75);
    const reel_tensor x = reel_keep(ones(REEL_SHAPE(20, 50, 2, 2)));
    double *values = values_of(reel_forward(tape, dropout, x));
    int kept = 0;
    for (int i = 0; i < 4000; i++) {
        ck_assert(values[i] == values[i - i % 4] && (values[i] == 0 || values[i] == 4));
        kept += values[i] != 0;
    }
    ck_assert(kept > 800 && kept < 1200);
    const reel_tape eval = reel_tape_new(REEL_EVAL, NULL);
    ck_assert_uint_eq(tensor_hash(reel_forward(eval, dropout, x)), tensor_hash(x));
    ASSERT_REFUSED(reel_channel_dropout(tape, NULL, ones(REEL_SHAPE(3)), 0.5), REEL_ERROR_SHAPE,
                   "[batch, channels");
    ASSERT_BAD_ARGUMENT(reel_channel_dropout(eval, NULL, x, 2), "reel_channel_dropout: the rate");
    free(values);
    reel_tape_free(eval);
    reel_tensor_free(x);
    reel_module_free(dropout);
}
END_TEST

static reel_module weighted(int kind) {
    const reel_conv_config conv = {.kernel = {3, 3}};
    if (kind == 0) return reel_dense_new(3, 4, NULL);
    return kind == 1 ? reel_conv_new(3, 4, &conv) : reel_conv_transpose_new(3, 4, &conv);
}

// Evaluation would fold a plain convolution into the BatchNorm.
START_TEST(weight_norm_starts_as_the_layer_that_it_wraps) {
    const reel_module model =
        prepared(reel_chain(weighted(_i), reel_batch_norm_new(_i ? 4 : 3, NULL)), 1);
    const reel_tape eval = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = noise(eval, REEL_SHAPE(2, 3, 3, 3), 0);
    const reel_tensor plain = reel_forward(eval, model, x);
    const reel_module layer = reel_module_share(reel_module_child(model, "0"));
    ASSERT_OK(reel_module_replace(model, "0", reel_weight_norm_new(layer)));
    ck_assert_double_lt(distance_between(reel_forward(eval, model, x), plain), 1e-6);

    const reel_module fresh = prepared(reel_weight_norm_new(weighted(_i)), 2);
    const reel_tensor v = reel_module_tensor(fresh, "weight_v");
    const reel_tensor g = reel_module_tensor(fresh, "weight_g");
    ck_assert_double_lt(distance_between(reel_weight_norm(eval, v, g), v), 1e-6);
    backward_through(tape, fresh, noise(tape, REEL_SHAPE(2, 3, 3, 3), 0));
    ASSERT_SHAPE(reel_gradient(tape, g), reel_tensor_shape(g));
    ASSERT_REFUSED(reel_module_tensor(fresh, "weight"), REEL_ERROR_NOT_FOUND,
                   "has bias, weight_g, weight_v");
    ASSERT_BAD_ARGUMENT(reel_weight_norm_new(fresh), "not normalised already");
    reel_tape_free(eval);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, a_parallel_merges_its_branches, 0, REEL_MERGE_NONE);
    tcase_add_test(tests, a_parallel_takes_and_gives_a_tensor_for_each_branch);
    tcase_add_test(tests, maxout_sends_the_gradient_to_the_winner);
    tcase_add_test(tests, scale_prelu_and_bilinear_start_as_documented);
    tcase_add_test(tests, channel_dropout_drops_whole_channels);
    tcase_add_loop_test(tests, weight_norm_starts_as_the_layer_that_it_wraps, 0, 3);
}
