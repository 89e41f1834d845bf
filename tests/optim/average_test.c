#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>
#include <reel/average.h>

static const char *const names[] = {"w", "buffer", "count"};

static reel_module three_scalars(void) {
    const reel_module model = holder_of((double[]){0}, 1);
    reel_module_add_buffer(model, "buffer", REEL_SHAPE(1), NULL);
    reel_module_add_buffer(model, "count", REEL_SHAPE(1),
                           &(reel_tensor_config){.dtype = REEL_INT64});
    reel_module_add_buffer(model, "mask", REEL_SHAPE(1), &(reel_tensor_config){.value = -INFINITY});
    reel_module_add_buffer(model, "empty", REEL_SHAPE(0), NULL);
    return prepared(model, 0);
}

// After the values 16, 32 and 48.
static const struct {
    double decay;
    reel_average_config config;
    double parameter, buffer;
} averages[] = {{0.75, {0}, 27, 27},
                {0.75, {.copy_buffers = true}, 27, 48},
                {0, {0}, 48, 48},
                {1, {0}, 32, 32},
                {0.99, {.warmup = true}, 44.8, 44.8},
                {0.125, {.warmup = true}, 45.8, 45.8}};

START_TEST(it_follows_its_formula) {
    const reel_module model = three_scalars();
    const reel_average average = reel_average_new(model, averages[_i].decay, &averages[_i].config);
    for (int step = 1; step <= 3; step++) {
        for (int k = 0; k < 3; k++) {
            const reel_tensor tensor = reel_module_tensor(model, names[k]);
            ASSERT_OK(reel_assign(tensor, reel_full_like(tape, tensor, 16 * step)));
        }
        ASSERT_OK(reel_average_update(average, tape));
        reel_module_free(three_scalars()); // has the average list both modules again
    }
    reel_module_free(model);
    const reel_module result = reel_average_module(average);
    ASSERT_VALUES(reel_module_tensor(result, "w"), REEL_SHAPE(1), averages[_i].parameter);
    ASSERT_VALUES(reel_module_tensor(result, "buffer"), REEL_SHAPE(1), averages[_i].buffer);
    ASSERT_VALUES(reel_module_tensor(result, "count"), REEL_SHAPE(1), 48);
    ck_assert(value_of(reel_module_tensor(result, "mask")) == -INFINITY);
    ck_assert_int_ne(reel_module_free(result), REEL_OK);
    reel_average_free(average);
}
END_TEST

START_TEST(a_tape_that_has_evaluated_it_sees_each_update) {
    const reel_module model = reel_conv_new(8, 8, &(reel_conv_config){.kernel = {3, 3}});
    ASSERT_OK(reel_module_to(model, test_device()));
    const reel_average average = reel_average_new(model, 0, NULL);
    ASSERT_FAILS(reel_average_update(average, tape), REEL_ERROR_STATE, "has no value yet");
    const reel_tape eval = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = noise(eval, REEL_SHAPE(1, 8, 6, 6), 0);
    for (uint64_t seed = 0; seed < 2; seed++) {
        ASSERT_OK(reel_module_init(model, seed));
        ASSERT_OK(reel_average_update(average, tape));
        ck_assert_uint_eq(tensor_hash(reel_forward(eval, reel_average_module(average), x)),
                          tensor_hash(reel_forward(eval, model, x)));
    }
    reel_tape_free(eval);
    reel_average_free(average);
    reel_module_free(model);
}
END_TEST

START_TEST(a_refused_update_changes_nothing) {
    const reel_module model =
        prepared(reel_chain(reel_dense_new(2, 2, NULL), reel_dense_new(2, 2, NULL)), 0);
    ASSERT_BAD_ARGUMENT(reel_average_new(model, 1.5, NULL), "reel_average_new: the decay");
    const reel_average average = reel_average_new(model, 0.5, NULL);
    const reel_module result = reel_average_module(average);
    const uint64_t before = module_hash(result);
    ASSERT_OK(reel_module_init(model, 1));
    ASSERT_OK(reel_module_cast(reel_module_child(model, "1"), REEL_FLOAT64));
    ASSERT_FAILS(reel_average_update(average, tape), REEL_ERROR_DTYPE, "reel_average_module");
    ck_assert_uint_eq(module_hash(result), before);
    ASSERT_OK(reel_module_cast(reel_module_child(result, "1"), REEL_FLOAT64));
    ASSERT_OK(reel_average_update(average, tape));
    ck_assert_uint_eq(module_hash(result), module_hash(model));

    ASSERT_OK(reel_module_replace(model, "1", reel_identity_new()));
    ASSERT_FAILS(reel_average_update(average, tape), REEL_ERROR_STATE, "rearranged at 1.weight");
    reel_forward(tape, model, ones(REEL_SHAPE(3)));
    ASSERT_FAILS(reel_average_update(average, tape), REEL_ERROR_SHAPE, "(Dense)");
    reel_average_free(average);
    ASSERT_REFUSED(reel_average_module(average), REEL_ERROR_HANDLE, "the average");
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, it_follows_its_formula, 0, REEL_COUNT(averages));
    tcase_add_test(tests, a_tape_that_has_evaluated_it_sees_each_update);
    tcase_add_test(tests, a_refused_update_changes_nothing);
}
