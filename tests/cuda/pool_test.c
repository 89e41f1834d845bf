#include "cuda/twin.h"
#include "ops/pool_geometry.h"

// Drawn until the operations would accept it.
static PoolGeometry draw_pool(Twin *given, bool is_max) {
    Twin twin = *given;
    PoolGeometry pool;
    for (reel_status refused = REEL_ERROR_SHAPE; refused;) {
        const int axes = (int)PICK(1, 2, 2, 2, 3);
        const bool huge = axes == 2 && DRAW(0, 15) == 0, adaptive = DRAW(0, 3) == 0,
                   dilated = is_max && DRAW(0, 3) == 0;
        reel_shape input = {2 + axes, {DRAW(1, 2), PICK(1, 3, 8, 16)}}, size = {axes};
        reel_pool_config config = {.ceil_mode = DRAW(0, 1)};
        config.exclude_padding = !is_max && DRAW(0, 1);
        for (int axis = 0; axis < axes; axis++) {
            input.size[2 + axis] = huge ? 18 : axes == 3 ? DRAW(1, 5) : DRAW(1, 12);
            size.size[axis] = huge ? 1 : DRAW(1, 4);
            config.kernel[axis] = huge ? 17 : DRAW(1, 4);
            config.stride[axis] = huge ? 3 : DRAW(1, 3);
            config.dilation[axis] = dilated ? DRAW(1, 3) : 1;
            config.pad[axis] = DRAW(0, config.kernel[axis] / 2);
        }
        refused = adaptive ? adaptive_pool_geometry(&size, &input, &pool)
                           : pool_geometry(&config, &input, is_max, &pool);
    }
    given->draws = twin.draws;
    return pool;
}

static int64_t count_of(const PoolGeometry *pool, const int64_t *size) {
    return pool->batch * volume(size) * pool->channels;
}

START_TEST(max_pooling_and_its_adjoints_match) {
    for (Twin twin = {.cases = 320}; twin_next(&twin);) {
        const PoolGeometry pool = draw_pool(&twin, true);
        Datum x = twin_output(&twin, count_of(&pool, pool.input)),
              y = twin_output(&twin, count_of(&pool, pool.output));
        Datum winners = twin_typed(&twin, pool_winner_dtype(&pool), y->count);
        for (int64_t i = 0; i < x->count; i++) datum_set(x, i, (double)DRAW(-9, 3));
        twin_sprinkle(&twin, x);
        twin.roundings = 0;
        BOTH(max_pool, &pool, twin.dtype, AT(y), (Buffer){0}, AT(x));
        BOTH(max_pool, &pool, twin.dtype, AT(y), AT(winners), AT(x));
        x = twin_normal(&twin, x->count);
        BOTH(gather_winners, &pool, twin.dtype, AT(y), AT(winners), AT(x));
        twin.roundings = 8;
        BOTH(scatter_winners, &pool, twin.dtype, AT(x), AT(winners), AT(y));
    }
}
END_TEST

START_TEST(mean_pooling_and_its_gradient_match) {
    for (Twin twin = {.cases = 320, .roundings = 8}; twin_next(&twin);) {
        const PoolGeometry pool = draw_pool(&twin, false);
        Datum x = twin_normal(&twin, count_of(&pool, pool.input)),
              y = twin_output(&twin, count_of(&pool, pool.output));
        BOTH(mean_pool, &pool, twin.dtype, AT(y), AT(x));
        BOTH(mean_pool_gradient, &pool, twin.dtype, AT(x), AT(y));
    }
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, max_pooling_and_its_adjoints_match);
    tcase_add_test(tests, mean_pooling_and_its_gradient_match);
}
