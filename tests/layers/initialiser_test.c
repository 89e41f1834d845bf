#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>
#include <stdlib.h>

static reel_module started(reel_shape shape, reel_tensor_config config) {
    const reel_module holder = reel_module_new("Holder", NULL);
    config.dtype = REEL_FLOAT64;
    reel_module_add_parameter(holder, "w", shape, &config);
    return prepared(holder, 3);
}

static uint64_t hash_at(reel_module model, const char *path) {
    return tensor_hash(reel_module_tensor(model, path));
}

// The fan-in is 300 and the fan-out 600. The truncated moments are from their closed forms.
static const struct {
    reel_tensor_config config;
    double mean, deviation, low, high;
} kinds[] = {
    {{REEL_INIT_UNIFORM, .value = 3, .mean = 1}, 1, 1.7320508, -2, 4},
    {{REEL_INIT_NORMAL, .value = 0.02, .mean = 1}, 1, 0.02, 0.8, 1.2},
    {{REEL_INIT_UNIFORM}, 0, 0.5773503, -1, 1},
    {{REEL_INIT_NORMAL}, 0, 1, -10, 10},
    {{REEL_INIT_TRUNCATED_NORMAL}, 0, 0.8796257, -2, 2},
    {{REEL_INIT_TRUNCATED_NORMAL, .value = 2, .high = INFINITY}, 1.5957691, 1.2056205, 0, 20},
    {{REEL_INIT_TRUNCATED_NORMAL, .value = 1, .low = 10, .high = 20}, 10.098093, 0.097187, 10, 20},
    {{REEL_INIT_TRUNCATED_NORMAL, .value = 1e3, .mean = 5}, 0, 1.1547005, -2, 2},
    {{REEL_INIT_GLOROT_UNIFORM}, 0, 0.0471405, -0.0816497, 0.0816497},
    {{REEL_INIT_GLOROT_NORMAL, .value = 2}, 0, 0.0942809, -1, 1},
    {{REEL_INIT_KAIMING_UNIFORM}, 0, 0.0816497, -0.1414214, 0.1414214},
    {{REEL_INIT_KAIMING_NORMAL, .value = 1, .fan_out = true}, 0, 0.0408248, -1, 1},
};

