#include "layers/call.h"

#include "autograd/recompute.h"
#include "core/memory.h"
#include "layers/in_use.h"

#include <string.h>

// A callback calls its children through the public API, which finds the caller here.
static _Thread_local const ModuleCall *innermost;

static reel_status check_count(int32_t declared, size_t given, const char *verb, const char *noun) {
    const size_t wanted = declared ? (size_t)declared : 1;
    if (declared == REEL_ANY_COUNT || given == wanted) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "it %s %zu %s%s, but the call has %zu", verb, wanted, noun,
                wanted == 1 ? "" : "s", given);
}

static reel_status run_forward(const ModuleCall *call) {
    const ModuleType *type = &call->self->definition->type;
    for (size_t i = 0; i < call->input_count; i++) {
        if (id_is_failed(call->inputs[i].id)) return error_raise(call->inputs[i].id);
    }
    if (call->depth > MAX_DEPTH)
        return fail(REEL_ERROR_STATE, "modules call each other more than %d deep", MAX_DEPTH);
    if (!type->apply && !type->forward) return fail(REEL_ERROR_STATE, "it has no forward function");
    TRY(check_count(type->inputs, call->input_count, "takes", "input"));
    TRY(check_count(type->outputs, call->output_count, "gives", "output"));

    tape_note_worker(call->entered, &call->self->object);
    for (size_t i = 0; i < call->output_count; i++) call->outputs[i] = REEL_NONE;
    if (type->apply)
        call->outputs[0] = type->apply(call, call->inputs[0]);
    else
        TRY(type->forward(call));

    for (size_t i = 0; i < call->output_count; i++) {
        if (id_is_failed(call->outputs[i].id)) return error_raise(call->outputs[i].id);
    }
    for (size_t i = 0; i < call->output_count; i++) {
        if (reel_is_none(call->outputs[i]))
            return fail(REEL_ERROR_STATE, "its forward function did not set output %zu", i);
    }
    return call->observer ? call->observer->called(call->observer, call) : REEL_OK;
}

static reel_status run(ModuleCall *call, const char *name);

static reel_status run_again(Tape *tape, const Work *work, const reel_tensor *inputs,
                             reel_tensor *outputs) {
    ModuleCall call = {tape_handle(tape), (Module *)work->owner, inputs,        work->input_count,
                       outputs,           work->output_count,    work->variant, tape};
    Use use = {0};
    use_begin_call(&use, call.self);
    const reel_status status = run(&call, "recomputed");
    use_end(&use);
    return status;
}

static reel_status run_forgetting(const ModuleCall *call) {
    const Work work = {run_again, &call->self->object, call->without_activation, call->input_count,
                       call->output_count};
    TRY(tape_recompute_begin(call->entered, &work, call->inputs));
    const reel_status status = run_forward(call);
    tape_recompute_end(call->entered);
    return status;
}

// The likeliest cause of a device error is a tensor that was added after the model had been moved.
static void name_stray_tensor(const ModuleCall *call) {
    const uint64_t cause = error_id();
    char *message = memory_copy_text(reel_last_error());
    if (message && tree_device(call->self, &(reel_device){0}) == REEL_ERROR_DEVICE)
        reel_fail(REEL_ERROR_DEVICE, "%s (%s)", reel_last_error(), message);
    else
        error_raise(cause);
    memory_free(message);
}

// The claim keeps the module and its handle, whatever a callback frees or replaces.
static reel_status run(ModuleCall *call, const char *name) {
    Scope scope = {.name = name, .type = call->self->definition->type.name};
    object_claim(call->self);
    call->outer = innermost;
    call->depth = innermost ? innermost->depth + 1 : 1;
    innermost = call;
    tape_begin(call->entered, &scope);
    const bool forgets = call->self->recomputed && tape_can_recompute(call->entered);
    reel_status status = forgets ? run_forgetting(call) : run_forward(call);
    if (status == REEL_ERROR_DEVICE && reel_last_status() == status && !call->path) {
        tape_fail(call->entered, NULL);
        name_stray_tensor(call);
    }
    status = tape_end(call->entered, &scope, status, call->outputs, call->output_count);
    innermost = call->outer;
    object_unclaim(call->self);
    return status;
}

static reel_status run_inside(const ModuleCall *caller, ModuleCall *call, const char *name) {
    const Path path = {name, caller->path};
    ModuleCall inner = *call;
    inner.path = &path;
    inner.observer = caller->observer;
    return run(&inner, name);
}

reel_status call_child(const ModuleCall *call, const Child *child, const reel_tensor *inputs,
                       size_t input_count, reel_tensor *outputs, size_t output_count) {
    ModuleCall inner = {call->tape, child->module, inputs, input_count, outputs, output_count};
    inner.entered = call->entered;
    return run_inside(call, &inner, child->name);
}

