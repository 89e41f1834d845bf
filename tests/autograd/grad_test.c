// reel_grad, operations of the caller's own, and the gradient checker.
#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

static const reel_grad_config recorded = {.record = true};

START_TEST(derivatives_of_any_order_leave_the_tapes_gradients_alone) {
    const reel_module module = holder_of(NUMBERS(3));
    const reel_tensor w = reel_module_tensor(module, "w");
    const reel_tensor x = watched(TYPED(tape, REEL_FLOAT64, REEL_SHAPE(1), 0.5));
    reel_tensor y = reel_sin(tape, reel_mul(tape, w, x));
    const double wanted[] = {3 * cos(1.5), -9 * sin(1.5), -27 * cos(1.5), 81 * sin(1.5)};
    for (size_t order = 0; order < REEL_COUNT(wanted); order++) {
        y = reel_grad(tape, y, x, &recorded);
        ck_assert_double_eq_tol(value_of(y), wanted[order], 1e-12);
    }
    ck_assert(reel_is_none(reel_gradient(tape, w)) && reel_is_none(reel_gradient(tape, x)));
    ASSERT_OK(reel_backward(tape, y));
    ck_assert_double_eq_tol(value_of(reel_gradient(tape, w)), 108 * sin(1.5) + 40.5 * cos(1.5),
                            1e-11);
    reel_module_free(module);
}
END_TEST

START_TEST(results_and_repeats_can_be_inputs) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(2), 1, 2));
    const reel_tensor middle = reel_square(tape, x), y = reel_mul_scalar(tape, middle, 3);
    reel_tensor all[] = {middle, x, x, y};
    const reel_grad_config config = {.gradient = VALUES(tape, REEL_SHAPE(2), 1, 10)};
    ASSERT_OK(reel_grads(tape, y, all, 4, all, &config));
    ASSERT_VALUES(all[0], REEL_SHAPE(2), 3, 30);
    ASSERT_VALUES(all[1], REEL_SHAPE(2), 6, 120);
    ASSERT_VALUES(all[2], REEL_SHAPE(2), 6, 120);
    ASSERT_VALUES(all[3], REEL_SHAPE(2), 1, 10);
    ASSERT_REFUSED(reel_grad(tape, y, x, &config), REEL_ERROR_STATE, "`retain`");
}
END_TEST

START_TEST(a_zero_is_never_given_unasked) {
    const reel_tensor x = watched(ones(REEL_SHAPE(2))), late = ones(REEL_SHAPE(2));
    const reel_tensor y = total(reel_mul(tape, x, late));
    ASSERT_REFUSED(reel_grad(tape, y, late, &recorded), REEL_ERROR_STATE,
                   "reel_grad: input 0 is not in");
    ASSERT_REFUSED(reel_grad(tape, y, watched(late), &recorded), REEL_ERROR_STATE, "allow_unused");
    ASSERT_REFUSED(reel_grad(tape, y, reel_cast(tape, x, REEL_INT64), NULL), REEL_ERROR_DTYPE,
                   "int64");
    const reel_grad_config lenient = {.retain = true, .allow_unused = true};
    ASSERT_VALUES(reel_grad(tape, y, late, &lenient), REEL_SHAPE(2), 0, 0);
    const reel_tensor constant = total(reel_grad(tape, total(x), x, &recorded));
    ASSERT_REFUSED(reel_grad(tape, constant, x, NULL), REEL_ERROR_STATE, "no gradient");
    ASSERT_VALUES(reel_grad(tape, constant, x, &lenient), REEL_SHAPE(2), 0, 0);
}
END_TEST

