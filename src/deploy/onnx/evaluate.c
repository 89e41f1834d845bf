#include "deploy/onnx/evaluate.h"

#include "deploy/onnx/operators/operators.h"

#include <reel/tensor.h>

static bool fits(const reel_onnx_port *port, const reel_shape *shape, bool any_batch) {
    if (!port->has_shape) return true;
    bool fitting = port->shape.rank == shape->rank;
    for (int axis = any_batch; fitting && axis < shape->rank; axis++)
        fitting = port->shape.size[axis] < 0 || port->shape.size[axis] == shape->size[axis];
    return fitting;
}

// Which floating dtype is right depends on how the module has been cast, so the operations say.
static reel_status check_input(const reel_onnx_port *port, const Datum *given, bool any_batch) {
    if (datum_failed(given)) return error_raise(given->tensor.id);
    if (given->dtype != port->dtype &&
        !(dtype_is_float(given->dtype) && dtype_is_float(port->dtype)))
        return fail(REEL_ERROR_DTYPE, "the input \"%s\" is %s, but the model takes %s", port->name,
                    reel_dtype_name(given->dtype), reel_dtype_name(port->dtype));
    if (fits(port, &given->shape, any_batch)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the input \"%s\" is %s, but the model takes %s%s", port->name,
                SHAPE_TEXT(&given->shape), SHAPE_TEXT(&port->shape),
                fits(port, &given->shape, true)
                    ? ": export it with a symbolic batch size, or import it with any_batch"
                    : "");
}

// The first floating tensor shows where the model is now, and what its dtype has become.
static void follow(Run *run, reel_dtype in_file, const Datum *now) {
    if (run->real_in_file != REEL_DTYPE_INVALID) return;
    run->device = reel_tensor_device(now->tensor);
    if (!dtype_is_float(in_file)) return;
    run->real_in_file = in_file;
    run->real = now->dtype;
}

static reel_status set_up(Run *run, const ModuleCall *call) {
    const Program *program = run->program;
    if (call->input_count != program->inputs.count)
        return fail(REEL_ERROR_ARGUMENT, "it takes no inputs, but the call has %zu",
                    call->input_count);
    for (size_t i = 0; i < program->slots.count; i++) {
        const Slot *slot = &program->slots.items[i];
        if (!slot->path) continue;
        Place place;
        TRY(tree_find(call->self, slot->path, WANT_TENSOR, &place));
        run->values[i] = datum_of(tensor_handle(place.member->tensor));
        if (!shape_equal(&run->values[i].shape, &slot->shape))
            return fail(REEL_ERROR_SHAPE, "\"%s\" is now %s, but the graph has it as %s",
                        slot->path, SHAPE_TEXT(&run->values[i].shape), SHAPE_TEXT(&slot->shape));
        follow(run, slot->dtype, &run->values[i]);
    }
    for (size_t i = 0; i < call->input_count; i++) {
        const Port *port = &program->inputs.items[i];
        run->values[port->slot] = datum_of(call->inputs[i]);
        TRY(check_input(&port->declared, &run->values[port->slot], program->any_batch));
        follow(run, port->declared.dtype, &run->values[port->slot]);
    }
    for (size_t i = 0; i < program->slots.count; i++) {
        const Slot *slot = &program->slots.items[i];
        if (slot->host)
            run->values[i] = (Datum){run->values[i].tensor, slot->host,
                                     run_dtype(run, (SlotId)i, slot->dtype), slot->shape};
    }
    return REEL_OK;
}

// In a scope, which drops what the operator made on the way and gives each output its own handle.
static reel_status evaluate(Run *run, Tape *tape, const Instruction *instruction) {
    const size_t count = instruction->node->n_outputs;
    reel_tensor *tensors = run_allocate(run, count, sizeof *tensors);
    if (!tensors) return last_failure();
    Scope scope = {.operation = instruction->label};
    run->instruction = instruction;
    tape_begin(tape, &scope);
    const reel_status status = instruction->op->run(run);
    size_t made = 0;
    for (size_t i = 0; i < count; i++) {
        const SlotId id = instruction->outputs[i];
        if (id != NO_SLOT && run->values[id].tensor.id) tensors[made++] = run->values[id].tensor;
    }
    TRY(tape_end(tape, &scope, status, tensors, made));
    for (size_t i = 0; i < count; i++) {
        const SlotId id = instruction->outputs[i];
        if (id != NO_SLOT && run->values[id].tensor.id) run->values[id].tensor = *tensors++;
    }
    return REEL_OK;
}

// An instruction's outputs follow its inputs in one array.
static void drop_spent(Run *run, size_t place) {
    const Instruction *instruction = &run->program->instructions.items[place];
    for (size_t i = 0; i < instruction->node->n_inputs + instruction->node->n_outputs; i++) {
        const SlotId id = instruction->inputs[i];
        const Slot *slot = id == NO_SLOT ? NULL : &run->program->slots.items[id];
        if (!slot || !slot->producer || slot->last_use != place) continue;
        reel_release(run->tape, run->values[id].tensor);
        run->values[id].tensor = REEL_NONE;
    }
}

static reel_status evaluate_all(Run *run, const ModuleCall *call) {
    const Program *program = run->program;
    run->values = ALLOCATE(Datum, program->slots.count);
    if (!run->values) return REEL_ERROR_MEMORY;
    TRY(set_up(run, call));
    for (size_t i = 0; i < program->instructions.count; i++) {
        TRY(evaluate(run, call->entered, &program->instructions.items[i]));
        drop_spent(run, i);
    }
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = datum_tensor(run, run->values[program->outputs.items[i].slot]);
    return REEL_OK;
}

reel_status program_evaluate(const Program *program, const ModuleCall *call) {
    Run run = {call->tape, program, call->self, .device = REEL_CPU,
               .real_in_file = REEL_DTYPE_INVALID};
    const reel_status status = evaluate_all(&run, call);
    for (size_t i = 0; i < run.blocks.count; i++) memory_free(run.blocks.items[i]);
    memory_free(run.blocks.items);
    memory_free(run.values);
    return status;
}