reel_tensor call_apply(const ModuleCall *call, const Child *child, reel_tensor x) {
    reel_tensor y = REEL_NONE;
    call_child(call, child, &x, 1, &y, 1);
    return y;
}

reel_tensor call_without_activation(const ModuleCall *call, const Child *child, reel_tensor x) {
    reel_tensor y = REEL_NONE;
    ModuleCall inner = {call->tape, child->module, &x, 1, &y, 1, true, call->entered};
    run_inside(call, &inner, child->name);
    return y;
}

void call_drop(const ModuleCall *call, reel_tensor result) {
    for (size_t i = 0; i < call->input_count; i++) {
        if (result.id == call->inputs[i].id) return;
    }
    Tensor *tensor = object_find(result.id, KIND_TENSOR);
    object_release(tensor);
    if (tensor) reel_release(call->tape, result);
}

reel_tensor own_tensor(const Module *module, const char *name) {
    const Member *member = find_member(module, name, strlen(name));
    return member ? tensor_handle(member->tensor) : REEL_NONE;
}

const Child *own_child(const Module *module, const char *name) {
    return find_child(module, name, strlen(name));
}

typedef struct {
    const Module *wanted;
    bool found;
    char *path;
} Search;

static reel_status stop_at_wanted(Module *module, const Path *path, void *job) {
    Search *search = job;
    if (module != search->wanted || !path) return REEL_OK;
    search->found = true;
    search->path = path_text(path);
    return REEL_ERROR_STATE; // only to end the walk
}

// What to call a module that is no child of its caller, in a new block: its path from there, or
// else its own name, or else its type.
static char *distant_name(Module *caller, Module *module) {
    Search search = {module};
    const reel_status status = tree_walk(caller, stop_at_wanted, &search);
    if (search.found) return search.path;
    if (status || tree_walk(module, NULL, NULL)) return NULL;
    return memory_copy_text(module->name ? module->name : module->definition->type.name);
}

static reel_status fail_call(const ModuleCall *call, const char *function) {
    const reel_status status = tape_fail(call->entered, function);
    fill_with_failed(call->outputs, call->output_count);
    return status;
}

// Names are copied unless they are a child's, since a callback may call reel_named().
static reel_status name_and_run(ModuleCall *call, const char *function) {
    const ModuleCall *caller = innermost;
    while (caller && caller->entered != call->entered) caller = caller->outer;
    if (!caller) {
        if (tree_walk(call->self, NULL, NULL)) return fail_call(call, function);
        char name[128];
        if (call->self->name) snprintf(name, sizeof name, "%s", call->self->name);
        return run(call, call->self->name ? name : NULL);
    }
    for (const Child *child = caller->self->children; child; child = child->next) {
        if (child->module == call->self) return run_inside(caller, call, child->name);
    }
    char *name = distant_name(caller->self, call->self);
    const reel_status status = name ? run_inside(caller, call, name) : fail_call(call, function);
    memory_free(name);
    return status;
}

// The inputs are copied because the outputs may overlap them.
static reel_status copy_inputs_and_run(ModuleCall call, const char *function) {
    if (check_list(call.inputs, call.input_count, "inputs") ||
        check_list(call.outputs, call.output_count, "outputs"))
        return fail_call(&call, function);
    reel_tensor few[8];
    reel_tensor *copies =
        call.input_count <= REEL_COUNT(few) ? few : ALLOCATE(reel_tensor, call.input_count);
    if (!copies) return fail_call(&call, function);
    for (size_t i = 0; i < call.input_count; i++) copies[i] = call.inputs[i];
    call.inputs = copies;
    const reel_status status = name_and_run(&call, function);
    if (copies != few) memory_free(copies);
    return status;
}

reel_status call_module(const char *function, Observer *observer, reel_tape tape,
                        reel_module module, const reel_tensor *inputs, size_t input_count,
                        reel_tensor *outputs, size_t output_count) {
    ModuleCall call = {
        tape, NULL, inputs, input_count, outputs, output_count, .observer = observer};
    call.entered = tape_enter(tape);
    Use use = {0};
    if (call.entered) call.self = module_enter(&use, module);
    const reel_status status =
        call.self ? copy_inputs_and_run(call, function) : fail_call(&call, function);
    use_end(&use);
    object_release(call.self);
    tape_leave(call.entered);
    return status;
}

reel_status reel_module_call(reel_tape tape, reel_module module, const reel_tensor *inputs,
                             size_t input_count, reel_tensor *outputs, size_t output_count) {
    return call_module(__func__, NULL, tape, module, inputs, input_count, outputs, output_count);
}

reel_tensor reel_forward(reel_tape tape, reel_module module, reel_tensor input) {
    reel_tensor output = REEL_NONE;
    call_module(__func__, NULL, tape, module, &input, 1, &output, 1);
    return output;
}
