#include "ops/activation.h"

#include "ops/arithmetic.h"
#include "tensor/transfer.h"

#include <float.h>

#define DESCRIBE(kind, name, parameter, source, value, gradient)                                   \
    [kind] = {#name, parameter, source},
static const struct {
    const char *name;
    double default_parameter;
    GradientSource source;
} functions[] = {UNARY_FUNCTIONS(DESCRIBE)};

const char *reel_activation_name(reel_activation_kind kind) {
    return (size_t)kind < REEL_COUNT(functions) ? functions[kind].name : NULL;
}

reel_status activation_from(reel_activation given, Activation *activation) {
    const char *name = reel_activation_name(given.kind);
    if (!name) return fail(REEL_ERROR_ARGUMENT, "%d is not an activation", (int)given.kind);
    const double usual = functions[given.kind].default_parameter;
    if (given.parameter != 0 && usual == 0)
        return fail(REEL_ERROR_ARGUMENT, "%s takes no parameter, but was given %g", name,
                    given.parameter);
    if (!isfinite(given.parameter))
        return fail(REEL_ERROR_ARGUMENT, "%s's parameter is %g", name, given.parameter);
    if (given.parameter < 0 && (given.kind == REEL_HARDTANH || given.kind == REEL_SOFTSHRINK))
        return fail(REEL_ERROR_ARGUMENT, "%s's parameter is %g, but cannot be negative", name,
                    given.parameter);
    *activation = (Activation){given.kind, given.parameter != 0 ? given.parameter : usual};
    return REEL_OK;
}

static bool needs_input(reel_activation_kind kind, double parameter) {
    const GradientSource source = functions[kind].source;
    return source == FROM_INPUT || (source == FROM_SIGN && parameter < 0);
}

// ---- The table's gradients, expanded to operations

#define NAME_KIND(kind, name, parameter, source, value, gradient) FUNCTION_##name = (kind),
enum { UNARY_FUNCTIONS(NAME_KIND) };

#define NUM(c) number_like(tape, g, c)
#define ADD(a, b) reel_add(tape, a, b)
#define SUB(a, b) reel_sub(tape, a, b)
#define MUL(a, b) reel_mul(tape, a, b)
#define DIV(a, b) reel_div(tape, a, b)
#define OF(name, v) reel_activate(tape, v, (reel_activation){(reel_activation_kind)FUNCTION_##name})
#define IF_POSITIVE(v, a, b)                                                                       \
    reel_where(tape, reel_compare_scalar(tape, v, REEL_LESS_EQUAL, 0), b, a)
#define GRADIENT_CASE(kind, name, parameter, source, value, gradient)                              \
    case kind: return gradient;

static reel_tensor gradient_by_operations(reel_tape tape, Activation activation, reel_tensor g,
                                          reel_tensor s) {
    const reel_tensor p = activation.parameter != 0 ? NUM(activation.parameter) : REEL_NONE;
    switch (activation.kind) { UNARY_FUNCTIONS(GRADIENT_CASE) }
    return g;
}

reel_tensor activation_gradient(Backward *pass, Activation activation, reel_tensor source) {
    if (activation.kind == REEL_IDENTITY) return pass->gradient;
    if (pass->recorded)
        return gradient_by_operations(pass->tape, activation, pass->gradient, source);
    Context *context = pass->context;
    const Array *g = backward_array(pass->gradient), *s = backward_array(source);
    if (array_count(g) == 0) return pass->gradient;

    // The source's layout is the one that the next kernel will want.
    Array out;
    reel_status status = REEL_OK;
    if (backward_may_overwrite(pass) && array_is_dense(g, layout_of(s)))
        out = array_retain(g);
    else
        status = array_new(context, &g->shape, g->dtype, layout_of(s), &out);
    if (!status) {
        const Loop loop = LOOP_OVER(&out, g, s);
        status =
            context->backend->unary_gradient(context, &loop, g->dtype, activation,
                                             array_buffer(&out), array_buffer(g), array_buffer(s));
    }
    return backward_result(pass, status, &out);
}

// ---- As an operation

static reel_status activate_forward(Call *call) {
    Activate *activate = call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(activation_from(activate->given, &activate->checked));
    if (activate->checked.kind == REEL_IDENTITY) return call_view(call, x);
    call->operands[0].keep = needs_input(activate->checked.kind, activate->checked.parameter);
    call->keep_output = !call->operands[0].keep;
    TRY(call_output(call, &x->shape, layout_of(x)));
    return array_apply(call->context, activate->checked, &call->output, x);
}

static reel_status activate_backward(Backward *pass) {
    const Activate *activate = pass->attributes;
    BackwardOperand *x = &pass->operands[0];
    x->gradient =
        activation_gradient(pass, activate->checked, x->value.id ? x->value : pass->output);
    return REEL_OK;
}

#define ACTIVATION(rule)                                                                           \
    {                                                                                              \
        .name = "activation", .operands = {{"the input", OPERAND_FLOAT}}, .precision = (rule),     \
        .attribute_bytes = sizeof(Activate), .forward = activate_forward,                          \
        .backward = activate_backward                                                              \
    }

static reel_tensor activate(reel_tape tape, const char *caller, reel_tensor x,
                            reel_activation activation) {
    static const Operation tame = ACTIVATION(PRECISION_FOLLOW), steep = ACTIVATION(PRECISION_FULL);
    const reel_activation_kind kind = activation.kind;
    const bool is_steep = kind == REEL_EXP || kind == REEL_LOG || kind == REEL_SQUARE ||
                          kind == REEL_EXPM1 || kind == REEL_LOG1P || kind == REEL_RSQRT;
    return operation_run(tape, caller, is_steep ? &steep : &tame, &(Activate){activation},
                         OPERANDS(x));
}

reel_tensor reel_activate(reel_tape tape, reel_tensor x, reel_activation activation) {
    return activate(tape, __func__, x, activation);
}

reel_tensor operation_run_activated(reel_tape tape, const char *caller, const Operation *operation,
                                    void *attributes, reel_activation *activation,
                                    const reel_tensor *operands, size_t count) {
    const reel_activation given = *activation;
    const bool apart = reel_activation_name(given.kind) && needs_input(given.kind, given.parameter);
    Tape *entered = apart ? tape_enter(tape) : NULL;
    if (entered && tape_is_recording(entered)) *activation = (reel_activation){REEL_IDENTITY};
    tape_leave(entered);
    const reel_tensor output = operation_run(tape, caller, operation, attributes, operands, count);
    if (activation->kind == given.kind) return output;
    const reel_tensor activated = activate(tape, caller, output, given);
    reel_release(tape, output);
    return activated;
}

#define SHORTHAND(function, kind)                                                                  \
    reel_tensor function(reel_tape tape, reel_tensor x) {                                          \
        return activate(tape, __func__, x, (reel_activation){kind});                               \
    }

SHORTHAND(reel_relu, REEL_RELU)
SHORTHAND(reel_gelu, REEL_GELU)
SHORTHAND(reel_silu, REEL_SILU)
SHORTHAND(reel_sigmoid, REEL_SIGMOID)
SHORTHAND(reel_tanh, REEL_TANH)
SHORTHAND(reel_tanhshrink, REEL_TANHSHRINK)
SHORTHAND(reel_softplus, REEL_SOFTPLUS)
SHORTHAND(reel_exp, REEL_EXP)
SHORTHAND(reel_log, REEL_LOG)
SHORTHAND(reel_sqrt, REEL_SQRT)
SHORTHAND(reel_abs, REEL_ABS)
SHORTHAND(reel_neg, REEL_NEG)
SHORTHAND(reel_square, REEL_SQUARE)
SHORTHAND(reel_erf, REEL_ERF)
SHORTHAND(reel_relu6, REEL_RELU6)
SHORTHAND(reel_selu, REEL_SELU)
SHORTHAND(reel_mish, REEL_MISH)
SHORTHAND(reel_softsign, REEL_SOFTSIGN)
SHORTHAND(reel_logsigmoid, REEL_LOGSIGMOID)
SHORTHAND(reel_logcosh, REEL_LOGCOSH)
SHORTHAND(reel_hardsigmoid, REEL_HARDSIGMOID)
SHORTHAND(reel_hardswish, REEL_HARDSWISH)
SHORTHAND(reel_gelu_tanh, REEL_GELU_TANH)
SHORTHAND(reel_lisht, REEL_LISHT)
SHORTHAND(reel_sin, REEL_SIN)
SHORTHAND(reel_cos, REEL_COS)
SHORTHAND(reel_expm1, REEL_EXPM1)
SHORTHAND(reel_log1p, REEL_LOG1P)
SHORTHAND(reel_rsqrt, REEL_RSQRT)

reel_tensor reel_leaky_relu(reel_tape tape, reel_tensor x, double slope) {
    return activate(tape, __func__, x,
                    (reel_activation){slope == 0 ? REEL_RELU : REEL_LEAKY_RELU, slope});
}

reel_tensor reel_elu(reel_tape tape, reel_tensor x, double alpha) {
    return activate(tape, __func__, x, (reel_activation){alpha == 0 ? REEL_RELU : REEL_ELU, alpha});
}

// As alpha falls to zero, CELU becomes ReLU.
reel_tensor reel_celu(reel_tape tape, reel_tensor x, double alpha) {
    return activate(tape, __func__, x,
                    (reel_activation){alpha == 0 ? REEL_RELU : REEL_CELU, alpha});
}

// Nothing lies above the largest threshold, so a bound of zero gives zeros.
reel_tensor reel_hardtanh(reel_tape tape, reel_tensor x, double bound) {
    return activate(tape, __func__, x,
                    bound == 0 ? (reel_activation){REEL_TRELU, DBL_MAX}
                               : (reel_activation){REEL_HARDTANH, bound});
}

reel_tensor reel_softshrink(reel_tape tape, reel_tensor x, double lambda) {
    return activate(tape, __func__, x,
                    (reel_activation){lambda == 0 ? REEL_IDENTITY : REEL_SOFTSHRINK, lambda});
}

reel_tensor reel_trelu(reel_tape tape, reel_tensor x, double threshold) {
    return activate(tape, __func__, x,
                    (reel_activation){threshold == 0 ? REEL_RELU : REEL_TRELU, threshold});
}
