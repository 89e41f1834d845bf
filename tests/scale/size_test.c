// Tensors whose positions do not fit in 32 bits. That takes REEL_TEST_HUGE=1, a few minutes and 10
// GB of memory; without it the same tests run on small tensors.
//
// An input is a mapping that is zero, and so costs no memory, but for a few marks on both sides of
// each place where an offset in elements or bytes would wrap. Every element of a result is checked.
#include "support/shared_tape.h"
#include "tensor/convert.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { WIDTH = 1000, MARKS = 9 }; // the width does not divide a power of two

static int64_t edge; // 2^31

// Its values are 1, 2, 3 and so on, so the last is the largest.
typedef struct {
    reel_tensor tensor;
    void *data;
    size_t bytes;
    int64_t count, rows, mark[MARKS];
} Input;

static Input input;

// An eighth longer than `limit`, so that whole chunks of work lie beyond it.
static reel_tensor marked(int64_t limit, reel_dtype dtype) {
    const int64_t rows = (limit + limit / 8) / WIDTH, count = rows * WIDTH;
    const size_t bytes = (size_t)count * reel_dtype_size(dtype);
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(data, MAP_FAILED);
    input = (Input){reel_tensor_wrap(data, bytes, REEL_SHAPE(count), dtype, NULL),
                    data,
                    bytes,
                    count,
                    rows,
                    {1, limit / 4 - 1, limit / 4 + 2, limit / 2 - 1, limit / 2 + 3, limit - 1,
                     limit, limit + limit / 16, count - 2}};
    for (int i = 0; i < MARKS; i++) {
        if (dtype == REEL_UINT8)
            ((uint8_t *)data)[input.mark[i]] = (uint8_t)(i + 1);
        else
            ((float *)data)[input.mark[i]] = (float)(i + 1);
    }
    return input.tensor;
}

static void unmap(void) {
    ASSERT_OK(reel_tape_reset(tape));
    ASSERT_OK(reel_tensor_free(input.tensor));
    if (input.data) munmap(input.data, input.bytes);
    input = (Input){0};
}

static reel_tensor as_rows(reel_tensor x) {
    return reel_reshape(tape, x, REEL_SHAPE(input.rows, WIDTH));
}

static const void *data_of(reel_tensor y) {
    const void *data;
    int64_t strides[REEL_MAX_RANK];
    ASSERT_OK(reel_tensor_data(y, &data, strides));
    return data;
}

// What a result holds: `usual`, but at the places that the marks go to.
typedef struct {
    double usual, tolerance;
    int64_t place[MARKS];
    double value[MARKS]; // the last of those at one place counts
} Wanted;

