#include "cpu/blas.h"

#include <cblas.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>

// OpenBLAS keeps a product of up to 64^3 multiplications on the calling thread. Staying within that
// makes results independent of its thread count, without changing a setting that the host owns.
enum { TILE = 64 };

// It maps this much for each simultaneous caller, and retries for ever if it cannot.
#define CALLER_BYTES ((size_t)129 << 20)

// It also crashes if it has too many callers, so those of all contexts are counted.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t callers_left = PTHREAD_COND_INITIALIZER;
static int64_t callers, most_callers;

static reel_status check_address_space(int64_t new_callers) {
    const size_t bytes = (size_t)new_callers * CALLER_BYTES;
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        return fail(REEL_ERROR_MEMORY, "out of memory: OpenBLAS needs %zu bytes of address space",
                    bytes);
    munmap(trial, bytes);
    return REEL_OK;
}

static reel_status admit(int64_t count) {
    pthread_mutex_lock(&lock);
    while (callers + count > MAX_THREADS) pthread_cond_wait(&callers_left, &lock);
    const int64_t new_callers = callers + count - most_callers;
    const reel_status status = new_callers > 0 ? check_address_space(new_callers) : REEL_OK;
    if (!status) callers += count;
    most_callers = max64(most_callers, callers);
    pthread_mutex_unlock(&lock);
    return status;
}

reel_status blas_run(Context *context, int64_t chunks, int64_t bytes_each, ScratchFunction function,
                     const void *job) {
    const int64_t count = min64(chunks, thread_pool_size(context->threads));
    TRY(admit(count));
    const reel_status status = run_with_scratch(context, chunks, bytes_each, function, job);
    pthread_mutex_lock(&lock);
    callers -= count;
    pthread_cond_broadcast(&callers_left);
    pthread_mutex_unlock(&lock);
    return status;
}

typedef struct {
    enum CBLAS_TRANSPOSE order;
    int leading;
} Layout;

// The stride of an axis of size 1 may be anything, but OpenBLAS checks it all the same.
static Layout layout_of(MatrixStrides strides, int rows, int columns) {
    if (columns == 1 || strides.column == 1)
        return (Layout){CblasNoTrans, rows == 1 ? columns : (int)strides.row};
    return (Layout){CblasTrans, (int)strides.column};
}

static void multiply_tile(const BlasProduct *p, int64_t i, int64_t j, int64_t l, int m, int n,
                          int k) {
    const int64_t bytes = real_bytes(p->dtype);
    const void *a = p->a + (i * p->a_strides.row + l * p->a_strides.column) * bytes;
    const void *b = p->b + (l * p->b_strides.row + j * p->b_strides.column) * bytes;
    void *c = p->c + (i * p->c_row + j) * bytes;
    const Layout left = layout_of(p->a_strides, m, k), right = layout_of(p->b_strides, k, n);
    const int c_row = m == 1 ? n : (int)p->c_row;
    const bool add = p->accumulate || l;
    if (p->dtype == REEL_FLOAT64)
        cblas_dgemm(CblasRowMajor, left.order, right.order, m, n, k, 1, a, left.leading, b,
                    right.leading, add, c, c_row);
    else
        cblas_sgemm(CblasRowMajor, left.order, right.order, m, n, k, 1, a, left.leading, b,
                    right.leading, add, c, c_row);
}

// OpenBLAS's strides are ints, so an axis with a longer one is taken an element at a time.
static int64_t tile_along(int64_t stride, int64_t other_stride) {
    return max64(stride, other_stride) > INT_MAX ? 1 : TILE;
}

void blas_multiply(const BlasProduct *p) {
    const int64_t m = tile_along(p->a_strides.row, p->c_row);
    const int64_t n = tile_along(p->b_strides.column, 1);
    const int64_t k = tile_along(p->a_strides.column, p->b_strides.row);
    for (int64_t i = 0; i < p->m; i += m) {
        for (int64_t j = 0; j < p->n; j += n) {
            for (int64_t l = 0; l < p->k; l += k)
                multiply_tile(p, i, j, l, (int)min64(m, p->m - i), (int)min64(n, p->n - j),
                              (int)min64(k, p->k - l));
        }
    }
}

static void matmul_tile(const void *job, int64_t chunk, void *scratch) {
    (void)scratch;
    const MatmulArguments *arguments = job;
    const MatmulGeometry *g = &arguments->geometry;
    const int64_t down = divide_up(g->m, TILE), across = divide_up(g->n, TILE);
    const int64_t j = chunk % across * TILE, i = chunk / across % down * TILE;
    const int64_t item = chunk / across / down, bytes = real_bytes(arguments->dtype);
    blas_multiply(&(BlasProduct){
        .dtype = arguments->dtype,
        .m = min64(TILE, g->m - i),
        .n = min64(TILE, g->n - j),
        .k = g->k,
        .a = (char *)host(arguments->a) + (item * g->a.batch + i * g->a.row) * bytes,
        .b = (char *)host(arguments->b) + (item * g->b.batch + j * g->b.column) * bytes,
        .c = (char *)host(arguments->out) + ((item * g->m + i) * g->n + j) * bytes,
        .a_strides = g->a,
        .b_strides = g->b,
        .c_row = g->n});
}

reel_status blas_matmul(Context *context, const MatmulArguments *arguments) {
    const MatmulGeometry *g = &arguments->geometry;
    const int64_t tiles = g->batch * divide_up(g->m, TILE) * divide_up(g->n, TILE);
    return blas_run(context, tiles, 0, matmul_tile, arguments);
}
