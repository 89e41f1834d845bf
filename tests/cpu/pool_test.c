#include "cpu/rig.h"
#include "cpu/windows.h"

#include <math.h>

static bool draw_axis(Rig *rig, PoolGeometry *pool, int axis, int64_t longest, bool dilates) {
    const int64_t input = pool->input[axis] = draw_between(&rig->draws, 1, longest);
    if (pool->adaptive) {
        pool->output[axis] = min64(RIG_PICK(rig, 1, 1, 2, 3, 7), input + 2);
        pool->kernel[axis] = divide_up(input, pool->output[axis]) + 1;
        return true;
    }
    pool->kernel[axis] = min64(RIG_PICK(rig, 1, 2, 2, 3, 3, 5, 18), longest);
    pool->stride[axis] = RIG_PICK(rig, 1, 2, 2, 3, pool->kernel[axis]);
    pool->dilation[axis] = dilates ? RIG_PICK(rig, 1, 1, 1, 2, 3) : 1;
    pool->pad[axis] = draw_between(&rig->draws, 0, pool->kernel[axis] / 2);
    const int64_t room =
        input + 2 * pool->pad[axis] - (pool->kernel[axis] - 1) * pool->dilation[axis] - 1;
    pool->output[axis] = 1 + (RIG_PICK(rig, false, true) ? divide_up(room, pool->stride[axis])
                                                         : room / pool->stride[axis]);
    for (int64_t o = 0; o < pool->output[axis]; o++) {
        const PoolWindow window = pool_window(pool, axis, o);
        if (window.first >= window.end) return false;
    }
    return room >= 0;
}

static PoolGeometry draw_pool(Rig *rig, bool maximum) {
    PoolGeometry pool = {.input = {1, 1, 1},
                         .output = {1, 1, 1},
                         .kernel = {1, 1, 1},
                         .stride = {1, 1, 1},
                         .dilation = {1, 1, 1}};
    pool.batch = draw_between(&rig->draws, 1, 3);
    pool.channels = RIG_PICK(rig, 1, 3, 8, 16, 21, 32, 64, 75, 264);
    pool.adaptive = rig->number % 5 == 0;
    pool.count_padding = !maximum && !pool.adaptive && RIG_PICK(rig, false, true);
    const int axes = (int)RIG_PICK(rig, 1, 2, 2, 3);
    for (int axis = SPATIAL_AXES - axes; axis < SPATIAL_AXES; axis++) {
        while (!draw_axis(rig, &pool, axis, (int64_t[]){500, 24, 7}[axes - 1], maximum)) continue;
    }
    return pool;
}

// Where in x a tap of y's element lies, or -1 if it is outside the window or the input.
static int64_t input_of(const PoolGeometry *pool, int64_t element, int64_t tap, double *divisor) {
    int64_t pixel = element / pool->channels, at = element % pool->channels, step = pool->channels;
    *divisor = 1;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        const PoolWindow window = pool_window(pool, axis, pixel % pool->output[axis]);
        const int64_t k = tap % pool->kernel[axis];
        if (k < window.first || k >= window.end) return -1;
        at += (window.origin + k * pool->dilation[axis]) * step;
        *divisor *= (double)window.divisor;
        step *= pool->input[axis];
        pixel /= pool->output[axis];
        tap /= pool->kernel[axis];
    }
    return at + pixel * step;
}

static Data draw_whole_numbers(Rig *rig, reel_dtype dtype, int64_t count, int64_t largest) {
    const Data data = rig_output(rig, dtype, count);
    for (int64_t i = 0; i < count; i++)
        data_set(data, i, (double)draw_between(&rig->draws, -largest, largest));
    return data;
}

