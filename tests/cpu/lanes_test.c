#include "cpu/rig.h"

#include <math.h>

static Lanes draw_lanes(Rig *rig) {
    Lanes lanes = {.inner = RIG_PICK(rig, 1, 1, 1, 1, 2, 3, 10, 16, 37, 256, 300, 513, 1100)};
    lanes.length =
        min64(RIG_PICK(rig, 1, 2, 10, 31, 64, 131, 1000, 5001, 70001), 90000 / lanes.inner + 200);
    lanes.outer = min64(RIG_PICK(rig, 1, 2, 5, 300), 90000 / (lanes.length * lanes.inner) + 1);
    return lanes;
}

static int64_t place(const Lanes *lanes, int64_t lane, int64_t i) {
    return (lane / lanes->inner * lanes->length + i) * lanes->inner + lane % lanes->inner;
}

// In some cases, about a third of the lanes hold something special.
static Data draw_data(Rig *rig, const Lanes *lanes) {
    const Data x = rig_normal(rig, lanes->outer * lanes->length * lanes->inner);
    if (rig->number % 3 == 0)
        rig_sprinkle(rig, x, 3 * lanes->length, (double[]){NAN, INFINITY, -INFINITY}, 3);
    return x;
}

static int64_t first_maximum(const Lanes *lanes, Data x, int64_t lane) {
    int64_t best = 0;
    for (int64_t i = 1; i < lanes->length; i++) {
        const double most = data_get(x, place(lanes, lane, best));
        if (!isnan(most) && !(data_get(x, place(lanes, lane, i)) <= most)) best = i;
    }
    return best;
}

START_TEST(reductions_match_plain_loops) {
    for (Rig rig = {.cases = 60}; rig_next(&rig);) {
        const Lanes lanes = draw_lanes(&rig);
        const Data x = draw_data(&rig, &lanes);
        Data out[REDUCE_MAX + 1];
        for (ReduceKind kind = 0; kind <= REDUCE_MAX; kind++) {
            out[kind] = rig_normal(&rig, lanes.outer * lanes.inner);
            RUN(&rig, reduce, &lanes, rig.dtype, kind, out[kind].buffer, x.buffer);
        }
        const double roundings = rig.dtype == REEL_FLOAT32 ? 1 : 16, length = (double)lanes.length;
        for (int64_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
            long double sum = 0, squares = 0;
            for (int64_t i = 0; i < lanes.length; i++) {
                const long double value = data_get(x, place(&lanes, lane, i));
                sum += value;
                squares += value * value;
            }
            const double scale = fabs((double)sum) + sqrt((double)squares);
            ASSERT_CLOSE(&rig, out[REDUCE_SUM], lane, (double)sum, roundings, scale);
            ASSERT_CLOSE(&rig, out[REDUCE_MEAN], lane, (double)sum / length, roundings,
                         scale / length);
            ASSERT_CLOSE(&rig, out[REDUCE_SUM_OF_SQUARES], lane, (double)squares, roundings,
                         (double)squares);
            ASSERT_SAME(&rig, out[REDUCE_MAX], lane,
                        data_get(x, place(&lanes, lane, first_maximum(&lanes, x, lane))));
        }
    }
}
END_TEST

START_TEST(argmax_finds_the_first_maximum_in_every_dtype) {
    for (Rig rig = {.cases = 42}; rig_next(&rig);) {
        const Lanes lanes = draw_lanes(&rig);
        const Data out = rig_output(&rig, REEL_INT64, lanes.outer * lanes.inner);
        const Data x = rig_output(&rig, (reel_dtype)(rig.number % 7), out.count * lanes.length);
        for (int64_t i = 0; i < x.count; i++)
            data_set(x, i, (double)draw_between(&rig.draws, -20, rig.number % 2 ? 20 : -1));
        rig_sprinkle(&rig, x, lanes.length, (double[]){NAN, 0, -0.0, -INFINITY}, 4);
        RUN(&rig, reduce, &lanes, x.dtype, REDUCE_ARGMAX, out.buffer, x.buffer);
        for (int64_t lane = 0; lane < out.count; lane++)
            ASSERT_SAME(&rig, out, lane, (double)first_maximum(&lanes, x, lane));
    }
}
END_TEST

