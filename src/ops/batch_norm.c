#include "ops/batch_norm.h"

#include "ops/across_ranks.h"
#include "ops/activation.h"
#include "ops/channels.h"
#include "ops/fused.h"
#include "ops/reduce.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/distributed.h>
#include <reel/shape.h>
#include <reel/tensor.h>

enum { X, WEIGHT, BIAS, RESIDUAL, RUNNING_MEAN, RUNNING_VAR, TRACKED };
enum { MEAN, VARIANCE }; // the extras

reel_status settle_batch_norm_config(reel_batch_norm_config *config) {
    TRY(CHECK_RESERVED(config));
    if (!(config->momentum >= 0 && config->momentum <= 1))
        return fail(REEL_ERROR_ARGUMENT, "the momentum must be from 0 to 1, not %g",
                    config->momentum);
    if (!(config->eps >= 0 && isfinite(config->eps)))
        return fail(REEL_ERROR_ARGUMENT, "eps must be positive, not %g", config->eps);
    if (config->momentum == 0) config->momentum = 0.1;
    if (config->eps == 0) config->eps = 1e-5;
    return REEL_OK;
}

static reel_status check_operands(const Operand *operands) {
    const reel_shape *shape = &operands[X].array.shape;
    if (shape->rank < 2)
        return fail(REEL_ERROR_SHAPE, "the input must be [batch, channels, ...], not %s",
                    SHAPE_TEXT(shape));
    const Array *mean = &operands[RUNNING_MEAN].array, *variance = &operands[RUNNING_VAR].array;
    if (check_per_channel(&operands[WEIGHT].array, "the weight", shape->size[1]) ||
        check_per_channel(&operands[BIAS].array, "the bias", shape->size[1]) ||
        check_per_channel(mean, "the running mean", shape->size[1]) ||
        check_per_channel(variance, "the running variance", shape->size[1]))
        return fail(REEL_ERROR_SHAPE, "%s in input %s", reel_last_error(), SHAPE_TEXT(shape));
    TRY(check_residual(&operands[RESIDUAL].array, shape));
    if (!mean->storage != !variance->storage || (mean->storage && mean->dtype != variance->dtype))
        return fail(REEL_ERROR_ARGUMENT, "the running mean and variance go together, in one dtype");
    const Array *tracked = &operands[TRACKED].array;
    if (tracked->storage && array_count(tracked) != 1)
        return fail(REEL_ERROR_SHAPE, "num_batches_tracked is %s, not one number",
                    SHAPE_TEXT(&tracked->shape));
    return REEL_OK;
}

static NormArguments arguments_for(const BatchNorm *norm, const Array *x, const Array *mean,
                                   const Array *variance, const Array *weight, const Array *bias) {
    return (NormArguments){.dtype = x->dtype,
                           .rows = array_count(x) / max64(x->shape.size[1], 1),
                           .channels = x->shape.size[1],
                           .eps = norm->config.eps,
                           .x = array_buffer(x),
                           .mean = array_buffer(mean),
                           .variance = array_buffer(variance),
                           .weight = array_buffer(weight),
                           .bias = array_buffer(bias),
                           .activation = norm->activation};
}

static reel_status apply_update(Context *context, const Deferred *deferred) {
    const Array *batch = deferred->sources, *running = deferred->targets;
    const StatisticsUpdate update = {.dtype = batch->dtype,
                                     .running_dtype = running->dtype,
                                     .channels = array_count(batch),
                                     .momentum = deferred->numbers[0],
                                     .correction = deferred->numbers[1],
                                     .mean = array_buffer(&batch[MEAN]),
                                     .variance = array_buffer(&batch[VARIANCE]),
                                     .running_mean = array_buffer(&running[MEAN]),
                                     .running_variance = array_buffer(&running[VARIANCE]),
                                     .count = array_buffer(&running[TRACKED - RUNNING_MEAN])};
    return context->backend->update_statistics(context, &update);
}

