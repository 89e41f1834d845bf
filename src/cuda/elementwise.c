// Elementwise work. A Loop of any size becomes Walks with 32-bit offsets.
#include "cuda/launch.h"
#include "cuda/session.h"
#include "cuda/table.h"

typedef struct {
    Buffer buffer;
    int bytes; // of an element; 0 for an operand that the kernel does not have
} Operand;

typedef struct {
    Kernel kernel;
    int width;
    Operand operand[LOOP_OPERANDS];
    ElementwiseLaunch launch;
} Job;

static Operand operand(Buffer buffer, reel_dtype dtype) {
    return (Operand){buffer, buffer.address ? element_bytes(dtype) : 0};
}

// Its stride is 0 where it does not matter, which a Loop does not promise.
static int64_t stride_of(const Loop *loop, const Job *job, int k, int axis) {
    return job->operand[k].bytes && loop->size[axis] > 1 ? loop->stride[k][axis] : 0;
}

// The axis to cut in two if a count or an offset is too large, and otherwise -1.
static int axis_to_cut(const Loop *loop, const Job *job) {
    int64_t last[LOOP_OPERANDS] = {0}, widest = 0;
    int choice = -1;
    bool fits = loop->count <= INT32_MAX;
    for (int axis = 0; axis < loop->rank; axis++) {
        for (int k = 0; k < LOOP_OPERANDS; k++) {
            const int64_t extent = (loop->size[axis] - 1) * stride_of(loop, job, k, axis);
            last[k] += extent;
            fits = fits && last[k] <= INT32_MAX;
            if (extent <= widest) continue;
            widest = extent;
            choice = axis;
        }
    }
    return fits ? -1 : choice;
}

static Walk walk_of(const Loop *loop, const Job *job) {
    const int fastest = loop->rank - 1;
    const int64_t length = loop->size[fastest], row_packs = divide_up(length, job->width);
    Walk walk = {loop->rank, (int32_t)(loop->count / length * row_packs), (int32_t)length};
    for (int i = 0; i < loop->rank; i++)
        walk.size[i] = divisor_of(i ? loop->size[fastest - i] : row_packs);
    for (int k = 0; k < LOOP_OPERANDS; k++) {
        if (!job->operand[k].bytes) continue;
        WalkOperand *to = &walk.operand[k];
        to->buffer = job->operand[k].buffer;
        to->packed = is_aligned(to->buffer, min64(PACK_BYTES, job->width * job->operand[k].bytes));
        for (int i = 0; i < loop->rank; i++) {
            to->stride[i] = (int32_t)stride_of(loop, job, k, fastest - i);
            to->packed = to->packed && (i ? to->stride[i] % job->width == 0 : to->stride[i] == 1);
        }
    }
    return walk;
}

static reel_status run(Context *context, const Loop *loop, Job *job) {
    const int axis = axis_to_cut(loop, job);
    if (axis < 0) {
        job->launch.walk = walk_of(loop, job);
        return launch_threads(context, job->kernel, job->launch.walk.packs, &job->launch);
    }
    // The cut is at a power of two, which keeps the packs of the second part aligned.
    const int64_t size = loop->size[axis], cut = INT64_C(1)
                                                 << (63 - __builtin_clzll((uint64_t)size - 1));
    Job rest = *job;
    for (int k = 0; k < LOOP_OPERANDS; k++) {
        const int64_t bytes = cut * stride_of(loop, job, k, axis) * job->operand[k].bytes;
        rest.operand[k].buffer = buffer_plus(job->operand[k].buffer, bytes);
    }
    Loop part = *loop;
    part.size[axis] = cut;
    part.count = loop->count / size * cut;
    TRY(run(context, &part, job));
    part.size[axis] = size - cut;
    part.count = loop->count - part.count;
    return run(context, &part, &rest);
}

reel_status cuda_fill(Context *context, const Loop *loop, reel_dtype dtype, Buffer out,
                      Scalar value) {
    return run(
        context, loop,
        &(Job){fill_kernel(dtype), PACK_WIDTH(dtype), {operand(out, dtype)}, {.scalar = value}});
}

reel_status cuda_copy(Context *context, const Loop *loop, reel_dtype out_dtype, Buffer out,
                      reel_dtype dtype, Buffer x) {
    const int width = (int)min64(PACK_WIDTH(out_dtype), PACK_WIDTH(dtype));
    return run(
        context, loop,
        &(Job){copy_kernel(out_dtype, dtype), width, {operand(out, out_dtype), operand(x, dtype)}});
}

