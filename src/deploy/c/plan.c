// Placing buffers in the arena by lifetime.
//
// Taken in some order, each goes as low as it fits among those that are live with it. Some order
// gives the best plan. Largest first usually reaches the peak of live bytes, which none can beat;
// where it does not, a seeded search changes the order.
#include "core/random.h"
#include "deploy/c/program.h"

#include <stdlib.h>
#include <string.h>

// The search counts its work in pairs of blocks. It tries harder while a plan wastes over a
// twentieth.
enum { USUAL_WORK = 20000000, MOST_WORK = 1000000000, USUAL_TRIES = 1000, MOST_TRIES = 200000 };

// A buffer, with those that take it over in place.
typedef struct {
    int64_t bytes, offset;
    int64_t first, last; // steps
    int32_t buffer;
} Lot;

typedef struct {
    Lot *lots;       // one for each buffer
    int32_t *owners; // for each buffer, whose lot it uses
    Lot *order, *trial, *best, *by_offset;
    size_t count; // in each of those
} Planner;

static int64_t item_bytes(const ArenaBuffer *buffer) {
    return buffer->int8 ? 1 : (int64_t)sizeof(float);
}

static void find_lifetimes(const CProgram *program, Planner *planner) {
    for (size_t id = 0; id < program->buffers.count; id++) {
        const ArenaBuffer *buffer = &program->buffers.items[id];
        planner->lots[id] = (Lot){round_up(buffer->count * item_bytes(buffer), ARENA_ALIGNMENT),
                                  .first = -1, .buffer = (int32_t)id};
        planner->owners[id] = (int32_t)id;
    }
    for (size_t i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        for (int k = 0; k < SWEEP_PLACES; k++) {
            if (step->places[k].space != IN_ARENA) continue;
            Lot *lot = &planner->lots[step->buffers[k]];
            if (lot->first < 0) lot->first = (int64_t)i;
            lot->last = (int64_t)i;
        }
    }
}

// Whether the step reads each element of a buffer only to write the same element of its output.
static bool can_overwrite(const CProgram *program, const Step *step, int32_t id) {
    const ArenaBuffer *from = &program->buffers.items[id],
                      *to = &program->buffers.items[step->buffers[0]];
    if (from->count != to->count || from->int8 != to->int8) return false;
    const Nest *nest = &step->geometry.nest;
    for (int k = 1; k < SWEEP_PLACES; k++) {
        if (step->places[k].space != IN_ARENA || step->buffers[k] != id) continue;
        if (step->places[k].offset != step->places[0].offset) return false;
        if (step_sweeps(step) && k == SWEEP_RESIDUAL) continue;
        if (step->kind != STEP_MAP || k >= NEST_PLACES ||
            memcmp(nest->stride[k], nest->stride[NEST_Y], sizeof nest->stride[k]) != 0)
            return false;
    }
    return true;
}

static void share_in_place(const CProgram *program, Planner *planner) {
    for (size_t i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        if (step->places[0].space != IN_ARENA) continue;
        const Lot *made = &planner->lots[step->buffers[0]];
        for (int k = 1; k < SWEEP_SCRATCH && made->first == (int64_t)i; k++) {
            if (step->places[k].space != IN_ARENA) continue;
            Lot *lot = &planner->lots[planner->owners[step->buffers[k]]];
            if (lot->last != (int64_t)i || !can_overwrite(program, step, step->buffers[k]))
                continue;
            planner->owners[made->buffer] = lot->buffer;
            lot->last = made->last;
            break;
        }
    }
}

// The peak is reached where some lot starts.
static int64_t peak_bytes(const Lot *lots, size_t count) {
    int64_t peak = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t live = 0;
        for (size_t k = 0; k < count; k++)
            live +=
                lots[k].first <= lots[i].first && lots[i].first <= lots[k].last ? lots[k].bytes : 0;
        peak = max64(peak, live);
    }
    return peak;
}

