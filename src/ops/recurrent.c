// Recurrent cells along a sequence: the forward pass, and the views of it that callers get.
#include "ops/recurrent.h"

#include "ops/arithmetic.h"
#include "ops/index.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/create.h>
#include <reel/shape.h>
#include <reel/tensor.h>

// ---- The node

Recurrence recurrence_of(const RecurrentAttributes *attributes, const Array *const *operands,
                         const Array *output, const Array *gates, const Array *memory) {
    const Array *x = operands[RECURRENT_X];
    return (Recurrence){.dtype = x->dtype,
                        .kind = attributes->kind,
                        .reverse = attributes->reverse,
                        .steps = x->shape.size[0],
                        .batch = x->shape.size[1],
                        .features = x->shape.size[2],
                        .units = operands[RECURRENT_WEIGHT_HH]->shape.size[1],
                        .x = array_buffer(x),
                        .input = {array_buffer(operands[RECURRENT_WEIGHT_IH]),
                                  array_buffer(operands[RECURRENT_BIAS_IH])},
                        .recurrent = {array_buffer(operands[RECURRENT_WEIGHT_HH]),
                                      array_buffer(operands[RECURRENT_BIAS_HH])},
                        .lengths = array_buffer(operands[RECURRENT_LENGTHS]),
                        .gates = array_buffer(gates),
                        .hidden = array_buffer(output),
                        .memory = array_buffer(memory)};
}

bool runs_whole(const Context *context, const Recurrence *r) {
    return context->backend->recurrent->sequence && r->dtype == REEL_FLOAT32 && r->steps &&
           r->batch && r->features && r->units;
}

Array state_slot(const Array *states, int64_t slot) {
    return (Array){states->storage,
                   states->offset + slot * states->stride[0],
                   states->dtype,
                   REEL_SHAPE(states->shape.size[1], states->shape.size[2]),
                   {states->stride[1], states->stride[2]}};
}

static reel_status write_slot(Context *context, const Array *states, int64_t slot,
                              const Array *given) {
    const Array place = state_slot(states, slot);
    return given->storage ? array_copy(context, &place, given)
                          : array_fill(context, &place, (Scalar){0});
}

reel_status multiply_slot(Context *context, const Array *out, const Array *a, int64_t slot,
                          const GateWeights *b, bool transposed) {
    const Array left = state_slot(a, slot);
    const int64_t m = out->shape.size[0], n = out->shape.size[1], k = a->shape.size[2];
    const MatrixStrides strides = transposed ? (MatrixStrides){0, 1, k} : (MatrixStrides){0, n, 1};
    const MatmulArguments product = {out->dtype,          {1, m, n, k, {0, k, 1}, strides},
                                     array_buffer(&left), b->weight,
                                     array_buffer(out),   b->version,
                                     {.bias = b->bias}};
    return context->backend->matmul(context, &product);
}

// The input's share of the gates, for all steps in one product.
static reel_status project_input(Call *call, const Recurrence *r) {
    const Array *gates = &call->extras[SAVED_GATES],
                *bias = &call->operands[RECURRENT_BIAS_IH].array;
    if (r->features == 0)
        return bias->storage ? array_copy(call->context, gates, bias)
                             : array_fill(call->context, gates, (Scalar){0});
    Array x, out;
    array_view_as(&call->operands[RECURRENT_X].array,
                  &REEL_SHAPE(1, r->steps * r->batch, r->features), &x);
    array_view_as(gates, &REEL_SHAPE(r->steps * r->batch, gates->shape.size[2]), &out);
    return multiply_slot(call->context, &out, &x, 0, &r->input, true);
}

static reel_status run_steps(Call *call, const Recurrence *r) {
    Context *context = call->context;
    const GateWeights weight = {r->recurrent.weight, .version = r->recurrent.version};
    Array product;
    TRY(project_input(call, r));
    TRY(array_new(context, &REEL_SHAPE(r->batch, cell_gates(r->kind) * r->units), r->dtype,
                  layout_row_major(), &product));
    reel_status status = REEL_OK;
    for (int64_t turn = 0; turn < r->steps && !status; turn++) {
        status = multiply_slot(context, &product, &call->output, slot_at(r, turn), &weight, true);
        if (!status)
            status = context->backend->recurrent->step(context, r, turn, array_buffer(&product));
    }
    array_release(&product);
    return status;
}