static reel_status defer_update(Call *call, const BatchNorm *norm) {
    const int64_t rows = norm->rows;
    const Array *mean = &call->operands[RUNNING_MEAN].array;
    const Array *variance = &call->operands[RUNNING_VAR].array;
    if (!mean->storage || tape_settings(call->tape)->update_statistics == REEL_OFF) return REEL_OK;
    if (!array_is_dense(mean, layout_row_major()) || !array_is_dense(variance, layout_row_major()))
        return fail(REEL_ERROR_ARGUMENT, "running statistics cannot be updated in a strided view");
    return tape_defer(call->tape,
                      &(Deferred){apply_update,
                                  {call->extras[MEAN], call->extras[VARIANCE]},
                                  {*mean, *variance, call->operands[TRACKED].array},
                                  {norm->config.momentum, (double)rows / (double)(rows - 1)}});
}

// For backward the running statistics are copied, since a later batch may update them first.
static reel_status prepare_statistics(Call *call, const BatchNorm *norm) {
    const reel_shape channels = REEL_SHAPE(call->operands[X].array.shape.size[1]);
    const reel_dtype wide = dtype_wide(call->dtype);
    for (int i = MEAN; i <= VARIANCE; i++) {
        const Array *running = &call->operands[RUNNING_MEAN + i].array;
        if (norm->from_batch)
            TRY(array_new(call->context, &channels, wide, layout_row_major(), &call->extras[i]));
        else
            TRY((call->recording ? array_clone : array_densify)(
                call->context, running, wide, layout_row_major(), &call->extras[i]));
    }
    return REEL_OK;
}

static reel_status take_statistics(Call *call, BatchNorm *norm, const NormArguments *arguments) {
    norm->rows = arguments->rows;
    if (norm->rows) TRY(call->context->backend->norm_statistics(call->context, arguments));
    if (norm->shared)
        TRY(share_statistics(call, &call->extras[MEAN], &call->extras[VARIANCE], &norm->rows));
    if (norm->rows == 1)
        return fail(REEL_ERROR_SHAPE,
                    "input %s %s one value per channel, too few for batch statistics: use a larger "
                    "batch, or %s",
                    SHAPE_TEXT(&call->operands[X].array.shape),
                    norm->shared ? "and the other ranks' have" : "has",
                    tape_share(call->tape) && !norm->shared ? "the group's sync_batch_norm"
                                                            : "a REEL_EVAL tape");
    return norm->rows ? defer_update(call, norm) : REEL_OK;
}

static reel_status norm_forward(Call *call) {
    BatchNorm *norm = call->attributes;
    Operand *operands = call->operands;
    Context *context = call->context;
    const Array *x = &operands[X].array;
    TRY(CHECK_RESERVED(norm->tensors));
    TRY(settle_batch_norm_config(&norm->config));
    TRY(activation_from(norm->config.activation, &norm->activation));
    TRY(check_operands(operands));
    norm->has_residual = operands[RESIDUAL].array.storage;
    norm->from_batch =
        !operands[RUNNING_MEAN].array.storage ||
        (tape_settings(call->tape)->batch_statistics == REEL_ON && !norm->config.frozen_statistics);
    norm->shared = norm->from_batch && statistics_are_shared(call->tape);
    operands[X].keep = operands[WEIGHT].keep = operands[BIAS].keep = true;
    operands[RUNNING_MEAN].unread = operands[RUNNING_VAR].unread = norm->from_batch;
    operands[TRACKED].unread = true;
    call->keep_output = norm->activation.kind != REEL_IDENTITY;

    const Layout layout = layout_channels_last(x->shape.rank);
    for (size_t i = X; i <= RESIDUAL; i++)
        TRY(call_densify(call, i, i == X || i == RESIDUAL ? layout : layout_row_major()));
    TRY(call_output(call, &x->shape, layout));
    TRY(prepare_statistics(call, norm));
    const NormArguments arguments =
        arguments_for(norm, x, &call->extras[MEAN], &call->extras[VARIANCE],
                      &operands[WEIGHT].array, &operands[BIAS].array);
    if (norm->from_batch) TRY(take_statistics(call, norm, &arguments));
    if (array_count(x) == 0) return REEL_OK;
    return context->backend->norm_apply(context, &arguments, array_buffer(&call->output),
                                        array_buffer(&operands[RESIDUAL].array));
}

