// Every variant's matmul, against the definition.
#include "core/memory.h"
#include "cpu/blas.h"
#include "support/product_check.h"
#include "support/reference_conv.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    MatmulArguments arguments;
    Operand a, b, out;
    DrawnEpilogue epilogue;
    char name[128];
} Case;

// Transposed or not, with or without gaps, and perhaps shared by the batch.
static Operand draw_matrices(Draws *draws, reel_dtype dtype, int64_t batch, int64_t rows,
                             int64_t columns, MatrixStrides *strides) {
    const int64_t gap = max64(0, draw_between(draws, -3, 3));
    *strides = draw_between(draws, 0, 1) ? (MatrixStrides){0, columns + gap, 1}
                                         : (MatrixStrides){0, 1, rows + gap};
    const int64_t extent = (rows - 1) * strides->row + (columns - 1) * strides->column + 1;
    strides->batch = draw_between(draws, 0, 1) * (extent + gap);
    return operand_draw(draws, dtype, (batch - 1) * strides->batch + extent);
}

static void compute_reference(Draws *draws, Case *c) {
    reference_matmul(&c->arguments.geometry, c->a.values, c->b.values, c->out.values);
    epilogue_free(&c->epilogue);
    c->epilogue = epilogue_draw(draws, &c->out, c->arguments.geometry.n);
    c->arguments.epilogue = c->epilogue.epilogue;
}

static void draw_usual_sizes(Draws *draws, int64_t sizes[3]) {
    const int64_t limits[] = {1, 8, 40, 100};
    for (int i = 0; i < 3; i++)
        sizes[i] = draw_between(draws, 1, limits[draw_between(draws, 0, 3)]);
    const int64_t longest = draw_between(draws, 0, 5);
    if (longest < 3) sizes[longest] = draw_between(draws, 100, 700);
}

// Rows enough to share the packed panels, and a b of several slabs across or down.
static void draw_slab_sizes(Draws *draws, int64_t sizes[3]) {
    const int64_t longest = draw_between(draws, 1, 2);
    sizes[0] = draw_between(draws, 193, 204);
    sizes[longest] = draw_between(draws, 1025, 1100);
    sizes[3 - longest] = draw_between(draws, 1, 20);
}

typedef void (*DrawSizes)(Draws *draws, int64_t sizes[3]);

static Case case_draw(Draws *draws, reel_dtype dtype, DrawSizes draw_sizes) {
    int64_t sizes[3];
    draw_sizes(draws, sizes);
    MatmulGeometry g = {max64(1, draw_between(draws, -1, 3)), sizes[0], sizes[1], sizes[2]};
    Case c = {0};
    c.a = draw_matrices(draws, dtype, g.batch, g.m, g.k, &g.a);
    c.b = draw_matrices(draws, dtype, g.batch, g.k, g.n, &g.b);
    c.out = operand_draw(draws, dtype, g.batch * g.m * g.n);
    if (!draw_between(draws, 0, 7)) operand_spoil(draws, draw_between(draws, 0, 1) ? &c.a : &c.b);
    c.arguments = (MatmulArguments){dtype, g, c.a.buffer, c.b.buffer, c.out.buffer};
    snprintf(c.name, sizeof c.name, "%ld of %ld x %ld x %ld", (long)g.batch, (long)g.m, (long)g.k,
             (long)g.n);
    compute_reference(draws, &c);
    return c;
}

static uint64_t run_and_compare(Context *context, const Case *c) {
    operand_poison(&c->out);
    ASSERT_OK(context->backend->matmul(context, &c->arguments));
    assert_computed(&c->out, c->name);
    return operand_hash(&c->out);
}

