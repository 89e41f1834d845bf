// Tapes, gradients, operations of the caller's own, and steps.
#include "tensors.h"

#include "call_tape.h"

enum { MOST_INPUTS = 3 };

static reel_tape latest;

static uint64_t make_tape(void) {
    return remember(KIND_TAPE, reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1}).id)->id;
}

reel_tape a_tape(void) {
    return latest = (reel_tape){a_handle(KIND_TAPE, make_tape)};
}

reel_tape latest_tape(void) {
    return latest;
}

const reel_tape_config *a_tape_config(void) {
    reel_tape_config *config = scratch(sizeof *config);
    *config = (reel_tape_config){
        .threads = rarely() ? as_int32(just(3)) : 1,
        .precision = (reel_precision)an_enum(3),
        .find_non_finite = rarely(),
    };
    if (rarely()) {
        config->seed = a_seed();
        config->record = (reel_switch)an_enum(3);
        config->dropout = (reel_switch)an_enum(3);
        config->batch_statistics = (reel_switch)an_enum(3);
        config->update_statistics = (reel_switch)an_enum(3);
        config->tf32 = a_flag();
        config->timed_engines = a_flag();
    }
    return CONFIG(*config);
}

CALL(reel_tape_new, (reel_mode)as_int32(just(rarely() ? REEL_EVAL : REEL_TRAIN)), a_tape_config())
CALL(reel_tape_free, TO_FREE(a_tape()))
CALL(reel_tape_reset, a_tape())
CALL(reel_tape_reset_keeping_gradients, a_tape())
CALL(reel_tape_status, a_tape())
CALL(reel_tape_settings, a_tape(), OR_NULL(&(reel_tape_config){0}))
CALL(reel_tape_pause, a_tape())

FUZZ(reel_tape_resume) {
    const reel_tape tape = a_tape();
    if (!a_flag()) reel_tape_pause(tape);
    KEEP(reel_tape_resume(tape));
}

CALL(reel_keep, any_tensor())
CALL(reel_detach, a_tape(), any_tensor())
CALL(reel_watch, a_tape(), a_tensor(ANY_RANK))
CALL(reel_gradient, a_tape(), a_tensor(ANY_RANK))

FUZZ(reel_release) {
    const reel_tape tape = a_tape();
    const reel_tensor x = any_tensor();
    KEEP(reel_release(tape, TO_FREE(a_flag() ? x : reel_copy(tape, x))));
}

FUZZ(reel_set_gradient) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(ANY_RANK);
    KEEP(reel_set_gradient(tape, x, optional_operand(x, shape_of(x))));
}

FUZZ(reel_backward) {
    const reel_tape tape = a_tape();
    KEEP(reel_backward(tape, a_loss(tape)));
}

FUZZ(reel_backward_with) {
    const reel_tape tape = a_tape();
    const reel_tensor y = a_flag() ? a_tensor(ANY_RANK) : a_loss(tape);
    reel_backward_config config = {.gradient = optional_operand(y, shape_of(y)),
                                   .only = rarely() ? a_module() : (reel_module){0},
                                   .retain = a_flag(),
                                   .record = a_flag()};
    KEEP(reel_backward_with(tape, y, CONFIG(config)));
}

// Recent tensors, and a loss that depends on the first at least.
typedef struct {
    reel_tape tape;
    reel_tensor loss, *inputs, *results;
    size_t count;
} Problem;

static Problem a_problem(void) {
    Problem problem = {a_tape(), .count = is_wild() ? 0 : 1 + (size_t)one_of(MOST_INPUTS)};
    problem.inputs = scratch(problem.count * sizeof(reel_tensor));
    problem.results = scratch(problem.count * sizeof(reel_tensor));
    const reel_tensor x = a_tensor(ANY_RANK);
    problem.loss = reel_sum(problem.tape, reel_square(problem.tape, x), REEL_ALL_AXES, false);
    for (size_t i = 0; i < problem.count; i++) {
        const uint64_t earlier = recent(KIND_TENSOR, (unsigned)one_of(4) + 1, NULL, NULL);
        problem.inputs[i] = is_wild() ? any_tensor() : (reel_tensor){earlier};
    }
    if (rarely()) problem.results = problem.inputs;
    return problem;
}

static void inspect_all(const reel_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) inspect(tensors[i]);
}

static const reel_grad_config *a_grad_config(reel_tensor loss) {
    reel_grad_config *config = scratch(sizeof *config);
    *config =
        (reel_grad_config){rarely() ? twin_of(loss) : REEL_NONE, a_flag(), a_flag(), a_flag()};
    return CONFIG(*config);
}

FUZZ(reel_grad) {
    const Problem problem = a_problem();
    if (problem.count > 1) pardon_call();
    KEEP(reel_grad(problem.tape, problem.loss, problem.count ? problem.inputs[0] : REEL_NONE,
                   a_grad_config(problem.loss)));
}

FUZZ(reel_grads) {
    const Problem problem = a_problem();
    KEEP(reel_grads(problem.tape, problem.loss, OR_NULL(problem.inputs), counted(problem.count),
                    OR_NULL(problem.results), a_grad_config(problem.loss)));
    inspect_all(problem.results, problem.count);
}

FUZZ(reel_hessian_product) {
    const Problem problem = a_problem();
    reel_tensor *vector = scratch(problem.count * sizeof *vector);
    for (size_t i = 0; i < problem.count; i++) vector[i] = twin_of(problem.inputs[i]);
    KEEP(reel_hessian_product(problem.tape, problem.loss, OR_NULL(problem.inputs), OR_NULL(vector),
                              counted(problem.count), OR_NULL(problem.results)));
    inspect_all(problem.results, problem.count);
}