// a0^2 * b + a1^3 + c, whose Hessian in (a0, a1, b, c) at (1, 2, 3, 1) is
// [6 0 2 0; 0 12 0 0; 2 0 0 0; 0 0 0 0].
START_TEST(hessian_products_mix_their_inputs) {
    const reel_tensor in[] = {watched(VALUES(tape, REEL_SHAPE(2), 1, 2)),
                              watched(VALUES(tape, REEL_SCALAR, 3)), watched(ones(REEL_SCALAR))};
    const reel_tensor y =
        reel_add(tape, reel_mul(tape, reel_square(tape, reel_select(tape, in[0], 0, 0)), in[1]),
                 reel_add(tape, reel_pow_scalar(tape, reel_select(tape, in[0], 0, 1), 3), in[2]));
    reel_tensor v[] = {ones(REEL_SHAPE(2)), VALUES(tape, REEL_SCALAR, 10), ones(REEL_SCALAR)};
    ASSERT_OK(reel_hessian_product(tape, y, in, v, 3, v));
    ASSERT_VALUES(v[0], REEL_SHAPE(2), 26, 12);
    ASSERT_VALUES(v[1], REEL_SCALAR, 2);
    ASSERT_VALUES(v[2], REEL_SCALAR, 0);
    ASSERT_OK(reel_hessian_product(tape, y, in, v, 3, v));
    ASSERT_VALUES(v[0], REEL_SHAPE(2), 160, 144);
    ASSERT_FAILS(reel_hessian_product(tape, y, in, &v[1], 1, v), REEL_ERROR_SHAPE,
                 "reel_hessian_product: part 0");
    ASSERT_REFUSED(v[0], REEL_ERROR_SHAPE, "part 0");
}
END_TEST

// ---- scale * x^3, by a loop on the host, with a rule that has a fault for each setting but 0.

typedef struct {
    double scale;
    enum { SOUND, WRONG_SLOPE, CUT_LOOSE, WRONG_SHAPE, UNSET, FAILING } fault;
} Cube;

static reel_tensor cube_forward(const reel_operation_call *call) {
    const Cube *cube = call->settings;
    double x[3];
    if (reel_read(call->inputs[0], x, sizeof x)) return REEL_NONE;
    for (int i = 0; i < 3; i++) x[i] = cube->scale * x[i] * x[i] * x[i];
    return reel_constant(call->tape, x, sizeof x, REEL_SHAPE(3), REEL_FLOAT64, test_device());
}

static reel_status cube_backward(const reel_operation_call *call) {
    const Cube *cube = call->settings;
    const reel_tape t = call->tape;
    if (cube->fault == FAILING) return reel_fail(REEL_ERROR_USER, "not today");
    if (cube->fault == UNSET) return REEL_OK;
    const reel_tensor x =
        cube->fault == CUT_LOOSE ? reel_detach(t, call->inputs[0]) : call->inputs[0];
    const double factor = (cube->fault == WRONG_SLOPE ? 3.001 : 3) * cube->scale;
    const reel_tensor slope =
        reel_mul(t, call->gradient, reel_mul_scalar(t, reel_square(t, x), factor));
    call->gradients[0] = cube->fault == WRONG_SHAPE ? reel_select(t, slope, 0, 0) : slope;
    return REEL_OK;
}

static reel_operation cube = {"cube", cube_forward, cube_backward, sizeof(Cube), true};

static reel_tensor run_cube(reel_tape on, const reel_tensor *inputs, void *settings) {
    return reel_operation_run(on, &cube, inputs, 1, settings);
}

static reel_tensor three(void) {
    return watched(TYPED(tape, REEL_FLOAT64, REEL_SHAPE(3), 0, 1, -2));
}

START_TEST(a_users_operation_keeps_its_settings) {
    const reel_tensor x = three();
    Cube settings = {2};
    const reel_tensor y = run_cube(tape, &x, &settings);
    settings.scale = 100;
    ASSERT_VALUES(y, REEL_SHAPE(3), 0, 2, -16);
    const reel_tensor slope = reel_grad(tape, total(y), x, &recorded);
    ASSERT_VALUES(slope, REEL_SHAPE(3), 0, 6, 24);
    ASSERT_VALUES(reel_grad(tape, total(slope), x, NULL), REEL_SHAPE(3), 0, 12, -24);
}
END_TEST

