// reel_step: a function is called the first time that it meets some shapes, which makes whatever
// is made on first use; recorded the second time; and replayed from then on.
#include "autograd/capture.h"

#include "autograd/backward.h"
#include "core/random.h"
#include "core/state.h"
#include "tensor/transfer.h"

#include <reel/step.h>
#include <string.h>

// Enough for a full batch, a short one, and some buckets of lengths.
enum { VARIANTS = 16 };

// A graph's memory comes in pieces of this size, unless the back end has its own.
#define GRAPH_SEGMENT_BYTES ((size_t)1 << 20)

typedef struct {
    uint64_t signature;
    uint64_t structure; // state_structure() at its first call; 0 if there has been none
    Context *context;   // the one that that call used, if it can capture
    Capture *capture;
    int64_t last_run;
} Variant;

typedef struct {
    Object object;
    reel_step_fn function;
    void *user;
    size_t input_count, output_count;
    bool uncaptured;

    Variant variants[VARIANTS];
    int64_t runs;
    // The graphs never run at once, and nothing of theirs is kept between runs, so they share.
    BlockCache *caches[DEVICE_COUNT];

    // Room for a run: inputs, then outputs.
    Array *arrays;
    reel_tensor *handles;
    uint64_t *versions; // of the inputs
    Tensor **results;   // for the outputs
} Step;

static void drop_graphs(Step *step) {
    for (int i = 0; i < VARIANTS; i++) capture_free(step->variants[i].capture);
    for (int i = 0; i < DEVICE_COUNT; i++) block_cache_free(step->caches[i]);
    memset(step->variants, 0, sizeof step->variants);
    memset(step->caches, 0, sizeof step->caches);
}

static void destroy(Object *object) {
    Step *step = (Step *)object;
    drop_graphs(step);
    memory_free(step->arrays);
    memory_free(step->handles);
    memory_free(step->versions);
    memory_free(step->results);
}

static Step *step_new(reel_step_fn function, size_t input_count, size_t output_count) {
    static const ObjectType type = {.kind = KIND_STEP, .destroy = destroy};
    if (!function || input_count > INT32_MAX || output_count > INT32_MAX) {
        reel_fail(REEL_ERROR_ARGUMENT, function ? "a count is too large" : "the function is NULL");
        return NULL;
    }
    Step *step = object_new(&type, sizeof *step);
    if (!step) return NULL;
    step->function = function;
    step->input_count = input_count;
    step->output_count = output_count;
    step->arrays = ALLOCATE(Array, input_count + output_count);
    step->handles = ALLOCATE(reel_tensor, input_count + output_count);
    step->versions = ALLOCATE(uint64_t, input_count);
    step->results = ALLOCATE(Tensor *, output_count);
    if (step->arrays && step->handles && step->versions && step->results) return step;
    object_release(step);
    return NULL;
}

reel_step reel_step_new(reel_step_fn function, void *user, size_t input_count, size_t output_count,
                        const reel_step_config *config) {
    Step *step =
        config && CHECK_RESERVED(config) ? NULL : step_new(function, input_count, output_count);
    if (step) {
        step->user = user;
        step->uncaptured = config && config->uncaptured;
    } else {
        error_locate("%s", __func__);
    }
    return (reel_step){object_publish(step)};
}

reel_status reel_step_free(reel_step step) {
    return object_free(step.id, KIND_STEP, __func__);
}

// Takes references to the arrays behind some handles.
static reel_status gather(Tape *tape, const reel_tensor *handles, size_t count, const char *role,
                          Array *arrays) {
    for (size_t i = 0; i < count; i++) {
        Tensor *tensor = tensor_acquire(handles[i], role);
        if (!tensor) return last_failure();
        arrays[i] = array_retain(&tensor->array);
        const reel_status status = tape_depend_on(tape, tensor);
        object_release(tensor);
        TRY(status);
        TRY(check_initialised(&arrays[i], role));
        if (!tape_context(tape, array_device(&arrays[i]))) return last_failure();
    }
    return REEL_OK;
}

