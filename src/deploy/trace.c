#include "deploy/trace.h"

#include "autograd/trace.h"
#include "core/map.h"
#include "core/random.h"
#include "core/state.h"
#include "deploy/translate/translate.h"
#include "layers/call.h"
#include "layers/in_use.h"
#include "tensor/transfer.h"

typedef struct {
    Tracer tracer;
    Graph *graph;
    Tape *tape;
    StateList members;
    Map member_places;  // from an array's key to its place among the members
    Map values;         // from an array's key to its value
    Map storages;       // the addresses of those that depend on an input
    VECTOR(Array) held; // the arrays in them, so that none is reused or overwritten
    uint64_t refusal;   // the first failure, as an id: it stands even if the module ignores it
} Trace;

static reel_status refuse(Trace *trace) {
    if (trace->refusal) return last_failure();
    tape_fail(trace->tape, NULL);
    trace->refusal = error_id();
    return last_failure();
}

// A storage's version is unique, so equal keys mean the same elements in the same shape.
static uint64_t key_of(const Array *array) {
    uint64_t key = random_derive(atomic_load(&array->storage->version), (uint64_t)array->offset);
    for (int axis = 0; axis < array->shape.rank; axis++) {
        key = random_derive(key, (uint64_t)array->shape.size[axis]);
        key = random_derive(key, (uint64_t)array->stride[axis]);
    }
    return key;
}

static bool depends_on_input(const Trace *trace, const Array *array) {
    return array->storage && map_find(&trace->storages, (uintptr_t)array->storage);
}

static reel_status note_dependent(Trace *trace, const Array *array, ValueId value) {
    if (value == FAILED_VALUE) return last_failure();
    TRY(VECTOR_RESERVE(trace->held, 1));
    VECTOR_PUSH(trace->held, array_retain(array));
    TRY(map_put(&trace->storages, (uintptr_t)array->storage, 0));
    return map_put(&trace->values, key_of(array), value);
}

// A member's elements are shared where they can be, since evaluation does not write to a model.
static ValueId add_constant(Trace *trace, const Array *array, const char *name) {
    const bool shared =
        name && array_device(array) == REEL_CPU && array_is_dense(array, layout_row_major());
    const ValueId id =
        (shared ? graph_add_value : graph_add_constant)(trace->graph, array->dtype, &array->shape);
    if (id == FAILED_VALUE) return id;
    GraphValue *value = &trace->graph->values.items[id];
    if (name) value->name = memory_copy_text(name);
    if (name && !value->name) return FAILED_VALUE;
    if (shared) {
        value->constant = array_retain(array);
        return id;
    }
    Context *context = tape_context(trace->tape, array_device(array));
    if (!context || array_download(context, array, array_host_data(&value->constant)))
        return FAILED_VALUE;
    return id;
}

static ValueId value_of(Trace *trace, const Array *array) {
    const uint64_t key = key_of(array);
    const int64_t *known = map_find(&trace->values, key);
    if (known) return (ValueId)*known;
    if (depends_on_input(trace, array)) {
        reel_fail(REEL_ERROR_UNSUPPORTED, "a view %s that no operation made cannot be exported",
                  SHAPE_TEXT(&array->shape));
        return FAILED_VALUE;
    }
    const int64_t *member = map_find(&trace->member_places, key);
    const ValueId id =
        add_constant(trace, array, member ? trace->members.items.items[*member].name : NULL);
    return id == FAILED_VALUE || map_put(&trace->values, key, id) ? FAILED_VALUE : id;
}

static reel_status on_operation(Tracer *tracer, const Operation *operation, const Call *call,
                                const Array *given) {
    Trace *trace = (Trace *)tracer;
    note_clamping(trace->graph, operation, call);
    bool dependent = false;
    for (size_t i = 0; i < call->count; i++) dependent |= depends_on_input(trace, &given[i]);
    if (!dependent || reads_only_shapes(operation)) return REEL_OK;
    if (call->recording) { // on a tape of the module's own; a backward pass would go unseen
        reel_fail(REEL_ERROR_UNSUPPORTED, "recording for gradients cannot be exported");
        return refuse(trace);
    }
    if (map_find(&trace->values, key_of(&call->output))) return REEL_OK;

    ValueId *operands = ALLOCATE(ValueId, call->count);
    reel_status status = operands ? REEL_OK : REEL_ERROR_MEMORY;
    for (size_t i = 0; i < call->count && !status; i++) {
        operands[i] = given[i].storage ? value_of(trace, &given[i]) : NO_VALUE;
        if (operands[i] == FAILED_VALUE) status = last_failure();
    }
    if (!status)
        status = note_dependent(trace, &call->output,
                                translate(trace->graph, operation, call, operands));
    memory_free(operands);
    return status ? refuse(trace) : REEL_OK;
}