static Recurrence arguments_of(const Call *call) {
    const Array *operands[RECURRENT_OPERAND_COUNT];
    for (size_t i = 0; i < REEL_COUNT(operands); i++) operands[i] = &call->operands[i].array;
    Recurrence r = recurrence_of(call->attributes, operands, &call->output,
                                 &call->extras[SAVED_GATES], &call->extras[SAVED_MEMORY]);
    r.input.version = call->operands[RECURRENT_WEIGHT_IH].weight_version;
    r.recurrent.version = call->operands[RECURRENT_WEIGHT_HH].weight_version;
    return r;
}

static reel_status allocate(Call *call) {
    Context *context = call->context;
    const Recurrence r = arguments_of(call);
    const Layout layout = layout_row_major();
    reel_shape gates = REEL_SHAPE(r.steps, r.batch, cell_gates(r.kind) * r.units);
    TRY(call_output(call, &REEL_SHAPE(r.steps + 1 + (r.kind == CELL_LSTM), r.batch, r.units),
                    layout));
    if (runs_whole(context, &r)) gates = REEL_SHAPE(context->backend->recurrent->gate_floats(&r));
    TRY(array_new(context, &gates, r.dtype, layout, &call->extras[SAVED_GATES]));
    if (!cell_has_memory(r.kind)) return REEL_OK;
    return array_new(context, &REEL_SHAPE(r.steps + 1, r.batch, r.units), dtype_wide(r.dtype),
                     layout, &call->extras[SAVED_MEMORY]);
}

static reel_status recurrent_forward(Call *call) {
    Context *context = call->context;
    Operand *operands = call->operands;
    for (size_t i = 0; i < call->count; i++) {
        if (i != RECURRENT_HIDDEN && i != RECURRENT_CELL)
            TRY(call_densify(call, i, layout_row_major()));
        operands[i].keep = i != RECURRENT_HIDDEN; // the output has a copy
    }
    call->keep_output = true;
    static const IndexNames names = {"recurrent", "the length",
                                     .fault = "is negative, or more than the number of steps"};
    if (operands[RECURRENT_LENGTHS].array.storage)
        TRY(call_check_indices(call, RECURRENT_LENGTHS, &names,
                               operands[RECURRENT_X].array.shape.size[0] + 1));
    TRY(allocate(call));

    const Recurrence r = arguments_of(call);
    const Array *memory = &call->extras[SAVED_MEMORY];
    TRY(write_slot(context, &call->output, slot_at(&r, 0), &operands[RECURRENT_HIDDEN].array));
    if (r.kind == CELL_LSTM)
        TRY(write_slot(context, memory, slot_at(&r, 0), &operands[RECURRENT_CELL].array));
    if (runs_whole(context, &r))
        TRY(context->backend->recurrent->sequence(context, &r));
    else if (array_count(&call->extras[SAVED_GATES]))
        TRY(run_steps(call, &r));
    if (r.kind != CELL_LSTM) return REEL_OK;
    const Array final = state_slot(memory, slot_at(&r, r.steps));
    return write_slot(context, &call->output, r.steps + 1, &final);
}

#define RECURRENT_OPERANDS                                                                         \
    .operands = {[RECURRENT_X] = {"the input", OPERAND_FLOAT},                                     \
                 [RECURRENT_WEIGHT_IH] = {"weight_ih", OPERAND_FLOAT},                             \
                 [RECURRENT_WEIGHT_HH] = {"weight_hh", OPERAND_FLOAT},                             \
                 [RECURRENT_BIAS_IH] = {"bias_ih", OPERAND_WIDE, true},                            \
                 [RECURRENT_BIAS_HH] = {"bias_hh", OPERAND_WIDE, true},                            \
                 [RECURRENT_HIDDEN] = {"the hidden state", OPERAND_FLOAT, true},                   \
                 [RECURRENT_CELL] = {"the cell state", OPERAND_FLOAT, true},                       \
                 [RECURRENT_LENGTHS] = {"the tensor of lengths", OPERAND_INT64, true}},            \
    .precision = PRECISION_LOW

static const Operation node = {"recurrent", RECURRENT_OPERANDS,
                               .attribute_bytes = sizeof(RecurrentAttributes),
                               .forward = recurrent_forward, .backward = recurrent_backward};

// ---- Around the node

typedef struct {
    RecurrentAttributes attributes;
    bool one_step;
} Sequence;

static reel_status check_operand(const Call *call, size_t index, const reel_shape *expected) {
    const Array *array = &call->operands[index].array;
    if (!array->storage || shape_equal(&array->shape, expected)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "%s is %s, but for the input %s and weight_hh %s it must be %s",
                node.operands[index].role, SHAPE_TEXT(&array->shape),
                SHAPE_TEXT(&call->operands[RECURRENT_X].array.shape),
                SHAPE_TEXT(&call->operands[RECURRENT_WEIGHT_HH].array.shape), SHAPE_TEXT(expected));
}

