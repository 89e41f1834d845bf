#include "cpu/kernels/products/epilogue.h"

#include "cpu/kernels/activate.h"

enum { CHUNK_ELEMENTS = 8192 };

typedef struct {
    const Epilogue *epilogue;
    Buffer out;
    int64_t rows, channels, rows_each;
} Job;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_CHUNK(name, real, activate)                                                         \
    static void name(const void *argument, int64_t chunk, int worker) {                            \
        (void)worker;                                                                              \
        const Job *job = argument;                                                                 \
        const real *scale = host(job->epilogue->scale), *bias = host(job->epilogue->bias);         \
        const real *addend = host(job->epilogue->addend);                                          \
        real *out = host(job->out);                                                                \
        const int64_t first = chunk * job->rows_each * job->channels;                              \
        const int64_t end = min64((chunk + 1) * job->rows_each, job->rows) * job->channels;        \
        for (int64_t row = first; (scale || bias) && row < end; row += job->channels) {            \
            for (int64_t c = 0; scale && c < job->channels; c++) out[row + c] *= scale[c];         \
            for (int64_t c = 0; bias && c < job->channels; c++) out[row + c] += bias[c];           \
        }                                                                                          \
        for (int64_t i = first; addend && i < end; i++) out[i] += addend[i];                       \
        if (job->epilogue->activation.kind != REEL_IDENTITY)                                       \
            VARIANT(activate)(job->epilogue->activation, out + first, out + first, end - first);   \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_CHUNK(chunk_f32, float, activate_f32)
DEFINE_CHUNK(chunk_f64, double, activate_f64)

void VARIANT(epilogue_pass)(Context *context, const Epilogue *epilogue, reel_dtype dtype,
                            Buffer out, int64_t rows, int64_t channels) {
    if (!epilogue->scale.address && !epilogue->bias.address && !epilogue->addend.address &&
        epilogue->activation.kind == REEL_IDENTITY)
        return;
    const Job job = {epilogue, out, rows, channels, divide_up(CHUNK_ELEMENTS, channels)};
    thread_pool_run(context->threads, divide_up(rows, job.rows_each),
                    dtype == REEL_FLOAT64 ? chunk_f64 : chunk_f32, &job);
}

void VARIANT(finish_some)(const Finish *finish, float *out, Floats sum, int64_t channel,
                          int64_t offset, int64_t count) {
    if (finish->scale) sum *= load_some(finish->scale + channel, count);
    if (finish->bias) sum += load_some(finish->bias + channel, count);
    if (finish->addend) sum += load_some(finish->addend + offset, count);
    store_some(out + offset, finish->relu ? rectify(sum) : sum, count);
}