START_TEST(a_long_sum_keeps_its_accuracy) {
    for (Rig rig = {.cases = 1}; rig_next(&rig);) {
        const Data x = rig_output(&rig, REEL_FLOAT32, 1 << 22), out = rig_normal(&rig, 2);
        for (int64_t i = 0; i < x.count; i++) data_set(x, i, 0.1);
        for (int64_t inner = 1; inner <= 2; inner++) {
            RUN(&rig, reduce, &(Lanes){1, x.count / inner, inner}, REEL_FLOAT32, REDUCE_MEAN,
                out.buffer, x.buffer);
            ASSERT_SAME(&rig, out, inner - 1, 0.1F);
        }
    }
}
END_TEST

static void check_softmax(Rig *rig, const Lanes *lanes, bool logarithm, Data x) {
    const Data y = rig_output(rig, rig->dtype, x.count),
               slope = rig_output(rig, rig->dtype, x.count);
    const Data g = rig_normal(rig, x.count);
    RUN(rig, softmax, lanes, rig->dtype, logarithm, y.buffer, x.buffer);
    RUN(rig, softmax_gradient, lanes, rig->dtype, logarithm, slope.buffer, g.buffer, y.buffer);
    const double roundings = rig->dtype == REEL_FLOAT32 ? 3 : 32;
    for (int64_t lane = 0; lane < lanes->outer * lanes->inner; lane++) {
        const double largest = data_get(x, place(lanes, lane, first_maximum(lanes, x, lane)));
        long double sum = 0, pull = 0;
        double pull_size = 0;
        for (int64_t i = 0; i < lanes->length; i++) {
            const int64_t at = place(lanes, lane, i);
            const double term = data_get(g, at) * (logarithm ? 1 : data_get(y, at));
            sum += exp(data_get(x, at) - largest);
            pull += term;
            pull_size += fabs(term);
        }
        const double log_sum = log((double)sum);
        for (int64_t i = 0; i < lanes->length; i++) {
            const int64_t at = place(lanes, lane, i);
            const double exact = data_get(x, at) - largest - log_sum, own = data_get(g, at);
            const double scale = isinf(exact) ? 0 : 1 - exact,
                         p = logarithm ? exp(data_get(y, at)) : data_get(y, at);
            if (logarithm) {
                ASSERT_CLOSE(rig, y, at, exact, roundings, scale);
                ASSERT_CLOSE(rig, slope, at, own - p * (double)pull, roundings,
                             fabs(own) + p * pull_size);
            } else {
                ASSERT_CLOSE(rig, y, at, exp(exact), roundings, scale * exp(exact));
                ASSERT_CLOSE(rig, slope, at, p * (own - (double)pull), roundings,
                             p * (fabs(own) + pull_size));
            }
        }
    }
}

START_TEST(softmax_and_its_gradient_match_plain_loops) {
    for (Rig rig = {.cases = 48}; rig_next(&rig);) {
        const Lanes lanes = draw_lanes(&rig);
        check_softmax(&rig, &lanes, rig.number / 2 % 2, draw_data(&rig, &lanes));
    }
}
END_TEST

START_TEST(softmax_takes_huge_and_infinite_logits) {
    const double logits[] = {1e8,       1e8, 1e8,       1e8,       -1e30, -1e30,
                             -INFINITY, 3,   -INFINITY, -INFINITY, 7,     -INFINITY};
    for (Rig rig = {.cases = 4}; rig_next(&rig);) {
        const Data x = rig_values(&rig, logits, REEL_COUNT(logits));
        check_softmax(&rig, &(Lanes){6, 2, 1}, rig.number / 2, x);
        check_softmax(&rig, &(Lanes){3, 2, 2}, rig.number / 2, x);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, reductions_match_plain_loops);
    tcase_add_test(tests, argmax_finds_the_first_maximum_in_every_dtype);
    tcase_add_test(tests, a_long_sum_keeps_its_accuracy);
    tcase_add_test(tests, softmax_and_its_gradient_match_plain_loops);
    tcase_add_test(tests, softmax_takes_huge_and_infinite_logits);
}
