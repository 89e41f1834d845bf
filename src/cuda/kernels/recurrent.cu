// One step of a recurrent cell, after its product with the weight.
#include "cuda/kernels/recurrent.h"

#include "cuda/kernels/activate.cuh"

#define CELL_FUNCTION(name, ...) template <class Real> DEVICE_INLINE void name(__VA_ARGS__)
#define ONE_MINUS(x) (1 - (x))
#define ZERO_LIKE(x) Real(0)
#define SIGMOID(x) value_of_sigmoid<Real>(x, 0)
#define RELU(x) value_of_relu<Real>(x, 0)
#include "tensor/cells.inc"

namespace {

// Where a thread's unit is in the gates, in the states around its step, and in one state alone.
struct Place {
    int64_t own, sample, unit, gates, before, after;
    bool present, skipped;

    __device__ __forceinline__ Place(const Recurrence &r, int64_t turn) : own(thread_number()) {
        const int64_t step = step_at(&r, turn), slot = r.batch * r.units;
        sample = own / r.units;
        unit = own - sample * r.units;
        gates = (step * r.batch + sample) * cell_gates(r.kind) * r.units + unit;
        before = slot_at(&r, turn) * slot + own;
        after = slot_at(&r, turn + 1) * slot + own;
        present = own < slot;
        skipped = present && r.lengths.address && step >= elements<int64_t>(r.lengths)[sample];
    }
};

// Unrolled, it keeps the gates in registers.
#define FOR_GATES(g, kind) FOR_PACK(g, MAX_GATES) if (g < cell_gates(kind))

template <reel_dtype D> KERNEL step_forward(GIVEN(RecurrentLaunch) launch) {
    using T = Wide<D>;
    const Recurrence &r = launch.recurrence;
    const Place at(r, launch.turn);
    if (!at.present) return;
    const T before[] = {load<D>(r.hidden, at.before),
                        r.kind == CELL_LSTM ? elements<T>(r.memory)[at.before] : 0};
    T after[] = {before[HIDDEN], before[MEMORY]};
    if (!at.skipped) {
        T gate[MAX_GATES] = {}, sum[MAX_GATES] = {};
        FOR_GATES(g, r.kind) {
            const int64_t column = g * r.units + at.unit;
            gate[g] = load<D>(r.gates, at.gates + g * r.units);
            sum[g] = load<D>(launch.product, at.sample * cell_gates(r.kind) * r.units + column);
            if (r.recurrent.bias.address) sum[g] += elements<T>(r.recurrent.bias)[column];
        }
        cell_forward(r.kind, gate, sum, before, after);
        FOR_GATES(g, r.kind) store<D>(r.gates, at.gates + g * r.units, gate[g]);
    }
    store<D>(r.hidden, at.after, after[HIDDEN]);
    if (cell_has_memory(r.kind)) elements<T>(r.memory)[at.after] = after[MEMORY];
}

template <reel_dtype D> KERNEL step_backward(GIVEN(RecurrentLaunch) launch) {
    using T = Wide<D>;
    const Recurrence &r = launch.recurrence;
    const RecurrenceGradient &d = launch.gradient;
    const Place at(r, launch.turn);
    if (!at.present) return;
    const bool lstm = r.kind == CELL_LSTM;
    const T through = launch.product.address ? load<D>(launch.product, at.own) : 0;
    T d_state[] = {elements<T>(d.carried[HIDDEN])[at.own] + (load<D>(d.hidden, at.after) + through),
                   lstm ? elements<T>(d.carried[MEMORY])[at.own] : 0};
    T d_input[MAX_GATES] = {}, d_sum[MAX_GATES] = {};
    if (!at.skipped) {
        const T before[] = {load<D>(r.hidden, at.before),
                            lstm ? elements<T>(r.memory)[at.before] : 0};
        const T memory = cell_has_memory(r.kind) ? elements<T>(r.memory)[at.after] : 0;
        T gate[MAX_GATES] = {};
        FOR_GATES(g, r.kind) gate[g] = load<D>(r.gates, at.gates + g * r.units);
        cell_backward(r.kind, gate, before, memory, d_state, d_input, d_sum);
    }
    FOR_GATES(g, r.kind) {
        store<D>(d.inputs, at.gates + g * r.units, d_input[g]);
        if (r.kind == CELL_GRU) store<D>(d.sums, at.gates + g * r.units, d_sum[g]);
    }
    elements<T>(d.carried[HIDDEN])[at.own] = d_state[HIDDEN];
    if (lstm) elements<T>(d.carried[MEMORY])[at.own] = d_state[MEMORY];
}

} // namespace

Kernel recurrent_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(step_forward<D>); });
}

Kernel recurrent_gradient_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(step_backward<D>); });
}