enum { JOINT_SUMS = RESIDUAL + 1 };

// Fills in `made`, by operand, from the dense gradient `g`; and `made[JOINT_SUMS]` if need be.
static reel_status fused_gradients(Backward *pass, const Array *g, bool overwrite, Array *made) {
    const BatchNorm *norm = pass->attributes;
    const BackwardOperand *operands = pass->operands;
    Context *context = pass->context;
    const Array *x = backward_array(operands[X].value), *mean = backward_array(pass->extras[MEAN]);
    const Layout layout = layout_channels_last(x->shape.rank);
    const bool activated = norm->activation.kind != REEL_IDENTITY;
    for (int i = WEIGHT; i <= BIAS; i++)
        TRY((array_count(x) ? array_new : array_zeros)(context, &mean->shape, mean->dtype,
                                                       layout_row_major(), &made[i]));
    if (operands[RESIDUAL].needed && activated) {
        TRY(array_new(context, &x->shape, x->dtype, layout, &made[RESIDUAL]));
    } else if (operands[RESIDUAL].needed) {
        made[RESIDUAL] = array_retain(g);
        overwrite = false;
    }
    if (operands[X].needed && overwrite)
        made[X] = array_retain(g);
    else if (operands[X].needed)
        TRY(array_new(context, &x->shape, x->dtype, layout, &made[X]));

    const NormArguments arguments =
        arguments_for(norm, x, mean, backward_array(pass->extras[VARIANCE]),
                      backward_array(operands[WEIGHT].value), backward_array(operands[BIAS].value));
    NormGradient gradient = {array_buffer(g), array_buffer(backward_array(pass->output)),
                             norm->has_residual, array_buffer(&made[BIAS]),
                             array_buffer(&made[WEIGHT])};
    if (array_count(x) && (operands[WEIGHT].needed || operands[BIAS].needed ||
                           (operands[X].needed && norm->from_batch)))
        TRY(context->backend->norm_gradient_sums(context, &arguments, &gradient));
    // The parameters' gradients stay this rank's own, to be summed with all the others.
    if (norm->shared && operands[X].needed) {
        TRY(share_gradient_sums(pass, &made[BIAS], &made[WEIGHT], &made[JOINT_SUMS]));
        gradient.sum = array_buffer(&made[JOINT_SUMS]);
        gradient.product_sum = (Buffer){gradient.sum.address + array_bytes(mean)};
    }
    const Buffer residual = array_buffer(activated ? &made[RESIDUAL] : NULL);
    if (array_count(x) == 0 || (!operands[X].needed && !residual.address)) return REEL_OK;
    return context->backend->norm_gradient_apply(context, &arguments, &gradient, norm->rows,
                                                 array_buffer(&made[X]), residual);
}

static reel_status fused_backward(Backward *pass) {
    const Array *given = backward_array(pass->gradient);
    const bool spare = backward_may_overwrite(pass);
    Array g, made[JOINT_SUMS + 1] = {{0}};
    TRY(array_densify(pass->context, given, given->dtype, layout_channels_last(given->shape.rank),
                      &g));
    reel_status status = fused_gradients(pass, &g, spare || g.storage != given->storage, made);
    status = backward_results(pass, status, made, JOINT_SUMS);
    array_release(&made[JOINT_SUMS]);
    array_release(&g);
    return status;
}

static reel_tensor batch_mean(reel_tape tape, const BatchNorm *norm, reel_tensor x,
                              reel_axes rows) {
    if (!norm->shared) return reel_mean(tape, x, rows, true);
    const reel_tensor sum = reel_sum_over_ranks(tape, reel_sum(tape, x, rows, true));
    return reel_div_scalar(tape, sum, (double)norm->rows);
}

