#include "cpu/rig.h"

#include <string.h>

enum { SCALE, OVERFLOW, CLEAN_STEPS };

static Data scaler_of(Rig *rig, LossScaler scaler) {
    const Data data = rig_output(rig, REEL_FLOAT32, 3);
    memcpy(host(data.buffer), &scaler, sizeof scaler);
    return data;
}

START_TEST(unscaling_divides_and_notes_whatever_is_not_finite) {
    static const struct {
        double last;
        float before, after; // the flag
    } cases[] = {{1, 0, 0}, {1, 1, 1}, {NAN, 0, 1}, {-INFINITY, 0, 1}, {FLT_MAX, 0, 1}};
    for (Rig rig = {.cases = REEL_COUNT(cases)}; rig_next(&rig);) {
        const Data scaler = scaler_of(&rig, (LossScaler){0.5F, cases[rig.number].before, 9});
        const Data small = rig_output(&rig, REEL_FLOAT32, 1),
                   large = rig_output(&rig, REEL_FLOAT32, 50001);
        data_set(small, 0, 3);
        for (int64_t i = 0; i < large.count; i++) data_set(large, i, (double)i);
        data_set(large, large.count - 1, cases[rig.number].last);
        const GradientItem items[] = {{large.count, large.buffer}, {small.count, small.buffer}};
        RUN(&rig, unscale, items, REEL_COUNT(items), scaler.buffer);
        ASSERT_SAME(&rig, small, 0, 6);
        for (int64_t i = 0; i < large.count - 1; i++) ASSERT_SAME(&rig, large, i, 2 * (double)i);
        ASSERT_SAME(&rig, scaler, SCALE, 0.5);
        ASSERT_SAME(&rig, scaler, OVERFLOW, cases[rig.number].after);
        ASSERT_SAME(&rig, scaler, CLEAN_STEPS, 9);
    }
}
END_TEST

START_TEST(the_scale_halves_on_overflow_and_doubles_after_a_clean_run) {
    static const LossScaler cases[][2] = {
        {{64, 0, 0}, {64, 0, 1}},           {{64, 0, 1998}, {64, 0, 1999}},
        {{64, 0, 1999}, {128, 0, 0}},       {{64, 1, 1999}, {32, 0, 0}},
        {{FLT_MIN, 1, 0}, {FLT_MIN, 0, 0}}, {{0x1p127F, 0, 1999}, {0x1p127F, 0, 0}},
    };
    for (Rig rig = {.cases = REEL_COUNT(cases)}; rig_next(&rig);) {
        const Data scaler = scaler_of(&rig, cases[rig.number][0]);
        RUN(&rig, rescale, scaler.buffer);
        ASSERT_SAME(&rig, scaler, SCALE, cases[rig.number][1].scale);
        ASSERT_SAME(&rig, scaler, OVERFLOW, 0);
        ASSERT_SAME(&rig, scaler, CLEAN_STEPS, cases[rig.number][1].clean_steps);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, unscaling_divides_and_notes_whatever_is_not_finite);
    tcase_add_test(tests, the_scale_halves_on_overflow_and_doubles_after_a_clean_run);
}