// A job whose operands all have one dtype.
static Job job_of(Kernel kernel, reel_dtype dtype, Buffer out, Buffer a, Buffer b) {
    return (Job){
        kernel, PACK_WIDTH(dtype), {operand(out, dtype), operand(a, dtype), operand(b, dtype)}};
}

reel_status cuda_unary(Context *context, const Loop *loop, reel_dtype dtype, Activation function,
                       Buffer out, Buffer x) {
    Job job = job_of(unary_kernel(dtype), dtype, out, x, (Buffer){0});
    job.launch.function = function;
    return run(context, loop, &job);
}

reel_status cuda_unary_gradient(Context *context, const Loop *loop, reel_dtype dtype,
                                Activation function, Buffer out, Buffer gradient, Buffer source) {
    Job job = job_of(unary_gradient_kernel(dtype), dtype, out, gradient, source);
    job.launch.function = function;
    return run(context, loop, &job);
}

reel_status cuda_binary(Context *context, const Loop *loop, reel_dtype dtype, BinaryKind kind,
                        Buffer out, const Pair *operands) {
    Job job = job_of(binary_kernel(dtype), dtype, out, operands->a, operands->b);
    job.launch = (ElementwiseLaunch){.kind = (int32_t)kind, .scalar = operands->scalar};
    return run(context, loop, &job);
}

reel_status cuda_compare(Context *context, const Loop *loop, reel_dtype dtype,
                         reel_comparison comparison, Buffer out, const Pair *operands) {
    Job job = job_of(compare_kernel(dtype), dtype, out, operands->a, operands->b);
    job.operand[0] = operand(out, REEL_BOOL);
    job.launch = (ElementwiseLaunch){.kind = (int32_t)comparison, .scalar = operands->scalar};
    return run(context, loop, &job);
}

reel_status cuda_where(Context *context, const Loop *loop, reel_dtype dtype, Buffer out,
                       Buffer condition, Buffer a, Buffer b) {
    return run(context, loop,
               &(Job){where_kernel(dtype),
                      PACK_WIDTH(dtype),
                      {operand(out, dtype), operand(condition, REEL_BOOL), operand(a, dtype),
                       operand(b, dtype)}});
}

reel_status apply_epilogue(Context *context, reel_dtype dtype, const Epilogue *epilogue,
                           int64_t rows, int64_t channels, Buffer out) {
    if (!epilogue->scale.address && !epilogue->bias.address && !epilogue->addend.address &&
        epilogue->activation.kind == REEL_IDENTITY)
        return REEL_OK;
    const Loop loop = {
        2, rows * channels, {rows, channels}, {{channels, 1}, {0, 1}, {0, 1}, {channels, 1}}};
    // With one channel, packs have to run along the rows.
    const Loop column = {1, rows, {rows}, {{1}, {0}, {0}, {1}}};
    return run(
        context, channels > 1 ? &loop : &column,
        &(Job){epilogue_kernel(dtype),
               PACK_WIDTH(dtype),
               {operand(out, dtype), operand(epilogue->scale, wide_dtype(dtype)),
                operand(epilogue->bias, wide_dtype(dtype)), operand(epilogue->addend, dtype)},
               {.function = epilogue->activation}});
}

DeviceKey device_key(Context *context, RandomKey key) {
    Session *session = context->state;
    if (!session || !session->capturing) return (DeviceKey){key};
    session->capture_draws = true;
    return (DeviceKey){key, session->step_offset};
}

reel_status cuda_random(Context *context, reel_dtype dtype, RandomKind kind, RandomKey key,
                        int64_t limit, int64_t count, Buffer out) {
    RandomLaunch launch = {dtype, kind, device_key(context, key), limit, count, out};
    return launch_threads(context, random_kernel(), count, &launch);
}

reel_status cuda_dropout(Context *context, const Loop *loop, reel_dtype dtype, RandomKey key,
                         double rate, Buffer out, Buffer x) {
    Job job = job_of(dropout_kernel(dtype), dtype, out, x, (Buffer){0});
    job.operand[2].bytes = 1;
    job.launch = (ElementwiseLaunch){.scalar.real = rate, .key = device_key(context, key)};
    return run(context, loop, &job);
}
