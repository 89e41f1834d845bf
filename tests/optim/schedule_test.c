// The expected values are those of torch.optim.lr_scheduler, and past a schedule's end its last.
#include "support/files.h"
#include "support/modules.h"

#include "optim/optimizer.h"

typedef struct {
    int64_t position;
    double rate, momentum;
} Point;

static reel_optimizer sgd_with(double momentum) {
    const reel_module model = holder_of((double[]){0}, 1);
    const reel_optimizer sgd = reel_sgd_new(model, 0.1, &(reel_sgd_config){.momentum = momentum});
    reel_module_free(model);
    return sgd;
}

// Frees the optimiser and the schedule.
static void assert_points(reel_optimizer sgd, reel_schedule schedule, const Point *points,
                          size_t count) {
    Optimizer *optimizer = object_find(sgd.id, KIND_OPTIMIZER);
    ASSERT_OK(reel_optimizer_free(sgd));
    for (size_t i = 0; i < count; i++) {
        while (reel_schedule_position(schedule) < points[i].position)
            ASSERT_OK(reel_schedule_step(schedule));
        ck_assert_double_eq_tol(optimizer->method.rates.rate, points[i].rate, 1e-15);
        ck_assert_double_eq_tol(optimizer->method.rates.momentum, points[i].momentum, 1e-15);
    }
    object_release(optimizer);
    ASSERT_OK(reel_schedule_free(schedule));
}

#define ASSERT_POINTS(sgd, schedule, ...)                                                          \
    assert_points(sgd, schedule, (Point[]){__VA_ARGS__}, REEL_COUNT(((Point[]){__VA_ARGS__})))

START_TEST(warmup_and_steps) {
    reel_optimizer sgd = sgd_with(0);
    ASSERT_POINTS(sgd, reel_warmup_schedule_new(sgd, 4), {0, 0.025}, {2, 0.075}, {3, 0.1},
                  {9, 0.1});
    sgd = sgd_with(0.9);
    ASSERT_POINTS(sgd, reel_step_schedule_new(sgd, 3, 0.5, NULL), {2, 0.1, 0.9}, {3, 0.05, 0.9},
                  {9, 0.0125, 0.9});
    sgd = sgd_with(0);
    const reel_schedule_config config = {.warmup = 2, .floor = 0.02};
    ASSERT_POINTS(sgd, reel_step_schedule_new(sgd, 3, 0.5, &config), {0, 0.05}, {4, 0.1}, {5, 0.05},
                  {11, 0.02});
}
END_TEST

START_TEST(cosine) {
    reel_optimizer sgd = sgd_with(0);
    ASSERT_POINTS(sgd, reel_cosine_schedule_new(sgd, 10, &(reel_schedule_config){.floor = 0.01}),
                  {0, 0.1}, {3, 0.08145033635316129}, {9, 0.012202456766718092}, {10, 0.01},
                  {15, 0.01});
    sgd = sgd_with(0);
    ASSERT_POINTS(sgd, reel_cosine_schedule_new(sgd, 14, &(reel_schedule_config){.warmup = 4}),
                  {0, 0.025}, {3, 0.1}, {4, 0.1}, {7, 0.07938926261462367}, {14, 0});
}
END_TEST

START_TEST(one_cycle) {
    reel_optimizer sgd = sgd_with(0.9);
    ASSERT_POINTS(
        sgd, reel_one_cycle_schedule_new(sgd, 25, NULL), {0, 0.004, 0.95},
        {6, 0.0986052072364505, 0.8514529091286974}, {7, 0.09979871550490317, 0.850201285300238},
        {15, 0.05224343254455968, 0.8977567584824742}, {24, 4e-7, 0.95}, {30, 4e-7, 0.95});
    sgd = sgd_with(0.9);
    const reel_one_cycle_config config = {0.5, 10, 100, 0.7, 0.8};
    ASSERT_POINTS(sgd, reel_one_cycle_schedule_new(sgd, 10, &config), {2, 0.055, 0.75},
                  {4, 0.1, 0.7}, {7, 0.03461460113097138, 0.7654508497187473}, {9, 1e-4, 0.8});
    sgd = sgd_with(0);
    ASSERT_POINTS(sgd, reel_one_cycle_schedule_new(sgd, 2, NULL), {0, 0.0811745653949763, 0});
}
END_TEST

