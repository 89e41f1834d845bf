#include "core/random.h"
#include "cpu/rig.h"

#include <string.h>

static const double specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0, 1};

// Each operand has its own order of axes, with gaps, and an input may be broadcast.
static Loop draw_loop(Rig *rig) {
    Loop loop = {.rank = (int)draw_between(&rig->draws, 1, 4), .count = 1};
    for (int axis = loop.rank - 1; axis >= 0; axis--) {
        const int64_t size = RIG_PICK(rig, 1, 2, 3, 4, 7, 16, 33, 49, 64, 130, 2500, 20001);
        loop.size[axis] = loop.count * size > 50000 ? 2 : size;
        loop.count *= loop.size[axis];
    }
    for (int k = 0; k < LOOP_OPERANDS; k++) {
        const int64_t turn = k ? RIG_PICK(rig, 0, 0, 1, 2) : 0;
        int64_t stride = RIG_PICK(rig, 1, 1, 1, 1, 2);
        for (int i = loop.rank - 1; i >= 0; i--) {
            const int64_t axis = (i + turn * (loop.rank - 1)) % loop.rank;
            if (k && draw_between(&rig->draws, 0, 5) == 0) continue;
            loop.stride[k][axis] = stride;
            stride = stride * loop.size[axis] + RIG_PICK(rig, 0, 0, 0, 1);
        }
    }
    return loop;
}

static int64_t place(const Loop *loop, int operand, int64_t index) {
    int64_t offset = 0;
    for (int axis = loop->rank - 1; axis >= 0; index /= loop->size[axis--])
        offset += index % loop->size[axis] * loop->stride[operand][axis];
    return offset;
}

static Data draw_operand(Rig *rig, const Loop *loop, int operand, reel_dtype dtype) {
    const Data data = rig_output(rig, dtype, place(loop, operand, loop->count - 1) + 1);
    if (operand == 0) return data;
    for (int64_t i = 0; i < data.count; i++) {
        const int64_t value = draw_between(&rig->draws, -9, 99);
        if (dtype == REEL_BOOL)
            ((uint8_t *)host(data.buffer))[i] = (uint8_t)(value % 2 * value);
        else
            data_set(data, i, (double)value);
    }
    return data;
}

static void assert_gaps_are_untouched(const Loop *loop, Data out) {
    const size_t size = reel_dtype_size(out.dtype);
    unsigned char *bytes = host(out.buffer), all = 0xFF;
    for (int64_t i = 0; i < loop->count; i++)
        memset(bytes + (size_t)place(loop, 0, i) * size, 0xFF, size);
    for (size_t i = 0; i < (size_t)out.count * size; i++) all &= bytes[i];
    ck_assert_int_eq(all, 0xFF);
}

START_TEST(copy_and_fill_follow_any_strides_in_any_dtype) {
    for (Rig rig = {.cases = 147}; rig_next(&rig);) {
        const reel_dtype from = rig.number < 98 ? (reel_dtype)(rig.number % 7) : REEL_FLOAT32;
        const reel_dtype to = rig.number < 49 ? (reel_dtype)(rig.number / 7) : from;
        const Loop loop = draw_loop(&rig);
        const Data out = draw_operand(&rig, &loop, 0, to), x = draw_operand(&rig, &loop, 1, from);
        RUN(&rig, copy, &loop, to, out.buffer, from, x.buffer);
        for (int64_t i = 0; i < loop.count; i++) {
            const double value = data_get(x, place(&loop, 1, i));
            ASSERT_SAME(&rig, out, place(&loop, 0, i),
                        to == REEL_BOOL    ? value != 0
                        : to == REEL_UINT8 ? fmax(value, 0)
                                           : value);
        }
        assert_gaps_are_untouched(&loop, out);
        RUN(&rig, fill, &loop, to, out.buffer, (Scalar){0, 0});
        for (int64_t i = 0; i < loop.count; i++) ASSERT_SAME(&rig, out, place(&loop, 0, i), 0);
        assert_gaps_are_untouched(&loop, out);
    }
}
END_TEST