// Gives each lot its offset, and returns the height.
static int64_t place_in_order(const Planner *planner, Lot *lots) {
    Lot *placed = planner->by_offset;
    int64_t height = 0;
    for (size_t i = 0; i < planner->count; i++) {
        Lot *lot = &lots[i];
        lot->offset = 0;
        for (size_t k = 0; k < i && placed[k].offset < lot->offset + lot->bytes; k++) {
            if (placed[k].first <= lot->last && lot->first <= placed[k].last)
                lot->offset = max64(lot->offset, placed[k].offset + placed[k].bytes);
        }
        size_t at = i;
        for (; at > 0 && placed[at - 1].offset > lot->offset; at--) placed[at] = placed[at - 1];
        placed[at] = *lot;
        height = max64(height, lot->offset + lot->bytes);
    }
    return height;
}

static int larger_first(const void *left, const void *right) {
    const Lot *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return (a->buffer > b->buffer) - (a->buffer < b->buffer);
}

// Moves a lot earlier: half the time the next that stands above `peak`, and otherwise any.
static void disturb(Lot *lots, size_t count, int64_t peak, uint64_t key) {
    size_t from = random_bits(key, 0) % count;
    while (random_bits(key, 1) % 2 && lots[from].offset + lots[from].bytes <= peak)
        from = (from + 1) % count;
    const size_t to = random_bits(key, 2) % (from + 1);
    const Lot moved = lots[from];
    memmove(lots + to + 1, lots + to, (from - to) * sizeof *lots);
    lots[to] = moved;
}

// Leaves the plan in `best`, and returns its height.
static int64_t search(const Planner *planner) {
    const size_t count = planner->count, bytes = count * sizeof(Lot);
    const int64_t peak = peak_bytes(planner->order, count), work = (int64_t)(count * count) + 1;
    qsort(planner->order, count, sizeof(Lot), larger_first);
    int64_t current = place_in_order(planner, planner->order), best = current;
    memcpy(planner->best, planner->order, bytes);
    for (int64_t tries = 0; best > peak; tries++) {
        const bool close = best - peak <= peak / 20;
        if (tries >=
            (close ? min64(USUAL_TRIES, USUAL_WORK / work) : min64(MOST_TRIES, MOST_WORK / work)))
            break;
        const uint64_t key = random_derive(0, (uint64_t)tries);
        memcpy(planner->trial, planner->order, bytes);
        disturb(planner->trial, count, peak, key);
        const int64_t height = place_in_order(planner, planner->trial);
        // Now and then a worse order is kept, to get out of a hollow.
        if (height > current && random_bits(key, 3) % 64) continue;
        current = height;
        memcpy(planner->order, planner->trial, bytes);
        if (height < best) memcpy(planner->best, planner->trial, bytes);
        best = min64(best, height);
    }
    return best;
}

static reel_status plan(CProgram *program, Planner *planner) {
    find_lifetimes(program, planner);
    share_in_place(program, planner);
    for (size_t id = 0; id < program->buffers.count; id++) {
        if (planner->owners[id] == (int32_t)id && planner->lots[id].first >= 0)
            planner->order[planner->count++] = planner->lots[id];
    }
    program->arena_bytes = max64(search(planner), ARENA_ALIGNMENT);
    if (program->arena_bytes > INT32_MAX)
        return fail(REEL_ERROR_UNSUPPORTED, "the arena would take more than 2 GiB");
    for (size_t i = 0; i < planner->count; i++)
        planner->lots[planner->best[i].buffer].offset = planner->best[i].offset;
    for (size_t i = 0; i < program->steps.count; i++) {
        Step *step = &program->steps.items[i];
        for (int k = 0; k < SWEEP_PLACES; k++) {
            if (step->places[k].space != IN_ARENA) continue;
            const int32_t id = step->buffers[k];
            step->places[k].offset += (int32_t)(planner->lots[planner->owners[id]].offset /
                                                item_bytes(&program->buffers.items[id]));
        }
    }
    return REEL_OK;
}

reel_status c_program_plan(CProgram *program) {
    const size_t room = program->buffers.count + 1;
    Lot *lots = ALLOCATE(Lot, 5 * room);
    int32_t *owners = lots ? ALLOCATE(int32_t, room) : NULL;
    const reel_status status =
        owners ? plan(program, &(Planner){lots, owners, lots + room, lots + 2 * room,
                                          lots + 3 * room, lots + 4 * room})
               : REEL_ERROR_MEMORY;
    memory_free(lots);
    memory_free(owners);
    return status;
}
