// The first k elements of each lane, through a heap whose root is the last of those found so far.
#include "cpu/gather.h"
#include "cpu/ranges.h"
#include "cpu/scratch.h"

typedef struct {
    int64_t key, position;
} Entry;

typedef struct {
    Lanes lanes;
    reel_dtype dtype;
    int64_t k, lanes_each;
    bool descending;
    int64_t *out;
    const void *x;
} RankJob;

static bool precedes(Entry a, Entry b) {
    return a.key < b.key || (a.key == b.key && a.position < b.position);
}

// Puts `entry` in the heap below the empty place `at`.
static void sink(Entry *heap, int64_t count, int64_t at, Entry entry) {
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(heap[child], heap[child + 1]);
        if (!precedes(entry, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

// The first position from `i` on whose element may displace the one at `last`. Most cannot, and
// comparing floats is much quicker than making their keys.
static int64_t next_contender(const RankJob *job, int64_t origin, int64_t i, int64_t last) {
    if (job->dtype != REEL_FLOAT32) return i;
    const float *x = (const float *)job->x + origin, sign = job->descending ? 1 : -1;
    const float bound = sign * x[last * job->lanes.inner];
    while (i < job->lanes.length && sign * x[i * job->lanes.inner] <= bound) i++;
    return i;
}

static void rank_lane(RankJob job, int64_t lane, Entry *heap) {
    const int64_t inner = job.lanes.inner, outer = lane / inner, column = lane % inner;
    const int64_t origin = outer * job.lanes.length * inner + column;
    for (int64_t i = job.k - 1; i >= 0; i--)
        sink(heap, job.k, i,
             (Entry){sort_key(job.dtype, job.x, origin + i * inner, job.descending), i});
    for (int64_t i = job.k;; i++) {
        i = next_contender(&job, origin, i, heap[0].position);
        if (i == job.lanes.length) break;
        const int64_t key = sort_key(job.dtype, job.x, origin + i * inner, job.descending);
        if (key < heap[0].key) sink(heap, job.k, 0, (Entry){key, i});
    }
    for (int64_t left = job.k - 1; left >= 0; left--) {
        job.out[(outer * job.k + left) * inner + column] = heap[0].position;
        sink(heap, left, 0, heap[left]);
    }
}

static void rank_lanes(const void *argument, int64_t chunk, void *heap) {
    const RankJob *job = argument;
    const int64_t end = min64((chunk + 1) * job->lanes_each, job->lanes.outer * job->lanes.inner);
    for (int64_t lane = chunk * job->lanes_each; lane < end; lane++) rank_lane(*job, lane, heap);
}

reel_status cpu_rank(Context *context, const Lanes *lanes, reel_dtype dtype, int64_t k,
                     bool descending, Buffer out, Buffer x) {
    const int64_t lanes_each = divide_up(CHUNK_ELEMENTS, lanes->length);
    const RankJob job = {*lanes, dtype, k, lanes_each, descending, host(out), host(x)};
    return run_with_scratch(context, divide_up(lanes->outer * lanes->inner, lanes_each),
                            k * (int64_t)sizeof(Entry), rank_lanes, &job);
}
