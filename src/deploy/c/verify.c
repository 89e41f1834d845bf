// Checking a plan. This shares nothing with the planner: what a step touches is worked out from the
// geometry and the offsets that its kernel will be given, and a buffer's extent and lifetime from
// the steps that touch it.
#include "deploy/c/program.h"

#include <inttypes.h>

typedef struct {
    int64_t begin, end;
} Extent;

typedef struct {
    bool used;
    Extent bytes;
    size_t first, last; // steps
} Life;

// ---- What a step touches, in elements from an operand's offset

static void stretch(Extent *extent, int64_t size, int64_t stride) {
    *(stride < 0 ? &extent->begin : &extent->end) += (size - 1) * stride;
}

static Extent nest_extent(const Nest *nest, int operand) {
    Extent extent = {0, 1};
    for (int axis = 0; axis < nest->rank; axis++)
        stretch(&extent, nest->size[axis], nest->stride[operand][axis]);
    stretch(&extent, nest->length, nest->along[operand]);
    return extent;
}

static int64_t pixels_in(const int32_t *sizes) {
    return (int64_t)sizes[0] * sizes[1] * sizes[2];
}

static int64_t sweep_count(const Step *step, int operand) {
    const Sweep *s = &step->geometry.sweep;
    const int64_t pixels = s->batch * pixels_in(s->out), channels = (int64_t)s->groups * s->outputs;
    const int64_t depth = pixels_in(s->kernel) * s->inputs;
    const int64_t per_term = step->kind == STEP_PRODUCT_INT8 ? 2 : 1;
    const int64_t terms = divide_up(depth, per_term);
    switch (operand) {
    case SWEEP_X:
        if (step->kind >= STEP_PRODUCT_FLOAT && !step->places[SWEEP_SCRATCH].space)
            return pixels * s->groups * depth;
        return s->batch * pixels_in(s->in) * s->groups * s->inputs;
    case SWEEP_WEIGHTS: return (channels * terms + BLOCK) * per_term;
    case SWEEP_BIASES: return channels * (step->places[SWEEP_WEIGHTS].scale != 0 ? 2 : 1) + BLOCK;
    case SWEEP_SCRATCH: return min64(pixels, TILE_ROWS) * terms;
    default: return pixels * channels;
    }
}

static int64_t element_bytes(const Place *place) {
    return place->scale != 0 ? 1 : (int64_t)sizeof(float);
}

static Extent bytes_touched(const Step *step, int operand) {
    const Place *place = &step->places[operand];
    const Extent elements = step_sweeps(step) ? (Extent){0, sweep_count(step, operand)}
                                              : nest_extent(&step->geometry.nest, operand);
    return (Extent){(place->offset + elements.begin) * element_bytes(place),
                    (place->offset + elements.end) * element_bytes(place)};
}

// ---- The checks

#define BAD_PLAN(...) fail(REEL_ERROR_STATE, "the memory plan is wrong: " __VA_ARGS__)

static int64_t space_bytes(const CProgram *program, Space space, bool writing) {
    switch (space) {
    case IN_ARENA: return program->arena_bytes;
    case IN_WEIGHTS: return writing ? 0 : (int64_t)program->weights.count;
    case IN_INPUT: return writing ? 0 : program->input_count * (int64_t)sizeof(float);
    case IN_OUTPUT: return writing ? program->output_count * (int64_t)sizeof(float) : 0;
    default: return 0;
    }
}

// A product's kernel takes its input and its weights to be of its own type.
static bool types_agree(const Step *step) {
    if (step->kind <= STEP_POOL) return true;
    const Place *places = step->places;
    const bool int8 = places[SWEEP_WEIGHTS].scale != 0;
    if ((places[SWEEP_X].scale != 0) != int8 || places[SWEEP_SCRATCH].scale != 0) return false;
    if (step->kind == STEP_DEPTHWISE) return true;
    return step->kind == STEP_PRODUCT_INT8 ? int8 && places[SWEEP_SCRATCH].space : !int8;
}

