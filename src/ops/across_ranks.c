#include "ops/across_ranks.h"

#include "core/random.h"
#include "tensor/transfer.h"

#include <reel/arithmetic.h>
#include <reel/distributed.h>

static reel_status meet_over(ProcessGroup *group, Purpose purpose, const Tape *tape,
                             const Array *array, int64_t value) {
    uint64_t signature = random_derive(tape_share(tape)->batch, (uint64_t)array->dtype);
    signature = random_derive(signature, tape_buckets_sent(tape)); // sums pair up by their order
    for (int axis = 0; axis < array->shape.rank; axis++)
        signature = random_derive(signature, (uint64_t)array->shape.size[axis]);
    return group_meet(group, purpose, signature, value);
}

static ProcessGroup *enter_group_of(const Tape *tape) {
    const Share *share = tape_share(tape);
    if (share) return group_enter(share->group);
    reel_fail(REEL_ERROR_STATE, "the tape has lost its share of the batch since the forward pass");
    return NULL;
}

// sum = the sum over the ranks of weight * x. With no weight x is not read, since it may be NaN.
static reel_status weighted_sum(ProcessGroup *group, Context *context, const Array *sum,
                                const Array *x, double weight) {
    TRY(weight == 0 ? array_fill(context, sum, (Scalar){0}) : array_copy(context, sum, x));
    if (weight != 1) TRY(array_combine(context, BINARY_MUL, sum, sum, NULL, weight));
    return group_sum(group, context, sum);
}

// ---- The public operations

static reel_status sum_in(ProcessGroup *group, Call *call, Array *sum) {
    const Array *x = &call->operands[0].array;
    TRY(meet_over(group, MEET_TO_SUM, call->tape, x, 0));
    TRY(array_new(call->context, &x->shape, dtype_wide(x->dtype), layout_row_major(), sum));
    TRY(weighted_sum(group, call->context, sum, x, *(const double *)call->attributes));
    return array_densify(call->context, sum, x->dtype, layout_row_major(), &call->output);
}

static reel_status sum_forward(Call *call) {
    ProcessGroup *group = enter_group_of(call->tape);
    if (!group) return last_failure();
    call_exchanges(call);
    Array sum = {0};
    const reel_status status = sum_in(group, call, &sum);
    array_release(&sum);
    return group_leave(group, status);
}

static reel_status sum_backward(Backward *pass) {
    pass->operands[0].gradient =
        reel_mul_scalar(pass->tape, reel_sum_over_ranks(pass->tape, pass->gradient),
                        *(const double *)pass->attributes);
    return REEL_OK;
}

static reel_tensor over_ranks(reel_tape handle, const char *caller, reel_tensor x, bool mean) {
    static const Operation operation = {.name = "sum_over_ranks",
                                        .operands = {{"the input", OPERAND_FLOAT}},
                                        .attribute_bytes = sizeof(double),
                                        .forward = sum_forward,
                                        .backward = sum_backward};
    Tape *tape = tape_enter(handle);
    const Share *share = tape ? tape_share(tape) : NULL;
    double weight = share && mean ? (double)share->samples / (double)share->total : 1;
    tape_leave(tape);
    return share ? operation_run(handle, caller, &operation, &weight, OPERANDS(x))
                 : run_identity(handle, caller, x);
}

reel_tensor reel_sum_over_ranks(reel_tape tape, reel_tensor x) {
    return over_ranks(tape, __func__, x, false);
}

reel_tensor reel_mean_over_ranks(reel_tape tape, reel_tensor x) {
    return over_ranks(tape, __func__, x, true);
}

// ---- For BatchNorm

bool statistics_are_shared(const Tape *tape) {
    const Share *share = tape_share(tape);
    ProcessGroup *group = share ? object_find(share->group, KIND_GROUP) : NULL;
    const bool shared = group && group->sync_batch_norm;
    object_release(group);
    return shared;
}

// A rank's spread about the joint mean is its own variance plus the square of its mean's distance.
// That takes two sums, where one of squares would lose a small spread beside a large mean.
static reel_status pool_moments(ProcessGroup *group, Context *context, const Array *mean,
                                const Array *variance, double weight, Array room[2]) {
    const Array *sum = &room[0], *own = &room[1];
    for (int i = 0; i < 2; i++)
        TRY(array_zeros(context, &mean->shape, REEL_FLOAT64, layout_row_major(), &room[i]));
    TRY(weighted_sum(group, context, sum, mean, weight));
    if (weight != 0) TRY(array_copy(context, own, mean));
    TRY(array_copy(context, mean, sum));
    TRY(array_combine(context, BINARY_SUB, own, own, sum, 0));
    TRY(array_combine(context, BINARY_MUL, own, own, own, 0));
    if (weight != 0) TRY(array_copy(context, sum, variance));
    TRY(array_combine(context, BINARY_ADD, own, own, sum, 0));
    TRY(weighted_sum(group, context, sum, own, weight));
    return array_copy(context, variance, sum);
}

reel_status share_statistics(Call *call, const Array *mean, const Array *variance, int64_t *rows) {
    ProcessGroup *group = enter_group_of(call->tape);
    if (!group) return last_failure();
    call_exchanges(call);
    const int64_t own = *rows;
    reel_status status = meet_over(group, MEET_FOR_STATISTICS, call->tape, mean, own);
    *rows = 0;
    for (int rank = 0; rank < group->ranks && !status; rank++)
        *rows += group->greetings[rank].value;
    Array room[2] = {{0}};
    if (*rows)
        status =
            pool_moments(group, call->context, mean, variance, (double)own / (double)*rows, room);
    for (int i = 0; i < 2; i++) array_release(&room[i]);
    return group_leave(group, status);
}

static reel_status sum_pair(ProcessGroup *group, const Backward *pass, const Array *first,
                            const Array *second, Array *sums) {
    TRY(meet_over(group, MEET_FOR_STATISTICS_GRADIENT, pass->owner, first, 0));
    const int64_t channels = array_count(first);
    TRY(array_new(pass->context, &REEL_SHAPE(2, channels), first->dtype, layout_row_major(), sums));
    Array row = {sums->storage, 0, first->dtype, first->shape, {1}};
    TRY(array_copy(pass->context, &row, first));
    row.offset = channels;
    TRY(array_copy(pass->context, &row, second));
    return group_sum(group, pass->context, sums);
}

reel_status share_gradient_sums(const Backward *pass, const Array *first, const Array *second,
                                Array *sums) {
    ProcessGroup *group = enter_group_of(pass->owner);
    return group ? group_leave(group, sum_pair(group, pass, first, second, sums)) : last_failure();
}
