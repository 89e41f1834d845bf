#include "cuda/twin.h"
#include "tensor/types.h"

enum { DTYPES = REEL_FLOAT16 + 1 };

typedef struct {
    Loop loop;
    int64_t extent[LOOP_OPERANDS]; // the elements that each operand needs
} Drawn;

// Operands are dense, padded, stepped or transposed, and inputs may be broadcast.
static Drawn draw_loop(Twin *given) {
    Twin twin = *given;
    Drawn drawn = {.loop = {.rank = (int)PICK(1, 1, 2, 2, 3, 8), .count = 1}};
    Loop *loop = &drawn.loop;
    for (int axis = 0; axis < loop->rank; axis++) {
        loop->size[axis] = loop->rank == 1   ? PICK(1, 7, 64, 2500)
                           : loop->rank == 8 ? DRAW(1, 3)
                                             : PICK(2, 3, 8, 16, 19);
        loop->count *= loop->size[axis];
    }
    for (int k = 0; k < LOOP_OPERANDS; k++) {
        const bool transposed = DRAW(0, 4) == 0;
        int64_t stride = PICK(1, 1, 1, 2);
        drawn.extent[k] = 1;
        for (int i = 0; i < loop->rank; i++) {
            const int axis = transposed && k ? i : loop->rank - 1 - i;
            if (k && DRAW(0, 5) == 0) continue;
            loop->stride[k][axis] = stride;
            drawn.extent[k] += (loop->size[axis] - 1) * stride;
            stride = stride * loop->size[axis] + (i ? 0 : PICK(0, 0, 1, 8));
        }
    }
    given->draws = twin.draws;
    return drawn;
}

// Small whole numbers, so that comparisons meet equal ones.
static Datum draw_whole(Twin *twin, Datum datum) {
    for (int64_t i = 0; i < datum->count; i++)
        datum_set(datum, i, (double)draw_between(&twin->draws, 0, 3));
    return datum;
}

START_TEST(fill_and_copy_take_every_pair_of_dtypes) {
    for (Twin twin = {.cases = 3 * DTYPES * DTYPES}; twin_next(&twin);) {
        const reel_dtype to = (reel_dtype)(twin.number % DTYPES),
                         from = (reel_dtype)(twin.number / DTYPES % DTYPES);
        const Drawn drawn = draw_loop(&twin);
        Datum out = twin_typed(&twin, to, drawn.extent[0]),
              x = twin_typed(&twin, from, drawn.extent[1]);
        for (int64_t i = 0; i < x->count; i++)
            datum_set(x, i, ldexp(draw_normal(&twin.draws), (int)PICK(-20, 0, 7, 17, 62)));
        twin_sprinkle(&twin, x);
        BOTH(fill, &drawn.loop, to, AT(out), (Scalar){0.1, 1});
        BOTH(copy, &drawn.loop, to, AT(out), from, AT(x));
    }
}
END_TEST

START_TEST(every_function_and_gradient_matches) {
    int kinds = 0;
    while (reel_activation_name((reel_activation_kind)kinds)) kinds++;
    for (Twin twin = {.cases = 8 * kinds, .roundings = 16}; twin_next(&twin);) {
        const Activation function = {(reel_activation_kind)(twin.number / 8), 0.3};
        const Drawn drawn = draw_loop(&twin);
        Datum out = twin_output(&twin, drawn.extent[0]), x = twin_normal(&twin, drawn.extent[1]);
        Datum source = twin_normal(&twin, drawn.extent[2]);
        twin_sprinkle(&twin, source);
        BOTH(unary_gradient, &drawn.loop, twin.dtype, function, AT(out), AT(x), AT(source));
        twin_sprinkle(&twin, x);
        BOTH(unary, &drawn.loop, twin.dtype, function, AT(out), AT(x));
    }
}
END_TEST

START_TEST(arithmetic_matches) {
    for (Twin twin = {.cases = 20 * (BINARY_WEIGH + 1)}; twin_next(&twin);) {
        const Drawn drawn = draw_loop(&twin);
        const int64_t scalar = DRAW(0, 3);
        twin.roundings = twin.number / 20 == BINARY_POW ? 8 : 0; // the rest are rounded correctly
        Datum out = twin_output(&twin, drawn.extent[0]);
        Datum a = twin_normal(&twin, drawn.extent[1]), b = twin_normal(&twin, drawn.extent[2]);
        twin_sprinkle(&twin, a);
        twin_sprinkle(&twin, b);
        BOTH(binary, &drawn.loop, twin.dtype, (BinaryKind)(twin.number / 20), AT(out),
             &(Pair){AT(scalar == 1 ? NULL : a), AT(scalar == 2 ? NULL : b), {.real = 0.7}});
    }
}
END_TEST