static reel_status on_host_access(Tracer *tracer, const Array *array, bool reading) {
    if (!depends_on_input((Trace *)tracer, array)) return REEL_OK;
    reel_fail(REEL_ERROR_UNSUPPORTED,
              "%s a tensor %s that depends on the module's input cannot be exported, since a "
              "graph holds only operations: choose with reel_where, not on the host",
              reading ? "reading" : "writing to", SHAPE_TEXT(&array->shape));
    return refuse((Trace *)tracer);
}

static reel_status on_random_draw(Tracer *tracer) {
    reel_fail(REEL_ERROR_UNSUPPORTED,
              "drawing random numbers cannot be exported: make them an input of the module");
    return refuse((Trace *)tracer);
}

// A copy has storage of its own, even if the caller gave one tensor twice, or a parameter.
static reel_status add_input(Trace *trace, reel_tensor given, reel_tensor *copy) {
    Tensor *tensor = tensor_acquire(given, "an input");
    Context *context = tensor ? tape_context(trace->tape, array_device(&tensor->array)) : NULL;
    Array array;
    const bool copied =
        context && !check_initialised(&tensor->array, "an input") &&
        !array_clone(context, &tensor->array, tensor->array.dtype, layout_row_major(), &array);
    object_release(tensor);
    if (!copied) return last_failure();
    const Array seen = array;
    *copy = tape_add_result(trace->tape, &array);
    if (!copy->id) return last_failure();
    trace->graph->input_count++;
    return note_dependent(trace, &seen, graph_add_value(trace->graph, seen.dtype, &seen.shape));
}

static reel_status add_output(Trace *trace, reel_tensor output) {
    Tensor *tensor = tensor_acquire(output, "an output");
    const ValueId value = tensor ? value_of(trace, &tensor->array) : FAILED_VALUE;
    object_release(tensor);
    if (value == FAILED_VALUE) return last_failure();
    TRY(VECTOR_RESERVE(trace->graph->outputs, 1));
    VECTOR_PUSH(trace->graph->outputs, value);
    return REEL_OK;
}

static reel_status list_members(Trace *trace, Module *module) {
    TRY(state_list(module, &trace->members));
    for (size_t i = 0; i < trace->members.items.count; i++) {
        const StateItem *item = &trace->members.items.items[i];
        if (item->tensor && !item->repeat)
            TRY(map_put(&trace->member_places, key_of(&item->tensor->array), (int64_t)i));
    }
    return REEL_OK;
}

// `tensors` has room for the inputs and then the outputs.
static reel_status run(Trace *trace, const char *function, Module *module,
                       const reel_tensor *inputs, size_t input_count, reel_tensor *tensors,
                       size_t output_count) {
    TRY(list_members(trace, module));
    for (size_t i = 0; i < input_count; i++) TRY(add_input(trace, inputs[i], &tensors[i]));
    Tracer *outer = trace_with(&trace->tracer);
    const reel_status status =
        call_module(function, NULL, tape_handle(trace->tape), module_handle(module), tensors,
                    input_count, tensors + input_count, output_count);
    trace_with(outer);
    TRY(status);
    if (trace->refusal) return error_raise(trace->refusal);
    for (size_t i = 0; i < output_count; i++) TRY(add_output(trace, tensors[input_count + i]));
    return graph_prune(trace->graph);
}

static reel_status trace_module(const char *function, Module *module, const reel_tensor *inputs,
                                size_t input_count, size_t output_count, Graph *graph) {
    size_t count;
    if (!output_count) output_count = (size_t)max64(module->definition->type.outputs, 1);
    if ((input_count && !inputs) || __builtin_add_overflow(input_count, output_count, &count))
        return fail(REEL_ERROR_ARGUMENT, "the inputs are NULL, or a count is absurd");
    reel_tensor *tensors = ALLOCATE(reel_tensor, count);
    if (!tensors) return REEL_ERROR_MEMORY;
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    Trace trace = {
        {.operation = on_operation, .host_access = on_host_access, .random_draw = on_random_draw},
        graph,
        tape_enter(tape)};
    const reel_status status =
        trace.tape ? run(&trace, function, module, inputs, input_count, tensors, output_count)
                   : last_failure();
    for (size_t i = 0; i < trace.held.count; i++) array_release(&trace.held.items[i]);
    memory_free(trace.held.items);
    map_free(&trace.storages);
    map_free(&trace.values);
    map_free(&trace.member_places);
    state_list_free(&trace.members);
    tape_leave(trace.tape);
    reel_tape_free(tape);
    memory_free(tensors);
    return status;
}

reel_status graph_trace(const char *function, reel_module module, const reel_tensor *inputs,
                        size_t input_count, size_t output_count, Graph *graph) {
    *graph = (Graph){0};
    Use use;
    Module *held = module_enter(&use, module);
    const reel_status status =
        held ? trace_module(function, held, inputs, input_count, output_count, graph)
             : last_failure();
    if (status) graph_free(graph);
    return module_leave(&use, status, function);
}
