// Connectionist temporal classification, a sample at a time.
#include "cpu/ranges.h"

#define CTC_FUNCTION static inline
#define CTC_ELEMENTS(Type, buffer) ((Type *)host(buffer))
#include "tensor/ctc.inc"

// A state's logarithms are about as much work as this many elements of a plain sweep.
enum { STATE_WORK = 64 };

typedef struct {
    const CtcArguments *arguments;
    Buffer loss;
    const CtcGradient *gradient;
} Job;

static void losses(const void *argument, int64_t first, int64_t end) {
    const Job *job = argument;
    for (int64_t index = first; index < end; index++) {
        const CtcSample sample = ctc_sample(job->arguments, index);
        for (int64_t t = 0; t < sample.steps; t++) {
            for (int64_t s = 0; s < sample.states; s++) ctc_write_alpha(&sample, t, s);
        }
        ctc_write_loss(&sample, job->loss);
    }
}

static void gradients(const void *argument, int64_t first, int64_t end) {
    const Job *job = argument;
    for (int64_t index = first; index < end; index++) {
        const CtcSample sample = ctc_sample(job->arguments, index);
        for (int64_t t = sample.steps - 1; t >= 0; t--) {
            for (int64_t s = 0; s < sample.states; s++)
                ctc_write_beta(&sample, job->gradient->beta, t, s);
            ctc_write_gradient(&sample, job->gradient, t);
        }
    }
}

static reel_status run_samples(Context *context, RangeFunction function, const Job *job) {
    const CtcArguments *all = job->arguments;
    run_ranges(context, all->batch, 1 + all->steps * (2 * all->longest + 1) * STATE_WORK, function,
               job);
    return REEL_OK;
}

static reel_status forward(Context *context, const CtcArguments *arguments, Buffer loss) {
    return run_samples(context, losses, &(Job){arguments, loss});
}

static reel_status backward(Context *context, const CtcArguments *arguments,
                            const CtcGradient *gradient) {
    return run_samples(context, gradients, &(Job){arguments, .gradient = gradient});
}

const struct CtcKernels VARIANT(ctc) = {forward, backward};