START_TEST(a_users_mistakes_are_errors) {
    const reel_tensor x = three(), small = ones(REEL_SHAPE(1));
    ASSERT_REFUSED(run_cube(tape, &small, &(Cube){1}), REEL_ERROR_ARGUMENT, "bytes");
    ASSERT_REFUSED(run_cube(tape, &x, NULL), REEL_ERROR_ARGUMENT, "settings are NULL");
    ASSERT_FAILS(reel_backward(tape, total(run_cube(tape, &x, &(Cube){1, WRONG_SHAPE}))),
                 REEL_ERROR_SHAPE, "cube gave a gradient of float64 []");
    ASSERT_FAILS(reel_backward(tape, total(run_cube(tape, &x, &(Cube){1, UNSET}))),
                 REEL_ERROR_STATE, "cube set no gradient for input 0");
    ASSERT_FAILS(reel_backward(tape, total(run_cube(tape, &x, &(Cube){1, FAILING}))),
                 REEL_ERROR_USER, "not today");
    reel_operation once = cube;
    once.higher_order = false;
    const reel_tensor y = total(reel_operation_run(tape, &once, &x, 1, &(Cube){1}));
    ASSERT_REFUSED(reel_grad(tape, y, x, &recorded), REEL_ERROR_UNSUPPORTED,
                   "cube has no second derivative");
    ASSERT_VALUES(reel_grad(tape, y, x, NULL), REEL_SHAPE(3), 0, 3, 12);
}
END_TEST

START_TEST(the_checker_finds_wrong_rules) {
    const reel_tensor x = three(), narrow = ones(REEL_SHAPE(3));
    const reel_gradient_check_config both = {.second_order = true};
    ASSERT_OK(reel_check_gradients(run_cube, &(Cube){2}, &x, 1, &both));
    ASSERT_FAILS(reel_check_gradients(run_cube, &(Cube){2, WRONG_SLOPE}, &x, 1, NULL),
                 REEL_ERROR_MISMATCH, "element 1 of input 0, the first derivative");
    ASSERT_OK(reel_check_gradients(run_cube, &(Cube){2, CUT_LOOSE}, &x, 1, NULL));
    ASSERT_FAILS(reel_check_gradients(run_cube, &(Cube){2, CUT_LOOSE}, &x, 1, &both),
                 REEL_ERROR_MISMATCH, "the second derivative");
    ASSERT_FAILS(reel_check_gradients(run_cube, &(Cube){2}, &narrow, 1, NULL), REEL_ERROR_DTYPE,
                 "need float64");
    ASSERT_VALUES(x, REEL_SHAPE(3), 0, 1, -2);
}
END_TEST

static reel_tensor run_module(reel_tape on, const reel_tensor *inputs, void *module) {
    return reel_forward(on, *(reel_module *)module, inputs[0]);
}

START_TEST(the_checker_leaves_a_module_as_it_was) {
    reel_module model = prepared(
        reel_chain(reel_dense_new(2, 3, NULL), reel_batch_norm_new(3, NULL), reel_dropout_new(0.3)),
        1);
    ASSERT_OK(reel_module_cast(model, REEL_FLOAT64));
    const uint64_t before = module_hash(model);
    const reel_tensor in[] = {drawn_tensor(tape, &(Draws){1}, REEL_FLOAT64, REEL_SHAPE(5, 2)),
                              reel_module_tensor(model, "0.weight")};
    ASSERT_OK(reel_check_gradients(run_module, &model, in, 2,
                                   &(reel_gradient_check_config){.second_order = true}));
    ck_assert_uint_eq(module_hash(model), before);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, derivatives_of_any_order_leave_the_tapes_gradients_alone);
    tcase_add_test(tests, results_and_repeats_can_be_inputs);
    tcase_add_test(tests, a_zero_is_never_given_unasked);
    tcase_add_test(tests, hessian_products_mix_their_inputs);
    tcase_add_test(tests, a_users_operation_keeps_its_settings);
    tcase_add_test(tests, a_users_mistakes_are_errors);
    tcase_add_test(tests, the_checker_finds_wrong_rules);
    tcase_add_test(tests, the_checker_leaves_a_module_as_it_was);
}
