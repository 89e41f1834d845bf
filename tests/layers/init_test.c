#include "support/modules.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double mean, deviation, largest;
} Spread;

static Spread spread_of(reel_module module, const char *path) {
    const reel_tensor tensor = reel_module_tensor(module, path);
    const int64_t count = reel_tensor_count(tensor);
    double *values = values_of(tensor), sum = 0, squares = 0, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        squares += values[i] * values[i];
        largest = fmax(largest, fabs(values[i]));
    }
    free(values);
    return (Spread){sum / (double)count, sqrt(squares / (double)count), largest};
}

static void assert_uniform(reel_module module, const char *path, double fan_in) {
    const Spread spread = spread_of(module, path);
    ck_assert_double_le(spread.largest * sqrt(fan_in), 1 + 1e-6);
    ck_assert_double_eq_tol(spread.deviation * sqrt(3 * fan_in), 1, 0.1);
    ck_assert_double_eq_tol(spread.mean * sqrt(fan_in), 0, 0.15);
}

START_TEST(layers_start_as_pytorchs_do) {
    const reel_conv_config grouped = {.kernel = {3, 2}, .groups = 2};
    const reel_module model = prepared(
        reel_chain(reel_dense_new(50, 300, NULL), reel_conv_new(8, 300, &grouped),
                   reel_conv_transpose_new(8, 300, &grouped), reel_batch_norm_new(5, NULL)),
        3);
    assert_uniform(model, "0.weight", 50);
    assert_uniform(model, "0.bias", 50);
    assert_uniform(model, "1.weight", 4 * 6);
    assert_uniform(model, "1.bias", 4 * 6);
    assert_uniform(model, "2.weight", 150 * 6);
    assert_uniform(model, "2.bias", 150 * 6);
    ASSERT_SHAPE(reel_module_tensor(model, "1.weight"), REEL_SHAPE(300, 4, 3, 2));
    ASSERT_SHAPE(reel_module_tensor(model, "2.weight"), REEL_SHAPE(8, 150, 3, 2));
    ck_assert_double_eq(spread_of(model, "3.weight").mean, 1);
    ck_assert_double_eq(spread_of(model, "3.running_var").mean, 1);
    ck_assert_double_eq(spread_of(model, "3.bias").largest, 0);
    ck_assert_double_eq(spread_of(model, "3.running_mean").largest, 0);
    ck_assert_double_eq(spread_of(model, "3.num_batches_tracked").largest, 0);
    reel_module_free(model);
}
END_TEST

START_TEST(a_resnets_convolutions_start_normal_by_fan_out) {
    const reel_module model = prepared(reel_resnet_new(20, 10, NULL), 0);
    const Spread spread = spread_of(model, "layer3.0.conv1.weight");
    ck_assert_double_eq_tol(spread.deviation / sqrt(2.0 / (64 * 9)), 1, 0.02);
    ck_assert_double_gt(spread.largest, 3 * spread.deviation);
    assert_uniform(model, "fc.weight", 64);
    reel_module_free(model);
}
END_TEST

static uint64_t hash_at(reel_module module, uint64_t seed, const char *path) {
    const uint64_t hash = tensor_hash(reel_module_tensor(prepared(module, seed), path));
    reel_module_free(module);
    return hash;
}

static reel_module layer_named(const char *name) {
    return reel_named(name, reel_dense_new(3, 3, NULL));
}

START_TEST(values_depend_only_on_seed_and_path) {
    const uint64_t hash = hash_at(reel_chain(layer_named("a")), 1, "a.weight");
    ck_assert_uint_eq(hash_at(reel_chain(layer_named("b"), layer_named("a")), 1, "a.weight"), hash);
    ck_assert_uint_ne(hash_at(reel_named("net", reel_chain(layer_named("a"))), 1, "a.weight"),
                      hash);
    ck_assert_uint_ne(hash_at(reel_chain(layer_named("a")), 2, "a.weight"), hash);
    ck_assert_uint_ne(hash_at(reel_chain(layer_named("b")), 1, "b.weight"), hash);
}
END_TEST

