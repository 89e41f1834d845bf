// A model as steps of the kernels in runtime/, over buffers that share one arena.
//
// lower.c makes it from a graph, quantise.c chooses its int8 buffers, plan.c places them, verify.c
// checks the result, and execute.c or emit.c runs it or writes it out.
#ifndef DEPLOY_C_PROGRAM_H
#define DEPLOY_C_PROGRAM_H

#include "deploy/c/runtime/reel_kernel.h"
#include "deploy/graph.h"

// F(kind, the name of its kernel and of its file)
#define STEP_KINDS(F)                                                                              \
    F(STEP_MAP, map)                                                                               \
    F(STEP_FOLD, fold)                                                                             \
    F(STEP_MATMUL, matmul)                                                                         \
    F(STEP_TAKE, take)                                                                             \
    F(STEP_POOL, pool)                                                                             \
    F(STEP_DEPTHWISE, depthwise)                                                                   \
    F(STEP_PRODUCT_FLOAT, product_float)                                                           \
    F(STEP_PRODUCT_INT8, product_int8)

#define STEP_KIND(kind, name) kind,
typedef enum { STEP_KINDS(STEP_KIND) } StepKind;
#undef STEP_KIND

// Place 0 is the one that a step writes, beside its scratch space.
typedef struct {
    StepKind kind;
    Place places[SWEEP_PLACES];    // until it is planned, offsets in the arena are within a buffer
    int32_t buffers[SWEEP_PLACES]; // for places in the arena, which buffer is meant
    union {
        Nest nest;
        Sweep sweep;
    } geometry;
} Step;

static inline bool step_sweeps(const Step *step) {
    return step->kind >= STEP_POOL;
}

typedef struct {
    int64_t count;
    bool int8;
} ArenaBuffer;

typedef struct {
    VECTOR(Step) steps;
    VECTOR(ArenaBuffer) buffers;
    VECTOR(unsigned char) weights;
    int64_t input_count, output_count; // in floats, of all the inputs and all the outputs
    int64_t arena_bytes;               // once planned
} CProgram;

// Buffers start at multiples of this, and an arena is never smaller.
enum { ARENA_ALIGNMENT = sizeof(float) };

typedef enum {
    LOWER_FLOAT,
    LOWER_TO_CALIBRATE, // the steps and buffers of the next, with float weights
    LOWER_INT8
} LowerMode;

// If nodes cannot be exported, it is REEL_ERROR_UNSUPPORTED and lists them. Free the program also
// after a failure.
reel_status c_program_lower(const Graph *graph, LowerMode mode, CProgram *program);
void c_program_free(CProgram *program);

// Of a buffer's finite values.
typedef struct {
    float low, high;
} ValueRange;

// Makes int8 the buffers that products read, and those that only pass into such buffers. There is a
// range for each buffer.
reel_status c_program_quantise(CProgram *program, const ValueRange *ranges);

reel_status c_program_plan(CProgram *program);

// Fails unless every access lies inside its space and no two live buffers overlap. It looks only at
// the steps and the spaces' sizes. `live_bytes` gets the most that is live at once.
reel_status c_program_verify(const CProgram *program, int64_t *live_bytes);

// Runs a verified program on one sample. With `ranges`, a float program widens them.
void c_program_run(const CProgram *program, const float *input, float *output, void *arena,
                   ValueRange *ranges);

// Writes a verified program's files. `name` is an identifier.
reel_status c_program_emit(const CProgram *program, const Graph *graph, const char *name,
                           const char *folder);

#endif