static void check_drawn(int count, DrawSizes draw_sizes, void (*check)(Context *context, Case *c)) {
    Draws draws = {.key = (uint64_t)count};
    ThreadPool *threads = thread_pool_new(3);
    CpuVariant variants[MAX_CPU_VARIANTS];
    for (int i = 0; i < count; i++) {
        Case c = case_draw(&draws, i % 4 == 3 ? REEL_FLOAT64 : REEL_FLOAT32, draw_sizes);
        for (int v = cpu_variants(variants) - 1; v >= 0; v--) {
            Context context = variant_context(&variants[v], threads);
            check(&context, &c);
            context_close(&context);
        }
        operand_free(&c.a);
        operand_free(&c.b);
        operand_free(&c.out);
        epilogue_free(&c.epilogue);
    }
    thread_pool_free(threads);
}

static void check_at_any_thread_count(Context *context, Case *c) {
    const uint64_t threaded = run_and_compare(context, c);
    context->threads = NULL;
    ck_assert_uint_eq(run_and_compare(context, c), threaded);
}

START_TEST(drawn_products_match_the_definition) {
    check_drawn(300, draw_usual_sizes, check_at_any_thread_count);
    check_drawn(15, draw_slab_sizes, check_at_any_thread_count);
}
END_TEST

static void check_without_memory(Context *context, Case *c) {
    memory_fail_after(1);
    ASSERT_FAILS(context->backend->matmul(context, &c->arguments), REEL_ERROR_MEMORY,
                 "out of memory");
}

START_TEST(a_failed_allocation_is_an_error) {
    check_drawn(8, draw_usual_sizes, check_without_memory);
}
END_TEST

static void check_reuse(Context *context, Case *c) {
    Draws draws = {.key = 1};
    c->arguments.b_version++;
    const uint64_t in_training = run_and_compare(context, c);
    context->reuse_weights = true;
    ck_assert_uint_eq(run_and_compare(context, c), in_training);
    ck_assert_uint_eq(run_and_compare(context, c), in_training);
    operand_set(&c->b, 0, c->b.values[0] + 1);
    compute_reference(&draws, c);
    c->arguments.b_version++;
    run_and_compare(context, c);
}

START_TEST(reused_weights_follow_their_version) {
    check_drawn(40, draw_usual_sizes, check_reuse);
    check_drawn(3, draw_slab_sizes, check_reuse);
}
END_TEST

// A 2x2 matrix times itself. Only the pages that hold its elements are ever touched.
START_TEST(strides_may_exceed_32_bits) {
    const reel_dtype dtype = _i % 2 ? REEL_FLOAT64 : REEL_FLOAT32;
    const int64_t far = INT64_C(1) << 32;
    const MatrixStrides strides = _i / 2 ? (MatrixStrides){0, 1, far} : (MatrixStrides){0, far, 1};
    const size_t bytes = (size_t)((far + 2) * real_bytes(dtype));
    char *matrix = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(matrix, MAP_FAILED);
    Draws draws = {.key = 5};
    Operand dense = operand_draw(&draws, dtype, 4), out = operand_draw(&draws, dtype, 4);
    const size_t line = (size_t)(2 * real_bytes(dtype));
    for (size_t i = 0; i < 2; i++) {
        char *to = matrix + i * (bytes - line);
        ck_assert_int_eq(mprotect(to, line, PROT_READ | PROT_WRITE), 0);
        memcpy(to, (char *)host(dense.buffer) + i * line, line);
    }
    const MatrixStrides near = {0, min64(strides.row, 2), min64(strides.column, 2)};
    reference_matmul(&(MatmulGeometry){1, 2, 2, 2, near, near}, dense.values, dense.values,
                     out.values);

    Context context;
    ASSERT_OK(context_open(&context, REEL_CPU));
    const Buffer buffer = {(uintptr_t)matrix};
    const MatmulArguments arguments = {
        dtype, {1, 2, 2, 2, strides, strides}, buffer, buffer, out.buffer};
    ASSERT_OK(context.backend->matmul(&context, &arguments));
    assert_computed(&out, "the square");
    context_close(&context);
    operand_free(&dense);
    operand_free(&out);
    munmap(matrix, bytes);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, strides_may_exceed_32_bits, 0, 4);
    tcase_add_test(tests, drawn_products_match_the_definition);
    tcase_add_test(tests, a_failed_allocation_is_an_error);
    tcase_add_test(tests, reused_weights_follow_their_version);
}
