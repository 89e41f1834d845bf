#include "autograd/recompute.h"

#include "autograd/record.h"
#include "core/random.h"

typedef struct {
    size_t next_node, next_key;
    uint64_t weights; // a hash of the versions of the parameters and buffers read
    uint64_t workers; // and of what was given to tape_note_worker()
} Progress;

struct Region {
    Region *earlier; // in the tape's list
    Work work;
    bool filled;
    size_t first_node;
    VECTOR(RandomKey) keys;
    Progress progress, first_time;
    Edge inputs[];
};

bool tape_can_recompute(const Tape *tape) {
    return tape_is_recording(tape) && !tape->in_backward && !tape->region;
}

reel_status tape_recompute_begin(Tape *tape, const Work *work, const reel_tensor *inputs) {
    Region *region = memory_allocate(1, sizeof *region + work->input_count * sizeof(Edge));
    if (!region) return REEL_ERROR_MEMORY;
    *region = (Region){tape->regions, *work, .first_node = tape->nodes.count};
    object_claim(work->owner);
    tape->regions = region;
    for (size_t i = 0; i < work->input_count; i++) {
        Edge *edge = &region->inputs[i];
        edge->variable = NO_VARIABLE;
        if (!inputs[i].id) continue;
        Tensor *tensor = tensor_acquire(inputs[i], "the input");
        if (!tensor) return last_failure();
        edge->saved = saved_from(&tensor->array, true);
        const reel_status status = tape_variable(tape, tensor, "the input", true, &edge->variable);
        object_release(tensor);
        TRY(status);
    }
    tape->region = region;
    return REEL_OK;
}

void tape_recompute_end(Tape *tape) {
    Region *region = tape->region;
    region->first_time = region->progress;
    region->first_time.next_node = tape->nodes.count;
    tape->region = NULL;
}

void tape_note_worker(Tape *tape, const Object *worker) {
    if (tape->region) tape->region->progress.workers += random_scramble(worker->id);
}

void tape_clear_regions(Tape *tape) {
    while (tape->regions) {
        Region *region = tape->regions;
        tape->regions = region->earlier;
        for (size_t i = 0; i < region->work.input_count; i++)
            array_release(&region->inputs[i].saved.array);
        object_unclaim(region->work.owner);
        memory_free(region->keys.items);
        memory_free(region);
    }
}

static reel_status diverged(void) {
    return fail(REEL_ERROR_STATE, "a recomputed module did other work the second time, or was "
                                  "frozen or rearranged before the backward pass");
}

static bool is_input(const Region *region, uint64_t version) {
    for (size_t i = 0; i < region->work.input_count; i++) {
        if (region->inputs[i].saved.version == version) return true;
    }
    return false;
}

// An input is checked on its own, and the second time it is a plain result even if it was a weight.
void region_note_state(Region *region, const Call *call) {
    for (size_t i = 0; i < call->count; i++) {
        const uint64_t version = call->operands[i].state_version;
        if (version && !call->operands[i].unread && !is_input(region, version))
            region->progress.weights += random_scramble(version);
    }
}

reel_status region_note_key(Region *region, RandomKey key) {
    TRY(VECTOR_RESERVE(region->keys, 1));
    VECTOR_PUSH(region->keys, key);
    return REEL_OK;
}

reel_status region_repeat_key(Region *region, RandomKey *key) {
    if (region->progress.next_key == region->keys.count) return diverged();
    *key = region->keys.items[region->progress.next_key++];
    return REEL_OK;
}

// The next node that an operation made the first time; or NULL.
static Node *next_node(const Tape *tape, Region *region) {
    while (region->progress.next_node < region->first_time.next_node) {
        Node *node = tape->nodes.items[region->progress.next_node++];
        if (node->operation) return node;
    }
    return NULL;
}

static bool is_like(const Saved *saved, const Array *array) {
    return saved->array.dtype == array->dtype && shape_equal(&saved->array.shape, &array->shape);
}

static bool is_same_call(const Node *node, const Operation *operation, const Call *call) {
    if (node->operation != operation || node->count != call->count ||
        node->device != call->context->device || !is_like(&node->output, &call->output))
        return false;
    for (size_t i = 0; i < call->count; i++) {
        const Operand *operand = &call->operands[i];
        if (!is_like(&node->edges[i].saved, &operand->array) ||
            operand->needs_gradient != (node->edges[i].variable != NO_VARIABLE))
            return false;
    }
    return true;
}

reel_status region_refill(Tape *tape, const Operation *operation, const Call *call,
                          int64_t *variable) {
    Node *node = next_node(tape, tape->region);
    if (!node || !is_same_call(node, operation, call)) return diverged();
    node_release_saved(node); // of an attempt that failed
    if (!node->used_up) node_save(node, call, true);
    *variable = (int64_t)tape->region->progress.next_node - 1;
    return REEL_OK;
}

static reel_status run_again(Tape *tape, Region *region, reel_tensor *handles) {
    const Work *work = &region->work;
    for (size_t i = 0; i < work->input_count; i++) {
        const Edge *input = &region->inputs[i];
        TRY(tape_restore(tape, &input->saved, input->variable, "a recomputed module's input",
                         &handles[i]));
    }
    TRY(work->run(tape, work, handles, handles + work->input_count));
    if (next_node(tape, region) || region->progress.workers != region->first_time.workers)
        return diverged();
    if (region->progress.weights == region->first_time.weights) return REEL_OK;
    return fail(REEL_ERROR_STATE,
                "a recomputed module's parameters or buffers have been changed since the forward "
                "pass, or its statistics frozen or unfrozen: run backward before that");
}

reel_status region_fill(Tape *tape, Region *region) {
    if (region->filled) return REEL_OK;
    const Work *work = &region->work;
    reel_tensor *handles = ALLOCATE(reel_tensor, work->input_count + work->output_count);
    if (!handles) return REEL_ERROR_MEMORY;
    const size_t first_result = tape->results.count;
    const int64_t pauses = tape->pauses;
    region->progress = (Progress){region->first_node};
    tape->region = region;
    tape->rerunning = true;
    tape->in_backward = false;
    tape->pauses = 0;
    const reel_status status = run_again(tape, region, handles);
    tape->pauses = pauses;
    tape->in_backward = true;
    tape->rerunning = false;
    tape->region = NULL;
    tape_drop_results(tape, first_result);
    memory_free(handles);
    region->filled = !status;
    for (size_t i = 0; region->filled && i < work->input_count; i++)
        array_release(&region->inputs[i].saved.array);
    return status;
}
