// Checking indices, making them, and reading through them.
#include "cuda/kernels/cells.cuh"
#include "cuda/kernels/faults.cuh"
#include "cuda/kernels/teams.cuh"

namespace {

struct Earliest {
    int64_t position;

    DEVICE_INLINE Earliest none() {
        return {INT64_MAX};
    }

    __device__ __forceinline__ void merge(const Earliest &other) {
        position = min64(position, other.position);
    }
};

// Over one lane, of all the indices.
struct FirstBadIndex {
    using Launch = CheckLaunch;
    using State = Earliest;

    DEVICE_INLINE void gather(const Launch &launch, const Member<1> &member, State (&first)[1]) {
        member.each([&](int64_t position) {
            const int64_t index = elements<int64_t>(launch.index)[position];
            if (index < 0 || index >= launch.limit) first[0].merge({position});
        });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t, const State &first) {
        if (first.position == INT64_MAX) return;
        note_fault(launch.faults, elements<int64_t>(launch.index)[first.position], first.position,
                   launch.limit);
    }
};

KERNEL arange(GIVEN(ArangeLaunch) launch) {
    if (thread_number() >= launch.count) return;
    write_arange(launch.dtype, elements<char>(launch.out), thread_number(), launch.start,
                 launch.step);
}

template <class T, int V> KERNEL gather_units(GIVEN(GatherLaunch) launch) {
    using Unit = Pack<T, V>;
    const Selection &selection = launch.selection;
    const Cell cell(launch.cells);
    if (!cell.exists) return;
    const int64_t at =
        elements<int64_t>(selection.index)[selection.shared ? cell.position : cell.number];
    Unit unit;
    if (is_tied(&selection, at))
        unit = elements<Unit>(launch.whole)[cell.offset(launch.cells, selection.lanes.length, at)];
    else
        memcpy(&unit, launch.fill, sizeof unit);
    store_pack(elements<T>(launch.part) + cell.number * V, unit);
}

} // namespace

Reduction check_indices_kernels(void) {
    return reduction_of<FirstBadIndex>();
}

Kernel arange_kernel(void) {
    return kernel_of(arange);
}

Kernel gather_kernel(int unit_bytes) {
    switch (unit_bytes) {
    case 1: return kernel_of(gather_units<uint8_t, 1>);
    case 2: return kernel_of(gather_units<uint16_t, 1>);
    case 4: return kernel_of(gather_units<uint32_t, 1>);
    case 8: return kernel_of(gather_units<uint64_t, 1>);
    default: return kernel_of(gather_units<uint64_t, 2>);
    }
}