static reel_status call_function(Step *step, Tape *tape, const Array *inputs, Array *outputs) {
    reel_tensor *given = step->handles + step->input_count;
    memset(given, 0, step->output_count * sizeof *given);
    for (size_t i = 0; i < step->input_count; i++) {
        if (!tape_context(tape, array_device(&inputs[i]))) return last_failure();
        step->versions[i] = atomic_load(&inputs[i].storage->version);
        step->handles[i] = tape_publish(tape, &(Value){inputs[i], NO_VARIABLE});
        if (!step->handles[i].id) return last_failure();
    }
    const uint64_t failures = error_count();
    const reel_status status = step->function(tape_handle(tape), step->handles, given, step->user);
    if (tape->failure) return error_raise(tape->failure);
    TRY(check_callback_status(status, failures));
    for (size_t i = 0; i < step->input_count; i++) {
        if (atomic_load(&inputs[i].storage->version) != step->versions[i])
            return fail(REEL_ERROR_STATE,
                        "the step wrote to input %zu, of which a replay would "
                        "write only a copy",
                        i);
    }
    return gather(tape, given, step->output_count, "an output", outputs);
}

// Calls the function, and leaves the tape as it was. `stepping->context` tells which was used.
static reel_status call(Step *step, Tape *tape, Stepping *stepping, const Array *inputs,
                        Array *outputs) {
    const size_t first = tape->results.count;
    const int64_t pauses = tape->pauses;
    tape->stepping = stepping;
    set_inside_step(true);
    const reel_status status = call_function(step, tape, inputs, outputs);
    set_inside_step(false);
    tape->stepping = NULL;
    tape->pauses = pauses;
    tape_drop_results(tape, first);
    tape_clear_record(tape, false);
    return status;
}

static reel_status record(Step *step, Tape *tape, Variant *variant) {
    Context *context = variant->context;
    BlockCache *usual = context->cache, **cache = &step->caches[device_number(context->device)];
    if (!*cache) {
        const size_t segment = context->backend->segment_bytes;
        *cache = block_cache_new(context->backend, context->device,
                                 segment ? segment : GRAPH_SEGMENT_BYTES);
        if (!*cache) return REEL_ERROR_MEMORY;
        block_cache_pin(*cache);
    }
    block_cache_trim(usual); // the first call's memory is about to be wanted here
    Capture *capture =
        capture_begin(tape, context, *cache, step->arrays, step->input_count, step->output_count);
    if (!capture) return last_failure();
    Stepping stepping = {context, capture};
    const reel_status status =
        capture_end(capture, usual, call(step, tape, &stepping, capture->inputs, capture->outputs));
    if (status)
        capture_free(capture);
    else
        variant->capture = capture;
    return status;
}

// Everything about this run that decides which kernels the function launches, and with what.
static uint64_t signature_of(const Step *step, const Tape *tape) {
    const uint64_t settings[] = {tape->object.id,    tape->settings.seed,
                                 tape->draws_digest, (uint64_t)tape->pauses,
                                 tape->scaling.used, tape_share(tape) != NULL};
    uint64_t signature = 0;
    for (size_t i = 0; i < REEL_COUNT(settings); i++)
        signature = random_derive(signature, settings[i]);
    for (const Array *input = step->arrays; input < step->arrays + step->input_count; input++) {
        const Layout layout = layout_of(input);
        signature =
            random_derive(signature, (uint64_t)array_device(input) << 16 |
                                         (uint64_t)input->dtype << 8 | (uint64_t)input->shape.rank);
        for (int axis = 0; axis < input->shape.rank; axis++)
            signature = random_derive(signature, (uint64_t)input->shape.size[axis] << 3 |
                                                     (unsigned char)layout.axis[axis]);
    }
    return signature;
}

// The variant for this run, emptied if it is new or no longer stands.
static Variant *variant_for(Step *step, const Tape *tape) {
    const uint64_t signature = signature_of(step, tape);
    Variant *variant = step->variants;
    for (Variant *other = variant; other < step->variants + VARIANTS; other++) {
        if (variant->signature != signature &&
            (other->signature == signature || other->last_run < variant->last_run))
            variant = other;
    }
    if (variant->signature != signature || variant->structure != state_structure() ||
        (variant->capture && !capture_stands(variant->capture))) {
        capture_free(variant->capture);
        *variant = (Variant){.signature = signature};
    }
    variant->last_run = ++step->runs;
    return variant;
}

