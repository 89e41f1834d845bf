// A moving average is a clone of its model, which the update kernel moves towards the model.
#include "autograd/record.h"
#include "optim/optimizer.h"
#include "tensor/transfer.h"

#include <reel/average.h>
#include <string.h>

// The weight of the next value against all those before it, while an average warms up.
enum { PLAIN_MEAN = 1, WARMUP = 9 };

// One tensor of the model, and of the clone.
typedef struct {
    const char *name;
    Tensor *source, *target;
    Tensor *steps;
    Array values; // only during an update: the source's, laid out as the target
    bool pending; // and whether they are still to be averaged in
} Follower;

typedef struct {
    Object object;
    Object *model, *clone; // the second is claimed
    double decay;
    int64_t warmup, copy_buffers;

    uint64_t structure;         // state_structure() when the fields below were made
    StateList sources, targets; // which the followers' tensors and names are lent from
    Follower *followers;
    UpdateItem *items; // room for as many
    size_t count;
} Average;

static void drop_followers(Average *average) {
    for (size_t i = 0; i < average->count; i++) object_release(average->followers[i].steps);
    memory_free(average->followers);
    memory_free(average->items);
    state_list_free(&average->sources);
    state_list_free(&average->targets);
}

static void destroy(Object *object) {
    Average *average = (Average *)object;
    drop_followers(average);
    object_unclaim(average->clone);
    object_release(average->model);
}

static reel_status check_same_tensors(const StateList *sources, const StateList *targets) {
    const StateItem *source = sources->items.items, *target = targets->items.items;
    size_t same = 0;
    while (same < sources->items.count && same < targets->items.count &&
           strcmp(source[same].name, target[same].name) == 0 &&
           source[same].repeat == target[same].repeat)
        same++;
    if (same == sources->items.count && same == targets->items.count) return REEL_OK;
    return fail(REEL_ERROR_STATE,
                "the model has been rearranged at %s, but its average has not: make a new one",
                same < sources->items.count ? source[same].name : target[same].name);
}

// Fills in the lists and followers of `next`, taking the counts of steps from `average`.
static reel_status match_up(const Average *average, Average *next) {
    TRY(state_list(average->model, &next->sources));
    TRY(state_list(average->clone, &next->targets));
    TRY(check_same_tensors(&next->sources, &next->targets));
    next->followers = ALLOCATE(Follower, next->targets.items.count);
    next->items = ALLOCATE(UpdateItem, next->targets.items.count);
    if (!next->followers || !next->items) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < next->targets.items.count; i++) {
        const StateItem *target = &next->targets.items.items[i];
        if (target->repeat) continue;
        Follower *follower = &next->followers[next->count++];
        *follower = (Follower){target->name, next->sources.items.items[i].tensor, target->tensor};
        for (size_t k = 0; k < average->count; k++) {
            const Follower *old = &average->followers[k];
            if (old->target == follower->target && old->steps)
                follower->steps = object_retain(old->steps);
        }
    }
    return REEL_OK;
}

static reel_status follow(Average *average) {
    Average next = {.structure = state_structure()};
    if (average->structure == next.structure) return REEL_OK;
    const reel_status status = match_up(average, &next);
    drop_followers(status ? &next : average);
    TRY(status);
    average->structure = next.structure;
    average->sources = next.sources;
    average->targets = next.targets;
    average->followers = next.followers;
    average->items = next.items;
    average->count = next.count;
    return REEL_OK;
}

static reel_status prepare_steps(Follower *follower, Context *context) {
    static const Array scalar;
    return prepare_state(&follower->steps, context, &scalar, REEL_INT64);
}

// ---- Named state

static reel_status list_follower(Follower *follower, StateList *list) {
    Context context;
    TRY(context_open(&context, array_device(&follower->target->array)));
    const reel_status status = prepare_steps(follower, &context);
    context_close(&context);
    TRY(status);
    TRY(state_add(list, (StateItem){.tensor = follower->target}, "values/%s", follower->name));
    return state_add(list, (StateItem){.tensor = follower->steps}, "steps/%s", follower->name);
}

static reel_status list_state(Object *object, StateList *list) {
    Average *average = (Average *)object;
    const StateItem decay = {.type = STATE_REAL, .value = &average->decay, .high = 1};
    const StateItem warmup = {.type = STATE_INT, .value = &average->warmup, .high = 1};
    const StateItem copy = {.type = STATE_INT, .value = &average->copy_buffers, .high = 1};
    TRY(follow(average));
    TRY(state_add(list, decay, "decay"));
    TRY(state_add(list, warmup, "warmup"));
    TRY(state_add(list, copy, "copy_buffers"));
    for (size_t i = 0; i < average->count; i++) TRY(list_follower(&average->followers[i], list));
    return REEL_OK;
}

static void restored(Object *object) {
    state_restored(((Average *)object)->clone);
}

// ---- Making one

static reel_status set_up(Average *average, reel_module model, double decay,
                          const reel_average_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_setting("the decay", decay, 0, 1));
    average->decay = decay;
    average->warmup = config->warmup;
    average->copy_buffers = config->copy_buffers;
    average->model = object_acquire(model.id, KIND_MODULE, "the model");
    if (!average->model) return last_failure();
    average->clone = object_acquire(reel_module_clone(model).id, KIND_MODULE, "the clone");
    if (!average->clone) return last_failure();
    object_take_over(average->clone);
    object_release(average->clone);
    return follow(average);
}