static reel_status check_operands(const Call *call, const Sequence *sequence) {
    const reel_shape *x = &call->operands[RECURRENT_X].array.shape;
    const reel_shape *ih = &call->operands[RECURRENT_WEIGHT_IH].array.shape;
    const reel_shape *hh = &call->operands[RECURRENT_WEIGHT_HH].array.shape;
    const int gates = cell_gates(sequence->attributes.kind);
    if (x->rank != (sequence->one_step ? 2 : 3))
        return fail(REEL_ERROR_SHAPE, "the input must be [batch, %sfeatures], not %s",
                    sequence->one_step ? "" : "time, ", SHAPE_TEXT(x));
    if (hh->rank != 2 || hh->size[0] != gates * hh->size[1])
        return fail(REEL_ERROR_SHAPE, "weight_hh must be [%d * hidden, hidden], not %s", gates,
                    SHAPE_TEXT(hh));
    const int64_t batch = x->size[0], features = x->size[x->rank - 1], width = hh->size[0];
    if (ih->rank == 2 && ih->size[1] != features)
        return fail(REEL_ERROR_SHAPE,
                    "input %s has %" PRId64 " features, but weight_ih %s takes %" PRId64,
                    SHAPE_TEXT(x), features, SHAPE_TEXT(ih), ih->size[1]);
    if (sequence->attributes.kind != CELL_LSTM && call->operands[RECURRENT_CELL].handle.id)
        return fail(REEL_ERROR_ARGUMENT, "only an LSTM has a cell state");
    if (sequence->one_step && call->operands[RECURRENT_LENGTHS].handle.id)
        return fail(REEL_ERROR_ARGUMENT, "a single step takes no lengths");
    TRY(check_operand(call, RECURRENT_WEIGHT_IH, &REEL_SHAPE(width, features)));
    TRY(check_operand(call, RECURRENT_BIAS_IH, &REEL_SHAPE(width)));
    TRY(check_operand(call, RECURRENT_BIAS_HH, &REEL_SHAPE(width)));
    TRY(check_operand(call, RECURRENT_HIDDEN, &REEL_SHAPE(batch, hh->size[1])));
    TRY(check_operand(call, RECURRENT_CELL, &REEL_SHAPE(batch, hh->size[1])));
    return check_operand(call, RECURRENT_LENGTHS, &REEL_SHAPE(batch));
}

// x [time, batch, any] with zeros from each sample's length on.
static reel_tensor without_padding(reel_tape tape, reel_tensor x, reel_tensor lengths) {
    if (!lengths.id || id_is_failed(x.id)) return x;
    const int64_t steps = reel_tensor_shape(x).size[0], batch = reel_tensor_shape(x).size[1];
    const reel_device device = reel_tensor_device(x);
    const reel_tensor times = reel_reshape(
        tape, reel_arange(tape, 0, (double)steps, 1, REEL_INT64, device), REEL_SHAPE(steps, 1, 1));
    const reel_tensor ends = reel_reshape(tape, lengths, REEL_SHAPE(batch, 1));
    const reel_tensor within = reel_compare(tape, times, REEL_LESS, ends);
    return reel_where(tape, within, x, number_like(tape, x, 0));
}

// The node's output, for a caller's operands.
static reel_tensor compose_states(reel_tape tape, const Call *call) {
    Sequence *sequence = call->attributes;
    if (check_operands(call, sequence)) return REEL_NONE;
    reel_tensor operands[RECURRENT_OPERAND_COUNT];
    for (size_t i = 0; i < REEL_COUNT(operands); i++) operands[i] = call->operands[i].handle;
    const reel_shape *shape = &call->operands[RECURRENT_X].array.shape;
    reel_tensor *x = &operands[RECURRENT_X];
    *x = sequence->one_step ? reel_reshape(tape, *x, REEL_SHAPE(1, shape->size[0], shape->size[1]))
                            : reel_transpose(tape, *x, 0, 1);
    // A NaN in the padding would reach the gradient of weight_ih.
    *x = without_padding(tape, *x, operands[RECURRENT_LENGTHS]);
    return operation_run(tape, NULL, &node, &sequence->attributes, operands, REEL_COUNT(operands));
}

// What a call gives: the output, and then the parts of the final state.
enum { OUTPUT, FINAL_HIDDEN, FINAL_CELL, RESULTS };

