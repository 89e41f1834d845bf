// Averaging gradients over the ranks. A backward pass is weighted by this rank's share of the
// batch, and adds to each parameter's `local` gradient. Those are summed over the ranks, and become
// its gradient, when something first asks for one.
//
// The pass that is expected to be the last before that, going by earlier updates, starts the sums
// while it runs. If another follows after all, they are thrown away. So the guess decides when the
// work is done, and never a result.
#include "autograd/backward.h"

#include "core/checked.h"
#include "core/random.h"
#include "tensor/transfer.h"

void tape_set_share(Tape *tape, Share share) {
    tape->share = share;
}

const Share *tape_share(const Tape *tape) {
    return group_is_open(tape->share.group) ? &tape->share : NULL;
}

void call_exchanges(const Call *call) {
    Tape *tape = call->tape;
    Averaging *averaging = &tape->averaging;
    averaging->rules_exchange |= tape->in_backward;
    if ((call->recording || tape->region) && !averaging->first_exchange)
        averaging->first_exchange = 1 + (int64_t)tape->nodes.count;
}

size_t tape_buckets_sent(const Tape *tape) {
    return tape->averaging.sending ? tape->averaging.sent : 0;
}

static bool is_averaged(const Node *node) {
    return node->leaf && tensor_is_trainable(node->leaf);
}

reel_status averaging_check(const Tape *tape, Pass *pass) {
    const Share *share = tape_share(tape);
    pass->averaged = share;
    for (int64_t i = 0; i <= pass->output; i++) {
        const Node *node = tape->nodes.items[i];
        if (!node->wanted || !is_averaged(node)) continue;
        if (!share && group_is_open(node->leaf->group))
            return fail(REEL_ERROR_STATE,
                        "the model is distributed, but the tape has no share of a batch: take it "
                        "from a distributed loader, or call reel_distribute_tape");
        if (share && node->leaf->group != share->group)
            return fail(REEL_ERROR_STATE,
                        "the batch is distributed, but a parameter %s is not: call "
                        "reel_distribute_model on every model that is trained",
                        SHAPE_TEXT(&node->leaf->array.shape));
    }
    if (!share || !pass->record) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED, "gradients that are averaged over ranks cannot be "
                                        "recorded: reel_grad gives this rank's own");
}

// ---- The buckets

static bool has_gradient(const Tape *tape, const Replica *replica, const Tensor *tensor) {
    (void)replica;
    const Node *node = tape_find_leaf(tape, tensor);
    return node && (node->local.array.storage || node->awaited);
}

static uint64_t signature_of(const Averaging *averaging, const ProcessGroup *group) {
    uint64_t signature = random_derive(averaging->batch, (uint64_t)averaging->passes);
    signature = random_derive(signature, averaging->scaled);
    for (size_t i = 0; i < group->replicas.count; i++) {
        Tensor *tensor = object_find(group->replicas.items[i].tensor, KIND_TENSOR);
        signature = random_derive(signature, tensor && tensor_is_trainable(tensor)
                                                 ? 1 + (uint64_t)tensor->array.dtype
                                                 : 0);
        object_release(tensor);
    }
    return signature;
}

static reel_status plan(Tape *tape, ProcessGroup *group) {
    Averaging *averaging = &tape->averaging;
    averaging->sent = 0;
    TRY(group_meet(group, MEET_FOR_GRADIENTS, signature_of(averaging, group),
                   averaging->interleaved));
    for (int rank = 0; rank < group->ranks; rank++)
        averaging->interleaved |= group->greetings[rank].value != 0;
    averaging->meetings = group->meetings;
    return buckets_plan(&averaging->buckets, tape, group, has_gradient);
}

// The loss of no samples is NaN, so what came of it is dropped.
static reel_status keep_local(Tape *tape, Node *node) {
    Value *found = node->arrived.array.storage ? &node->arrived : &node->pending;
    node->awaited = false;
    if (!tape->share.samples) array_release(&found->array);
    return gradient_accumulate(tape, &node->local, found);
}

static reel_status pack(Tape *tape, Context *context, const Portion *portion) {
    Node *node = tape_find_leaf(tape, portion->tensor);
    if (node && node->awaited) TRY(keep_local(tape, node));
    if (!node || !node->local.array.storage) return REEL_OK;
    TRY(check_like(&node->local.array, "a gradient", &portion->tensor->array, "its parameter"));
    return array_copy(context, &portion->place, &node->local.array);
}

static reel_status send_up_to(Tape *tape, ProcessGroup *group, size_t end) {
    Averaging *averaging = &tape->averaging;
    for (; averaging->sent < end; averaging->sent++) {
        const Bucket *bucket = &averaging->buckets.list.items[averaging->sent];
        Context *context = tape_context(tape, bucket->device);
        if (!context) return last_failure();
        for (size_t i = bucket->first; i < bucket->end; i++)
            TRY(pack(tape, context, &averaging->buckets.portions.items[i]));
        TRY(group->collectives->begin_sum(group, context, &bucket->flat));
    }
    return REEL_OK;
}

static reel_status sum_the_rest(Tape *tape, ProcessGroup *group) {
    TRY(send_up_to(tape, group, tape->averaging.buckets.list.count));
    TRY(group->collectives->advance_sums(group, true));
    tape->averaging.summed = true;
    return REEL_OK;
}

// ---- During a pass

