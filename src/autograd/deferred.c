// The changes that a forward pass makes to a model, which are BatchNorm's running statistics. They
// wait until the outermost scope has succeeded, and are taken back if the step fails after that.
#include "autograd/record.h"

#include "tensor/transfer.h"

static uint64_t version_of(const Array *array) {
    return atomic_load(&array->storage->version);
}

static Undo *find_undo(const Tape *tape, const Array *target) {
    const int64_t *place = map_find(&tape->undo_places, array_buffer(target).address);
    return place ? &tape->undos.items[*place] : NULL;
}

static void release_undo(Undo *undo) {
    array_release(&undo->target);
    array_release(&undo->before);
}

// One copy serves for the whole step, unless something else writes to the target meanwhile.
static reel_status prepare_undo(Tape *tape, const Array *target) {
    Undo *undo = find_undo(tape, target);
    if (undo && undo->version == version_of(target)) return REEL_OK;
    TRY(VECTOR_RESERVE(tape->undos, 1));
    Array before = {0};
    if (array_clone(tape_context(tape, array_device(target)), target, target->dtype,
                    layout_row_major(), &before) ||
        (!undo &&
         map_put(&tape->undo_places, array_buffer(target).address, (int64_t)tape->undos.count))) {
        array_release(&before);
        return last_failure();
    }
    if (!undo) VECTOR_PUSH(tape->undos, (Undo){0});
    tape->undoes_views |= target->offset != 0;
    undo = find_undo(tape, target);
    release_undo(undo);
    *undo = (Undo){.target = array_retain(target), .before = before, .version = version_of(target)};
    return REEL_OK;
}

reel_status tape_defer(Tape *tape, const Deferred *deferred) {
    if (tape->rerunning) return REEL_OK; // it was done the first time
    TRY(VECTOR_RESERVE(tape->deferred, 1));
    // A tape that does not record has no later part of a step to fail, and nor has a graph.
    const bool may_undo = tape->settings.record == REEL_ON && !tape_is_capturing(tape);
    for (size_t i = 0; may_undo && i < DEFERRED_TARGETS && deferred->targets[i].storage; i++)
        TRY(prepare_undo(tape, &deferred->targets[i]));
    for (size_t i = 0; i < DEFERRED_SOURCES; i++) array_retain(&deferred->sources[i]);
    for (size_t i = 0; i < DEFERRED_TARGETS; i++) array_retain(&deferred->targets[i]);
    VECTOR_PUSH(tape->deferred, *deferred);
    return REEL_OK;
}

// The tape's own change spoils no copy, not even of another view of the same storage.
static void mark_changed(Tape *tape, const Array *target) {
    const uint64_t old = version_of(target);
    array_changed(target);
    if (tape_is_capturing(tape)) return;
    for (size_t i = 0; tape->undoes_views && i < tape->undos.count; i++) {
        Undo *undo = &tape->undos.items[i];
        if (undo->version == old) undo->version = version_of(target);
    }
    Undo *own = find_undo(tape, target);
    if (own) {
        own->due = true;
        own->version = version_of(target);
    }
}

static reel_status apply_deferred(Tape *tape, const Deferred *deferred) {
    const Array *targets = deferred->targets;
    Context *context = tape_context(tape, array_device(targets));
    for (size_t i = 0; i < DEFERRED_TARGETS && targets[i].storage; i++)
        mark_changed(tape, &targets[i]);
    return deferred->apply(context, deferred);
}

reel_status tape_finish_deferred(Tape *tape, size_t first, bool apply) {
    reel_status status = REEL_OK;
    for (size_t i = first; i < tape->deferred.count; i++) {
        Deferred *deferred = &tape->deferred.items[i];
        if (apply && !status) status = apply_deferred(tape, deferred);
        for (size_t k = 0; k < DEFERRED_SOURCES; k++) array_release(&deferred->sources[k]);
        for (size_t k = 0; k < DEFERRED_TARGETS; k++) array_release(&deferred->targets[k]);
    }
    tape->deferred.count = first;
    return status;
}

void tape_forget_undos(Tape *tape) {
    while (tape->undos.count) release_undo(&tape->undos.items[--tape->undos.count]);
    map_clear(&tape->undo_places);
    tape->undoes_views = false;
}

void tape_note_update(Tape *tape, reel_status status) {
    if (!status)
        tape_forget_undos(tape);
    else if (tape->undos.count) // a second attempt would update the weights without them
        tape_fail(tape, NULL);
}

// What was written since, by a load say, stands. The versions move last, since targets may be views
// of one storage. A copy fails only if the device has, which the tape has reported or will.
void tape_undo(Tape *tape) {
    Undo *const end = tape->undos.items + tape->undos.count;
    for (Undo *undo = tape->undos.items; undo < end; undo++) {
        undo->due = undo->due && undo->version == version_of(&undo->target) &&
                    !array_copy(tape->contexts[device_number(array_device(&undo->target))],
                                &undo->target, &undo->before);
    }
    for (const Undo *undo = tape->undos.items; undo < end; undo++) {
        if (undo->due) array_changed(&undo->target);
    }
    tape_forget_undos(tape);
}