// ---- Callbacks

reel_tensor an_answer(reel_tensor right) {
    if (!can_choose()) return right;
    remember(KIND_TENSOR, right.id)->aside = element_count(shape_of(right)) > MAX_ELEMENTS;
    maybe_interrupt();
    return rarely() ? any_tensor() : right;
}

reel_status a_verdict(void) {
    maybe_interrupt();
    if (!can_choose() || !is_wild()) return REEL_OK;
    return a_flag() ? (reel_status)an_enum(16) : reel_fail(REEL_ERROR_USER, "the callback failed");
}

static reel_tensor forward_rule(const reel_operation_call *call) {
    return an_answer(reel_tanh(call->tape, call->inputs[call->count - 1]));
}

static reel_status backward_rule(const reel_operation_call *call) {
    for (size_t i = 0; i < call->count; i++) {
        if (call->needed[i])
            call->gradients[i] = an_answer(reel_mul(call->tape, call->gradient, call->inputs[i]));
    }
    return a_verdict();
}

static reel_tensor *some_twins(size_t count) {
    reel_tensor *twins = scratch(count * sizeof *twins);
    for (size_t i = 0; i < count; i++) twins[i] = i ? twin_of(twins[0]) : a_tensor(ANY_RANK);
    return twins;
}

FUZZ(reel_operation_run) {
    const reel_tape tape = a_tape();
    const size_t count = is_wild() ? (size_t)one_of(40) : 1 + (size_t)one_of(MOST_INPUTS);
    const reel_tensor *inputs = some_twins(count);
    reel_operation operation = {a_text("mine"), OR_NULL(forward_rule), OR_NULL(backward_rule),
                                (size_t)just(8 * one_of(33)), a_flag()};
    const void *settings = scratch(operation.settings_bytes > 1024 ? 0 : operation.settings_bytes);
    KEEP(reel_operation_run(tape, CONFIG(operation), OR_NULL(inputs), counted(count),
                            OR_NULL(settings)));
}

static reel_tensor checked_function(reel_tape tape, const reel_tensor *inputs, void *user) {
    (void)user;
    const reel_tensor y = reel_sin(tape, inputs[0]);
    return is_wild() ? an_answer(y) : y;
}

FUZZ(reel_check_gradients) {
    const size_t count = is_wild() ? 0 : 1 + (size_t)one_of(2);
    reel_tensor *inputs = scratch(count * sizeof *inputs);
    for (size_t i = 0; i < count; i++)
        inputs[i] = tensor_of(REEL_SHAPE(an_amount() + 1), REEL_FLOAT64);
    reel_gradient_check_config config = {a_real(0), a_real(0), just(2), a_flag()};
    for (size_t i = 0; i < count; i++) {
        if (element_count(shape_of(inputs[i])) > 64) return; // it runs twice for each
    }
    KEEP(reel_check_gradients(OR_NULL(checked_function), NULL, OR_NULL(inputs), counted(count),
                              CONFIG(config)));
}

// ---- Steps

typedef struct {
    size_t inputs, outputs;
} Ports;

static reel_status step_function(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                                 void *user) {
    const Ports *ports = user;
    maybe_interrupt();
    const reel_tensor y = ports->inputs ? reel_dropout(tape, NULL, inputs[0], 0.5) : REEL_NONE;
    for (size_t i = 0; i < ports->outputs; i++) outputs[i] = an_answer(y);
    if (a_flag()) {
        const reel_optimizer optimizer = an_optimizer();
        make_gradients(tape, known(optimizer.id)->model);
        if (reel_optimizer_step(optimizer, tape)) return reel_last_status();
    }
    return a_verdict();
}

static Known *new_step(Ports ports, reel_step_fn function, const reel_step_config *config) {
    Ports *user = scratch(sizeof ports);
    *user = ports;
    const reel_step step = reel_step_new(function, user, ports.inputs, ports.outputs, config);
    Known *record = remember(KIND_STEP, step.id);
    record->inputs[0] = REEL_SHAPE((int64_t)ports.inputs, (int64_t)ports.outputs);
    return record;
}

static uint64_t make_step(void) {
    return new_step((Ports){1, 1}, step_function, NULL)->id;
}

static reel_step a_step(void) {
    return (reel_step){a_handle(KIND_STEP, make_step)};
}

FUZZ(reel_step_new) {
    const Ports ports = {(size_t)an_index(3), (size_t)an_index(3)};
    reel_step_config config = {a_flag()};
    note_outcome(!id_is_failed(new_step(ports, OR_NULL(step_function), CONFIG(config))->id));
}

CALL(reel_step_free, TO_FREE(a_step()))

FUZZ(reel_step_run) {
    const reel_tape tape = a_tape();
    const reel_step step = a_step();
    const reel_shape counts = known(step.id)->inputs[0];
    const size_t input_count = (size_t)just(counts.size[0]) % 8;
    const size_t output_count = (size_t)just(counts.size[1]) % 8;
    if (!rarely()) reel_tape_reset(tape);
    const reel_tensor *inputs = some_twins(input_count);
    if (!rarely()) reel_tape_reset(tape);
    reel_tensor *outputs = scratch(output_count * sizeof *outputs);
    KEEP(reel_step_run(step, tape, OR_NULL(inputs), counted(input_count), OR_NULL(outputs),
                       counted(output_count)));
    inspect_all(outputs, output_count);
}