static reel_status norm_backward(Backward *pass) {
    if (!pass->recorded) return fused_backward(pass);
    const BatchNorm *norm = pass->attributes;
    const reel_tape tape = pass->tape;
    BackwardOperand *operands = pass->operands;
    const int rank = operands[X].shape.rank;
    const reel_axes rows = axes_except(rank, 1);
    const reel_dtype wide = reel_tensor_dtype(pass->extras[MEAN]);
    const reel_tensor x = reel_cast(tape, operands[X].value, wide);
    reel_tensor d =
        reel_cast(tape, activation_gradient(pass, norm->activation, pass->output), wide);

    // A batch's statistics are computed again, so that the record knows they depend on x.
    const reel_tensor mean = norm->from_batch ? batch_mean(tape, norm, x, rows)
                                              : along_channels(tape, pass->extras[MEAN], rank);
    const reel_tensor centred = reel_sub(tape, x, mean);
    const reel_tensor variance = norm->from_batch
                                     ? batch_mean(tape, norm, reel_square(tape, centred), rows)
                                     : along_channels(tape, pass->extras[VARIANCE], rank);
    const reel_tensor spread = reel_sqrt(tape, reel_add_scalar(tape, variance, norm->config.eps));
    const reel_tensor normal = reel_div(tape, centred, spread);
    const reel_tensor product = reel_mul(tape, d, normal);
    operands[RESIDUAL].gradient = d;
    if (operands[BIAS].needed) operands[BIAS].gradient = reel_sum(tape, d, rows, false);
    if (operands[WEIGHT].needed) operands[WEIGHT].gradient = reel_sum(tape, product, rows, false);
    if (!operands[X].needed) return REEL_OK;
    if (norm->from_batch) {
        d = reel_sub(tape, d, batch_mean(tape, norm, d, rows));
        d = reel_sub(tape, d, reel_mul(tape, normal, batch_mean(tape, norm, product, rows)));
    }
    if (operands[WEIGHT].value.id)
        d = reel_mul(tape, d, along_channels(tape, operands[WEIGHT].value, rank));
    operands[X].gradient = reel_div(tape, d, spread);
    return REEL_OK;
}

reel_tensor reel_batch_norm(reel_tape handle, reel_tensor x, const reel_batch_norm_tensors *tensors,
                            const reel_batch_norm_config *config) {
    static const Operation operation = {
        .name = "batch_norm",
        .operands = {[X] = {"the input", OPERAND_FLOAT},
                     [WEIGHT] = {"the weight", OPERAND_WIDE, true},
                     [BIAS] = {"the bias", OPERAND_WIDE, true},
                     [RESIDUAL] = {"the residual", OPERAND_FLOAT, true},
                     [RUNNING_MEAN] = {"the running mean", OPERAND_STATE, true},
                     [RUNNING_VAR] = {"the running variance", OPERAND_STATE, true},
                     [TRACKED] = {"num_batches_tracked", OPERAND_INT64, true}},
        .attribute_bytes = sizeof(BatchNorm),
        .forward = norm_forward,
        .backward = norm_backward,
        .has_statistics = true};
    static const reel_batch_norm_tensors none;
    Tape *tape = tape_enter(handle);
    if (!tape) {
        tape_fail(NULL, __func__);
        return FAILED(reel_tensor);
    }
    if (!tensors) tensors = &none;
    BatchNorm norm = {config ? *config : (reel_batch_norm_config){0}, tensors};
    Scope scope = {.operation = __func__}; // the running statistics wait for its end
    tape_begin(tape, &scope);
    reel_tensor y = operation_run_activated(
        handle, __func__, &operation, &norm, &norm.config.activation,
        OPERANDS(x, tensors->weight, tensors->bias, tensors->residual, tensors->running_mean,
                 tensors->running_var, tensors->num_batches_tracked));
    tape_end(tape, &scope, REEL_OK, &y, 1);
    tape_leave(tape);
    return y;
}
