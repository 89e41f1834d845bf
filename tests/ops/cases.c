// Each case against finite differences, and against itself in other layouts and
// dtypes.
#include "ops/cases.h"

#include "core/random.h"
#include "support/values.h"

#include <math.h>
#include <stdlib.h>

// Those of every suite, since a test is given only a number.
static const OperationCase *all_cases[1024];
static int case_count;

typedef struct {
    OperationCase operation;
    reel_tape data; // holds the inputs
    reel_tensor in[CASE_INPUTS];
} Trial;

// The inputs are exact in every floating dtype, and far enough from zero and from each other that
// no kink or tie lies within a finite difference.
static Trial trial_new(int index) {
    Trial trial = {*all_cases[index], reel_tape_new(REEL_EVAL, NULL)};
    Draws draws = {random_derive_text((uint64_t)trial.operation.variant, trial.operation.name)};
    for (int i = 0; i < trial.operation.inputs; i++) {
        double values[128];
        for (int k = 0; k < 128; k++) {
            const int64_t other = draw_between(&draws, 0, k);
            values[k] = other < k ? values[other] : 0;
            values[other] = (k - 63.5) / 32;
        }
        const reel_shape shape = trial.operation.shapes[i];
        size_t count = 1;
        for (int axis = 0; axis < shape.rank; axis++) count *= (size_t)shape.size[axis];
        trial.in[i] = values_tensor(trial.data, REEL_FLOAT64, shape, values, count);
    }
    return trial;
}

static reel_tape new_tape(void) {
    return reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
}

// A fixed mix of a tensor's elements.
static reel_tensor mix(reel_tape tape, reel_tensor x, uint64_t key) {
    const reel_tensor weights =
        drawn_tensor(tape, &(Draws){key}, REEL_FLOAT64, reel_tensor_shape(x));
    return reel_sum(tape, reel_mul(tape, reel_cast(tape, x, REEL_FLOAT64), weights), REEL_ALL_AXES,
                    false);
}

// At order 1, a number made from the operation's output. At order 2, one made from the recorded
// gradients of that number. Squaring gives linear operations a second derivative too.
static reel_tensor objective(reel_tape tape, const Trial *trial, const reel_tensor *in, int order) {
    for (int i = 0; i < trial->operation.inputs; i++) ASSERT_OK(reel_watch(tape, in[i]));
    const reel_tensor y = trial->operation.run(tape, in, trial->operation.variant);
    ASSERT_OK(reel_check(y));
    if (order == 1) return mix(tape, y, 1);
    const reel_tensor curved = mix(tape, reel_square(tape, y), 1);
    ASSERT_OK(reel_backward_with(tape, curved, &(reel_backward_config){.record = true}));
    reel_tensor total = reel_full_like(tape, curved, 0);
    for (int i = 0; i < trial->operation.inputs; i++) {
        total = reel_add(tape, total, mix(tape, reel_gradient(tape, in[i]), 2 + (uint64_t)i));
        ASSERT_OK(reel_set_gradient(tape, in[i], REEL_NONE));
    }
    return total;
}

// The slope along a direction, by central differences.
static double measured_slope(const Trial *trial, int input, reel_tensor direction, int order) {
    const double step = 1e-6;
    double values[2];
    for (int side = 0; side < 2; side++) {
        const reel_tape tape = new_tape();
        Trial moved = *trial;
        moved.in[input] =
            reel_add(tape, trial->in[input], reel_mul_scalar(tape, direction, side ? step : -step));
        values[side] = value_of(objective(tape, &moved, moved.in, order));
        reel_tape_free(tape);
    }
    return (values[1] - values[0]) / (2 * step);
}

// Random directions see an error in any element, at a few evaluations' cost.
static void check_against_differences(int index, int order) {
    const Trial trial = trial_new(index);
    const reel_tape tape = new_tape();
    ASSERT_OK(reel_backward(tape, objective(tape, &trial, trial.in, order)));
    Draws draws = {.key = 99};
    for (int i = 0; i < trial.operation.inputs; i++) {
        const reel_tensor gradient = reel_detach(tape, reel_gradient(tape, trial.in[i]));
        ASSERT_SHAPE(gradient, trial.operation.shapes[i]);
        for (int round = 0; round < 3; round++) {
            const reel_tensor direction =
                drawn_tensor(tape, &draws, REEL_FLOAT64, trial.operation.shapes[i]);
            const double slope =
                value_of(reel_sum(tape, reel_mul(tape, gradient, direction), REEL_ALL_AXES, false));
            const double measured = measured_slope(&trial, i, direction, order);
            ck_assert_msg(fabs(slope - measured) <= 1e-6 * (1 + fabs(measured)),
                          "%s %d, input %d, order %d: %.10g, but differences give %.10g",
                          trial.operation.name, trial.operation.variant, i, order, slope, measured);
        }
    }
    reel_tape_free(tape);
    reel_tape_free(trial.data);
}

