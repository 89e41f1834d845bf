// Connectionist temporal classification.
#include "ops/loss.h"
#include "tensor/ctc_kernels.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/create.h>
#include <reel/index.h>
#include <reel/shape.h>

enum { INPUT, LABELS, INPUT_LENGTHS, LABEL_LENGTHS, CTC_OPERANDS };
enum { SAVED_ALPHA, SAVED_LOSS };

#define OPERAND_SPECS                                                                              \
    .operands = {[INPUT] = {"the prediction", OPERAND_FLOAT},                                      \
                 [LABELS] = {"the target", OPERAND_INT64},                                         \
                 [INPUT_LENGTHS] = {"input_lengths", OPERAND_INT64, true},                         \
                 [LABEL_LENGTHS] = {"label_lengths", OPERAND_INT64, true}}

// ---- Each sample's loss

static CtcArguments arguments_for(const reel_ctc_config *config, const Array *const *operands,
                                  const Array *alpha, const Array *loss) {
    const reel_shape *shape = &operands[INPUT]->shape;
    return (CtcArguments){.dtype = operands[INPUT]->dtype,
                          .batch = shape->size[0],
                          .steps = shape->size[1],
                          .classes = shape->size[2],
                          .longest = operands[LABELS]->shape.size[1],
                          .blank = config->blank,
                          .zero_infinity = config->zero_infinity,
                          .log_probabilities = array_buffer(operands[INPUT]),
                          .labels = array_buffer(operands[LABELS]),
                          .input_lengths = array_buffer(operands[INPUT_LENGTHS]),
                          .label_lengths = array_buffer(operands[LABEL_LENGTHS]),
                          .alpha = array_buffer(alpha),
                          .exact_loss = array_buffer(loss)};
}

static reel_status ctc_forward(Call *call) {
    Context *context = call->context;
    const Layout layout = layout_row_major();
    const Array *operands[CTC_OPERANDS];
    for (size_t i = 0; i < CTC_OPERANDS; i++) {
        TRY(call_densify(call, i, layout));
        call->operands[i].keep = true;
        operands[i] = &call->operands[i].array;
    }
    const int64_t batch = operands[INPUT]->shape.size[0], steps = operands[INPUT]->shape.size[1];
    const reel_shape lattice = REEL_SHAPE(batch, steps, 2 * operands[LABELS]->shape.size[1] + 1);
    Array *alpha = &call->extras[SAVED_ALPHA], *loss = &call->extras[SAVED_LOSS];
    TRY(call_output(call, &REEL_SHAPE(batch), layout));
    TRY(array_new(context, &lattice, REEL_FLOAT64, layout, alpha));
    TRY(array_new(context, &REEL_SHAPE(batch), REEL_FLOAT64, layout, loss));
    if (batch == 0) return REEL_OK;
    const CtcArguments arguments = arguments_for(call->attributes, operands, alpha, loss);
    return context->backend->ctc->forward(context, &arguments, array_buffer(&call->output));
}

// The gradient is an operation too, so that a recorded pass works until it is differentiated.
enum { GIVEN_GRADIENT = CTC_OPERANDS, GIVEN_ALPHA, GIVEN_LOSS };

static reel_status gradient_forward(Call *call) {
    Context *context = call->context;
    const Array *operands[CTC_OPERANDS], *alpha = &call->operands[GIVEN_ALPHA].array;
    for (size_t i = 0; i < CTC_OPERANDS; i++) operands[i] = &call->operands[i].array;
    TRY(call_densify(call, GIVEN_GRADIENT, layout_row_major()));
    TRY(array_zeros(context, &operands[INPUT]->shape, call->dtype, layout_row_major(),
                    &call->output));
    if (array_count(alpha) == 0) return REEL_OK;
    const CtcArguments arguments =
        arguments_for(call->attributes, operands, alpha, &call->operands[GIVEN_LOSS].array);
    CtcGradient gradient = {array_buffer(&call->operands[GIVEN_GRADIENT].array),
                            .out = array_buffer(&call->output)};
    Block *block;
    TRY(scratch_allocate(context, array_bytes(alpha), &block, &gradient.beta));
    const reel_status status = context->backend->ctc->backward(context, &arguments, &gradient);
    block_free(block);
    return status;
}

static reel_status refuse_second_derivative(Backward *pass) {
    (void)pass;
    return fail(REEL_ERROR_UNSUPPORTED, "reel_ctc_loss has no second derivative");
}

static reel_status ctc_backward(Backward *pass) {
    static const Operation gradient = {
        .name = "ctc_gradient",
        .operands = {[INPUT] = {"the prediction", OPERAND_FLOAT},
                     [LABELS] = {"the target", OPERAND_INTERNAL},
                     [INPUT_LENGTHS] = {"input_lengths", OPERAND_INTERNAL, true},
                     [LABEL_LENGTHS] = {"label_lengths", OPERAND_INTERNAL, true},
                     [GIVEN_GRADIENT] = {"the gradient", OPERAND_FLOAT},
                     [GIVEN_ALPHA] = {"a saved value", OPERAND_INTERNAL},
                     [GIVEN_LOSS] = {"a saved value", OPERAND_INTERNAL}},
        .forward = gradient_forward,
        .backward = refuse_second_derivative};
    reel_ctc_config config = *(const reel_ctc_config *)pass->attributes;
    const BackwardOperand *operands = pass->operands;
    pass->operands[INPUT].gradient =
        RUN(pass->tape, &gradient, &config, operands[INPUT].value, operands[LABELS].value,
            operands[INPUT_LENGTHS].value, operands[LABEL_LENGTHS].value, pass->gradient,
            pass->extras[SAVED_ALPHA], pass->extras[SAVED_LOSS]);
    return REEL_OK;
}

