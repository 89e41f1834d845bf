// A tape's life: its settings, who is using it, its failure, and the reset.
#include "autograd/record.h"

#include "core/state.h"
#include "core/threads.h"

#include <sched.h>

// Paths are few, unless a program makes up new names all the time.
enum { MAX_PLACES = 1 << 14 };

#define FIRST_LOSS_SCALE 65536

// Tape.thread is the address of this, plus BORROWED if it was entered by tape_try_enter().
static _Thread_local int this_thread;
enum { BORROWED = 1 };

static void destroy(Object *object) {
    Tape *tape = (Tape *)object;
    tape_drop_results(tape, 0);
    tape_clear_record(tape, false);
    tape_forget_undos(tape);
    profile_finish(tape->profile);
    tape_forget_places(tape);
    array_release(&tape->scaling.scaler);
    for (int i = 0; i < DEVICE_COUNT; i++) {
        if (tape->contexts[i]) context_close(tape->contexts[i]);
        memory_free(tape->contexts[i]);
    }
    thread_pool_free(tape->threads);
    memory_free(tape->results.items);
    memory_free(tape->nodes.items);
    memory_free(tape->deferred.items);
    memory_free(tape->undos.items);
    memory_free(tape->places.items);
    map_free(&tape->leaves);
    map_free(&tape->undo_places);
    map_free(&tape->draws);
    map_free(&tape->place_numbers);
}

static reel_status list_state(Object *object, StateList *list) {
    Tape *tape = (Tape *)object;
    TRY(state_add(list, (StateItem){.type = STATE_INT, .value = &tape->settings.seed}, "seed"));
    TRY(state_add(list, (StateItem){.type = STATE_INT, .value = &tape->next_step, .high = 0x1p62},
                  "step"));
    return list_scaling(tape, list);
}

static void start_next_step(Tape *tape) {
    tape->step = tape->next_step;
    map_clear(&tape->draws);
    tape->draws_digest = 0;
}

static void restored(Object *object) {
    Tape *tape = (Tape *)object;
    start_next_step(tape);
    tape->scaling.on_device = tape->scaling.used = false;
}

static const ObjectType tape_type = {KIND_TAPE, destroy, list_state, restored};

static reel_status settle_switch(reel_switch *setting, reel_mode mode, const char *name) {
    if (*setting == REEL_AS_MODE) *setting = mode == REEL_TRAIN ? REEL_ON : REEL_OFF;
    if (*setting == REEL_ON || *setting == REEL_OFF) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "%s is %d, not REEL_AS_MODE, REEL_ON or REEL_OFF", name,
                (int)*setting);
}

static reel_status settle(reel_tape_config *settings, reel_mode mode) {
    if (mode != REEL_TRAIN && mode != REEL_EVAL)
        return fail(REEL_ERROR_ARGUMENT, "the mode is %d, not REEL_TRAIN or REEL_EVAL", (int)mode);
    TRY(CHECK_RESERVED(settings));
    if (settings->threads < 0)
        return fail(REEL_ERROR_ARGUMENT, "the thread count is %d", settings->threads);
    if ((size_t)settings->precision > REEL_MIXED_FLOAT16)
        return fail(REEL_ERROR_ARGUMENT, "%d is not a precision", (int)settings->precision);
    if (settings->threads == 0) settings->threads = threads_available();
    if (settings->threads > MAX_THREADS) settings->threads = MAX_THREADS;
    TRY(settle_switch(&settings->record, mode, "record"));
    TRY(settle_switch(&settings->dropout, mode, "dropout"));
    TRY(settle_switch(&settings->batch_statistics, mode, "batch_statistics"));
    return settle_switch(&settings->update_statistics, mode, "update_statistics");
}

reel_tape reel_tape_new(reel_mode mode, const reel_tape_config *config) {
    reel_tape_config settings = config ? *config : (reel_tape_config){0};
    Tape *tape = settle(&settings, mode) ? NULL : object_new(&tape_type, sizeof *tape);
    if (tape) {
        tape->settings = settings;
        tape->scaling.values[0] = FIRST_LOSS_SCALE;
        tape->threads = thread_pool_new(settings.threads);
        if (tape->threads && !profile_new(&tape->profile)) return (reel_tape){object_publish(tape)};
    }
    object_release(tape);
    error_locate("%s", __func__);
    return FAILED(reel_tape);
}

reel_status reel_tape_free(reel_tape tape) {
    return object_free(tape.id, KIND_TAPE, __func__);
}

// A borrower is not the tape's user, who therefore waits for it and is not refused.
static bool take_for_this_thread(Tape *tape, bool borrow) {
    const uintptr_t self = (uintptr_t)&this_thread;
    for (;;) {
        uintptr_t thread = 0;
        if (atomic_compare_exchange_strong(&tape->thread, &thread,
                                           borrow ? self + BORROWED : self) ||
            thread == self || thread == self + BORROWED)
            return true;
        if (borrow || !(thread & BORROWED)) return false;
        sched_yield();
    }
}

// Enters the tape; or else drops the reference, and says why not.
static const char *occupy(Tape *tape, bool borrow) {
    if (!take_for_this_thread(tape, borrow)) {
        object_release(tape);
        return "the tape is in use by another thread: give each thread its own";
    }
    // A release function may be called while the record is half taken apart.
    if (tape->entries && tape->release_depth != release_depth()) {
        object_release(tape);
        return "a release function cannot use the tape whose call it has interrupted";
    }
    tape->release_depth = release_depth();
    tape->entries++;
    return NULL;
}

Tape *tape_try_enter(uint64_t id) {
    Tape *tape = object_find(id, KIND_TAPE);
    return tape && !occupy(tape, true) ? tape : NULL;
}

