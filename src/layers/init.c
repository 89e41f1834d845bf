// Giving parameters and buffers their starting values.
//
// All memory is taken before the first tensor is written. Random values are drawn on the host, so
// that they are the same for every device, and go to their tensor a piece at a time.
#include "core/memory.h"
#include "core/random.h"
#include "layers/in_use.h"
#include "layers/initialiser.h"
#include "layers/tree.h"
#include "tensor/transfer.h"

#include <string.h>

enum { PIECE = 1 << 17, CHUNK = 1 << 12 }; // in elements

typedef struct {
    const Array *array;
    Initialiser initialiser;
    uint64_t key;
    const Array *rows; // whose norms it takes, or NULL
} Task;

typedef struct {
    uint64_t seed;
    bool only_missing;
    Map matched; // by a pattern; empty if there is none
    VECTOR(Task) tasks;
    Map places; // from a tensor's address to its task's place
    int64_t largest, largest_whole;
    Use change;
    Context cpu;
    Array drawn, converted; // room for a piece in float64, and in any dtype
    Array whole;            // room in float64 for a tensor whose elements depend on each other
} Plan;

// The elements from `first` on, in the order of their addresses.
typedef struct {
    uint64_t key;
    Distribution distribution;
    const double *whole; // if not NULL, the values by logical index
    Loop loop;           // operand 1 is the logical index
    int64_t first, count;
    double *values;
} Piece;

static uint64_t path_key(uint64_t seed, const Path *path) {
    return path ? random_derive_text(path_key(seed, path->outer), path->name) : seed;
}

static bool is_made_whole(const Initialiser *initialiser) {
    return initialiser->row_norms || initialiser->kind == REEL_INIT_ORTHOGONAL;
}

static bool is_wanted(const Plan *plan, const Tensor *tensor) {
    if (plan->only_missing) return atomic_load(&tensor->array.storage->unset);
    return !plan->matched.count || map_find(&plan->matched, (uintptr_t)tensor);
}

static reel_status plan_members(Module *module, const Path *path, void *job) {
    Plan *plan = job;
    for (const Member *member = module->members; member; member = member->next) {
        if (!is_wanted(plan, member->tensor)) continue;
        Task task = {&member->tensor->array, member->initialiser,
                     path_key(plan->seed, &(Path){member->name, path})};
        if (task.initialiser.row_norms) {
            const Tensor *rows = find_member(module, "weight_v", strlen("weight_v"))->tensor;
            if (!is_wanted(plan, rows)) TRY(check_initialised(&rows->array, "weight_v"));
            task.rows = &rows->array;
            plan->largest = max64(plan->largest, array_count(task.rows));
        }
        if (is_made_whole(&task.initialiser))
            plan->largest_whole = max64(plan->largest_whole, array_count(task.array));
        const int64_t *place = map_find(&plan->places, (uintptr_t)member->tensor);
        if (place && plan->tasks.items) {
            Task *earlier = &plan->tasks.items[*place];
            if (earlier->initialiser.tied && !task.initialiser.tied) *earlier = task;
            continue;
        }
        TRY(use_add_tensor(&plan->change, member->tensor));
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
            piece->values[i] =
                piece->whole ? piece->whole[index]
                             : distribution_draw(&piece->distribution, piece->key, (uint64_t)index);
        }
    }
}

// Of a parameter, which is dense in some layout.
static reel_status measure_rows(Plan *plan, const Array *rows, double *norms) {
    const int64_t count = array_count(rows), row_count = rows->shape.size[0];
    Array source = *rows, converted = plan->converted, wide = plan->drawn;
    converted.dtype = rows->dtype;
    const double *values = array_host_data(&wide);
    memset(norms, 0, (size_t)row_count * sizeof *norms);
    Context context;
    TRY(context_open(&context, array_device(rows)));
    reel_status status = REEL_OK;
    for (int64_t first = 0; first < count && !status; first += PIECE, source.offset += PIECE) {
        converted.shape = wide.shape = REEL_SHAPE(min64(PIECE, count - first));
        status = context.backend->download(&context, array_host_data(&converted),
                                           array_buffer(&source), array_bytes(&converted));
        if (!status) status = array_copy(&plan->cpu, &wide, &converted);
        for (int64_t i = 0; i < wide.shape.size[0] && !status; i++)
            norms[(first + i) / rows->stride[0] % row_count] += values[i] * values[i];
    }
    context_close(&context);
    for (int64_t row = 0; row < row_count; row++) norms[row] = sqrt(norms[row]);
    return status;
}