static const Operation each_sample = {"ctc", OPERAND_SPECS,
                                      .attribute_bytes = sizeof(reel_ctc_config),
                                      .forward = ctc_forward, .backward = ctc_backward};

// ---- Checks and the reduction

static reel_status check_shapes(const Operand *operands, const reel_ctc_config *config) {
    const reel_shape *input = &operands[INPUT].array.shape, *labels = &operands[LABELS].array.shape;
    TRY(CHECK_RESERVED(config));
    TRY(check_reduction(config->reduction));
    if (input->rank != 3 || labels->rank != 2 || labels->size[0] != input->size[0])
        return fail(
            REEL_ERROR_SHAPE,
            "the prediction must be [batch, time, classes] and the labels [batch, longest], "
            "not %s and %s",
            SHAPE_TEXT(input), SHAPE_TEXT(labels));
    if (config->blank < 0 || config->blank >= input->size[2])
        return fail(REEL_ERROR_ARGUMENT,
                    "the blank, %" PRId64 ", is out of range for %" PRId64 " classes",
                    config->blank, input->size[2]);
    for (size_t i = INPUT_LENGTHS; i <= LABEL_LENGTHS; i++) {
        const Array *lengths = &operands[i].array;
        if (lengths->storage && !shape_equal(&lengths->shape, &REEL_SHAPE(input->size[0])))
            return fail(REEL_ERROR_SHAPE, "%s is %s, but the batch has %" PRId64 " samples",
                        each_sample.operands[i].role, SHAPE_TEXT(&lengths->shape), input->size[0]);
    }
    return REEL_OK;
}

static reel_status check_values(reel_tape tape, const Operand *operands, int64_t blank) {
    static const IndexNames input_names = {
        "ctc_loss", "the input length", .fault = "is negative, or more than the number of steps"};
    static const IndexNames length_names = {
        "ctc_loss", "the label length",
        .fault = "is negative, or more than the width of the labels"};
    static const IndexNames label_names = {"ctc_loss", "label", "classes"};
    static const IndexNames blank_names = {"ctc_loss", "the label", .fault = "is the blank"};
    const reel_shape *input = &operands[INPUT].array.shape;
    const int64_t longest = operands[LABELS].array.shape.size[1];
    const reel_tensor steps = operands[INPUT_LENGTHS].handle,
                      lengths = operands[LABEL_LENGTHS].handle;
    reel_tensor labels = operands[LABELS].handle;
    reel_tensor is_blank = reel_compare_scalar(tape, labels, REEL_EQUAL, (double)blank);
    if (steps.id) TRY(reel_check(require_below(tape, steps, input->size[1] + 1, &input_names)));
    if (lengths.id) {
        TRY(reel_check(require_below(tape, lengths, longest + 1, &length_names)));
        const reel_tensor ends = reel_reshape(tape, lengths, REEL_SHAPE(input->size[0], 1));
        const reel_tensor places = reel_arange(tape, 0, (double)longest, 1, REEL_INT64,
                                               array_device(&operands[LABELS].array));
        const reel_tensor within = reel_compare(tape, places, REEL_LESS, ends);
        labels = reel_where(tape, within, labels, reel_full_like(tape, labels, 0));
        is_blank = reel_where(tape, within, is_blank, within);
    }
    TRY(reel_check(require_below(tape, labels, input->size[2], &label_names)));
    return reel_check(require_none(tape, is_blank, &blank_names));
}

// A gradient is summed in place, which 16 bits are too few for.
static reel_tensor compose_ctc(reel_tape tape, const Call *call) {
    reel_ctc_config *config = call->attributes;
    const Operand *operands = call->operands;
    if (check_shapes(operands, config) || check_values(tape, operands, config->blank))
        return REEL_NONE;
    const reel_dtype dtype = operands[INPUT].array.dtype, wide = dtype_wide(dtype);
    const reel_tensor lengths = operands[LABEL_LENGTHS].handle;
    reel_tensor each =
        RUN(tape, &each_sample, config, reel_cast(tape, operands[INPUT].handle, wide),
            operands[LABELS].handle, operands[INPUT_LENGTHS].handle, lengths);
    if (config->reduction == REEL_REDUCE_MEAN && lengths.id)
        each = reel_div(tape, each, reel_clamp(tape, reel_cast(tape, lengths, wide), 1, INFINITY));
    else if (config->reduction == REEL_REDUCE_MEAN)
        each = reel_div_scalar(tape, each, (double)max64(operands[LABELS].array.shape.size[1], 1));
    return reel_cast(tape, reduce_losses(tape, each, config->reduction), dtype);
}

reel_tensor reel_ctc_loss(reel_tape tape, reel_tensor log_probabilities, reel_tensor labels,
                          const reel_ctc_config *config) {
    static const Operation operation = {"ctc_loss", OPERAND_SPECS, .precision = PRECISION_FULL,
                                        .compose = compose_ctc};
    reel_ctc_config settings = config ? *config : (reel_ctc_config){0};
    return RUN(tape, &operation, &settings, log_probabilities, labels, settings.input_lengths,
               settings.label_lengths);
}
