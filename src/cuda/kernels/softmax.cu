// Softmax and cross-entropy. A lane of any length has one block, so its sums are kept in double.
#include "cuda/kernels/faults.cuh"
#include "cuda/kernels/teams.cuh"

namespace {

template <class Term> DEVICE_INLINE double sum_of(const Member<1> &member, Term term) {
    return fold<Sum<double>>(member, [&](int64_t i) { return Sum<double>{term(i)}; }).value;
}

// The softmax of one lane. Every thread of the block must make it.
template <reel_dtype D> struct Distribution {
    using T = Wide<D>;
    const Member<1> &member;
    Buffer logits;
    T maximum, total, log_total;

    __device__ __forceinline__ Distribution(const Member<1> &given, Buffer x)
        : member(given), logits(x) {
        maximum = fold<Maximum<T>>(member, [&](int64_t i) { return Maximum<T>{logit(i)}; }).value;
        total = T(sum_of(member, [&](int64_t i) { return exp(logit(i) - maximum); }));
        log_total = log(total);
    }

    __device__ __forceinline__ T logit(int64_t i) const {
        return load<D>(logits, member.offset(i));
    }

    __device__ __forceinline__ T probability(int64_t i) const {
        return exp(logit(i) - maximum) / total;
    }

    __device__ __forceinline__ T log_probability(int64_t i) const {
        return logit(i) - maximum - log_total;
    }
};

template <reel_dtype D> KERNEL softmax(GIVEN(SoftmaxLaunch) launch) {
    const Member<1> member(launch.teams);
    const Distribution<D> lane(member, launch.x);
    member.each([&](int64_t i) {
        store<D>(launch.out, member.offset(i),
                 launch.logarithm ? lane.log_probability(i) : lane.probability(i));
    });
}

template <reel_dtype D> KERNEL softmax_gradient(GIVEN(SoftmaxLaunch) launch) {
    const Member<1> member(launch.teams);
    const auto g = [&](int64_t i) { return load<D>(launch.gradient, member.offset(i)); };
    const auto y = [&](int64_t i) { return load<D>(launch.x, member.offset(i)); };
    const Wide<D> sum =
        Wide<D>(sum_of(member, [&](int64_t i) { return launch.logarithm ? g(i) : g(i) * y(i); }));
    member.each([&](int64_t i) {
        store<D>(launch.out, member.offset(i),
                 launch.logarithm ? g(i) - exp(y(i)) * sum : y(i) * (g(i) - sum));
    });
}

// A row's target, as CrossEntropyArguments defines it. It is zero unless the row `counts`.
template <reel_dtype D> struct Target {
    using T = Wide<D>;
    const CrossEntropyArguments &loss;
    int64_t label;
    bool counts, bad;

    __device__ __forceinline__ Target(const CrossEntropyArguments &given, int64_t row)
        : loss(given), label(row < given.rows ? elements<int64_t>(given.labels)[row] : 0) {
        const bool ignored = loss.ignore && label == loss.ignore_index;
        bad = !ignored && (label < 0 || label >= loss.classes);
        counts = !ignored && !bad;
    }

    __device__ __forceinline__ T weight(int64_t c) const {
        return !counts ? 0 : loss.class_weight.address ? elements<T>(loss.class_weight)[c] : 1;
    }

    __device__ __forceinline__ T at(int64_t c) const {
        const T spread = T(loss.smoothing) / T(loss.classes);
        return (c == label ? T(1 - loss.smoothing) + spread : spread) * weight(c);
    }
};

// A row with a bad label gets NaN, here and in the gradient, so that nothing looks like a result.
template <reel_dtype D> KERNEL cross_entropy_rows(GIVEN(CrossEntropyLaunch) launch) {
    const Member<1> member(launch.teams);
    const Distribution<D> row(member, launch.loss.logits);
    const Target<D> target(launch.loss, member.lane);
    const double sum = sum_of(member, [&](int64_t c) {
        const Wide<D> t = target.at(c);
        return t == 0 ? 0 : -t * row.log_probability(c);
    });
    if (!member.leads()) return;
    const double loss = target.bad ? (double)NAN : sum;
    elements<double>(launch.out)[member.lane] = loss;
    if (launch.loss.reduction == REEL_REDUCE_NONE)
        store<D>(launch.loss.loss, member.lane, Wide<D>(loss));
}

struct Totals {
    double loss, weight;
    int64_t first_bad_row;

    DEVICE_INLINE Totals none() {
        return {0, 0, INT64_MAX};
    }

    __device__ __forceinline__ void merge(const Totals &other) {
        loss += other.loss;
        weight += other.weight;
        first_bad_row = min64(first_bad_row, other.first_bad_row);
    }
};

// Over one lane, of all the rows.
template <reel_dtype D> struct LossTotal {
    using Launch = CrossEntropyLaunch;
    using State = Totals;

    DEVICE_INLINE void gather(const Launch &launch, const Member<1> &member, State (&totals)[1]) {
        member.each([&](int64_t row) {
            const Target<D> target(launch.loss, row);
            totals[0].merge({elements<double>(launch.out)[row], target.weight(target.label),
                             target.bad ? row : INT64_MAX});
        });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t, const State &totals) {
        const CrossEntropyArguments &loss = launch.loss;
        const double divisor = loss.reduction == REEL_REDUCE_MEAN ? totals.weight : 1;
        *elements<Wide<D>>(loss.divisor) = Wide<D>(divisor);
        if (loss.reduction != REEL_REDUCE_NONE)
            store<D>(loss.loss, 0, Wide<D>(totals.loss / divisor));
        const int64_t row = totals.first_bad_row;
        if (row != INT64_MAX)
            note_fault(launch.faults, elements<int64_t>(loss.labels)[row], row, loss.classes);
    }
};

template <reel_dtype D> KERNEL cross_entropy_gradient(GIVEN(CrossEntropyLaunch) launch) {
    using T = Wide<D>;
    const CrossEntropyArguments &loss = launch.loss;
    const Member<1> member(launch.teams);
    const Distribution<D> row(member, loss.logits);
    const Target<D> target(loss, member.lane);
    const T mass = T(sum_of(member, [&](int64_t c) { return target.at(c); }));
    if (member.lane >= loss.rows) return;
    const T scale = load<D>(loss.loss, loss.reduction == REEL_REDUCE_NONE ? member.lane : 0) /
                    *elements<T>(loss.divisor);
    member.each([&](int64_t c) {
        const T gradient = scale * (row.probability(c) * mass - target.at(c));
        store<D>(launch.out, member.offset(c), target.counts ? gradient : target.bad ? T(NAN) : 0);
    });
}

} // namespace

Kernel softmax_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(softmax<D>); });
}

Kernel softmax_gradient_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(softmax_gradient<D>); });
}

Kernel cross_entropy_rows_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(cross_entropy_rows<D>); });
}

Reduction cross_entropy_total_kernels(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return reduction_of<LossTotal<D>>(); });
}

Kernel cross_entropy_gradient_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(cross_entropy_gradient<D>); });
}
