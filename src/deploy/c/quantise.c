// Choosing the int8 buffers, and their scales.
#include "deploy/c/program.h"

#include <math.h>

static bool writes_int8(const CProgram *program, const Step *step) {
    return step->places[0].space == IN_ARENA && program->buffers.items[step->buffers[0]].int8;
}

// Whether the operand reaches the output on about the same scale.
static bool passes_through(const Step *step, int operand) {
    if (step_sweeps(step)) return operand == (step->kind == STEP_POOL ? SWEEP_X : SWEEP_RESIDUAL);
    return step->kind == STEP_MAP && !step->geometry.nest.formula &&
           !step->geometry.nest.activation;
}

// Every reader of a buffer comes after its writers, so one pass from the end settles them all.
static reel_status choose_buffers(CProgram *program) {
    struct {
        bool multiplied, wanted_exactly;
    } *uses = memory_allocate(program->buffers.count + 1, sizeof *uses);
    if (!uses) return REEL_ERROR_MEMORY;
    for (size_t i = program->steps.count; i-- > 0;) {
        const Step *step = &program->steps.items[i];
        for (int k = 1; k < SWEEP_SCRATCH; k++) {
            if (step->places[k].space != IN_ARENA) continue;
            const int32_t id = step->buffers[k];
            if (step->kind > STEP_POOL && k == SWEEP_X)
                uses[id].multiplied = true;
            else if (!passes_through(step, k) || !writes_int8(program, step))
                uses[id].wanted_exactly = true;
            program->buffers.items[id].int8 = uses[id].multiplied || !uses[id].wanted_exactly;
        }
    }
    memory_free(uses);
    return REEL_OK;
}

// Zero is exact, since it is what convolutions pad with.
static void set_scale(Place *place, ValueRange range) {
    const double low = fmin(range.low, 0), high = fmax(range.high, 0);
    place->scale = (float)((high - low) / UINT8_MAX);
    if (!isnormal(place->scale)) place->scale = 1;
    place->zero = INT8_MIN - (int32_t)lrint(low / place->scale);
}

reel_status c_program_quantise(CProgram *program, const ValueRange *ranges) {
    TRY(choose_buffers(program));
    for (size_t i = 0; i < program->steps.count; i++) {
        Step *step = &program->steps.items[i];
        for (int k = 0; k < SWEEP_PLACES; k++) {
            if (step->places[k].space == IN_ARENA && program->buffers.items[step->buffers[k]].int8)
                set_scale(&step->places[k], ranges[step->buffers[k]]);
        }
    }
    return REEL_OK;
}
