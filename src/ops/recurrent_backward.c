// The backward rule of a recurrent sequence. Going back through time gives the gates' gradients, by
// a kernel or, if the pass is recorded, by operations; a few large products then give the rest.
#include "core/memory.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "tensor/transfer.h"

#include <reel/create.h>
#include <reel/linear.h>
#include <reel/shape.h>
#include <reel/tensor.h>

// As RecurrenceGradient has them.
typedef struct {
    reel_tensor inputs, sums, carried[STATE_PARTS];
} Gradients;

// ---- By the kernel

typedef struct {
    Array outside, inputs, sums, carried[STATE_PARTS];
} Arrays;

static reel_status run_kernel(const Backward *pass, Recurrence r, Arrays *d) {
    Context *context = pass->context;
    const Array *gates = backward_array(pass->extras[SAVED_GATES]);
    const Layout layout = layout_row_major();
    const reel_dtype wide = dtype_wide(gates->dtype);
    TRY(array_densify(context, backward_array(pass->gradient), gates->dtype, layout, &d->outside));
    TRY(array_new(context, &gates->shape, gates->dtype, layout, &d->inputs));
    if (r.kind == CELL_GRU)
        TRY(array_new(context, &gates->shape, gates->dtype, layout, &d->sums));
    else
        d->sums = array_retain(&d->inputs);
    TRY(array_zeros(context, &REEL_SHAPE(r.batch, r.units), wide, layout, &d->carried[HIDDEN]));
    if (r.kind == CELL_LSTM) {
        const Array final = state_slot(&d->outside, r.steps + 1);
        TRY(array_clone(context, &final, wide, layout, &d->carried[MEMORY]));
    }
    if (array_count(gates) == 0) return REEL_OK;

    r.dtype = gates->dtype;
    r.weight = array_buffer(backward_array(pass->operands[RECURRENT_WEIGHT_HH].value));
    r.lengths = array_buffer(backward_array(pass->operands[RECURRENT_LENGTHS].value));
    r.gates = array_buffer(gates);
    r.hidden = array_buffer(backward_array(pass->output));
    r.memory = array_buffer(backward_array(pass->extras[SAVED_MEMORY]));
    const RecurrenceGradient gradient = {
        array_buffer(&d->outside),
        array_buffer(&d->inputs),
        array_buffer(&d->sums),
        {array_buffer(&d->carried[HIDDEN]), array_buffer(&d->carried[MEMORY])}};
    return context->backend->recurrent->backward(context, &r, &gradient);
}

static reel_status fused_gradients(Backward *pass, const Recurrence *r, Gradients *d) {
    Arrays arrays = {0};
    const reel_status status = run_kernel(pass, *r, &arrays);
    array_release(&arrays.outside);
    d->inputs = backward_result(pass, status, &arrays.inputs);
    d->sums = backward_result(pass, status, &arrays.sums);
    d->carried[HIDDEN] = backward_result(pass, status, &arrays.carried[HIDDEN]);
    if (r->kind == CELL_LSTM)
        d->carried[MEMORY] = backward_result(pass, status, &arrays.carried[MEMORY]);
    return status;
}

// ---- By operations

#define Real reel_tensor
#define CELL_FUNCTION(name, ...) static void name(reel_tape tape, __VA_ARGS__)
#define ADD(a, b) reel_add(tape, a, b)
#define SUB(a, b) reel_sub(tape, a, b)
#define MUL(a, b) reel_mul(tape, a, b)
#define ONE_MINUS(x) reel_scalar_sub(tape, 1, x)
#define ZERO_LIKE(x) reel_full_like(tape, x, 0)
#define SIGMOID(x) reel_sigmoid(tape, x)
#define TANH(x) reel_tanh(tape, x)
#define RELU(x) reel_relu(tape, x)
#define IF_POSITIVE(v, a, b)                                                                       \
    reel_where(tape, reel_compare_scalar(tape, v, REEL_LESS_EQUAL, 0), b, a)
#include "tensor/cells.inc"

// Cuts x [count * size, ...] into parts along an axis. A slice's gradient is as large as what was
// sliced, so halving keeps the next backward pass from growing with the square of the count.
static void cut(reel_tape tape, reel_tensor x, int axis, int64_t size, int64_t count,
                reel_tensor *parts) {
    if (count == 1) {
        *parts = x;
        return;
    }
    const int64_t half = count / 2;
    cut(tape, reel_slice(tape, x, axis, 0, half * size, 1), axis, size, half, parts);
    cut(tape, reel_slice(tape, x, axis, half * size, REEL_END, 1), axis, size, count - half,
        parts + half);
}