static reel_status run_sequence(reel_tape tape, Sequence sequence, reel_tensor x,
                                const reel_recurrent_tensors *tensors, reel_recurrent_state start,
                                reel_tensor *results, size_t count) {
    static const Operation states_of = {"recurrent states", RECURRENT_OPERANDS,
                                        .compose = compose_states};
    if (!tensors) return fail(REEL_ERROR_ARGUMENT, "the struct of tensors is NULL");
    TRY(CHECK_RESERVED(tensors));
    const reel_tensor states =
        operation_run(tape, NULL, &states_of, &sequence,
                      OPERANDS(x, tensors->weight_ih, tensors->weight_hh, tensors->bias_ih,
                               tensors->bias_hh, start.hidden, start.cell, tensors->lengths));
    TRY(reel_check(states));
    const bool reverse = sequence.attributes.reverse;
    const int64_t steps = sequence.one_step ? 1 : reel_tensor_shape(x).size[1];
    if (sequence.one_step) {
        results[OUTPUT] = reel_select(tape, states, 0, !reverse);
    } else {
        const reel_tensor y = reel_slice(tape, states, 0, !reverse, !reverse + steps, 1);
        results[OUTPUT] = reel_transpose(tape, without_padding(tape, y, tensors->lengths), 0, 1);
    }
    if (count > FINAL_HIDDEN)
        results[FINAL_HIDDEN] = reel_select(tape, states, 0, reverse ? 0 : steps);
    if (count > FINAL_CELL) results[FINAL_CELL] = reel_select(tape, states, 0, -1);
    return REEL_OK;
}

reel_status check_single_layer(const reel_recurrent_config *config) {
    if ((config->layers == 0 || config->layers == 1) && config->dropout == 0 &&
        !config->bidirectional && !config->final_only)
        return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "`layers`, `dropout`, `bidirectional` and `final_only` are for "
                "reel_rnn_new, reel_lstm_new and reel_gru_new");
}

reel_status recurrent_attributes(CellKind kind, const reel_recurrent_config *config,
                                 RecurrentAttributes *attributes) {
    *attributes = (RecurrentAttributes){config->relu ? CELL_RELU : kind, config->reverse};
    TRY(CHECK_RESERVED(config));
    if (config->relu && kind != CELL_TANH)
        return fail(REEL_ERROR_ARGUMENT, "`relu` is for an RNN, not for an LSTM or a GRU");
    return REEL_OK;
}

static reel_tensor run(reel_tape handle, const char *caller, CellKind kind, bool one_step,
                       reel_tensor x, const reel_recurrent_tensors *tensors,
                       reel_recurrent_state *state, const reel_recurrent_config *given) {
    const reel_recurrent_config config = given ? *given : (reel_recurrent_config){0};
    const size_t count = !state ? 1 : kind == CELL_LSTM ? RESULTS : FINAL_CELL;
    reel_tensor results[RESULTS] = {{0}};
    Tape *tape = tape_enter(handle);
    if (tape) {
        Scope scope = {.operation = caller};
        Sequence sequence = {.one_step = one_step};
        tape_begin(tape, &scope);
        reel_status status = recurrent_attributes(kind, &config, &sequence.attributes);
        if (!status) status = check_single_layer(&config);
        if (!status)
            status = run_sequence(handle, sequence, x, tensors,
                                  state ? *state : (reel_recurrent_state){0}, results, count);
        tape_end(tape, &scope, status, results, count);
        tape_leave(tape);
    } else {
        tape_fail(NULL, caller);
        fill_with_failed(results, count);
    }
    if (state) *state = (reel_recurrent_state){results[FINAL_HIDDEN], results[FINAL_CELL]};
    return results[OUTPUT];
}

reel_tensor reel_rnn(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                     reel_recurrent_state *state, const reel_recurrent_config *config) {
    return run(tape, __func__, CELL_TANH, false, x, tensors, state, config);
}

reel_tensor reel_rnn_cell(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                          reel_recurrent_state *state, const reel_recurrent_config *config) {
    return run(tape, __func__, CELL_TANH, true, x, tensors, state, config);
}

reel_tensor reel_lstm(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                      reel_recurrent_state *state, const reel_recurrent_config *config) {
    return run(tape, __func__, CELL_LSTM, false, x, tensors, state, config);
}

reel_tensor reel_lstm_cell(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                           reel_recurrent_state *state, const reel_recurrent_config *config) {
    return run(tape, __func__, CELL_LSTM, true, x, tensors, state, config);
}

reel_tensor reel_gru(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                     reel_recurrent_state *state, const reel_recurrent_config *config) {
    return run(tape, __func__, CELL_GRU, false, x, tensors, state, config);
}

reel_tensor reel_gru_cell(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                          reel_recurrent_state *state, const reel_recurrent_config *config) {
    return run(tape, __func__, CELL_GRU, true, x, tensors, state, config);
}