// Finds the gradients that the pass will bring, and the last node that adds to each.
static void trace_back(Tape *tape, int64_t output) {
    Node **nodes = tape->nodes.items;
    for (int64_t i = 0; i < output; i++) nodes[i]->last_source = NO_VARIABLE;
    nodes[output]->last_source = output;
    for (int64_t i = output; i >= 0; i--) {
        Node *node = nodes[i];
        if (node->last_source == NO_VARIABLE) continue;
        node->awaited = node->wanted && is_averaged(node) && tape->share.samples;
        for (size_t k = 0; k < node->count; k++) {
            if (node->edges[k].variable != NO_VARIABLE)
                nodes[node->edges[k].variable]->last_source = i;
        }
    }
    tape->averaging.complete = 0;
}

reel_status averaging_begin(Tape *tape, const Pass *pass) {
    Averaging *averaging = &tape->averaging;
    averaging_forget(averaging, false);
    averaging->owed_to = tape->share.group;
    averaging->batch = tape->share.batch;
    averaging->scaled = tape->backward_scaled;
    averaging->interleaved =
        averaging->rules_exchange ||
        (averaging->first_exchange && averaging->first_exchange - 1 <= pass->output);
    // A checkpoint has one count for all ranks, so the step counts even on those that drew nothing.
    tape->next_step = tape->step + 1;
    if (++averaging->passes != max64(averaging->periods[0], averaging->periods[1])) return REEL_OK;
    averaging->sending = group_enter(tape->share.group);
    if (!averaging->sending) return last_failure();
    trace_back(tape, pass->output);
    return plan(tape, averaging->sending);
}

static size_t buckets_complete(Tape *tape, int64_t swept) {
    Averaging *averaging = &tape->averaging;
    const Buckets *buckets = &averaging->buckets;
    for (; averaging->complete < buckets->portions.count; averaging->complete++) {
        const Node *node =
            tape_find_leaf(tape, buckets->portions.items[averaging->complete].tensor);
        if (node && node->awaited && node->last_source < swept) break;
    }
    size_t count = averaging->sent;
    while (count < buckets->list.count && buckets->list.items[count].end <= averaging->complete)
        count++;
    return count;
}

// Ranks may complete a bucket at different points. Where backward rules make sums of their own, all
// must be in one order, so buckets go only after such a rule, and only if every rank has them.
reel_status averaging_advance(Tape *tape, int64_t swept) {
    Averaging *averaging = &tape->averaging;
    ProcessGroup *group = averaging->sending;
    int64_t end = (int64_t)buckets_complete(tape, swept);
    if (averaging->interleaved && averaging->meetings == group->meetings) {
        end = 0;
    } else if (averaging->interleaved) {
        TRY(group_meet(group, MEET_FOR_BUCKETS, 0, end));
        averaging->meetings = group->meetings;
        for (int rank = 0; rank < group->ranks; rank++)
            end = min64(end, group->greetings[rank].value);
    }
    TRY(send_up_to(tape, group, (size_t)end));
    return group->collectives->advance_sums(group, false);
}

reel_status averaging_end(Tape *tape, const Pass *pass, reel_status status) {
    for (int64_t i = 0; i <= pass->output; i++) {
        Node *node = tape->nodes.items[i];
        if (!status && is_averaged(node)) status = keep_local(tape, node);
        node->awaited = false;
    }
    ProcessGroup *group = tape->averaging.sending;
    tape->averaging.sending = NULL;
    // A rank that still has a rule's sum to make must not be left waiting for this one.
    if (group && !status && tape->averaging.interleaved)
        status = group_meet(group, MEET_FOR_GRADIENTS, 0, 0);
    return group_leave(group, group && !status ? sum_the_rest(tape, group) : status);
}

// ---- Afterwards

static reel_status unpack(Tape *tape, Context *context, const Portion *portion) {
    int64_t variable;
    TRY(tape_leaf(tape, portion->tensor, &variable));
    Node *node = tape->nodes.items[variable];
    array_release(&node->local.array);
    Value mean = {.variable = NO_VARIABLE};
    TRY(array_densify(context, &portion->place, portion->tensor->array.dtype,
                      layout_of(&portion->place), &mean.array));
    node->stale |= node->spent;
    return gradient_accumulate(tape, &node->gradient, &mean);
}

static reel_status average(Tape *tape, ProcessGroup *group) {
    Averaging *averaging = &tape->averaging;
    const Buckets *buckets = &averaging->buckets;
    if (!averaging->summed) {
        TRY(plan(tape, group));
        TRY(sum_the_rest(tape, group));
    }
    for (size_t i = 0; i < buckets->list.count; i++) {
        const Bucket *bucket = &buckets->list.items[i];
        Context *context = tape_context(tape, bucket->device);
        if (!context) return last_failure();
        if (averaging->scaled) TRY(unscale_sum(tape, context, &bucket->flat));
        for (size_t k = bucket->first; k < bucket->end; k++)
            TRY(unpack(tape, context, &buckets->portions.items[k]));
    }
    return align_buffers(tape, group);
}

reel_status tape_average_gradients(Tape *tape) {
    Averaging *averaging = &tape->averaging;
    if (!averaging->owed_to || tape->in_backward) return REEL_OK;
    if (tape->failure) return error_raise(tape->failure);
    ProcessGroup *group = group_enter(averaging->owed_to);
    const reel_status status = group ? group_leave(group, average(tape, group)) : last_failure();
    averaging->periods[1] = averaging->periods[0];
    averaging->periods[0] = averaging->passes;
    averaging->passes = 0;
    averaging_forget(averaging, true);
    return status ? tape_fail(tape, "averaging the gradients") : REEL_OK;
}

void averaging_forget(Averaging *averaging, bool gradients_too) {
    buckets_free(&averaging->buckets);
    averaging->summed = false;
    if (gradients_too) averaging->owed_to = 0;
}
