#include "autograd/capture.h"

#include "tensor/transfer.h"

static Capture *capture_of(const Tape *tape) {
    return tape->stepping ? tape->stepping->capture : NULL;
}

bool tape_is_capturing(const Tape *tape) {
    return capture_of(tape);
}

reel_status tape_depend_on(Tape *tape, Tensor *tensor) {
    Capture *capture = capture_of(tape);
    if (!capture || tensor->within_step || map_find(&capture->seen, tensor->object.id))
        return REEL_OK;
    TRY(VECTOR_RESERVE(capture->dependencies, 1));
    TRY(map_put(&capture->seen, tensor->object.id, 0));
    const Dependency dependency = {object_retain(tensor), array_retain(&tensor->array),
                                   atomic_load(&tensor->array.storage->version), tensor->frozen};
    VECTOR_PUSH(capture->dependencies, dependency);
    return REEL_OK;
}

reel_status tape_before_replay(Tape *tape, void *object, ReplayHook hook) {
    Capture *capture = capture_of(tape);
    TRY(VECTOR_RESERVE(capture->hooks, 1));
    VECTOR_PUSH(capture->hooks, ((Hook){object_retain(object), hook}));
    return REEL_OK;
}

reel_status tape_note_draw(Tape *tape, uint64_t stream) {
    Capture *capture = capture_of(tape);
    if (!capture) return REEL_OK;
    TRY(VECTOR_RESERVE(capture->draws, 1));
    VECTOR_PUSH(capture->draws, stream);
    return REEL_OK;
}

static reel_status make_room(Capture *capture, const Array *inputs, size_t input_count,
                             size_t output_count) {
    capture->inputs = ALLOCATE(Array, input_count + output_count);
    if (!capture->inputs) return REEL_ERROR_MEMORY;
    capture->outputs = capture->inputs + input_count;
    capture->input_count = input_count;
    capture->output_count = output_count;
    for (size_t i = 0; i < input_count; i++)
        TRY(array_new(capture->context, &inputs[i].shape, inputs[i].dtype, layout_of(&inputs[i]),
                      &capture->inputs[i]));
    return REEL_OK;
}

Capture *capture_begin(Tape *tape, Context *context, BlockCache *cache, const Array *inputs,
                       size_t input_count, size_t output_count) {
    Capture *capture = ALLOCATE(Capture, 1);
    if (!capture) return NULL;
    *capture = (Capture){.tape = object_retain(tape), .context = context, .step = tape->step};
    if (make_room(capture, inputs, input_count, output_count) ||
        context->backend->capture_begin(context)) {
        capture_free(capture);
        return NULL;
    }
    context->cache = cache;
    return capture;
}

reel_status capture_end(Capture *capture, BlockCache *usual_cache, reel_status status) {
    Context *context = capture->context;
    context->cache = usual_cache;
    if (status) {
        const uint64_t failure = error_id();
        context->backend->capture_end(context, NULL);
        return error_raise(failure);
    }
    for (size_t i = 0; i < capture->dependencies.count; i++) {
        Dependency *dependency = &capture->dependencies.items[i];
        dependency->written =
            atomic_load(&dependency->array.storage->version) != dependency->version;
    }
    capture->scales_loss = capture->tape->scaling.used;
    return context->backend->capture_end(context, &capture->graph);
}

void capture_free(Capture *capture) {
    if (!capture) return;
    if (capture->graph)
        capture->context->backend->graph_free(capture->context->device, capture->graph);
    for (size_t i = 0; i < capture->input_count + capture->output_count; i++)
        array_release(&capture->inputs[i]);
    for (size_t i = 0; i < capture->dependencies.count; i++) {
        array_release(&capture->dependencies.items[i].array);
        object_release(capture->dependencies.items[i].tensor);
    }
    for (size_t i = 0; i < capture->hooks.count; i++)
        object_release(capture->hooks.items[i].object);
    object_release(capture->tape);
    map_free(&capture->seen);
    memory_free(capture->inputs);
    memory_free(capture->dependencies.items);
    memory_free(capture->hooks.items);
    memory_free(capture->draws.items);
    memory_free(capture);
}

// A handle that has closed means that the function would now use something else, or fail.
bool capture_stands(const Capture *capture) {
    for (size_t i = 0; i < capture->dependencies.count; i++) {
        const Dependency *dependency = &capture->dependencies.items[i];
        const Tensor *tensor = dependency->tensor;
        if (!atomic_load(&tensor->object.claims) || tensor->frozen != dependency->frozen ||
            tensor->array.storage != dependency->array.storage)
            return false;
    }
    for (size_t i = 0; i < capture->hooks.count; i++) {
        if (!atomic_load(&capture->hooks.items[i].object->claims)) return false;
    }
    return true;
}

reel_status capture_replay(Capture *capture, const Array *inputs, bool again) {
    Tape *tape = capture->tape;
    Context *context = capture->context;
    for (size_t i = 0; i < capture->input_count; i++)
        TRY(array_copy(context, &capture->inputs[i], &inputs[i]));
    for (size_t i = 0; i < capture->hooks.count; i++)
        TRY(capture->hooks.items[i].before_replay(capture->hooks.items[i].object, context));
    for (size_t i = 0; i < capture->draws.count && again; i++)
        TRY(tape_count_draw(tape, capture->draws.items[i], &(int64_t){0}));
    TRY(context->backend->graph_launch(context, capture->graph,
                                       (uint64_t)(tape->step - capture->step)));
    tape->scaling.used = capture->scales_loss;
    for (size_t i = 0; i < capture->dependencies.count; i++) {
        const Dependency *dependency = &capture->dependencies.items[i];
        if (dependency->written) array_changed(&dependency->array);
    }
    return REEL_OK;
}