// The weight is stored channels-last, and is large enough to be drawn in several pieces.
START_TEST(values_go_by_logical_index) {
    const reel_module plain = reel_module_new("Plain", NULL);
    reel_module_add_parameter(plain, "weight", REEL_SHAPE(301, 100, 3, 3),
                              &(reel_tensor_config){REEL_INIT_UNIFORM, .value = 1.0 / 30});
    const reel_module conv = reel_conv_new(100, 301, &(reel_conv_config){.kernel = {3, 3}});
    ASSERT_OK(reel_module_cast(conv, REEL_FLOAT64));
    ASSERT_OK(reel_module_cast(prepared(conv, 5), REEL_FLOAT32));
    const reel_tensor weight = reel_module_tensor(conv, "weight");
    ck_assert_uint_eq(tensor_hash(weight), hash_at(plain, 5, "weight"));
    const void *data;
    int64_t strides[REEL_MAX_RANK];
    ASSERT_OK(reel_module_to(conv, REEL_CPU));
    ASSERT_OK(reel_tensor_data(weight, &data, strides));
    ck_assert_int_eq(strides[1], 1);
    reel_module_free(conv);
}
END_TEST

START_TEST(given_values_are_left_alone) {
    const reel_module model = holder_of((double[]){7}, 1);
    reel_module_add_buffer(model, "n", REEL_SHAPE(2),
                           &(reel_tensor_config){.dtype = REEL_INT64, .value = 3});
    reel_module_add_parameter(model, "empty", REEL_SHAPE(0, 3),
                              &(reel_tensor_config){REEL_INIT_NORMAL, .value = 1});
    ck_assert_double_eq(value_of(reel_module_tensor(prepared(model, 0), "w")), 7);
    ck_assert_double_eq(spread_of(model, "n").mean, 3);
    reel_module_free(model);
}
END_TEST

START_TEST(a_tied_parameter_is_its_owners_to_initialise) {
    const reel_module model = reel_chain(layer_named("a"), layer_named("b"));
    ASSERT_OK(reel_module_tie(model, "a.weight", reel_module_tensor(model, "b.weight")));
    const uint64_t hash = hash_at(reel_chain(layer_named("b")), 1, "b.weight");
    ck_assert_uint_eq(tensor_hash(reel_module_tensor(prepared(model, 1), "a.weight")), hash);

    const reel_module borrower = reel_dense_new(3, 3, NULL);
    ASSERT_OK(reel_module_tie(borrower, "weight", reel_module_tensor(model, "b.weight")));
    ck_assert_uint_eq(hash_at(borrower, 9, "weight"), hash);
    reel_module_free(model);

    const reel_module heir = reel_dense_new(3, 3, NULL), owner = reel_dense_new(3, 3, NULL);
    ASSERT_OK(reel_module_tie(heir, "weight", reel_module_tensor(owner, "weight")));
    reel_module_free(owner);
    ck_assert_uint_eq(hash_at(heir, 1, "weight"), hash_at(reel_dense_new(3, 3, NULL), 1, "weight"));
}
END_TEST

START_TEST(calling_a_parameter_changed_gives_it_no_value) {
    const reel_module layer = reel_dense_new(1, 1, NULL);
    const reel_tensor bias = reel_module_tensor(layer, "bias");
    ASSERT_FAILS(reel_tensor_changed(bias), REEL_ERROR_STATE, "has no value yet");
    ASSERT_FAILS(reel_item(bias, &(double){0}), REEL_ERROR_STATE, "has no value yet");
    reel_module_free(layer);
}
END_TEST

TESTS {
    tcase_add_test(tests, layers_start_as_pytorchs_do);
    tcase_add_test(tests, a_resnets_convolutions_start_normal_by_fan_out);
    tcase_add_test(tests, values_depend_only_on_seed_and_path);
    tcase_add_test(tests, values_go_by_logical_index);
    tcase_add_test(tests, given_values_are_left_alone);
    tcase_add_test(tests, a_tied_parameter_is_its_owners_to_initialise);
    tcase_add_test(tests, calling_a_parameter_changed_gives_it_no_value);
}