START_TEST(comparing_and_choosing_take_every_dtype) {
    static const reel_dtype others[] = {REEL_INT64, REEL_UINT8, REEL_BOOL};
    for (Twin twin = {.cases = 28 * (REEL_GREATER_EQUAL + 1)}; twin_next(&twin);) {
        const int which = twin.number / 4 % 7;
        const bool floating = which >= 3;
        const Drawn drawn = draw_loop(&twin);
        Datum data[LOOP_OPERANDS + 1];
        for (int k = 0; k <= LOOP_OPERANDS; k++) {
            const int64_t count = drawn.extent[k % LOOP_OPERANDS];
            data[k] = draw_whole(&twin, floating ? twin_output(&twin, count)
                                                 : twin_typed(&twin, others[which], count));
            if (floating) twin_sprinkle(&twin, data[k]);
        }
        Datum truths = twin_typed(&twin, REEL_BOOL, drawn.extent[0]);
        Datum condition = draw_whole(&twin, twin_typed(&twin, REEL_UINT8, drawn.extent[1]));
        Datum b = DRAW(0, 2) ? data[2] : NULL;
        BOTH(compare, &drawn.loop, floating ? twin.dtype : others[which],
             (reel_comparison)(twin.number / 28), AT(truths), &(Pair){AT(data[1]), AT(b), {1, 1}});
        BOTH(where, &drawn.loop, floating ? twin.dtype : others[which], AT(data[0]), AT(condition),
             AT(data[2]), AT(data[3]));
    }
}
END_TEST

START_TEST(random_numbers_and_dropout_are_the_cpus) {
    for (Twin twin = {.cases = 40}; twin_next(&twin);) {
        const RandomKey key = {(uint64_t)twin.number, 5};
        const Drawn drawn = draw_loop(&twin);
        Datum x = twin_normal(&twin, drawn.extent[1]), out = twin_output(&twin, drawn.extent[0]);
        Datum integers = twin_typed(&twin, REEL_INT64, 700), reals = twin_output(&twin, 700);
        const double rate = (double)PICK(0, 1, 3, 4) / 4;
        twin.roundings = 0;
        BOTH(dropout, &drawn.loop, twin.dtype, key, rate, AT(out), AT(x));
        BOTH(random, REEL_INT64, RANDOM_INTEGER, key, 1000, integers->count, AT(integers));
        twin.roundings = dtype_is_half(twin.dtype);
        BOTH(random, twin.dtype, RANDOM_UNIFORM, key, 0, reals->count, AT(reals));
        for (int64_t i = 0; i < reals->count; i++) ck_assert(datum_get(reals, i) < 1);
        twin.roundings = 8;
        BOTH(random, twin.dtype, RANDOM_NORMAL, key, 0, reals->count, AT(reals));
    }
}
END_TEST

// Only the rows' own pages are ever touched.
START_TEST(offsets_may_pass_32_bits) {
    enum { ROWS = 3, COLUMNS = 40 };
    const int64_t stride = (INT64_C(1) << 30) + 8;
    Context gpu;
    Block *blocks[2];
    Buffer spread, dense;
    uint8_t bytes[ROWS][COLUMNS], row[COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) bytes[i / COLUMNS][i % COLUMNS] = (uint8_t)i;
    ASSERT_OK(context_open(&gpu, test_device()));
    ASSERT_OK(scratch_allocate(&gpu, (size_t)((ROWS - 1) * stride + COLUMNS), &blocks[0], &spread));
    ASSERT_OK(scratch_allocate(&gpu, sizeof bytes, &blocks[1], &dense));
    ASSERT_OK(gpu.backend->upload(&gpu, dense, bytes, sizeof bytes));
    const Loop loop = {2, sizeof bytes, {ROWS, COLUMNS}, {{stride, 1}, {COLUMNS, 1}}};
    ASSERT_OK(gpu.backend->copy(&gpu, &loop, REEL_UINT8, spread, REEL_UINT8, dense));
    for (int i = 0; i < ROWS; i++, spread.address += (uintptr_t)stride) {
        ASSERT_OK(gpu.backend->download(&gpu, row, spread, sizeof row));
        ck_assert_mem_eq(row, bytes[i], sizeof row);
    }
    block_free(blocks[0]);
    block_free(blocks[1]);
    context_close(&gpu);
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, fill_and_copy_take_every_pair_of_dtypes);
    tcase_add_test(tests, every_function_and_gradient_matches);
    tcase_add_test(tests, arithmetic_matches);
    tcase_add_test(tests, comparing_and_choosing_take_every_dtype);
    tcase_add_test(tests, random_numbers_and_dropout_are_the_cpus);
    tcase_add_test(tests, offsets_may_pass_32_bits);
}