// What the way back needs of a step. Each is [1, batch, units].
typedef struct {
    reel_tensor gate[MAX_GATES], before[STATE_PARTS], memory;
    reel_tensor taken; // bool [batch, 1]; none if every sample takes every step
} Step;

typedef struct {
    const Backward *pass;
    const Recurrence *recurrence;
    Step *steps;
    reel_tensor *hidden, *outside; // for each slot
    reel_tensor *inputs, *sums;    // for each step: first the values, and then their gradients
} Unrolled;

static reel_tensor if_taken(reel_tape tape, const Step *step, reel_tensor yes, reel_tensor no) {
    return step->taken.id ? reel_where(tape, step->taken, yes, no) : yes;
}

// The saved gates are constants, so they are made again from the operands and the output.
static void repeat_forward(const Unrolled *u) {
    const Recurrence *r = u->recurrence;
    const reel_tape tape = u->pass->tape;
    const BackwardOperand *operands = u->pass->operands;
    const reel_tensor earlier =
        reel_slice(tape, u->pass->output, 0, r->reverse, r->reverse + r->steps, 1);
    cut(tape, earlier, 0, 1, r->steps, u->hidden);
    cut(tape,
        reel_dense(tape, operands[RECURRENT_X].value, operands[RECURRENT_WEIGHT_IH].value,
                   operands[RECURRENT_BIAS_IH].value, NULL),
        0, 1, r->steps, u->inputs);
    cut(tape,
        reel_dense(tape, earlier, operands[RECURRENT_WEIGHT_HH].value,
                   operands[RECURRENT_BIAS_HH].value, NULL),
        0, 1, r->steps, u->sums);
    reel_tensor lengths = operands[RECURRENT_LENGTHS].value, cell = operands[RECURRENT_CELL].value;
    if (lengths.id) lengths = reel_reshape(tape, lengths, REEL_SHAPE(r->batch, 1));
    if (r->kind == CELL_LSTM && !cell.id) cell = ZERO_LIKE(u->hidden[0]);

    for (int64_t turn = 0; turn < r->steps; turn++) {
        const int64_t t = step_at(r, turn);
        Step *step = &u->steps[t];
        *step = (Step){.before = {u->hidden[t], cell}};
        if (lengths.id) step->taken = reel_compare_scalar(tape, lengths, REEL_GREATER, (double)t);
        reel_tensor sum[MAX_GATES] = {{0}}, after[STATE_PARTS] = {{0}};
        cut(tape, u->inputs[t], 2, r->units, cell_gates(r->kind), step->gate);
        cut(tape, u->sums[t], 2, r->units, cell_gates(r->kind), sum);
        cell_forward(tape, r->kind, step->gate, sum, step->before, after);
        step->memory = after[MEMORY];
        if (r->kind == CELL_LSTM) cell = if_taken(tape, step, after[MEMORY], cell);
    }
}

static reel_tensor join_gates(const Unrolled *u, const Step *step, const reel_tensor *gates) {
    const reel_tape tape = u->pass->tape;
    const reel_tensor joined = reel_concat(tape, gates, (size_t)cell_gates(u->recurrence->kind), 2);
    return step->taken.id ? reel_where(tape, step->taken, joined, ZERO_LIKE(joined)) : joined;
}

static void go_back(const Unrolled *u, Gradients *d) {
    const Recurrence *r = u->recurrence;
    const reel_tape tape = u->pass->tape;
    const reel_tensor weight = u->pass->operands[RECURRENT_WEIGHT_HH].value;
    const bool lstm = r->kind == CELL_LSTM, gru = r->kind == CELL_GRU;
    cut(tape, u->pass->gradient, 0, 1, r->steps + 1 + lstm, u->outside);
    reel_tensor hidden = ZERO_LIKE(u->outside[0]), cell = u->outside[r->steps + 1];
    for (int64_t turn = r->steps - 1; turn >= 0; turn--) {
        const int64_t t = step_at(r, turn);
        const Step *step = &u->steps[t];
        hidden = ADD(hidden, u->outside[slot_at(r, turn + 1)]);
        if (turn + 1 < r->steps)
            hidden = ADD(hidden, reel_matmul(tape, u->sums[step_at(r, turn + 1)], weight));
        reel_tensor state[] = {hidden, cell}, d_input[MAX_GATES], d_sum[MAX_GATES];
        cell_backward(tape, r->kind, step->gate, step->before, step->memory, state, d_input, d_sum);
        u->inputs[t] = join_gates(u, step, d_input);
        u->sums[t] = gru ? join_gates(u, step, d_sum) : u->inputs[t];
        hidden = if_taken(tape, step, state[HIDDEN], hidden);
        if (lstm) cell = if_taken(tape, step, state[MEMORY], cell);
    }
    d->inputs = reel_concat(tape, u->inputs, (size_t)r->steps, 0);
    d->sums = gru ? reel_concat(tape, u->sums, (size_t)r->steps, 0) : d->inputs;
    d->carried[HIDDEN] = reel_select(tape, hidden, 0, 0);
    if (lstm) d->carried[MEMORY] = reel_select(tape, cell, 0, 0);
}