START_TEST(fill_keeps_every_bit_of_an_integer) {
    for (Rig rig = {.cases = 2}; rig_next(&rig);) {
        const Loop loop = {1, 3, {3}, {{1}}};
        const Data integers = rig_output(&rig, REEL_INT64, 3),
                   reals = rig_output(&rig, rig.dtype, 3);
        RUN(&rig, fill, &loop, REEL_INT64, integers.buffer, (Scalar){.integer = INT64_MAX - 1});
        RUN(&rig, fill, &loop, rig.dtype, reals.buffer, (Scalar){.real = -2.5});
        ck_assert_int_eq(((int64_t *)host(integers.buffer))[2], INT64_MAX - 1);
        ASSERT_SAME(&rig, reals, 2, -2.5);
    }
}
END_TEST

typedef struct {
    Loop loop;
    Data data[3]; // the output, a and b
    Pair pair;
} PairCase;

static PairCase draw_pair(Rig *rig, reel_dtype out_dtype, reel_dtype dtype) {
    PairCase drawn = {draw_loop(rig)};
    for (int k = 0; k < 3; k++) {
        drawn.data[k] = draw_operand(rig, &drawn.loop, k, k ? dtype : out_dtype);
        if (k) rig_sprinkle(rig, drawn.data[k], 9, specials, REEL_COUNT(specials));
    }
    const int64_t absent = RIG_PICK(rig, 0, 0, 1, 2), scalar = dtype == REEL_BOOL ? 1 : 7;
    if (absent) drawn.data[absent].buffer = (Buffer){0};
    drawn.pair = (Pair){drawn.data[1].buffer, drawn.data[2].buffer, {(double)scalar, scalar}};
    return drawn;
}

static double pair_value(const PairCase *drawn, int k, int64_t i) {
    if (!drawn->data[k].buffer.address) return drawn->pair.scalar.real;
    return data_get(drawn->data[k], place(&drawn->loop, k, i));
}

START_TEST(arithmetic_is_exactly_rounded) {
    for (Rig rig = {.cases = 12 * (BINARY_WEIGH + 1)}; rig_next(&rig);) {
        const BinaryKind kind = (BinaryKind)(rig.number / 2 % (BINARY_WEIGH + 1));
        const PairCase drawn = draw_pair(&rig, rig.dtype, rig.dtype);
        RUN(&rig, binary, &drawn.loop, rig.dtype, kind, drawn.data[0].buffer, &drawn.pair);
        for (int64_t i = 0; i < drawn.loop.count; i++) {
            const double a = pair_value(&drawn, 1, i), b = pair_value(&drawn, 2, i);
            const double power = rig.dtype == REEL_FLOAT32 ? powf((float)a, (float)b) : pow(a, b);
            const double low = isnan(a) || isnan(b) ? NAN : fmin(a, b),
                         high = isnan(low) ? NAN : fmax(a, b);
            const double exact =
                (double[]){a + b, a - b, a * b, a / b, power, low, high, a == 0 ? 0 : a * b}[kind];
            ASSERT_SAME(&rig, drawn.data[0], place(&drawn.loop, 0, i),
                        rig.dtype == REEL_FLOAT32 ? (float)exact : exact);
        }
    }
}
END_TEST

START_TEST(comparisons_hold_in_every_dtype) {
    for (Rig rig = {.cases = 60}; rig_next(&rig);) {
        const reel_dtype dtype = (reel_dtype)(rig.number % 5);
        const reel_comparison comparison = (reel_comparison)(rig.number % 6);
        const PairCase drawn = draw_pair(&rig, REEL_UINT8, dtype);
        RUN(&rig, compare, &drawn.loop, dtype, comparison, drawn.data[0].buffer, &drawn.pair);
        for (int64_t i = 0; i < drawn.loop.count; i++) {
            const double a = pair_value(&drawn, 1, i), b = pair_value(&drawn, 2, i);
            const bool holds[] = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};
            ASSERT_SAME(&rig, drawn.data[0], place(&drawn.loop, 0, i), holds[comparison]);
        }
    }
}
END_TEST

START_TEST(where_takes_any_byte_but_zero_as_true) {
    for (Rig rig = {.cases = 25}; rig_next(&rig);) {
        const reel_dtype dtype = (reel_dtype)(rig.number % 5);
        const Loop loop = draw_loop(&rig);
        Data data[4];
        for (int k = 0; k < 4; k++)
            data[k] = draw_operand(&rig, &loop, k, k == 1 ? REEL_BOOL : dtype);
        RUN(&rig, where, &loop, dtype, data[0].buffer, data[1].buffer, data[2].buffer,
            data[3].buffer);
        for (int64_t i = 0; i < loop.count; i++) {
            const int chosen = data_get(data[1], place(&loop, 1, i)) != 0 ? 2 : 3;
            ASSERT_SAME(&rig, data[0], place(&loop, 0, i),
                        data_get(data[chosen], place(&loop, chosen, i)));
        }
        assert_gaps_are_untouched(&loop, data[0]);
    }
}
END_TEST

