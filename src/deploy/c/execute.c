// Running a program here, with the very kernels that are exported.
#include "deploy/c/program.h"
#include "deploy/c/runtime/reel_depthwise.h"
#include "deploy/c/runtime/reel_fold.h"
#include "deploy/c/runtime/reel_map.h"
#include "deploy/c/runtime/reel_matmul.h"
#include "deploy/c/runtime/reel_pool.h"
#include "deploy/c/runtime/reel_product_float.h"
#include "deploy/c/runtime/reel_product_int8.h"
#include "deploy/c/runtime/reel_take.h"

static void widen_range(ValueRange *range, const float *x, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++) {
        const float value = x[i * stride];
        if (value < range->low && value > -INFINITY) range->low = value;
        if (value > range->high && value < INFINITY) range->high = value;
    }
}

// Over just what the step wrote, which may be a part of its buffer.
static void observe(const Spaces *spaces, const Step *step, ValueRange *range) {
    const float *y = floats_at(spaces, &step->places[0], 0);
    if (step_sweeps(step)) {
        const Sweep *s = &step->geometry.sweep;
        widen_range(range, y,
                    (int64_t)s->batch * s->out[0] * s->out[1] * s->out[2] * s->groups * s->outputs,
                    1);
        return;
    }
    const Nest *nest = &step->geometry.nest;
    for (NestCursor at = nest_start(spaces, step->places, nest); at.count; nest_next(&at)) {
        for (int64_t k = 0; k < (nest->along[NEST_Y] ? nest->length : 1); k++)
            widen_range(range, y + at.at[NEST_Y] + k * nest->along[NEST_Y], at.count,
                        nest->stride[NEST_Y][nest->rank - 1]);
    }
}

#define KERNEL_OF(kind, name) [kind] = run_##name,

void c_program_run(const CProgram *program, const float *input, float *output, void *arena,
                   ValueRange *ranges) {
    static Kernel *const kernels[] = {STEP_KINDS(KERNEL_OF)};
    const Spaces spaces = {
        {[IN_ARENA] = arena, [IN_WEIGHTS] = program->weights.items, [IN_INPUT] = input},
        {[IN_ARENA] = arena, [IN_OUTPUT] = output}};
    for (size_t i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        kernels[step->kind](&spaces, step->places, &step->geometry);
        if (ranges && step->places[0].space == IN_ARENA)
            observe(&spaces, step, &ranges[step->buffers[0]]);
    }
}
