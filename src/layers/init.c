// Giving parameters and buffers their starting values.
//
// All memory is taken before the first tensor is written. Random values are drawn on the host, so
// that they are the same for every device, and go to their tensor a piece at a time.
#include "core/map.h"
#include "core/memory.h"
#include "core/random.h"
#include "core/threads.h"
#include "layers/tree.h"
#include "tensor/transfer.h"

enum { PIECE = 1 << 17, CHUNK = 1 << 12 }; // in elements

typedef struct {
    const Array *array;
    Initialiser initialiser;
    uint64_t key;
} Task;

typedef struct {
    uint64_t seed;
    VECTOR(Task) tasks;
    Map places; // from a tensor's address to its task's place
    int64_t largest;
    Context cpu;
    Array drawn, converted; // room for a piece in float64, and in any dtype
} Plan;

// The elements from `first` on, in the order of their addresses.
typedef struct {
    const Task *task;
    Loop loop; // operand 1 is the logical index
    int64_t first, count;
    double *values;
} Piece;

static uint64_t path_key(uint64_t seed, const Path *path) {
    return path ? random_derive_text(path_key(seed, path->outer), path->name) : seed;
}

static reel_status plan_members(Module *module, const Path *path, void *job) {
    Plan *plan = job;
    for (const Member *member = module->members; member; member = member->next) {
        const Task task = {&member->tensor->array, member->initialiser,
                           path_key(plan->seed, &(Path){member->name, path})};
        const int64_t *place = map_find(&plan->places, (uintptr_t)member->tensor);
        if (place && plan->tasks.items) {
            Task *earlier = &plan->tasks.items[*place];
            if (earlier->initialiser.tied && !task.initialiser.tied) *earlier = task;
            continue;
        }
        TRY(VECTOR_RESERVE(plan->tasks, 1));
        TRY(map_put(&plan->places, (uintptr_t)member->tensor, (int64_t)plan->tasks.count));
        VECTOR_PUSH(plan->tasks, task);
        plan->largest = max64(plan->largest, array_count(task.array));
    }
    return REEL_OK;
}

static void draw_chunk(const void *job, int64_t chunk, int worker) {
    (void)worker;
    const Piece *piece = job;
    const Task *task = piece->task;
    const int64_t *size = piece->loop.size, *stride = piece->loop.stride[1];
    const int last = piece->loop.rank - 1;
    const int64_t end = min64((chunk + 1) * CHUNK, piece->count);
    for (int64_t i = chunk * CHUNK; i < end;) {
        int64_t rest = piece->first + i, index = 0;
        const int64_t run_end = min64(end, i + size[last] - rest % size[last]);
        for (int axis = last; axis >= 0; axis--) {
            index += rest % size[axis] * stride[axis];
            rest /= size[axis];
        }
        for (; i < run_end; i++, index += stride[last]) {
            const double unit = task->initialiser.kind == REEL_INIT_NORMAL
                                    ? random_normal(task->key, (uint64_t)index)
                                    : 2 * random_uniform(task->key, (uint64_t)index) - 1;
            piece->values[i] = unit * task->initialiser.value;
        }
    }
}

static reel_status draw(Plan *plan, Context *context, const Task *task) {
    const Array *array = task->array;
    Array logical = *array, drawn = plan->drawn, converted = plan->converted, target = *array;
    array_set_dense_strides(&logical, layout_row_major());
    converted.dtype = array->dtype;
    Piece piece = {task, LOOP_OVER(array, &logical), .values = array_host_data(&drawn)};
    for (; piece.first < piece.loop.count; piece.first += PIECE, target.offset += PIECE) {
        piece.count = min64(PIECE, piece.loop.count - piece.first);
        thread_pool_run(plan->cpu.threads, divide_up(piece.count, CHUNK), draw_chunk, &piece);
        drawn.shape = converted.shape = REEL_SHAPE(piece.count);
        TRY(array_copy(&plan->cpu, &converted, &drawn));
        TRY(context->backend->upload(context, array_buffer(&target), array_host_data(&converted),
                                     array_bytes(&converted)));
    }
    return REEL_OK;
}

static reel_status run_task(Plan *plan, const Task *task) {
    const Initialiser *initialiser = &task->initialiser;
    const Array *array = task->array;
    if (initialiser->absent || (initialiser->tied && !atomic_load(&array->storage->unset)))
        return REEL_OK;
    Scalar constant = {0};
    if (initialiser->kind == REEL_INIT_CONSTANT)
        TRY(scalar_from(initialiser->value, array->dtype, &constant));
    Context context;
    TRY(context_open(&context, array_device(array)));
    const reel_status status = initialiser->kind == REEL_INIT_CONSTANT
                                   ? array_fill(&context, array, constant)
                                   : draw(plan, &context, task);
    context_close(&context);
    if (!status) array_changed(array);
    return status;
}

static reel_status initialise(Plan *plan, Module *module) {
    TRY(tree_walk(module, plan_members, plan));
    TRY(context_open(&plan->cpu, REEL_CPU));
    const reel_shape room = REEL_SHAPE(min64(plan->largest, PIECE));
    TRY(array_new(&plan->cpu, &room, REEL_FLOAT64, layout_row_major(), &plan->drawn));
    TRY(array_new(&plan->cpu, &room, REEL_FLOAT64, layout_row_major(), &plan->converted));
    if (plan->largest > PIECE) {
        plan->cpu.threads = thread_pool_new(threads_available());
        if (!plan->cpu.threads) return last_failure();
    }
    for (size_t i = 0; i < plan->tasks.count; i++) TRY(run_task(plan, &plan->tasks.items[i]));
    tree_settle(module);
    return REEL_OK;
}

reel_status reel_module_init(reel_module handle, uint64_t seed) {
    Module *module = module_acquire(handle);
    Plan plan = {.seed = seed};
    const reel_status status = module ? initialise(&plan, module) : last_failure();
    array_release(&plan.drawn);
    array_release(&plan.converted);
    thread_pool_free(plan.cpu.threads);
    context_close(&plan.cpu);
    map_free(&plan.places);
    memory_free(plan.tasks.items);
    return module_finish(module, status, __func__);
}
