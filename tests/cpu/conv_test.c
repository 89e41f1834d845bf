// Every convolution algorithm of every variant, against the definition.
#include "support/product_check.h"
#include "support/reference_conv.h"
#include "support/sweep.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    ConvPass pass;
    ConvArguments arguments;
    Operand operands[CONV_PASSES]; // y, x and w: each is the result of the pass of its number
    DrawnEpilogue epilogue;
    char name[256];
} Case;

typedef ConvGeometry (*GeometryDraw)(Draws *draws);

static ConvGeometry single_pixel(int axes, int64_t batch, int64_t inputs, int64_t outputs) {
    return (ConvGeometry){axes,      batch,     inputs,    outputs,   1,
                          {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
}

// `pad_after` only decides the size of the output.
static void set_axis(ConvGeometry *g, int axis, int64_t input, int64_t kernel, int64_t stride,
                     int64_t pad, int64_t pad_after) {
    g->input[axis] = input;
    g->kernel[axis] = kernel;
    g->stride[axis] = stride;
    g->pad[axis] = pad;
    g->output[axis] =
        max64(0, input + pad + pad_after - (kernel - 1) * g->dilation[axis] - 1) / stride + 1;
}

static ConvGeometry square(int64_t batch, int64_t inputs, int64_t outputs, int64_t size,
                           int64_t kernel, int64_t stride) {
    ConvGeometry g = single_pixel(2, batch, inputs, outputs);
    for (int axis = 1; axis < SPATIAL_AXES; axis++)
        set_axis(&g, axis, size, kernel, stride, (kernel - 1) / 2, (kernel - 1) / 2);
    return g;
}

// Half are whole vectors.
static int64_t draw_channels(Draws *draws, int64_t most) {
    const int64_t channels = draw_between(draws, 1, most);
    return draw_between(draws, 0, 1) ? round_up(channels, 8 << channels % 2) : channels;
}

static void draw_axes(Draws *draws, ConvGeometry *g) {
    const int64_t sizes[] = {0, 70, 13, 6};
    for (int axis = SPATIAL_AXES - g->axes; axis < SPATIAL_AXES; axis++) {
        g->dilation[axis] = max64(1, draw_between(draws, -2, 3));
        const int64_t input = draw_between(draws, 1, sizes[g->axes]);
        const int64_t kernel = draw_between(draws, 1, 6 - g->axes);
        const int64_t stride = max64(1, draw_between(draws, 0, 3));
        const int64_t pad = draw_between(draws, -2, 4);
        set_axis(g, axis, input, kernel, stride, pad, draw_between(draws, -2, 4));
    }
}

static ConvGeometry draw_any(Draws *draws) {
    ConvGeometry g = single_pixel((int)draw_between(draws, 1, 3), 1, 1, 1);
    g.batch = draw_between(draws, 1, 3);
    g.groups = max64(1, draw_between(draws, -2, 3));
    g.in_channels = g.groups * draw_channels(draws, g.axes == 3 ? 8 : 20);
    g.out_channels = g.groups * draw_channels(draws, g.axes == 1 ? 70 : 20);
    draw_axes(draws, &g);
    return g;
}

static ConvGeometry draw_depthwise(Draws *draws) {
    ConvGeometry g = single_pixel((int)draw_between(draws, 1, 3), 1, 1, 1);
    g.batch = draw_between(draws, 1, 3);
    g.groups = g.in_channels = g.out_channels = draw_channels(draws, 80);
    draw_axes(draws, &g);
    return g;
}

static ConvGeometry draw_few_channels(Draws *draws) {
    ConvGeometry g = draw_any(draws);
    g.out_channels /= g.groups;
    g.groups = 1;
    g.in_channels = draw_between(draws, 1, 4);
    return g;
}

static ConvGeometry draw_square_kernel(Draws *draws) {
    ConvGeometry g = single_pixel(2, draw_between(draws, 1, 3), 1, 1);
    g.in_channels = draw_channels(draws, 34);
    g.out_channels = draw_channels(draws, 34);
    const int64_t stride = draw_between(draws, 1, 2);
    const int64_t kernel = draw_between(draws, stride + 1, 5 * stride);
    for (int axis = 1; axis < SPATIAL_AXES; axis++) {
        const int64_t input = draw_between(draws, 1, 14) + kernel / 2,
                      pad = draw_between(draws, -1, 4);
        set_axis(&g, axis, input, kernel, stride, pad, draw_between(draws, -1, 4));
    }
    return g;
}

static const GeometryDraw families[] = {draw_any,          draw_any,           draw_depthwise,
                                        draw_few_channels, draw_square_kernel, draw_square_kernel};
enum { FAMILIES = sizeof families / sizeof *families };

static Case case_new(Draws *draws, const ConvGeometry *g, ConvPass pass, reel_dtype dtype) {
    Case c = {.pass = pass};
    const int64_t counts[] = {g->batch * volume(g->output) * g->out_channels,
                              g->batch * volume(g->input) * g->in_channels,
                              g->out_channels * volume(g->kernel) * g->in_channels / g->groups};
    for (int i = 0; i < CONV_PASSES; i++) c.operands[i] = operand_draw(draws, dtype, counts[i]);
    c.arguments =
        (ConvArguments){dtype, *g, c.operands[CONV_GRAD_DATA].buffer,
                        c.operands[CONV_GRAD_FILTER].buffer, c.operands[CONV_FORWARD].buffer};
    int length = snprintf(c.name, sizeof c.name, "pass %d, %s, batch %ld, %ld to %ld in %ld groups",
                          pass, reel_dtype_name(dtype), (long)g->batch, (long)g->in_channels,
                          (long)g->out_channels, (long)g->groups);
    for (int i = SPATIAL_AXES - g->axes; i < SPATIAL_AXES; i++)
        length +=
            snprintf(c.name + length, sizeof c.name - (size_t)length,
                     ", %ld to %ld k%ld s%ld d%ld p%ld", (long)g->input[i], (long)g->output[i],
                     (long)g->kernel[i], (long)g->stride[i], (long)g->dilation[i], (long)g->pad[i]);
    return c;
}

static void compute_reference(Draws *draws, Case *c) {
    const ConvGeometry *g = &c->arguments.geometry;
    reference_conv(c->pass, g, c->operands[CONV_GRAD_DATA].values,
                   c->operands[CONV_GRAD_FILTER].values, c->operands[CONV_FORWARD].values);
    if (c->pass == CONV_GRAD_FILTER) return;
    epilogue_free(&c->epilogue);
    c->epilogue = epilogue_draw(draws, &c->operands[c->pass],
                                c->pass == CONV_FORWARD ? g->out_channels : g->in_channels);
    c->arguments.epilogue = c->epilogue.epilogue;
}

static void case_free(Case *c) {
    for (int i = 0; i < CONV_PASSES; i++) operand_free(&c->operands[i]);
    epilogue_free(&c->epilogue);
}

static void run(Context *context, const ConvAlgorithm *algorithm, const Case *c) {
    operand_poison(&c->operands[c->pass]);
    ASSERT_OK(algorithm->run(context, c->pass, &c->arguments));
}

static void assert_right(const ConvAlgorithm *algorithm, const Case *c) {
    char what[320];
    snprintf(what, sizeof what, "%s, %s", algorithm->name, c->name);
    assert_computed(&c->operands[c->pass], what);
}

typedef void (*Check)(Context *context, const ConvAlgorithm *algorithm, Case *c);

static reel_status run_from_table(Context *context, ConvPass pass, const ConvArguments *arguments) {
    const Backend *backend = context->backend;
    return (pass == CONV_FORWARD     ? backend->conv
            : pass == CONV_GRAD_DATA ? backend->conv_grad_data
                                     : backend->conv_grad_filter)(context, arguments);
}

static void for_each_algorithm(Case *c, ThreadPool *threads, Check check) {
    CpuVariant variants[MAX_CPU_VARIANTS];
    for (int i = cpu_variants(variants) - 1; i >= 0; i--) {
        const ConvAlgorithms *algorithms = variants[i].convolutions;
        const ConvAlgorithm *chosen = algorithms->pick(c->pass, &c->arguments);
        const ConvAlgorithm from_table = {chosen->name, chosen->supports, run_from_table};
        if (!chosen->supports(c->pass, &c->arguments)) ck_abort_msg("%s: a wrong choice", c->name);
        for (const ConvAlgorithm *const *each = algorithms->all; *each; each++) {
            if (!(*each)->supports(c->pass, &c->arguments)) continue;
            Context context = variant_context(&variants[i], threads);
            check(&context, *each == chosen ? &from_table : *each, c);
            context_close(&context);
        }
    }
}

static void check_at_any_thread_count(Context *context, const ConvAlgorithm *algorithm, Case *c) {
    run(context, algorithm, c);
    assert_right(algorithm, c);
    const uint64_t threaded = operand_hash(&c->operands[c->pass]);
    context->threads = NULL;
    run(context, algorithm, c);
    if (operand_hash(&c->operands[c->pass]) != threaded)
        ck_abort_msg("%s, %s: the thread count matters", algorithm->name, c->name);
}

static void check_passes(Draws *draws, const ConvGeometry *g, reel_dtype dtype, bool spoil,
                         Check check) {
    ThreadPool *threads = thread_pool_new(3);
    for (ConvPass pass = 0; pass < CONV_PASSES; pass++) {
        Case c = case_new(draws, g, pass, dtype);
        for (int64_t n = spoil ? draw_between(draws, 1, 2) : 0; n > 0; n--)
            operand_spoil(draws, &c.operands[(pass + draw_between(draws, 1, 2)) % CONV_PASSES]);
        compute_reference(draws, &c);
        for_each_algorithm(&c, threads, check);
        case_free(&c);
    }
    thread_pool_free(threads);
}

static void check_drawn(uint64_t seed, int count, bool spoil, Check check) {
    Draws draws = {.key = seed};
    for (int i = 0; i < count; i++) {
        const ConvGeometry g = families[i % FAMILIES](&draws);
        check_passes(&draws, &g, i % 7 == 6 ? REEL_FLOAT64 : REEL_FLOAT32, spoil, check);
    }
}

START_TEST(drawn_geometries_match_the_definition) {
    check_drawn((uint64_t)_i, 50, false, check_at_any_thread_count);
}
END_TEST

START_TEST(nans_and_infinities_land_where_the_definition_puts_them) {
    check_drawn(100 + (uint64_t)_i, 50, true, check_at_any_thread_count);
}
END_TEST

// These are cut into several blocks of images, rows, columns or channels.
START_TEST(large_geometries_match_the_definition) {
    ConvGeometry line = single_pixel(1, 1, 5, 9), depthwise = square(3, 200, 200, 23, 3, 2);
    set_axis(&line, 2, 5000, 7, 2, 3, 3);
    depthwise.groups = depthwise.in_channels;
    ConvGeometry cropped = square(3, 5, 7, 40, 3, 1);
    for (int axis = 1; axis < SPATIAL_AXES; axis++) set_axis(&cropped, axis, 40, 3, axis, -1, 0);
    const ConvGeometry geometries[] = {line,
                                       depthwise,
                                       square(40, 8, 8, 30, 3, 1),
                                       square(1, 280, 296, 7, 3, 1),
                                       square(3, 72, 40, 14, 3, 1),
                                       square(2, 3, 20, 75, 7, 2),
                                       square(2, 300, 150, 9, 1, 2),
                                       square(9, 24, 40, 14, 4, 2),
                                       square(3, 48, 96, 21, 3, 2),
                                       square(34, 144, 128, 5, 3, 1),
                                       square(5, 20, 24, 27, 1, 1),
                                       cropped};
    Draws draws = {.key = 200};
    check_passes(&draws, &geometries[_i], REEL_FLOAT32, false, check_at_any_thread_count);
}
END_TEST

static void check_once(Context *context, const ConvAlgorithm *algorithm, Case *c) {
    run(context, algorithm, c);
    assert_right(algorithm, c);
}

// The inputs are as a ReLU leaves them, and the gradients lean one way, so errors could pile up.
START_TEST(long_filter_sums_keep_their_accuracy) {
    Draws draws = {.key = 250};
    const ConvGeometry g = square(400, 4, 4, 32, 3, 1);
    Case c = case_new(&draws, &g, CONV_GRAD_FILTER, REEL_FLOAT32);
    Operand *x = &c.operands[CONV_GRAD_DATA], *y = &c.operands[CONV_FORWARD];
    for (int64_t i = 0; i < x->count; i++) operand_set(x, i, fmax(x->values[i], 0));
    for (int64_t i = 0; i < y->count; i++) operand_set(y, i, y->values[i] + 0.5);
    compute_reference(&draws, &c);
    for_each_algorithm(&c, NULL, check_once);
    case_free(&c);
}
END_TEST

START_TEST(extreme_settings_match_the_definition) {
    Draws draws = {.key = 300};
    const int64_t settings[] = {1, INT32_MAX};
    for (int i = 0; i < 12; i++) {
        ConvGeometry g = square(2, 8, 8, 3, 3, 1);
        for (int axis = 1; axis < SPATIAL_AXES; axis++) {
            g.stride[axis] = settings[i % 2];
            g.dilation[axis] = settings[i / 2 % 2];
            g.pad[axis] = (i / 4 - 1) * (int64_t)INT32_MAX;
        }
        check_passes(&draws, &g, REEL_FLOAT32, false, check_at_any_thread_count);
    }
}
END_TEST

static void check_without_memory(Context *context, const ConvAlgorithm *algorithm, Case *c) {
    c->arguments.w_version = 1;
    context->reuse_weights = c->arguments.geometry.batch % 2;
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        sweep_failed(&sweep, algorithm->run(context, c->pass, &c->arguments));
    }
    assert_right(algorithm, c);
}

START_TEST(a_failed_allocation_is_an_error) {
    check_drawn(400, 20, false, check_without_memory);
}
END_TEST

static void check_reuse(Context *context, const ConvAlgorithm *algorithm, Case *c) {
    if (c->pass == CONV_GRAD_FILTER) return;
    Draws draws = {.key = 1};
    Operand *w = &c->operands[CONV_GRAD_FILTER];
    for (uint64_t version = 1; version <= 2; version++) {
        for (int64_t i = 0; i < w->count; i++) operand_set(w, i, draw_normal(&draws));
        if (version == 2) operand_spoil(&draws, w);
        compute_reference(&draws, c);
        c->arguments.w_version = version;
        context->reuse_weights = false;
        check_once(context, algorithm, c);
        const uint64_t in_training = operand_hash(&c->operands[c->pass]);
        context->reuse_weights = true;
        for (int repeat = 0; repeat < 2; repeat++) {
            run(context, algorithm, c);
            if (operand_hash(&c->operands[c->pass]) != in_training)
                ck_abort_msg("%s, %s: keeping the weights matters", algorithm->name, c->name);
        }
    }
}

START_TEST(reused_weights_follow_their_version) {
    check_drawn(500, 20, false, check_reuse);
    Draws draws = {.key = 501};
    const ConvGeometry deep = square(1, 80, 80, 6, 3, 1);
    check_passes(&draws, &deep, REEL_FLOAT32, false, check_reuse);
}
END_TEST

START_TEST(weights_are_kept_only_while_steps_use_them) {
    Draws draws = {.key = 600};
    const ConvGeometry g = square(1, 16, 16, 12, _i ? 3 : 1, 1);
    Case c = case_new(&draws, &g, CONV_FORWARD, REEL_FLOAT32);
    compute_reference(&draws, &c);
    Context context;
    ASSERT_OK(context_open(&context, REEL_CPU));
    const Backend *backend = context.backend;
    const int64_t idle = reel_memory_in_use(REEL_CPU);
    for (int is_parameter = 0; is_parameter < 2; is_parameter++) {
        c.arguments.w_version = (uint64_t)is_parameter;
        context.reuse_weights = !is_parameter;
        ASSERT_OK(backend->conv(&context, &c.arguments));
        ck_assert_int_eq(reel_memory_in_use(REEL_CPU), idle);
    }

    context.reuse_weights = true;
    ASSERT_OK(backend->conv(&context, &c.arguments));
    backend->end_step(&context);
    const int64_t holding = reel_memory_in_use(REEL_CPU);
    ck_assert_int_gt(holding, idle);
    // At the same version the weights are not read again, and a new one takes the old one's place.
    operand_poison(&c.operands[CONV_GRAD_FILTER]);
    ASSERT_OK(backend->conv(&context, &c.arguments));
    assert_computed(&c.operands[CONV_FORWARD], c.name);
    for (int64_t i = 0; i < c.operands[CONV_GRAD_FILTER].count; i++)
        operand_set(&c.operands[CONV_GRAD_FILTER], i, 1);
    c.arguments.w_version++;
    ASSERT_OK(backend->conv(&context, &c.arguments));
    backend->end_step(&context);
    ck_assert_int_eq(reel_memory_in_use(REEL_CPU), holding);

    backend->end_step(&context);
    ck_assert_int_eq(reel_memory_in_use(REEL_CPU), idle);
    context_close(&context);
    case_free(&c);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, weights_are_kept_only_while_steps_use_them, 0, 2);
    tcase_add_loop_test(tests, drawn_geometries_match_the_definition, 0, 4);
    tcase_add_loop_test(tests, nans_and_infinities_land_where_the_definition_puts_them, 0, 2);
    tcase_add_loop_test(tests, large_geometries_match_the_definition, 0, 12);
    tcase_add_test(tests, long_filter_sums_keep_their_accuracy);
    tcase_add_test(tests, extreme_settings_match_the_definition);
    tcase_add_test(tests, a_failed_allocation_is_an_error);
    tcase_add_test(tests, reused_weights_follow_their_version);
}