static void check_max_pool(Rig *rig, const PoolGeometry *pool) {
    const int64_t inputs = pool->batch * volume(pool->input) * pool->channels;
    const int64_t outputs = pool->batch * volume(pool->output) * pool->channels;
    const Data x = draw_whole_numbers(rig, rig->dtype, inputs, volume(pool->kernel));
    const Data g = draw_whole_numbers(rig, rig->dtype, outputs, 100);
    rig_sprinkle(rig, x, 2 * volume(pool->kernel), (double[]){NAN, -INFINITY, -INFINITY}, 3);
    rig_sprinkle(rig, g, 50, (double[]){NAN, INFINITY}, 2);
    const Data winners = rig_output(rig, pool_winner_dtype(pool), outputs);
    const Data y = rig_normal(rig, outputs), alone = rig_normal(rig, outputs),
               gathered = rig_normal(rig, outputs);
    const Data slope = rig_output(rig, rig->dtype, inputs),
               sums = draw_whole_numbers(rig, REEL_FLOAT64, inputs, 0);
    RUN(rig, max_pool, pool, rig->dtype, y.buffer, winners.buffer, x.buffer);
    RUN(rig, max_pool, pool, rig->dtype, alone.buffer, (Buffer){0}, x.buffer);
    RUN(rig, gather_winners, pool, rig->dtype, gathered.buffer, winners.buffer, x.buffer);
    RUN(rig, scatter_winners, pool, rig->dtype, slope.buffer, winners.buffer, g.buffer);
    for (int64_t i = 0; i < outputs; i++) {
        int64_t best = -1, best_tap = -1;
        for (int64_t tap = 0; tap < volume(pool->kernel); tap++) {
            const int64_t at = input_of(pool, i, tap, &(double){0});
            if (at < 0) continue;
            if (best < 0 || data_get(x, at) > data_get(x, best) || isnan(data_get(x, at)))
                best = at, best_tap = tap;
        }
        ASSERT_SAME(rig, winners, i, (double)best_tap);
        ASSERT_SAME(rig, y, i, data_get(x, best));
        ASSERT_SAME(rig, alone, i, data_get(x, best));
        ASSERT_SAME(rig, gathered, i, data_get(x, best));
        data_set(sums, best, data_get(sums, best) + data_get(g, i));
    }
    for (int64_t i = 0; i < inputs; i++) ASSERT_SAME(rig, slope, i, data_get(sums, i));
}

START_TEST(max_pooling_and_its_winners_match_plain_loops) {
    for (Rig rig = {.cases = 120}; rig_next(&rig);) {
        const PoolGeometry pool = draw_pool(&rig, true);
        check_max_pool(&rig, &pool);
    }
}
END_TEST

static void check_mean_pool(Rig *rig, const PoolGeometry *pool) {
    const Data x = rig_normal(rig, pool->batch * volume(pool->input) * pool->channels);
    const Data g = rig_normal(rig, pool->batch * volume(pool->output) * pool->channels);
    const Data y = rig_output(rig, rig->dtype, g.count),
               slope = rig_output(rig, rig->dtype, x.count);
    const Data sums = draw_whole_numbers(rig, REEL_FLOAT64, x.count, 0);
    RUN(rig, mean_pool, pool, rig->dtype, y.buffer, x.buffer);
    RUN(rig, mean_pool_gradient, pool, rig->dtype, slope.buffer, g.buffer);
    for (int64_t i = 0; i < y.count; i++) {
        double mean = 0, divisor;
        for (int64_t tap = 0; tap < volume(pool->kernel); tap++) {
            const int64_t at = input_of(pool, i, tap, &divisor);
            if (at < 0) continue;
            mean += data_get(x, at) / divisor;
            data_set(sums, at, data_get(sums, at) + data_get(g, i) / divisor);
        }
        ASSERT_CLOSE(rig, y, i, mean, 4, 1 + fabs(mean));
    }
    for (int64_t i = 0; i < x.count; i++)
        ASSERT_CLOSE(rig, slope, i, data_get(sums, i), 4, 1 + fabs(data_get(sums, i)));
}

START_TEST(mean_pooling_and_its_gradient_match_plain_loops) {
    for (Rig rig = {.cases = 80}; rig_next(&rig);) {
        const PoolGeometry pool = draw_pool(&rig, false);
        check_mean_pool(&rig, &pool);
    }
}
END_TEST

// On both sides of the widening of winners, and with more links both ways than one list holds.
START_TEST(windows_may_be_very_large) {
    for (Rig rig = {.cases = 6}; rig_next(&rig);) {
        const int64_t taps = (int64_t[]){256, 257, MAX_LINKS + 9}[rig.number / 2];
        PoolGeometry pool = {2,         75,       {1, 1, taps + 2}, {1, 1, 3}, {1, 1, taps},
                             {1, 1, 1}, {1, 1, 1}};
        check_max_pool(&rig, &pool);
        pool.batch = 1;
        pool.channels = 2;
        pool.output[2] = taps;
        pool.input[2] = 2 * taps - 1;
        check_max_pool(&rig, &pool);
        check_mean_pool(&rig, &pool);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, max_pooling_and_its_winners_match_plain_loops);
    tcase_add_test(tests, windows_may_be_very_large);
    tcase_add_test(tests, mean_pooling_and_its_gradient_match_plain_loops);
}