static reel_status check_access(const CProgram *program, size_t at, int operand, Life *lives) {
    const Step *step = &program->steps.items[at];
    const Space space = step->places[operand].space;
    const bool writing = operand == 0 || operand == SWEEP_SCRATCH;
    const Extent bytes = bytes_touched(step, operand);
    if (bytes.begin < 0 || bytes.end > space_bytes(program, space, writing))
        return BAD_PLAN("step %zu touches bytes %" PRId64 " to %" PRId64 ", outside its space", at,
                        bytes.begin, bytes.end);
    if (space != IN_ARENA) return REEL_OK;
    Life *life = &lives[step->buffers[operand]];
    if (!writing && (!life->used || life->first == at || bytes.begin < life->bytes.begin ||
                     bytes.end > life->bytes.end))
        return BAD_PLAN("step %zu reads bytes that its buffer was never given", at);
    if (!writing && step->places[0].space == IN_ARENA && step->buffers[operand] == step->buffers[0])
        return BAD_PLAN("step %zu reads the buffer that it writes", at);
    if (!life->used) *life = (Life){true, bytes, at};
    life->bytes =
        (Extent){min64(life->bytes.begin, bytes.begin), max64(life->bytes.end, bytes.end)};
    life->last = at;
    return REEL_OK;
}

// Whether the one step in which both are live reads each element of `old` just before it writes
// that element of `made`, at the same address.
static bool is_overwritten_safely(const CProgram *program, const Life *lives, size_t old,
                                  size_t made) {
    if (lives[old].last != lives[made].first) return false;
    const Step *step = &program->steps.items[lives[made].first];
    const Place *y = &step->places[0];
    if (y->space != IN_ARENA || (size_t)step->buffers[0] != made) return false;
    for (int k = 1; k < SWEEP_PLACES; k++) {
        const Place *x = &step->places[k];
        if (x->space != IN_ARENA || (size_t)step->buffers[k] != old) continue;
        if (x->offset != y->offset || element_bytes(x) != element_bytes(y)) return false;
        if (step_sweeps(step) ? k != SWEEP_RESIDUAL : step->kind != STEP_MAP) return false;
        const Nest *nest = &step->geometry.nest;
        for (int axis = 0; !step_sweeps(step) && axis < nest->rank; axis++) {
            if (nest->stride[k][axis] != nest->stride[NEST_Y][axis]) return false;
        }
    }
    return true;
}

static int64_t room_taken(const Life *life) {
    return round_up(life->bytes.end - life->bytes.begin, ARENA_ALIGNMENT);
}

// Compares a buffer with all those that are live when it is made, and adds up their sizes.
static reel_status check_neighbours(const CProgram *program, const Life *lives, size_t made,
                                    int64_t *live_bytes) {
    const Life *a = &lives[made];
    *live_bytes = 0;
    for (size_t other = 0; other < program->buffers.count; other++) {
        const Life *b = &lives[other];
        if (!b->used || b->first > a->first || b->last < a->first) continue;
        if (other == made || a->bytes.end <= b->bytes.begin || b->bytes.end <= a->bytes.begin)
            *live_bytes += room_taken(b);
        else if (!is_overwritten_safely(program, lives, other, made))
            return BAD_PLAN("buffers %zu and %zu overlap, and both are live at step %zu", other,
                            made, a->first);
    }
    return REEL_OK;
}

static reel_status check_plan(const CProgram *program, Life *lives, int64_t *peak) {
    for (size_t at = 0; at < program->steps.count; at++) {
        const Step *step = &program->steps.items[at];
        if (!types_agree(step)) return BAD_PLAN("step %zu mixes int8 and float", at);
        for (int k = 0; k < (step_sweeps(step) ? SWEEP_PLACES : NEST_PLACES); k++) {
            if (step->places[k].space) TRY(check_access(program, at, k, lives));
        }
    }
    *peak = ARENA_ALIGNMENT;
    for (size_t id = 0; id < program->buffers.count; id++) {
        int64_t live_bytes = 0;
        if (lives[id].used) TRY(check_neighbours(program, lives, id, &live_bytes));
        // Counted from a step's scratch space, a buffer and its replacement would be two.
        const Step *step = &program->steps.items[lives[id].first];
        if ((size_t)step->buffers[0] == id) *peak = max64(*peak, live_bytes);
    }
    return REEL_OK;
}

reel_status c_program_verify(const CProgram *program, int64_t *live_bytes) {
    Life *lives = ALLOCATE(Life, program->buffers.count + 1);
    const reel_status status = lives ? check_plan(program, lives, live_bytes) : REEL_ERROR_MEMORY;
    memory_free(lives);
    return status;
}
