// A stable merge sort of positions, and scattering in the order that it gives, which needs no
// atomics and does no work for the rows that no index names.
#include "cuda/kernels/cells.cuh"

namespace {

// An element's new place is its old one plus what precedes it in each of the other runs.
KERNEL merge(GIVEN(MergeLaunch) launch) {
    const Cells &cells = launch.cells;
    const Runs &from = launch.from, &to = launch.to;
    const Cell cell(cells);
    const auto size_of = [&](int64_t run) {
        return min64(from.pitch, launch.length - run * from.span);
    };
    const auto position_at = [&](int64_t slot) {
        return from.span == 1
                   ? slot
                   : elements<int64_t>(from.positions)[cell.offset(cells, from.slots, slot)];
    };
    const auto key_of = [&](int64_t position) {
        return sort_key(launch.dtype, elements<char>(launch.x),
                        cell.offset(cells, launch.length, position), launch.descending);
    };
    const int64_t own = cell.position / from.pitch, group = own / MERGE_WAYS;
    int64_t place = cell.position - own * from.pitch;
    if (!cell.exists || place >= size_of(own)) return;
    const int64_t position = position_at(cell.position), key = key_of(position);
    _Pragma("unroll 1") for (int64_t run = group * MERGE_WAYS; run < (group + 1) * MERGE_WAYS;
                             run++) {
        int64_t low = 0, high = run == own ? 0 : size_of(run);
        while (low < high) {
            const int64_t middle = (low + high) / 2;
            const int64_t other = key_of(position_at(run * from.pitch + middle));
            if (other < key || (other == key && run < own))
                low = middle + 1;
            else
                high = middle;
        }
        place += low;
        if (place >= to.pitch) return;
    }
    elements<int64_t>(to.positions)[cell.offset(cells, to.slots, group * to.pitch + place)] =
        position;
}

// The cell's lane of the part, in the order of its indices.
template <reel_dtype D> struct Sorted {
    const ScatterLaunch &launch;
    const Cell &cell;

    __device__ __forceinline__ int64_t read(Buffer numbers, int64_t at) const {
        const Selection &selection = launch.selection;
        return elements<int64_t>(
            numbers)[selection.shared ? at : cell.offset(launch.cells, selection.count, at)];
    }

    __device__ __forceinline__ int64_t index(int64_t place) const {
        return read(launch.selection.index, read(launch.order, place));
    }

    // Of the elements with this one's index, from it to the end of its piece.
    __device__ __forceinline__ double total(int64_t place) const {
        const int64_t count = launch.selection.count, wanted = index(place);
        const int64_t end = min64(round_up(place + 1, SCATTER_PIECE), count);
        double sum = 0;
        for (; place < end && index(place) == wanted; place++)
            sum +=
                load<D>(launch.part, cell.offset(launch.cells, count, read(launch.order, place)));
        return sum;
    }
};

template <reel_dtype D> KERNEL scatter_pieces(GIVEN(ScatterLaunch) launch) {
    const Cell cell(launch.cells);
    const Sorted<D> sorted = {launch, cell};
    const int64_t place = cell.position * SCATTER_PIECE;
    if (cell.exists && place > 0 && sorted.index(place) == sorted.index(place - 1))
        elements<double>(launch.partials)[cell.number] = sorted.total(place);
}

template <reel_dtype D> KERNEL scatter_add(GIVEN(ScatterLaunch) launch) {
    const Selection &selection = launch.selection;
    const Cell cell(launch.cells);
    const Sorted<D> sorted = {launch, cell};
    if (!cell.exists) return;
    const int64_t index = sorted.index(cell.position);
    if (!is_tied(&selection, index) ||
        (cell.position > 0 && sorted.index(cell.position - 1) == index))
        return;
    double sum = sorted.total(cell.position);
    const int64_t pieces = divide_up(selection.count, SCATTER_PIECE);
    for (int64_t piece = cell.position / SCATTER_PIECE + 1;
         piece < pieces && sorted.index(piece * SCATTER_PIECE) == index; piece++)
        sum += elements<double>(launch.partials)[cell.offset(launch.cells, pieces, piece)];
    const int64_t at = cell.offset(launch.cells, selection.lanes.length, index);
    store<D>(launch.whole, at, Wide<D>(load<D>(launch.whole, at) + sum));
}

} // namespace

Kernel merge_kernel(void) {
    return kernel_of(merge);
}

Kernel scatter_pieces_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(scatter_pieces<D>); });
}

Kernel scatter_add_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(scatter_add<D>); });
}
