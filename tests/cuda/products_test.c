#include "cuda/twin.h"

typedef struct {
    Datum scale, bias, addend;
    Activation activation;
} Ending;

static Ending draw_ending(Twin *twin, int64_t count, int64_t channels) {
    static const reel_activation_kind kinds[] = {REEL_IDENTITY, REEL_RELU, REEL_SILU};
    const int64_t parts = draw_between(&twin->draws, 0, 7);
    Ending ending = {.activation = {kinds[draw_between(&twin->draws, 0, 2)]}};
    if (parts & 1) ending.scale = twin_wide_normal(twin, channels);
    if (parts & 2) ending.bias = twin_wide_normal(twin, channels);
    if (parts & 4) ending.addend = twin_normal(twin, count);
    return ending;
}

#define EPILOGUE(ending)                                                                           \
    { AT((ending).scale), AT((ending).bias), AT((ending).addend), (ending).activation }

// The GPU rounds a sum before the epilogue, whose other terms may then cancel it.
static void allow_for_sums(Twin *twin, int64_t terms) {
    twin->roundings = 32 * sqrt((double)terms);
    twin->magnitude = 4;
}

static MatrixStrides draw_matrix(Twin *twin, int64_t batch, int64_t rows, int64_t columns,
                                 Datum *datum) {
    const int64_t padding = draw_between(&twin->draws, 0, 1) * 3;
    MatrixStrides strides = draw_between(&twin->draws, 0, 1)
                                ? (MatrixStrides){0, columns + padding, 1}
                                : (MatrixStrides){0, 1, rows + padding};
    const int64_t extent = (rows - 1) * strides.row + (columns - 1) * strides.column + 1;
    if (draw_between(&twin->draws, 0, 2)) strides.batch = extent + padding;
    *datum = twin_normal(twin, (batch - 1) * strides.batch + extent);
    return strides;
}

START_TEST(products_match_in_every_layout) {
    for (Twin twin = {.cases = 240}; twin_next(&twin);) {
        MatmulGeometry g = {PICK(1, 1, 3)};
        g.m = PICK(1, 2, 17);
        g.n = PICK(1, 5, 16);
        g.k = PICK(1, 3, 40);
        Datum a, b, out = twin_output(&twin, g.batch * g.m * g.n);
        g.a = draw_matrix(&twin, g.batch, g.m, g.k, &a);
        g.b = draw_matrix(&twin, g.batch, g.k, g.n, &b);
        const Ending ending = draw_ending(&twin, out->count, g.n);
        allow_for_sums(&twin, g.k);
        BOTH(matmul, &(MatmulArguments){twin.dtype, g, AT(a), AT(b), AT(out), 0, EPILOGUE(ending)});
    }
}
END_TEST

static void check_convolutions(Twin *given, const ConvGeometry *g) {
    Twin twin = *given;
    Datum x = twin_normal(&twin, g->batch * volume(g->input) * g->in_channels);
    Datum w = twin_normal(&twin, g->out_channels * volume(g->kernel) * g->in_channels / g->groups);
    Datum y = twin_normal(&twin, g->batch * volume(g->output) * g->out_channels);
    Datum new_x = twin_output(&twin, x->count), new_w = twin_output(&twin, w->count),
          new_y = twin_output(&twin, y->count);
    const Ending forward = draw_ending(&twin, y->count, g->out_channels);
    const Ending backward = draw_ending(&twin, x->count, g->in_channels);
    allow_for_sums(&twin, w->count / g->out_channels);
    BOTH(conv, &(ConvArguments){twin.dtype, *g, AT(x), AT(w), AT(new_y), 0, EPILOGUE(forward)});
    allow_for_sums(&twin, w->count / g->in_channels);
    BOTH(conv_grad_data,
         &(ConvArguments){twin.dtype, *g, AT(new_x), AT(w), AT(y), 0, EPILOGUE(backward)});
    allow_for_sums(&twin, y->count / g->out_channels);
    BOTH(conv_grad_filter, &(ConvArguments){twin.dtype, *g, AT(x), AT(new_w), AT(y)});
    *given = twin;
}