static void check_refuses_second_derivative(int index) {
    const Trial trial = trial_new(index);
    const reel_tape tape = new_tape();
    reel_status status = reel_backward_with(tape, objective(tape, &trial, trial.in, 1),
                                            &(reel_backward_config){.record = true});
    if (!status) status = reel_backward(tape, mix(tape, reel_gradient(tape, trial.in[0]), 2));
    ASSERT_FAILS(status, REEL_ERROR_UNSUPPORTED, "second derivative");
    reel_tape_free(tape);
    reel_tape_free(trial.data);
}

// Runs the case on other inputs with the same values, and compares everything.
static void check_same(const Trial *trial, const reel_tensor *in, bool record, double tolerance) {
    const OperationCase *operation = &trial->operation;
    record &= !operation->first_order_only;
    const reel_tape plain = new_tape(), tape = new_tape();
    const reel_tensor wanted = objective(plain, trial, trial->in, 1);
    const reel_tensor got = objective(tape, trial, in, 1);
    ASSERT_OK(reel_backward(plain, wanted));
    ASSERT_OK(reel_backward_with(tape, got, &(reel_backward_config){.record = record}));
    double worst = distance_between(operation->run(tape, in, operation->variant),
                                    operation->run(plain, trial->in, operation->variant));
    for (int i = 0; i < operation->inputs; i++) {
        const reel_tensor gradient = reel_gradient(tape, in[i]);
        ck_assert_int_eq(reel_tensor_dtype(gradient), reel_tensor_dtype(in[i]));
        const double distance = distance_between(gradient, reel_gradient(plain, trial->in[i]));
        if (!(distance <= worst) && !isnan(worst)) worst = distance;
    }
    ck_assert_msg(worst <= tolerance, "%s %d in %s is off by %g", operation->name,
                  operation->variant, reel_dtype_name(reel_tensor_dtype(in[0])), worst);
    reel_tape_free(plain);
    reel_tape_free(tape);
}

static void check_recorded_rule(int index) {
    const Trial trial = trial_new(index);
    check_same(&trial, trial.in, true, 1e-12);
    reel_tape_free(trial.data);
}

// The same values with the axes reversed in memory, gaps between them, and an offset.
static reel_tensor scattered(reel_tape tape, reel_tensor x) {
    reel_axes reversed = {reel_tensor_shape(x).rank};
    if (reversed.count == 0) return x;
    for (int i = 0; i < reversed.count; i++) reversed.axis[i] = reversed.count - 1 - i;
    x = reel_permute(tape, x, reversed);
    const reel_tensor wide =
        reel_concat(tape, (reel_tensor[]){reel_full_like(tape, x, NAN), x}, 2, -1);
    x = reel_slice(tape, reel_copy(tape, wide), -1, reel_tensor_size(x, -1), REEL_END, 1);
    return reel_permute(tape, x, reversed);
}

static void check_layouts(int index) {
    const Trial trial = trial_new(index);
    reel_tensor in[CASE_INPUTS] = {{0}};
    for (int i = 0; i < trial.operation.inputs; i++) in[i] = scattered(trial.data, trial.in[i]);
    check_same(&trial, in, false, 1e-12);
    reel_tape_free(trial.data);
}

// The tolerances are some tens of each dtype's unit roundoff.
static void check_narrower_dtypes(int index) {
    static const struct {
        reel_dtype dtype;
        double tolerance;
    } narrower[] = {{REEL_FLOAT32, 4e-6}, {REEL_FLOAT16, 8e-3}, {REEL_BFLOAT16, 6e-2}};
    const Trial trial = trial_new(index);
    for (size_t k = 0; k < REEL_COUNT(narrower); k++) {
        reel_tensor in[CASE_INPUTS] = {{0}};
        for (int i = 0; i < trial.operation.inputs; i++)
            in[i] = reel_cast(trial.data, trial.in[i], narrower[k].dtype);
        check_same(&trial, in, false, narrower[k].tolerance);
        check_same(&trial, in, true, narrower[k].tolerance);
    }
    reel_tape_free(trial.data);
}

// One test for all, since each costs a process.
START_TEST(the_operation_passes_every_check) {
    check_against_differences(_i, 1);
    if (all_cases[_i]->first_order_only)
        check_refuses_second_derivative(_i);
    else
        check_against_differences(_i, 2);
    check_recorded_rule(_i);
    check_layouts(_i);
    check_narrower_dtypes(_i);
}
END_TEST

void add_operation_checks(TCase *tests, const OperationCase *cases, size_t count) {
    const int first = case_count;
    if (count > REEL_COUNT(all_cases) - (size_t)first) abort();
    for (size_t i = 0; i < count; i++) all_cases[case_count++] = &cases[i];
    tcase_add_loop_test(tests, the_operation_passes_every_check, first, case_count);
}