// PyTorch divides by zero here.
START_TEST(one_cycle_with_a_rise_of_one_step_starts_at_the_peak) {
    const reel_optimizer sgd = sgd_with(0.5);
    const reel_one_cycle_config config = {.rise = 0.25, .fixed_momentum = true};
    ASSERT_POINTS(sgd, reel_one_cycle_schedule_new(sgd, 4, &config), {0, 0.1, 0.5}, {3, 4e-7, 0.5});
}
END_TEST

// The optimiser's entry has the old curve's rate and momentum, and comes first or last.
START_TEST(a_loaded_schedule_changes_its_length_only_if_allowed) {
    const reel_optimizer old = sgd_with(0.9), sgd = sgd_with(0.9);
    const reel_schedule saved = reel_one_cycle_schedule_new(old, 10, NULL);
    for (int i = 0; i < 6; i++) ASSERT_OK(reel_schedule_step(saved));
    reel_entry entries[2] = {reel_optimizer_entry("sgd", old), reel_schedule_entry("cycle", saved)};
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 2));
    ASSERT_OK(reel_optimizer_set_rate(sgd, 5));
    const reel_schedule longer = reel_one_cycle_schedule_new(sgd, 25, NULL);
    entries[_i] = reel_optimizer_entry("sgd", sgd);
    entries[1 - _i] = reel_schedule_entry("cycle", longer);
    ASSERT_FAILS(reel_checkpoint_load("run.h5", entries, 2, NULL), REEL_ERROR_MISMATCH,
                 "cycle/length is");
    ASSERT_OK(reel_schedule_allow_changes(longer));
    ASSERT_OK(reel_checkpoint_load("run.h5", entries, 2, NULL));
    ASSERT_POINTS(sgd, longer, {6, 0.0986052072364505, 0.8514529091286974}, {24, 4e-7, 0.95});
    reel_schedule_free(saved);
    reel_optimizer_free(old);
}
END_TEST

START_TEST(warm_restarts) {
    reel_optimizer sgd = sgd_with(0);
    ASSERT_POINTS(sgd, reel_warm_restart_schedule_new(sgd, 4, 2, &(reel_schedule_config){0, 0.02}),
                  {0, 0.1}, {2, 0.06}, {4, 0.1}, {8, 0.06}, {11, 0.023044818699548533}, {12, 0.1},
                  {20, 0.06});
    sgd = sgd_with(0);
    ASSERT_POINTS(sgd, reel_warm_restart_schedule_new(sgd, 3, 1, &(reel_schedule_config){2}),
                  {0, 0.05}, {2, 0.1}, {4, 0.025}, {5, 0.1}, {303, 0.075});
}
END_TEST

static const double metrics[] = {10, 9, 8.5, 8.9, 8, NAN, 20, 20, 20, 20, 20, 20, 20, 20};
static const struct {
    reel_plateau_config config;
    const char *halvings; // after each metric
} plateaus[] = {{{0}, "00000011223344"},
                {{.threshold = 0.12, .cooldown = 2}, "00001111222233"},
                {{.threshold = 2.5, .absolute = true, .floor = 0.025}, "00112222222222"},
                {{.maximize = true}, "00112222334455"}};

// It is resumed from a checkpoint after every report.
START_TEST(plateau) {
    for (size_t i = 0; i < REEL_COUNT(metrics); i++) {
        const reel_optimizer sgd = sgd_with(0);
        const reel_schedule schedule = reel_plateau_schedule_new(sgd, 1, 0.5, &plateaus[_i].config);
        const reel_entry entry = reel_schedule_entry("plateau", schedule);
        if (i) ASSERT_OK(reel_checkpoint_load("run.h5", &entry, 1, NULL));
        ASSERT_OK(reel_schedule_report(schedule, metrics[i]));
        ASSERT_OK(reel_schedule_step(schedule));
        ck_assert_double_eq(reel_optimizer_rate(sgd), ldexp(0.1, '0' - plateaus[_i].halvings[i]));
        ASSERT_OK(reel_checkpoint_save("run.h5", &entry, 1));
        reel_schedule_free(schedule);
        reel_optimizer_free(sgd);
    }
}
END_TEST