START_TEST(an_output_may_be_an_input) {
    for (Rig rig = {.cases = 20}; rig_next(&rig);) {
        Loop loop = draw_loop(&rig);
        memcpy(loop.stride[1], loop.stride[0], sizeof loop.stride[0]);
        const Data x = draw_operand(&rig, &loop, 1, rig.dtype),
                   b = draw_operand(&rig, &loop, 2, rig.dtype);
        const Data before = rig_output(&rig, rig.dtype, x.count);
        for (int64_t i = 0; i < x.count; i++) data_set(before, i, data_get(x, i));
        RUN(&rig, binary, &loop, rig.dtype, BINARY_SUB, x.buffer, &(Pair){x.buffer, b.buffer});
        RUN(&rig, copy, &loop, rig.dtype, x.buffer, rig.dtype, x.buffer);
        RUN(&rig, unary, &loop, rig.dtype, (Activation){REEL_NEG}, x.buffer, x.buffer);
        for (int64_t i = 0; i < loop.count; i++) {
            const int64_t at = place(&loop, 0, i);
            ASSERT_SAME(&rig, x, at, data_get(b, place(&loop, 2, i)) - data_get(before, at));
        }
    }
}
END_TEST

START_TEST(dropout_goes_by_the_logical_index) {
    for (Rig rig = {.cases = 30}; rig_next(&rig);) {
        const double rate = (double[]){0.25, 0.9, 1}[rig.number % 3];
        const Loop loop = draw_loop(&rig);
        const Data out = draw_operand(&rig, &loop, 0, rig.dtype),
                   x = draw_operand(&rig, &loop, 1, rig.dtype);
        rig_sprinkle(&rig, x, 9, specials, REEL_COUNT(specials));
        RUN(&rig, dropout, &loop, rig.dtype, (RandomKey){5, 6}, rate, out.buffer, x.buffer);
        for (int64_t i = 0; i < loop.count; i++) {
            const float draw =
                random_uniform_float(random_derive(5, 6), (uint64_t)place(&loop, 2, i));
            const double expected =
                draw < (float)rate ? 0 : data_get(x, place(&loop, 1, i)) / (1 - rate);
            ASSERT_CLOSE(&rig, out, place(&loop, 0, i), expected, 1, fabs(expected));
        }
    }
}
END_TEST

START_TEST(random_numbers_are_those_of_their_key) {
    for (Rig rig = {.cases = 6}; rig_next(&rig);) {
        const RandomKind kind = (RandomKind)(rig.number / 2);
        const Data out = rig_output(&rig, kind == RANDOM_INTEGER ? REEL_INT64 : rig.dtype, 9001);
        RUN(&rig, random, out.dtype, kind, (RandomKey){3, 4}, 10, out.count, out.buffer);
        const uint64_t key = random_derive(3, 4);
        for (uint64_t i = 0; i < (uint64_t)out.count; i++) {
            const double uniform =
                rig.dtype == REEL_FLOAT32 ? random_uniform_float(key, i) : random_uniform(key, i);
            const double expected =
                (double[]){uniform, random_normal(key, i), (double)random_below(key, i, 10)}[kind];
            ASSERT_CLOSE(&rig, out, (int64_t)i, expected, kind == RANDOM_NORMAL, fabs(expected));
        }
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, copy_and_fill_follow_any_strides_in_any_dtype);
    tcase_add_test(tests, fill_keeps_every_bit_of_an_integer);
    tcase_add_test(tests, arithmetic_is_exactly_rounded);
    tcase_add_test(tests, comparisons_hold_in_every_dtype);
    tcase_add_test(tests, where_takes_any_byte_but_zero_as_true);
    tcase_add_test(tests, an_output_may_be_an_input);
    tcase_add_test(tests, dropout_goes_by_the_logical_index);
    tcase_add_test(tests, random_numbers_are_those_of_their_key);
}