reel_average reel_average_new(reel_module model, double decay, const reel_average_config *config) {
    static const ObjectType type = {.kind = KIND_AVERAGE,
                                    .destroy = destroy,
                                    .list_state = list_state,
                                    .state_restored = restored};
    static const reel_average_config defaults;
    Average *average = object_new(&type, sizeof *average);
    if (average && !set_up(average, model, decay, config ? config : &defaults))
        return (reel_average){object_publish(average)};
    error_locate("%s", __func__);
    object_release(average);
    return FAILED(reel_average);
}

reel_status reel_average_free(reel_average average) {
    return object_free(average.id, KIND_AVERAGE, __func__);
}

reel_module reel_average_module(reel_average handle) {
    Average *average = object_acquire(handle.id, KIND_AVERAGE, "the average");
    if (!average) error_locate("%s", __func__);
    const reel_module module = {average ? average->clone->id : error_id()};
    object_release(average);
    return module;
}

// ---- Updating: everything that can fail, and then the changes

static reel_status prepare_follower(Follower *follower, Tape *tape) {
    const Array *source = &follower->source->array, *target = &follower->target->array;
    TRY(check_initialised(source, follower->name));
    if (check_like(source, follower->name, target, "its average"))
        return reel_fail(last_failure(), "%s: change reel_average_module() as the model was",
                         reel_last_error());
    if (dtype_is_half(source->dtype) && follower->source->role == REEL_PARAMETER)
        return fail(REEL_ERROR_DTYPE,
                    "%s is %s, in which small updates are lost: keep the weights in float32",
                    follower->name, reel_dtype_name(source->dtype));
    Context *context = tape_context(tape, array_device(target));
    if (!context) return last_failure();
    // A replay would zero a count that was made while recording, again and again.
    if (tape_is_capturing(tape) &&
        (!follower->steps || array_device(&follower->steps->array) != context->device))
        return fail(REEL_ERROR_STATE,
                    "%s is being averaged for the first time, but a reel_step's function must do "
                    "the same work at every call",
                    follower->name);
    TRY(tape_depend_on(tape, follower->source));
    TRY(tape_depend_on(tape, follower->target));
    TRY(prepare_steps(follower, context));
    return array_densify(context, source, target->dtype, layout_of(target), &follower->values);
}

static bool is_averaged(const Average *average, const Follower *follower) {
    const Array *target = &follower->target->array;
    return dtype_is_float(target->dtype) && !dtype_is_half(target->dtype) && array_count(target) &&
           !(average->copy_buffers && follower->target->role == REEL_BUFFER);
}

// Also gives a value to an average that has none, since an overflow may skip its first update.
static reel_status copy_if_needed(const Average *average, Tape *tape, Follower *follower) {
    const Array *target = &follower->target->array;
    follower->pending = is_averaged(average, follower);
    if (!follower->pending || atomic_load(&target->storage->unset))
        TRY(array_copy(tape_context(tape, array_device(target)), target, &follower->values));
    array_changed(target);
    return REEL_OK;
}

// Updates the followers from `first` on that have its device and dtype.
static reel_status update_alike(Average *average, Tape *tape, Follower *first) {
    const reel_device device = array_device(&first->values);
    const reel_dtype dtype = first->values.dtype;
    size_t count = 0;
    for (Follower *other = first; other < average->followers + average->count; other++) {
        const Array *values = &other->values;
        if (!other->pending || values->dtype != dtype || array_device(values) != device) continue;
        average->items[count++] =
            (UpdateItem){array_count(values), array_buffer(&other->target->array),
                         array_buffer(values), .steps = array_buffer(&other->steps->array)};
        other->pending = false;
    }
    const int start = average->warmup ? WARMUP : average->decay == 1 ? PLAIN_MEAN : 0;
    const UpdateRule rule = {UPDATE_AVERAGE, .beta2 = average->decay, .start = start};
    Context *context = tape_context(tape, device);
    return context->backend->update(context, dtype, rule, (Buffer){0}, average->items, count,
                                    tape_skip_flag(tape, device));
}

// A graph needs the counts of steps, so it must go when the average does.
static reel_status nothing_before_replay(Object *object, Context *context) {
    (void)object, (void)context;
    return REEL_OK;
}

static reel_status update(Average *average, Tape *tape) {
    TRY(tape_check(tape));
    TRY(follow(average));
    if (tape_is_capturing(tape)) TRY(tape_before_replay(tape, average, nothing_before_replay));
    Follower *followers = average->followers;
    reel_status status = REEL_OK;
    for (size_t i = 0; i < average->count && !status; i++)
        status = prepare_follower(&followers[i], tape);
    for (size_t i = 0; i < average->count && !status; i++)
        status = copy_if_needed(average, tape, &followers[i]);
    for (size_t i = 0; i < average->count; i++) {
        if (!status && followers[i].pending) status = update_alike(average, tape, &followers[i]);
        array_release(&followers[i].values);
    }
    return status;
}

reel_status reel_average_update(reel_average handle, reel_tape tape) {
    Average *average = object_lock(handle.id, KIND_AVERAGE, "the average");
    Tape *entered = average ? tape_enter(tape) : NULL;
    const reel_status status = entered ? update(average, entered) : last_failure();
    if (status) error_locate("%s", __func__);
    tape_leave(entered);
    object_unlock(average);
    return status;
}