START_TEST(each_kind_has_its_moments_and_bounds) {
    enum { COUNT = 100 * 50 * 6 };
    const reel_module holder = started(REEL_SHAPE(100, 50, 2, 3), kinds[_i].config);
    double *values = values_of(reel_module_tensor(holder, "w"));
    double sum = 0, squares = 0, low = INFINITY, high = -INFINITY;
    for (int i = 0; i < COUNT; i++) {
        const double z = (values[i] - kinds[_i].mean) / kinds[_i].deviation;
        sum += z;
        squares += z * z;
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    ck_assert_double_eq_tol(sum / COUNT, 0, 4 / sqrt(COUNT));
    ck_assert_double_eq_tol(squares / COUNT, 1, 10 / sqrt(COUNT));
    ck_assert(low > kinds[_i].low && high < kinds[_i].high);
    free(values);
    reel_module_free(holder);
}
END_TEST

START_TEST(an_orthogonal_weight_has_orthonormal_rows_or_columns) {
    const int64_t outputs = (int64_t[]){1, 20, 36, 50}[_i], order = outputs < 36 ? outputs : 36;
    const reel_module conv = reel_conv_new(4, outputs, &(reel_conv_config){.kernel = {3, 3}});
    ASSERT_OK(reel_module_cast(conv, REEL_FLOAT64));
    ASSERT_OK(
        reel_module_set_init(conv, "*", &(reel_tensor_config){REEL_INIT_ORTHOGONAL, .value = 2}));
    reel_tensor w = reel_flatten(tape, reel_module_tensor(prepared(conv, 1), "weight"), 1);
    if (outputs > order) w = reel_transpose(tape, w, 0, 1);
    double *gram = values_of(reel_matmul(tape, w, reel_transpose(tape, w, 0, 1)));
    for (int64_t i = 0; i < order * order; i++)
        ck_assert_double_eq_tol(gram[i], i % (order + 1) ? 0 : 4, 1e-11);
    free(gram);
    reel_module_free(conv);
}
END_TEST

static reel_module two_heads(void) {
    return reel_chain(reel_dense_new(4, 4, NULL), reel_batch_norm_new(4, NULL),
                      reel_named("a", reel_dense_new(4, 4, NULL)),
                      reel_named("b", reel_dense_new(4, 4, NULL)));
}

START_TEST(new_heads_start_as_they_would_in_a_new_model) {
    const reel_module fresh = prepared(two_heads(), 1), model = prepared(two_heads(), 2);
    const uint64_t trunk = hash_at(model, "0.weight");
    ASSERT_OK(reel_module_replace(model, "a", reel_dense_new(4, 4, NULL)));
    ASSERT_OK(reel_module_replace(model, "b", reel_dense_new(4, 4, NULL)));
    ASSERT_OK(reel_module_init_missing(model, 1));
    ck_assert_uint_eq(hash_at(model, "0.weight"), trunk);
    ck_assert_uint_eq(hash_at(model, "a.weight"), hash_at(fresh, "a.weight"));
    ck_assert_uint_ne(hash_at(model, "a.weight"), hash_at(model, "b.weight"));

    const reel_module alone = prepared(reel_named("b", reel_dense_new(4, 4, NULL)), 1);
    ck_assert_uint_eq(hash_at(alone, "weight"), hash_at(fresh, "b.weight"));
    ASSERT_OK(reel_module_init_matching(model, "0.*", 1));
    ASSERT_OK(reel_module_init_matching(model, "1.*", 7));
    ck_assert_uint_eq(module_hash(model), module_hash(fresh));
    reel_module_free(alone);
    reel_module_free(fresh);
    reel_module_free(model);
}
END_TEST

START_TEST(a_pattern_sets_the_initialiser_of_parameters_under_any_of_their_names) {
    const reel_module model = two_heads();
    ASSERT_OK(reel_module_tie(model, "b.bias", reel_module_tensor(model, "a.bias")));
    ASSERT_OK(
        reel_module_set_init(model, "*weight", &(reel_tensor_config){REEL_INIT_GLOROT_NORMAL}));
    ASSERT_OK(reel_module_set_init(model, "[1b].[br]*", &(reel_tensor_config){.value = 7}));
    prepared(model, 0);
    ASSERT_VALUES(reel_module_tensor(model, "1.weight"), REEL_SHAPE(4), 1, 1, 1, 1);
    ASSERT_VALUES(reel_module_tensor(model, "1.running_mean"), REEL_SHAPE(4), 0, 0, 0, 0);
    ASSERT_VALUES(reel_module_tensor(model, "a.bias"), REEL_SHAPE(4), 7, 7, 7, 7);
    reel_module_free(model);
}
END_TEST

START_TEST(bad_patterns_and_configs_are_refused) {
    const reel_module model = two_heads();
    const reel_tensor_config kaiming = {REEL_INIT_KAIMING_NORMAL};
    ASSERT_FAILS(reel_module_set_init(model, "a", NULL), REEL_ERROR_NOT_FOUND, "\"0.weight\"");
    ASSERT_FAILS(reel_module_init_matching(model, NULL, 0), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_module_set_init(model, "*bias", &kaiming), REEL_ERROR_NOT_FOUND, "two axes");
    const reel_tensor_config bad[] = {{REEL_INIT_NORMAL, .low = -1},
                                      {REEL_INIT_GLOROT_NORMAL, .fan_out = true},
                                      {REEL_INIT_NORMAL, .mean = NAN},
                                      {REEL_INIT_TRUNCATED_NORMAL, .value = 1, .low = 1},
                                      {REEL_INIT_TRUNCATED_NORMAL, .value = 0.01, .mean = 3}};
    for (size_t i = 0; i < REEL_COUNT(bad); i++)
        ASSERT_FAILS(reel_module_set_init(model, "*", &bad[i]), REEL_ERROR_ARGUMENT, "set_init");
    ASSERT_FAILS(reel_module_add_parameter(model, "w", REEL_SHAPE(3), &kaiming), REEL_ERROR_SHAPE,
                 "two axes");
    ck_assert_double_eq_tol(reel_init_gain((reel_activation){REEL_LEAKY_RELU, 0.2}), 1.38675, 1e-5);
    ck_assert_double_nan(reel_init_gain((reel_activation){(reel_activation_kind)-1}));
    reel_module_free(model);
}
END_TEST

START_TEST(statistics_and_weights_freeze_separately) {
    const reel_module model = prepared(two_heads(), 0);
    const reel_tensor x = noise(tape, REEL_SHAPE(5, 4), 0);
    ASSERT_FAILS(reel_module_freeze_statistics(model, "a"), REEL_ERROR_NOT_FOUND, "no BatchNorm");
    ASSERT_OK(reel_module_freeze_statistics(model, "1"));
    const reel_module clone = reel_module_clone(model);
    const uint64_t before = module_hash(model);
    const reel_tape eval = reel_tape_new(REEL_EVAL, NULL);
    ck_assert_uint_eq(tensor_hash(reel_forward(tape, clone, x)),
                      tensor_hash(reel_forward(eval, model, noise(eval, REEL_SHAPE(5, 4), 0))));
    backward_through(tape, model, x);
    ck_assert_uint_eq(module_hash(model), before);
    ASSERT_SHAPE(reel_gradient(tape, reel_module_tensor(model, "1.weight")), REEL_SHAPE(4));

    ASSERT_OK(reel_module_freeze(model, "1"));
    ASSERT_OK(reel_module_unfreeze_statistics(model, NULL));
    reel_forward(tape, model, x);
    reel_forward(tape, clone, x);
    ck_assert_uint_ne(module_hash(model), before);
    ck_assert_uint_eq(module_hash(clone), before);
    reel_tape_free(eval);
    reel_module_free(clone);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, each_kind_has_its_moments_and_bounds, 0, REEL_COUNT(kinds));
    tcase_add_loop_test(tests, an_orthogonal_weight_has_orthonormal_rows_or_columns, 0, 4);
    tcase_add_test(tests, new_heads_start_as_they_would_in_a_new_model);
    tcase_add_test(tests, a_pattern_sets_the_initialiser_of_parameters_under_any_of_their_names);
    tcase_add_test(tests, bad_patterns_and_configs_are_refused);
    tcase_add_test(tests, statistics_and_weights_freeze_separately);
}
