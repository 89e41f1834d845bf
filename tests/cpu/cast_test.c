#include "cpu/rig.h"

#include <math.h>

static Data cast(Rig *rig, Data x, reel_dtype dtype) {
    const Data out = rig_output(rig, dtype, x.count);
    RUN(rig, copy, &(Loop){1, x.count, {x.count}, {{1}, {1}}}, dtype, out.buffer, x.dtype,
        x.buffer);
    return out;
}

typedef struct {
    reel_dtype dtype;
    int fraction_bits, bias, infinity;
} Format;

static const Format formats[] = {{REEL_FLOAT16, 10, 15, 0x7C00}, {REEL_BFLOAT16, 7, 127, 0x7F80}};

// For the code of infinity, this is the power of two that it stands in for.
static double magnitude(Format format, int code) {
    const int unit = 1 << format.fraction_bits, exponent = code / unit;
    return ldexp(code % unit + (exponent ? unit : 0),
                 (exponent ? exponent : 1) - format.bias - format.fraction_bits);
}

START_TEST(every_half_widens_exactly) {
    for (Rig rig = {.cases = 4}; rig_next(&rig);) {
        const Format format = formats[rig.number / 2];
        const Data halves = rig_output(&rig, format.dtype, 0x10000);
        for (int code = 0; code < 0x10000; code++)
            ((uint16_t *)host(halves.buffer))[code] = (uint16_t)code;
        const Data wide = cast(&rig, halves, rig.dtype), back = cast(&rig, wide, format.dtype);
        for (int code = 0; code < 0x8000; code++) {
            const double expected = code < format.infinity    ? magnitude(format, code)
                                    : code == format.infinity ? INFINITY
                                                              : NAN;
            ASSERT_SAME(&rig, wide, code, expected);
            ASSERT_SAME(&rig, wide, code + 0x8000, -expected);
            ASSERT_SAME(&rig, back, code, expected);
            ASSERT_SAME(&rig, back, code + 0x8000, -expected);
        }
        ck_assert(signbit(data_get(back, 0x8000)));
    }
}
END_TEST

// From float64, a detour through float32 would take the values beside a tie for the tie.
START_TEST(halves_round_once_to_nearest_even) {
    for (Rig rig = {.cases = 4}; rig_next(&rig);) {
        const Format format = formats[rig.number / 2];
        const Data x = rig_output(&rig, rig.dtype, 3 * format.infinity);
        for (int code = 0; code < format.infinity; code++) {
            const double tie = (magnitude(format, code) + magnitude(format, code + 1)) / 2;
            const double step = fmax(tie * rig.epsilon, 0x1p-149);
            for (int side = 0; side < 3; side++)
                data_set(x, 3 * code + side, tie + (side - 1) * step);
        }
        const uint16_t *codes = host(cast(&rig, x, format.dtype).buffer);
        int wrong = 0;
        for (int i = 0; i < x.count; i++)
            wrong += codes[i] != i / 3 + (i % 3 == 1 ? i / 3 % 2 : i % 3 / 2);
        ck_assert_int_eq(wrong, 0);
    }
}
END_TEST

START_TEST(floats_become_integers_by_cutting_and_clamping) {
    const double values[] = {NAN, INFINITY, -INFINITY, 0x1p63, -1e30, -2.9,
                             2.9, 255.5,    256,       -0.0,   1e-40};
    const int64_t integers[] = {0, INT64_MAX, INT64_MIN, INT64_MAX, INT64_MIN, -2,
                                2, 255,       256,       0,         0};
    for (Rig rig = {.cases = 2}; rig_next(&rig);) {
        const Data x = rig_values(&rig, values, REEL_COUNT(values)),
                   wide = cast(&rig, x, REEL_INT64);
        const Data bytes = cast(&rig, x, REEL_UINT8), narrowed = cast(&rig, wide, REEL_UINT8);
        const Data truths = cast(&rig, x, REEL_BOOL);
        ck_assert_mem_eq(host(wide.buffer), integers, sizeof integers);
        for (int64_t i = 0; i < x.count; i++) {
            ASSERT_SAME(&rig, bytes, i, (double)max64(0, min64(integers[i], 255)));
            ASSERT_SAME(&rig, narrowed, i, data_get(bytes, i));
            ASSERT_SAME(&rig, truths, i, values[i] != 0);
        }
    }
}
END_TEST

START_TEST(large_integers_round_once) {
    for (Rig rig = {.cases = 1}; rig_next(&rig);) {
        const Data x = rig_output(&rig, REEL_INT64, 2);
        int64_t *integers = host(x.buffer);
        integers[0] = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
        integers[1] = -(INT64_C(1) << 60) - (INT64_C(1) << 52) - 1;
        ASSERT_SAME(&rig, cast(&rig, x, REEL_FLOAT32), 0, 0x1p60 + 0x1p37);
        ASSERT_SAME(&rig, cast(&rig, x, REEL_BFLOAT16), 1, -0x1p60 - 0x1p53);
        ASSERT_SAME(&rig, cast(&rig, x, REEL_FLOAT16), 1, -INFINITY);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, every_half_widens_exactly);
    tcase_add_test(tests, halves_round_once_to_nearest_even);
    tcase_add_test(tests, floats_become_integers_by_cutting_and_clamping);
    tcase_add_test(tests, large_integers_round_once);
}