Tape *tape_enter(reel_tape handle) {
    Tape *tape = object_acquire(handle.id, KIND_TAPE, "the tape");
    const char *refusal = tape ? occupy(tape, false) : NULL;
    if (!refusal) return tape;
    reel_fail(REEL_ERROR_STATE, "%s", refusal);
    return NULL;
}

void tape_leave(Tape *tape) {
    if (!tape) return;
    if (tape->undos.count && tape->entries == 1 && tape->failure) tape_undo(tape);
    if (--tape->entries == 0) atomic_store(&tape->thread, 0);
    object_release(tape);
}

reel_status tape_finish(Tape *tape, const char *function, reel_status status) {
    if (status) status = tape_fail(tape, function);
    tape_leave(tape);
    return status;
}

reel_tensor tape_finish_tensor(Tape *tape, const char *function, reel_tensor result) {
    if (id_is_failed(result.id)) error_raise(result.id);
    if (!result.id || id_is_failed(result.id)) {
        tape_fail(tape, function);
        result = FAILED(reel_tensor);
    }
    tape_leave(tape);
    return result;
}

reel_tape tape_handle(const Tape *tape) {
    return (reel_tape){tape->object.id};
}

const reel_tape_config *tape_settings(const Tape *tape) {
    return &tape->settings;
}

bool tape_is_recording(const Tape *tape) {
    if (tape->in_backward) return tape->backward_records;
    return tape->settings.record == REEL_ON && !tape->pauses;
}

void tape_allow_unset(Tape *tape) {
    tape->allow_unset = true;
}

static Context *new_context(const Tape *tape, reel_device device) {
    Context *context = ALLOCATE(Context, 1);
    if (!context || context_open_for_tape(context, device)) {
        memory_free(context);
        return NULL;
    }
    context->threads = tape->threads;
    context->reuse_weights = tape->settings.record == REEL_OFF;
    context->tf32 = tape->settings.tf32;
    context->timed_engines = tape->settings.timed_engines;
    return context;
}

Context *tape_context(Tape *tape, reel_device device) {
    if (check_device(device)) return NULL;
    Stepping *stepping = tape->stepping;
    if (stepping && stepping->context && stepping->context->device != device) {
        reel_fail(REEL_ERROR_DEVICE, "a reel_step works on one device, here %s, not also %s",
                  reel_device_name(stepping->context->device), reel_device_name(device));
        return NULL;
    }
    if (!stepping && check_outside_step("work on another tape")) return NULL;
    Context **known = &tape->contexts[device_number(device)];
    if (!*known) *known = new_context(tape, device);
    if (stepping) stepping->context = *known;
    return *known;
}

reel_status tape_check_faults(Tape *tape, bool wait) {
    for (int i = 0; i < DEVICE_COUNT; i++) {
        Context *context = tape->contexts[i];
        if (context && context->backend->check_faults &&
            context->backend->check_faults(context, wait))
            return tape_fail(tape, reel_device_name(context->device));
    }
    return REEL_OK;
}

reel_status tape_check(Tape *tape) {
    if (tape->failure) return error_raise(tape->failure);
    return tape->stepping ? REEL_OK : tape_check_faults(tape, false);
}

reel_status reel_tape_status(reel_tape handle) {
    Tape *tape = tape_enter(handle);
    if (!tape) return tape_fail(NULL, __func__);
    reel_status status = tape->stepping ? REEL_OK : tape_check_faults(tape, true);
    if (tape->failure) status = error_raise(tape->failure);
    tape_leave(tape);
    return status;
}

static reel_status reset(Tape *tape, bool keep_gradients) {
    if (!tape) return last_failure();
    if (tape->entries > 1)
        return fail(REEL_ERROR_STATE, "a tape cannot be reset inside a call that is using it");
    tape_drop_results(tape, 0);
    tape_clear_record(tape, keep_gradients);
    if (tape->places.count > MAX_PLACES && !tape->profile) tape_forget_places(tape);
    profile_count_step(tape->profile);
    if (!keep_gradients) {
        tape_forget_undos(tape);
        tape->failure = 0;
        tape->scaling.used = false;
    }
    tape->pauses = 0;
    start_next_step(tape);
    for (int i = 0; i < DEVICE_COUNT; i++) {
        Context *context = tape->contexts[i];
        if (context && context->backend->end_step) context->backend->end_step(context);
    }
    return REEL_OK;
}

reel_status reel_tape_reset(reel_tape handle) {
    Tape *tape = tape_enter(handle);
    return tape_finish(tape, __func__, reset(tape, false));
}

reel_status reel_tape_reset_keeping_gradients(reel_tape handle) {
    Tape *tape = tape_enter(handle);
    return tape_finish(tape, __func__, reset(tape, true));
}

reel_status reel_tape_settings(reel_tape handle, reel_tape_config *settings) {
    Tape *tape = tape_enter(handle);
    if (!tape) return tape_fail(NULL, __func__);
    if (!settings)
        return tape_finish(tape, __func__, fail(REEL_ERROR_ARGUMENT, "settings is NULL"));
    *settings = tape->settings;
    return tape_finish(tape, __func__, REEL_OK);
}

reel_status reel_tape_pause(reel_tape handle) {
    Tape *tape = tape_enter(handle);
    if (!tape) return tape_fail(NULL, __func__);
    tape->pauses++;
    return tape_finish(tape, __func__, REEL_OK);
}

reel_status reel_tape_resume(reel_tape handle) {
    Tape *tape = tape_enter(handle);
    if (!tape) return tape_fail(NULL, __func__);
    if (!tape->pauses)
        return tape_finish(tape, __func__, fail(REEL_ERROR_STATE, "the tape is not paused"));
    tape->pauses--;
    return tape_finish(tape, __func__, REEL_OK);
}