START_TEST(warm_restarts_resume) {
    const reel_optimizer old = sgd_with(0), sgd = sgd_with(0);
    const reel_schedule saved = reel_warm_restart_schedule_new(old, 2, 3, NULL);
    const reel_schedule loaded = reel_warm_restart_schedule_new(sgd, 2, 3, NULL);
    for (int i = 0; i < 5; i++) ASSERT_OK(reel_schedule_step(saved));
    ASSERT_OK(reel_checkpoint_save("run.h5", (reel_entry[]){reel_schedule_entry("s", saved)}, 1));
    ASSERT_OK(
        reel_checkpoint_load("run.h5", (reel_entry[]){reel_schedule_entry("s", loaded)}, 1, NULL));
    ck_assert_double_eq(reel_optimizer_rate(sgd), reel_optimizer_rate(old));
    ASSERT_POINTS(sgd, loaded, {5, 0.05}, {8, 0.1});
    reel_schedule_free(saved);
    reel_optimizer_free(old);
}
END_TEST

START_TEST(a_step_uses_the_rate_of_the_moment) {
    const reel_module model = holder_of((double[]){0}, 1);
    const reel_optimizer sgd = reel_sgd_new(model, 3, NULL);
    const reel_schedule warmup = reel_warmup_schedule_new(sgd, 3);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor w = reel_module_tensor(model, "w");
    ASSERT_OK(reel_set_gradient(tape, w, reel_full_like(tape, w, -1)));
    for (int i = 0; i < 4; i++) {
        ASSERT_OK(reel_optimizer_step(sgd, tape));
        ASSERT_OK(reel_schedule_step(warmup));
    }
    ck_assert_double_eq(value_of(w), 1 + 2 + 3 + 3);
    reel_tape_free(tape);
    reel_schedule_free(warmup);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

START_TEST(a_refused_schedule_leaves_the_rate) {
    const reel_optimizer sgd = sgd_with(0);
    ASSERT_BAD_ARGUMENT(reel_warmup_schedule_new(sgd, 0),
                        "reel_warmup_schedule_new: the number of");
    ASSERT_BAD_ARGUMENT(reel_step_schedule_new(sgd, 0, 0.5, NULL), "period");
    ASSERT_BAD_ARGUMENT(reel_step_schedule_new(sgd, 1, NAN, NULL), "factor");
    ASSERT_BAD_ARGUMENT(reel_cosine_schedule_new(sgd, 5, &(reel_schedule_config){5}),
                        "after the warm");
    ASSERT_BAD_ARGUMENT(reel_cosine_schedule_new(sgd, 5, &(reel_schedule_config){-1}), "warm-up");
    ASSERT_BAD_ARGUMENT(reel_cosine_schedule_new(sgd, 5, &(reel_schedule_config){0, 1}), "floor");
    ASSERT_BAD_ARGUMENT(reel_one_cycle_schedule_new(sgd, 5, &(reel_one_cycle_config){1}), "rise");
    ASSERT_BAD_ARGUMENT(reel_one_cycle_schedule_new(sgd, -5, NULL), "steps");
    ASSERT_BAD_ARGUMENT(reel_warm_restart_schedule_new(sgd, 5, 0, NULL), "growth");
    ASSERT_BAD_ARGUMENT(reel_plateau_schedule_new(sgd, -1, 0.5, NULL), "patience");
    ASSERT_BAD_ARGUMENT(reel_plateau_schedule_new(sgd, 0, 1, NULL), "factor");
    ck_assert_double_eq(reel_optimizer_rate(sgd), 0.1);

    const reel_schedule schedule = reel_warmup_schedule_new(sgd, 2);
    ASSERT_FAILS(reel_schedule_report(schedule, 1), REEL_ERROR_ARGUMENT, "takes no reports");
    Optimizer *held = optimizer_lock(sgd);
    ASSERT_FAILS(reel_schedule_step(schedule), REEL_ERROR_STATE, "in use by another thread");
    object_unlock(held);
    ck_assert_int_eq(reel_schedule_position(schedule), 0);
    reel_schedule_free(schedule);
    ck_assert_int_eq(reel_schedule_position(schedule), -1);
    reel_optimizer_free(sgd);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, warmup_and_steps);
    tcase_add_test(tests, cosine);
    tcase_add_test(tests, warm_restarts);
    tcase_add_test(tests, warm_restarts_resume);
    tcase_add_loop_test(tests, plateau, 0, REEL_COUNT(plateaus));
    tcase_add_test(tests, one_cycle);
    tcase_add_test(tests, one_cycle_with_a_rise_of_one_step_starts_at_the_peak);
    tcase_add_loop_test(tests, a_loaded_schedule_changes_its_length_only_if_allowed, 0, 2);
    tcase_add_test(tests, a_step_uses_the_rate_of_the_moment);
    tcase_add_test(tests, a_refused_schedule_leaves_the_rate);
}