// The output's size and the padding are drawn freely, so cuDNN would refuse most of these as given.
START_TEST(convolutions_match_for_any_geometry) {
    for (Twin twin = {.cases = 200}; twin_next(&twin);) {
        ConvGeometry g = {(int)DRAW(1, 3)};
        g.batch = DRAW(1, 2);
        g.groups = PICK(1, 1, 2, 3);
        g.in_channels = g.groups * PICK(1, 3, 8);
        g.out_channels = g.groups * PICK(1, 2, 8);
        const int64_t most = g.axes == 3 ? 4 : 7;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const bool used = axis >= SPATIAL_AXES - g.axes;
            g.input[axis] = used ? DRAW(1, most) : 1;
            g.output[axis] = used ? DRAW(1, most - 1) : 1;
            g.kernel[axis] = used ? DRAW(1, 3) : 1;
            g.stride[axis] = used ? PICK(1, 1, 2, 3) : 1;
            g.dilation[axis] = used ? PICK(1, 1, 2) : 1;
            g.pad[axis] = used ? PICK(0, 0, 1, 1, 2, 4, -1, -2) : 0;
        }
        check_convolutions(&twin, &g);
    }
}
END_TEST

START_TEST(convolutions_match_with_extreme_settings) {
    enum { FAR = 1 << 30 };
    static const ConvGeometry geometries[] = {
        {2, 2, 4, 6, 2, {1, 5, 4}, {1, 5, 4}, {1, 3, 3}, {1, 1, 1}, {1, 1, FAR}, {0, 1, FAR}},
        {1, 2, 3, 2, 1, {1, 1, 6}, {1, 1, 3}, {1, 1, 2}, {1, 1, FAR}, {1, 1, 1}, {0, 0, FAR}},
        {1, 90, 1, 2, 1, {1, 1, 100}, {1, 1, 100}, {1, 1, 2}, {1, 1, 1}, {1, 1, FAR}, {0, 0, 0}},
    };
    for (Twin twin = {.cases = 4 * REEL_COUNT(geometries)}; twin_next(&twin);)
        check_convolutions(&twin, &geometries[twin.number / 4]);
}
END_TEST

// Small filters over many rows have a kernel of their own, in float32.
START_TEST(small_filters_match_over_many_rows) {
    for (Twin twin = {.cases = 4 * 24}; twin_next(&twin);) {
        if (twin.dtype != REEL_FLOAT32) continue;
        ConvGeometry g = {2,
                          131,
                          .groups = 1,
                          .input = {1},
                          .output = {1},
                          .kernel = {1},
                          .stride = {1},
                          .dilation = {1}};
        g.in_channels = PICK(1, 3, 4, 24);
        g.out_channels = PICK(8, 24);
        for (int axis = 1; axis < SPATIAL_AXES; axis++) {
            g.input[axis] = DRAW(2, 6);
            g.output[axis] = DRAW(2, 5);
            g.kernel[axis] = DRAW(1, 3);
            g.stride[axis] = DRAW(1, 2);
            g.dilation[axis] = DRAW(1, 2);
            g.pad[axis] = DRAW(-1, 3);
        }
        check_convolutions(&twin, &g);
    }
}
END_TEST

static const ConvGeometry ordinary = {
    2, 2, 16, 16, 1, {1, 6, 6}, {1, 6, 6}, {1, 3, 3}, {1, 1, 1}, {1, 1, 1}, {0, 1, 1}};

START_TEST(timed_engines_give_the_same_answers) {
    for (Twin twin = {.cases = 4}; twin_next(&twin);) {
        twin.gpu.timed_engines = true;
        check_convolutions(&twin, &ordinary);
    }
}
END_TEST

// The second round finds the first's plan in the cache, and must not use it.
START_TEST(tf32_is_used_only_when_asked_for) {
    enum { PIXELS = 2 * 6 * 6, CHANNELS = 16 };
    for (Twin twin = {.cases = 1}; twin_next(&twin);) {
        Datum x = twin_normal(&twin, PIXELS * CHANNELS),
              w = twin_normal(&twin, CHANNELS * 9 * CHANNELS);
        Datum y = twin_output(&twin, PIXELS * CHANNELS);
        const MatmulGeometry g = {1,        PIXELS,           CHANNELS,
                                  CHANNELS, {0, CHANNELS, 1}, {0, CHANNELS, 1}};
        for (int tf32 = 1; tf32 >= 0; tf32--) {
            twin.gpu.tf32 = tf32;
            twin.roundings = tf32 ? 40 << 13 : 400;
            BOTH(conv, &(ConvArguments){twin.dtype, ordinary, AT(x), AT(w), AT(y)});
            BOTH(matmul, &(MatmulArguments){twin.dtype, g, AT(x), AT(w), AT(y)});
        }
    }
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, products_match_in_every_layout);
    tcase_add_test(tests, convolutions_match_for_any_geometry);
    tcase_add_test(tests, convolutions_match_with_extreme_settings);
    tcase_add_test(tests, small_filters_match_over_many_rows);
    tcase_add_test(tests, timed_engines_give_the_same_answers);
    tcase_add_test(tests, tf32_is_used_only_when_asked_for);
}