// Mark m, of value v, gives `value_of_v` at `place_of_m`.
#define ASSERT_MARKS(result, usual, tolerance, place_of_m, value_of_v)                             \
    do {                                                                                           \
        Wanted wanted = {usual, tolerance};                                                        \
        for (int i = 0; i < MARKS; i++) {                                                          \
            const int64_t m = input.mark[i];                                                       \
            const double v = i + 1;                                                                \
            (void)m, (void)v;                                                                      \
            wanted.place[i] = (place_of_m);                                                        \
            wanted.value[i] = (value_of_v);                                                        \
        }                                                                                          \
        assert_wanted(#result, result, &wanted);                                                   \
    } while (0)

// The places are in memory, which is row-major. It releases the result.
static void assert_wanted(const char *name, reel_tensor y, const Wanted *wanted) {
    const void *data = data_of(y);
    const reel_dtype dtype = reel_tensor_dtype(y);
    const double margin = wanted->tolerance * fabs(wanted->usual);
    int64_t unusual = 0;
    for (int64_t i = 0, count = reel_tensor_count(y); i < count; i++)
        unusual += !(fabs(read_double(dtype, data, i) - wanted->usual) <= margin);
    for (int i = 0; i < MARKS; i++) {
        int last = MARKS - 1;
        while (wanted->place[last] != wanted->place[i]) last--;
        if (last > i) continue;
        const double got = read_double(dtype, data, wanted->place[i]), value = wanted->value[i];
        ck_assert_msg(fabs(got - value) <= wanted->tolerance * fabs(value),
                      "%s[%lld] is %g, not %g", name, (long long)wanted->place[i], got, value);
        unusual -= value != wanted->usual;
    }
    ck_assert_msg(!unusual, "%s has %lld stray elements", name, (long long)unusual);
    ASSERT_OK(reel_release(tape, y));
}

// The sum of f(v) over the marks in the same row as m, or the same column.
static double sum_beside(int64_t m, bool in_row, double (*f)(double)) {
    double sum = 0;
    for (int i = 0; i < MARKS; i++) {
        if (in_row ? input.mark[i] / WIDTH == m / WIDTH : input.mark[i] % WIDTH == m % WIDTH)
            sum += f(i + 1);
    }
    return sum;
}

START_TEST(elementwise_work) {
    const reel_tensor x = marked(edge, REEL_FLOAT32);
    const reel_tensor row = reel_full(tape, REEL_SHAPE(WIDTH), 2, REEL_FLOAT32, REEL_CPU);
    ASSERT_MARKS(reel_square(tape, x), 0, 0, m, v * v);
    ASSERT_MARKS(reel_add(tape, as_rows(x), row), 2, 0, m, v + 2);
    ASSERT_MARKS(reel_compare_scalar(tape, x, REEL_LESS, 1), 1, 0, m, 0);
    ASSERT_MARKS(reel_cast(tape, x, REEL_BFLOAT16), 0, 0, m, v);
}
END_TEST

// Their results are small, so they can go past 2^32 too.
START_TEST(reductions) {
    const reel_tensor x = marked(2 * edge, REEL_FLOAT32), rows = as_rows(x);
    const double sum = MARKS * (MARKS + 1) / 2.0;
    ck_assert_double_eq(value_of(total(x)), sum);
    ck_assert_double_eq(value_of(reel_mean(tape, x, REEL_ALL_AXES, false)),
                        (float)(sum / (double)input.count));
    ck_assert_double_eq(value_of(reel_max(tape, x, REEL_ALL_AXES, false)), MARKS);
    ck_assert_double_eq(value_of(reel_argmax(tape, x, 0, false)), (double)input.mark[MARKS - 1]);

    const reel_axes along = REEL_AXES(1), down = REEL_AXES(0);
    ASSERT_MARKS(reel_sum(tape, rows, along, false), 0, 0, m / WIDTH, sum_beside(m, true, fabs));
    ASSERT_MARKS(reel_sum(tape, rows, down, false), 0, 0, m % WIDTH, sum_beside(m, false, fabs));
    ASSERT_MARKS(reel_max(tape, rows, along, false), 0, 0, m / WIDTH, v);
    ASSERT_MARKS(reel_max(tape, rows, down, false), 0, 0, m % WIDTH, v);
    ASSERT_MARKS(reel_argmax(tape, rows, 1, false), 0, 0, m / WIDTH, (double)(m % WIDTH));
    const reel_tensor best_rows = reel_argmax(tape, rows, 0, false);
    ASSERT_MARKS(best_rows, 0, 0, m % WIDTH, floor((double)m / WIDTH));
}
END_TEST

START_TEST(softmax_of_one_lane) {
    const reel_tensor x = marked(edge, REEL_FLOAT32);
    double sum = (double)input.count;
    for (int i = 1; i <= MARKS; i++) sum += expm1(i);
    ASSERT_MARKS(reel_softmax(tape, x, 0), 1 / sum, 1e-6, m, exp(v) / sum);
}
END_TEST

// Along the rows, and down the columns.
START_TEST(softmax_of_many_lanes) {
    const bool in_row = _i;
    const reel_tensor y = reel_softmax(tape, as_rows(marked(edge, REEL_FLOAT32)), in_row);
    const float *data = data_of(y);
    const double length = in_row ? WIDTH : (double)input.rows;
    double share[WIDTH];
    int64_t wrong = 0;
    for (int64_t at = 0, next = 0; at < input.count; at++) {
        double *own = &share[in_row ? 0 : at % WIDTH];
        if (in_row ? at % WIDTH == 0 : at < WIDTH)
            *own = 1 / (length + sum_beside(at, in_row, expm1));
        double wanted = *own;
        if (next < MARKS && at == input.mark[next]) wanted *= exp((double)++next);
        wrong += !(fabs(data[at] - wanted) <= 1e-6 * wanted);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(moving_and_indexing) {
    const reel_tensor x = marked(2 * edge, REEL_UINT8), rows = as_rows(x);
    const reel_tensor turned = reel_flatten(tape, reel_transpose(tape, rows, 0, 1), 0);
    ASSERT_MARKS(turned, 0, 0, m % WIDTH * input.rows + m / WIDTH, v);
    const reel_tensor index =
        reel_constant(tape, input.mark, sizeof input.mark, REEL_SHAPE(MARKS), REEL_INT64, REEL_CPU);
    ASSERT_MARKS(reel_index_select(tape, x, 0, index), 0, 0, i, v);
    ASSERT_MARKS(reel_gather(tape, x, 0, index), 0, 0, i, v);
    ck_assert_double_eq(value_of(reel_select(tape, x, 0, -2)), MARKS);
}
END_TEST

// Numbers that depended on a wrapped position would repeat earlier ones, or be missing.
START_TEST(random_numbers) {
    const int64_t count = edge + edge / 8;
    const float *data =
        data_of(reel_random_uniform(tape, NULL, REEL_SHAPE(count), REEL_FLOAT32, REEL_CPU));
    double sum = 0;
    int repeats = 0;
    for (int64_t i = count - WIDTH; i < count; i++) {
        sum += data[i];
        repeats += data[i] == data[i - edge] || data[i] == data[i - edge / 2];
    }
    ck_assert_int_eq(repeats, 0);
    ck_assert_double_eq_tol(sum / WIDTH, 0.5, 0.05);
}
END_TEST

TESTS {
    edge = INT64_C(1) << (getenv("REEL_TEST_HUGE") ? 31 : 15);
    if (edge > INT32_MAX) tcase_set_timeout(tests, 3600);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_checked_fixture(tests, NULL, unmap);
    tcase_add_test(tests, elementwise_work);
    tcase_add_test(tests, reductions);
    tcase_add_test(tests, softmax_of_one_lane);
    tcase_add_loop_test(tests, softmax_of_many_lanes, 0, 2);
    tcase_add_test(tests, moving_and_indexing);
    tcase_add_test(tests, random_numbers);
}