static reel_status composed_gradients(const Backward *pass, const Recurrence *r, Gradients *d) {
    const size_t slots = (size_t)r->steps + 2;
    Step *steps = ALLOCATE(Step, slots);
    reel_tensor *lists = steps ? ALLOCATE(reel_tensor, 4 * slots) : NULL;
    if (lists) {
        const Unrolled unrolled = {
            pass, r, steps, lists, lists + slots, lists + 2 * slots, lists + 3 * slots};
        repeat_forward(&unrolled);
        go_back(&unrolled, d);
    }
    const reel_status status = lists ? REEL_OK : REEL_ERROR_MEMORY;
    memory_free(lists);
    memory_free(steps);
    return status;
}

// ---- From the gates to the operands

static reel_tensor as_rows(reel_tape tape, reel_tensor x, const Recurrence *r, int64_t columns) {
    return reel_reshape(tape, x, REEL_SHAPE(r->steps * r->batch, columns));
}

static reel_tensor weight_gradient(reel_tape tape, const Recurrence *r, const reel_shape *weight,
                                   reel_tensor gates, reel_tensor source) {
    const reel_tensor left = reel_transpose(tape, as_rows(tape, gates, r, weight->size[0]), 0, 1);
    return reel_matmul(tape, left, as_rows(tape, source, r, weight->size[1]));
}

static void state_gradients(Backward *pass, const Recurrence *r, const Gradients *d) {
    const reel_tape tape = pass->tape;
    BackwardOperand *hidden = &pass->operands[RECURRENT_HIDDEN];
    BackwardOperand *cell = &pass->operands[RECURRENT_CELL];
    const reel_tensor last = reel_select(tape, pass->gradient, 0, -1);
    // Without steps there is no kernel's work to record, and the gradient only passes through.
    if (cell->needed) cell->gradient = r->steps ? d->carried[MEMORY] : last;
    if (!hidden->needed) return;
    hidden->gradient = reel_select(tape, pass->gradient, 0, slot_at(r, 0));
    if (r->steps == 0) return;
    const reel_tensor first = reel_select(tape, d->sums, 0, step_at(r, 0));
    const reel_tensor through = reel_matmul(tape, first, pass->operands[RECURRENT_WEIGHT_HH].value);
    const reel_tensor carried =
        reel_cast(tape, d->carried[HIDDEN], reel_tensor_dtype(pass->output));
    hidden->gradient = ADD(hidden->gradient, ADD(carried, through));
}

reel_status recurrent_backward(Backward *pass) {
    const reel_tape tape = pass->tape;
    BackwardOperand *x = &pass->operands[RECURRENT_X];
    BackwardOperand *ih = &pass->operands[RECURRENT_WEIGHT_IH];
    BackwardOperand *hh = &pass->operands[RECURRENT_WEIGHT_HH];
    BackwardOperand *bias_ih = &pass->operands[RECURRENT_BIAS_IH];
    BackwardOperand *bias_hh = &pass->operands[RECURRENT_BIAS_HH];
    const Recurrence r = recurrence_of(pass->attributes, &x->shape, &hh->shape);
    Gradients d = {0};
    TRY(pass->recorded && r.steps && r.batch && r.units ? composed_gradients(pass, &r, &d)
                                                        : fused_gradients(pass, &r, &d));
    state_gradients(pass, &r, &d);
    if (bias_ih->needed) bias_ih->gradient = sum_wide(tape, d.inputs, REEL_AXES(0, 1));
    if (bias_hh->needed)
        bias_hh->gradient = bias_ih->needed && r.kind != CELL_GRU
                                ? bias_ih->gradient
                                : sum_wide(tape, d.sums, REEL_AXES(0, 1));
    if (hh->needed)
        hh->gradient =
            weight_gradient(tape, &r, &hh->shape, d.sums,
                            reel_slice(tape, pass->output, 0, r.reverse, r.reverse + r.steps, 1));
    if (ih->needed) ih->gradient = weight_gradient(tape, &r, &ih->shape, d.inputs, x->value);
    if (x->needed) x->gradient = reel_matmul(tape, d.inputs, ih->value);
    return REEL_OK;
}
