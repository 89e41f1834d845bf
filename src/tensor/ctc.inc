// The arithmetic of connectionist temporal classification, for both back ends. Whoever includes
// this supplies CTC_FUNCTION, and CTC_ELEMENTS(type, buffer) to reach its own memory.
//
// A sample's paths run through its states: the labels, with a blank before, between and after them.
// alpha[t, s] is the logarithm of the probability of the paths that reach state s in step t, and
// beta[t, s] that of their ways on to the end.
#include "tensor/convert.h"
#include "tensor/ctc_kernels.h"

typedef struct {
    const CtcArguments *all;
    int64_t index, steps, states, stride; // the last is between steps of alpha
} CtcSample;

CTC_FUNCTION int64_t ctc_length(Buffer lengths, int64_t index, int64_t most) {
    return lengths.address ? max64(0, min64(CTC_ELEMENTS(int64_t, lengths)[index], most)) : most;
}

CTC_FUNCTION CtcSample ctc_sample(const CtcArguments *all, int64_t index) {
    const CtcSample sample = {all, index, ctc_length(all->input_lengths, index, all->steps),
                              2 * ctc_length(all->label_lengths, index, all->longest) + 1,
                              2 * all->longest + 1};
    return sample;
}

CTC_FUNCTION double *ctc_row(const CtcSample *sample, Buffer lattice, int64_t t) {
    return CTC_ELEMENTS(double, lattice) +
           (sample->index * sample->all->steps + t) * sample->stride;
}

CTC_FUNCTION int64_t ctc_class(const CtcSample *sample, int64_t s) {
    const CtcArguments *all = sample->all;
    if (s % 2 == 0) return all->blank;
    const int64_t label = CTC_ELEMENTS(int64_t, all->labels)[sample->index * all->longest + s / 2];
    return max64(0, min64(label, all->classes - 1));
}

// Where a state's class is among the log-probabilities.
CTC_FUNCTION int64_t ctc_place(const CtcSample *sample, int64_t t, int64_t s) {
    return (sample->index * sample->all->steps + t) * sample->all->classes + ctc_class(sample, s);
}

CTC_FUNCTION double ctc_emission(const CtcSample *sample, int64_t t, int64_t s) {
    const CtcArguments *all = sample->all;
    return read_double(all->dtype, CTC_ELEMENTS(char, all->log_probabilities),
                       ctc_place(sample, t, s));
}

// Whether a path may come to state s past the blank before it.
CTC_FUNCTION bool ctc_skips_to(const CtcSample *sample, int64_t s) {
    return s >= 2 && s < sample->states && ctc_class(sample, s) != ctc_class(sample, s - 2);
}

// log(exp(a) + exp(b))
CTC_FUNCTION double log_add(double a, double b) {
    if (a == -(double)INFINITY || b == -(double)INFINITY) return a == -(double)INFINITY ? b : a;
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

// After all of step t - 1.
CTC_FUNCTION void ctc_write_alpha(const CtcSample *sample, int64_t t, int64_t s) {
    double *row = ctc_row(sample, sample->all->alpha, t), sum = s < 2 ? 0 : -(double)INFINITY;
    if (t > 0) {
        const double *earlier = row - sample->stride;
        sum = s > 0 ? log_add(earlier[s], earlier[s - 1]) : earlier[s];
        if (ctc_skips_to(sample, s)) sum = log_add(sum, earlier[s - 2]);
    }
    row[s] = sum + ctc_emission(sample, t, s);
}

// After all of alpha.
CTC_FUNCTION void ctc_write_loss(const CtcSample *sample, Buffer out) {
    const CtcArguments *all = sample->all;
    double loss = sample->states == 1 ? 0 : (double)INFINITY;
    if (sample->steps > 0) {
        const double *last = ctc_row(sample, all->alpha, sample->steps - 1) + sample->states - 1;
        loss = -(sample->states > 1 ? log_add(last[0], last[-1]) : last[0]);
    }
    CTC_ELEMENTS(double, all->exact_loss)[sample->index] = loss;
    write_double(all->dtype, CTC_ELEMENTS(char, out), sample->index,
                 all->zero_infinity && loss == (double)INFINITY ? 0 : loss);
}

// After all of step t + 1.
CTC_FUNCTION void ctc_write_beta(const CtcSample *sample, Buffer beta, int64_t t, int64_t s) {
    double *row = ctc_row(sample, beta, t), sum = s + 2 >= sample->states ? 0 : -(double)INFINITY;
    if (t + 1 < sample->steps) {
        const double *later = row + sample->stride;
        const int64_t end = min64(s + 2 + ctc_skips_to(sample, s + 2), sample->states);
        sum = -(double)INFINITY;
        for (int64_t next = s; next < end; next++)
            sum = log_add(sum, later[next] + ctc_emission(sample, t + 1, next));
    }
    row[s] = sum;
}

// After step t of beta. A class's gradient is minus the share of the paths that emit it there.
CTC_FUNCTION void ctc_write_gradient(const CtcSample *sample, const CtcGradient *gradient,
                                     int64_t t) {
    const CtcArguments *all = sample->all;
    const double loss = CTC_ELEMENTS(double, all->exact_loss)[sample->index];
    if (all->zero_infinity && loss == (double)INFINITY) return;
    const double scale = read_double(all->dtype, CTC_ELEMENTS(char, gradient->loss), sample->index);
    const double *alpha = ctc_row(sample, all->alpha, t),
                 *beta = ctc_row(sample, gradient->beta, t);
    char *out = CTC_ELEMENTS(char, gradient->out);
    for (int64_t s = 0; s < sample->states; s++) {
        const int64_t place = ctc_place(sample, t, s);
        const double share = exp(alpha[s] + beta[s] + loss);
        write_double(all->dtype, out, place, read_double(all->dtype, out, place) - scale * share);
    }
}