static reel_status make_whole(Plan *plan, const Task *task, double *values) {
    if (task->rows) return measure_rows(plan, task->rows, values);
    const int64_t rows = task->array->shape.size[0];
    draw_orthogonal(plan->cpu.threads, task->key, rows, array_count(task->array) / rows,
                    task->initialiser.value, values);
    return REEL_OK;
}

static reel_status draw(Plan *plan, Context *context, const Task *task) {
    const Array *array = task->array;
    Array logical = *array, drawn = plan->drawn, converted = plan->converted, target = *array;
    array_set_dense_strides(&logical, layout_row_major());
    converted.dtype = array->dtype;
    Piece piece = {task->key, distribution_of(&task->initialiser, &array->shape),
                   .loop = LOOP_OVER(array, &logical), .values = array_host_data(&drawn)};
    if (is_made_whole(&task->initialiser) && array_count(array)) {
        TRY(make_whole(plan, task, array_host_data(&plan->whole)));
        piece.whole = array_host_data(&plan->whole);
    }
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

static reel_status zero_row(Context *context, Array row, int64_t position) {
    row.offset += position * row.stride[0];
    row.shape.size[0] = 1;
    return array_fill(context, &row, (Scalar){0});
}

static reel_status run_task(Plan *plan, const Task *task) {
    const Initialiser *initialiser = &task->initialiser;
    const Array *array = task->array;
    if (initialiser->absent || (initialiser->tied && !atomic_load(&array->storage->unset)))
        return REEL_OK;
    const bool fills = initialiser->kind == REEL_INIT_CONSTANT && !task->rows;
    Scalar constant = {0};
    if (fills) TRY(scalar_from(initialiser->value, array->dtype, &constant));
    Context context;
    TRY(context_open(&context, array_device(array)));
    reel_status status = fills ? array_fill(&context, array, constant) : draw(plan, &context, task);
    if (!status && initialiser->zeroed_row)
        status = zero_row(&context, *array, initialiser->zeroed_row - 1);
    context_close(&context);
    if (!status) array_changed(array);
    return status;
}

static reel_status initialise(Plan *plan, Module *module) {
    if (module->name) plan->seed = random_derive_text(plan->seed, module->name);
    TRY(tree_walk(module, plan_members, plan));
    TRY(context_open(&plan->cpu, REEL_CPU));
    const reel_shape room = REEL_SHAPE(min64(plan->largest, PIECE));
    TRY(array_new(&plan->cpu, &room, REEL_FLOAT64, layout_row_major(), &plan->drawn));
    TRY(array_new(&plan->cpu, &room, REEL_FLOAT64, layout_row_major(), &plan->converted));
    TRY(array_new(&plan->cpu, &REEL_SHAPE(plan->largest_whole), REEL_FLOAT64, layout_row_major(),
                  &plan->whole));
    if (plan->largest > PIECE) {
        plan->cpu.threads = thread_pool_new(threads_available());
        if (!plan->cpu.threads) return last_failure();
    }
    TRY(use_begin_change(&plan->change));
    for (int norms = 0; norms < 2; norms++) { // those come after what they measure
        for (size_t i = 0; i < plan->tasks.count; i++) {
            const Task *task = &plan->tasks.items[i];
            if (task->initialiser.row_norms == norms) TRY(run_task(plan, task));
        }
    }
    tree_settle(module);
    return REEL_OK;
}

static reel_status run_plan(Plan plan, Module *module) {
    const reel_status status = initialise(&plan, module);
    use_end(&plan.change);
    array_release(&plan.drawn);
    array_release(&plan.converted);
    array_release(&plan.whole);
    thread_pool_free(plan.cpu.threads);
    context_close(&plan.cpu);
    map_free(&plan.places);
    memory_free(plan.tasks.items);
    return status;
}

reel_status reel_module_init(reel_module handle, uint64_t seed) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? run_plan((Plan){seed}, module) : last_failure(), __func__);
}

reel_status reel_module_init_missing(reel_module handle, uint64_t seed) {
    Use use;
    Module *module = module_enter(&use, handle);
    const Plan plan = {seed, .only_missing = true};
    return module_leave(&use, module ? run_plan(plan, module) : last_failure(), __func__);
}

reel_status module_init_matching(Module *module, const char *pattern, uint64_t seed) {
    Plan plan = {seed};
    reel_status status = tree_match(module, pattern, &plan.matched);
    if (!status) status = run_plan(plan, module);
    map_free(&plan.matched);
    return status;
}

reel_status reel_module_init_matching(reel_module handle, const char *pattern, uint64_t seed) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? module_init_matching(module, pattern, seed) : last_failure(),
                        __func__);
}
