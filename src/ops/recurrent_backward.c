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

// As RecurrenceGradient has them. The kernel for a whole sequence leaves no `inputs` or `sums`.
typedef struct {
    reel_tensor inputs, sums, carried[STATE_PARTS];
} Gradients;

// ---- By kernels

typedef struct {
    Array outside, carried[STATE_PARTS];
    Array inputs, sums, product;           // for a step at a time
    Array operands[RECURRENT_BIAS_HH + 1]; // for the whole sequence
} Arrays;

static RecurrenceGradient buffers_of(const Arrays *d) {
    return (RecurrenceGradient){
        array_buffer(&d->outside),
        array_buffer(&d->inputs),
        array_buffer(&d->sums),
        {array_buffer(&d->carried[HIDDEN]), array_buffer(&d->carried[MEMORY])}};
}

static reel_status run_steps(const Backward *pass, const Recurrence *r, Arrays *d) {
    Context *context = pass->context;
    const reel_shape *shape = &backward_array(pass->extras[SAVED_GATES])->shape;
    const Layout layout = layout_row_major();
    TRY(array_new(context, shape, r->dtype, layout, &d->inputs));
    if (r->kind == CELL_GRU)
        TRY(array_new(context, shape, r->dtype, layout, &d->sums));
    else
        d->sums = array_retain(&d->inputs);
    if (shape_count(shape) == 0) return REEL_OK;
    TRY(array_new(context, &REEL_SHAPE(r->batch, r->units), r->dtype, layout, &d->product));
    const RecurrenceGradient gradient = buffers_of(d);
    const GateWeights weight = {r->recurrent.weight};
    for (int64_t turn = r->steps - 1; turn >= 0; turn--) {
        const bool last = turn == r->steps - 1;
        if (!last)
            TRY(multiply_slot(context, &d->product, &d->sums, step_at(r, turn + 1), &weight,
                              false));
        TRY(context->backend->recurrent->step_gradient(context, r, &gradient, turn,
                                                       array_buffer(last ? NULL : &d->product)));
    }
    return REEL_OK;
}

static reel_status run_whole(const Backward *pass, const Recurrence *r, Arrays *d) {
    Buffer out[REEL_COUNT(d->operands)];
    for (size_t i = 0; i < REEL_COUNT(out); i++) {
        if (pass->operands[i].needed)
            TRY(array_new(pass->context, &pass->operands[i].shape, r->dtype, layout_row_major(),
                          &d->operands[i]));
        out[i] = array_buffer(&d->operands[i]);
    }
    const RecurrenceGradient gradient = buffers_of(d);
    const SequenceGradient wanted = {out[RECURRENT_X],
                                     {out[RECURRENT_WEIGHT_IH], out[RECURRENT_BIAS_IH]},
                                     {out[RECURRENT_WEIGHT_HH], out[RECURRENT_BIAS_HH]},
                                     pass->operands[RECURRENT_HIDDEN].needed};
    return pass->context->backend->recurrent->sequence_gradient(pass->context, r, &gradient,
                                                                &wanted);
}

static reel_status run_kernels(const Backward *pass, const Recurrence *r, Arrays *d) {
    Context *context = pass->context;
    const Layout layout = layout_row_major();
    const reel_dtype wide = dtype_wide(r->dtype);
    TRY(array_densify(context, backward_array(pass->gradient), r->dtype, layout, &d->outside));
    TRY(array_zeros(context, &REEL_SHAPE(r->batch, r->units), wide, layout, &d->carried[HIDDEN]));
    if (r->kind == CELL_LSTM) {
        const Array final = state_slot(&d->outside, r->steps + 1);
        TRY(array_clone(context, &final, wide, layout, &d->carried[MEMORY]));
    }
    return (runs_whole(context, r) ? run_whole : run_steps)(pass, r, d);
}

static reel_tensor result_if_made(Backward *pass, reel_status status, Array *array) {
    return array->storage ? backward_result(pass, status, array) : REEL_NONE;
}

static reel_status fused_gradients(Backward *pass, const Recurrence *r, Gradients *d) {
    Arrays arrays = {0};
    const reel_status status = run_kernels(pass, r, &arrays);
    array_release(&arrays.outside);
    array_release(&arrays.product);
    d->inputs = result_if_made(pass, status, &arrays.inputs);
    d->sums = result_if_made(pass, status, &arrays.sums);
    for (size_t i = 0; i < STATE_PARTS; i++)
        d->carried[i] = result_if_made(pass, status, &arrays.carried[i]);
    for (size_t i = 0; i < REEL_COUNT(arrays.operands); i++)
        pass->operands[i].gradient = result_if_made(pass, status, &arrays.operands[i]);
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

// Cuts x into `count` parts of that size along an axis.
static void cut(reel_tape tape, reel_tensor x, int axis, int64_t size, int64_t count,
                reel_tensor *parts) {
    for (int64_t i = 0; i < count; i++)
        parts[i] = reel_slice(tape, x, axis, i * size, (i + 1) * size, 1);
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
    hidden->gradient = ADD(hidden->gradient, reel_cast(tape, d->carried[HIDDEN], r->dtype));
    if (!d->sums.id) return;
    const reel_tensor first = reel_select(tape, d->sums, 0, step_at(r, 0));
    const reel_tensor through = reel_matmul(tape, first, pass->operands[RECURRENT_WEIGHT_HH].value);
    hidden->gradient = ADD(hidden->gradient, through);
}

reel_status recurrent_backward(Backward *pass) {
    const reel_tape tape = pass->tape;
    BackwardOperand *x = &pass->operands[RECURRENT_X];
    BackwardOperand *ih = &pass->operands[RECURRENT_WEIGHT_IH];
    BackwardOperand *hh = &pass->operands[RECURRENT_WEIGHT_HH];
    BackwardOperand *bias_ih = &pass->operands[RECURRENT_BIAS_IH];
    BackwardOperand *bias_hh = &pass->operands[RECURRENT_BIAS_HH];
    const Array *operands[RECURRENT_OPERAND_COUNT];
    for (size_t i = 0; i < REEL_COUNT(operands); i++)
        operands[i] = backward_array(pass->operands[i].value);
    const Recurrence r = recurrence_of(pass->attributes, operands, backward_array(pass->output),
                                       backward_array(pass->extras[SAVED_GATES]),
                                       backward_array(pass->extras[SAVED_MEMORY]));
    Gradients d = {0};
    TRY(pass->recorded && r.steps && r.batch && r.units ? composed_gradients(pass, &r, &d)
                                                        : fused_gradients(pass, &r, &d));
    state_gradients(pass, &r, &d);
    if (!d.inputs.id) return REEL_OK;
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