// The outputs are copies, since the next replay overwrites the graph's own.
static reel_status replay(const Step *step, Capture *capture, bool again, Array *made) {
    for (size_t i = 0; i < step->output_count; i++) {
        const Array *output = &capture->outputs[i];
        TRY(array_new(capture->context, &output->shape, output->dtype, layout_of(output),
                      &made[i]));
    }
    TRY(capture_replay(capture, step->arrays, again));
    for (size_t i = 0; i < step->output_count; i++)
        TRY(array_copy(capture->context, &made[i], &capture->outputs[i]));
    return REEL_OK;
}

// Runs the step one way or the other, and fills in its outputs, which share nothing.
static reel_status execute(Step *step, Tape *tape, Array *made) {
    Variant *variant = variant_for(step, tape);
    if (variant->context) {
        const bool again = variant->capture;
        if (!again && record(step, tape, variant)) {
            *variant = (Variant){0};
            return last_failure();
        }
        return replay(step, variant->capture, again, made);
    }
    Stepping stepping = {0};
    const uint64_t structure = state_structure();
    TRY(call(step, tape, &stepping, step->arrays, made));
    for (size_t i = 0; i < step->output_count; i++) TRY(tape_make_writable(tape, &made[i]));
    variant->structure = structure;
    if (stepping.context && stepping.context->backend->capture_begin && !step->uncaptured &&
        !tape->profile && !tape->settings.find_non_finite && !tape_share(tape))
        variant->context = stepping.context;
    return REEL_OK;
}

static reel_status check_run(const Step *step, Tape *tape, const reel_tensor *inputs,
                             size_t input_count, const reel_tensor *outputs, size_t output_count) {
    if (input_count != step->input_count || output_count != step->output_count)
        return fail(REEL_ERROR_ARGUMENT,
                    "the step takes %zu inputs and gives %zu outputs, not %zu and %zu",
                    step->input_count, step->output_count, input_count, output_count);
    TRY(check_list(inputs, input_count, "inputs"));
    TRY(check_list(outputs, output_count, "outputs"));
    TRY(check_outside_step("running a step"));
    if (tape->entries > 1) return fail(REEL_ERROR_STATE, "a step cannot run inside a module");
    if (tape->nodes.count)
        return fail(REEL_ERROR_STATE,
                    "the tape has a record or gradients, which a step cannot take "
                    "part in: reset it first");
    return tape_check(tape);
}

// The outputs' handles are made beforehand, so that a step that has updated a model does not fail
// for want of them.
static reel_status run(Step *step, Tape *tape, const reel_tensor *inputs, reel_tensor *outputs) {
    Array *made = step->arrays + step->input_count;
    TRY(gather(tape, inputs, step->input_count, "an input", step->arrays));
    TRY(VECTOR_RESERVE(tape->results, step->output_count));
    for (size_t i = 0; i < step->output_count; i++) {
        step->results[i] = tensor_new(&(Array){0});
        if (!step->results[i]) return last_failure();
    }
    TRY(execute(step, tape, made));
    for (size_t i = 0; i < step->output_count; i++) {
        step->results[i]->array = array_retain(&made[i]);
        outputs[i] = tape_adopt(tape, object_retain(step->results[i]));
    }
    return REEL_OK;
}

reel_status reel_step_run(reel_step handle, reel_tape on, const reel_tensor *inputs,
                          size_t input_count, reel_tensor *outputs, size_t output_count) {
    Tape *tape = tape_enter(on);
    Step *step = tape ? object_lock(handle.id, KIND_STEP, "the step") : NULL;
    reel_status status =
        step ? check_run(step, tape, inputs, input_count, outputs, output_count) : last_failure();
    if (step && !status) status = run(step, tape, inputs, outputs);
    for (size_t i = 0; step && i < step->input_count + step->output_count; i++)
        array_release(&step->arrays[i]);
    for (size_t i = 0; step && i < step->output_count; i++) {
        object_release(step->results[i]);
        step->results[i] = NULL;
    }
    // Nothing else can take the graphs' memory, and a smaller batch may need it.
    if (step && status == REEL_ERROR_MEMORY) drop_graphs(step);
    object_unlock(step);
    status = tape_finish(tape, __func__, status);
    if (status) fill_with_failed(outputs, output_count);
    return status;
}
