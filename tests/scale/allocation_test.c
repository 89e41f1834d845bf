// Each allocation of a whole run fails in turn. That is an error, nothing leaks or changes, and the
// run goes on to the same bits as one that was never disturbed.
#include "core/random.h"
#include "core/sanitizer.h"
#include "core/state.h"
#include "scale/trainer.h"
#include "support/caps.h"
#include "support/files.h"
#include "support/modules.h"
#include "support/sweep.h"
#include "tensor/tensor.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static const Recipe recipes[] = {
    {CONVOLUTIONAL, 1}, {CONVOLUTIONAL, 3, .stepped = true}, {TRANSFORMER, 1}, {RECURRENT, 3}};

static uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = random_scramble(hash + ((const uint8_t *)data)[i] + 1);
    return hash;
}

static uint64_t hash_state(uint64_t hash, uint64_t id, ObjectKind kind) {
    void *object = object_find(id, kind);
    StateList list = {0};
    ASSERT_OK(state_list(object, &list));
    for (size_t i = 0; i < list.items.count; i++) {
        const StateItem *item = &list.items.items[i];
        if (item->tensor)
            hash = hash_bytes(hash, array_host_data(&item->tensor->array),
                              array_bytes(&item->tensor->array));
        else if (item->type != STATE_TEXT)
            hash = hash_bytes(hash, item->value, sizeof(double));
    }
    state_list_free(&list);
    object_release(object);
    return hash;
}

// Of the weights and running statistics, Adam's moments and counts, and the schedule.
static uint64_t learnt(const Trainer *trainer) {
    const uint64_t model = hash_state(0, trainer->model.id, KIND_MODULE);
    const uint64_t adam = hash_state(model, trainer->adam.id, KIND_OPTIMIZER);
    return hash_state(adam, trainer->schedule.id, KIND_SCHEDULE);
}

static uint64_t learnt_after_a_step(Trainer *trainer) {
    ASSERT_OK(reel_tape_reset(trainer->tape));
    ASSERT_OK(trainer_step(trainer));
    return learnt(trainer);
}

// Unlike Check's own assertions, this writes nothing when it passes.
#define ASSERT_SAME(got, wanted, sweep)                                                            \
    if ((got) != (wanted)) ck_abort_msg("at %lld: " #got " is not " #wanted, (long long)(sweep).n)

START_TEST(building_may_fail) {
    Trainer trainer;
    ASSERT_OK(trainer_start(&trainer, recipes[_i]));
    const uint64_t wanted = learnt_after_a_step(&trainer);
    trainer_free(&trainer);
    const size_t held = memory_held();
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        if (!sweep_failed(&sweep, trainer_start(&trainer, recipes[_i])))
            ASSERT_SAME(learnt_after_a_step(&trainer), wanted, sweep);
        trainer_free(&trainer);
        ASSERT_SAME(memory_held(), held, sweep);
    }
}
END_TEST

// A failed step spends its batch and its random numbers, so these are given back.
static void rewind_to(const Trainer *trainer, const Trainer *earlier) {
    ASSERT_OK(reel_tape_reset(trainer->tape));
    copy_state(trainer->tape.id, earlier->tape.id, KIND_TAPE);
    copy_state(trainer->loader.id, earlier->loader.id, KIND_LOADER);
}

// The first step, in which Adam makes its state.
START_TEST(a_step_may_fail) {
    Trainer fresh, trainer;
    ASSERT_OK(trainer_start(&trainer, recipes[_i]));
    const uint64_t before = learnt(&trainer), after = learnt_after_a_step(&trainer);
    ck_assert_uint_ne(before, after);
    trainer_free(&trainer);
    ASSERT_OK(trainer_start(&fresh, recipes[_i]));
    const size_t held = memory_held();
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        ASSERT_OK(trainer_start(&trainer, recipes[_i]));
        sweep_arm(&sweep);
        if (sweep_failed(&sweep, trainer_step(&trainer))) {
            ASSERT_SAME(learnt(&trainer), before, sweep);
            rewind_to(&trainer, &fresh);
            ASSERT_OK(trainer_step(&trainer));
        }
        ASSERT_SAME(learnt(&trainer), after, sweep);
        trainer_free(&trainer);
        ASSERT_SAME(memory_held(), held, sweep);
    }
    trainer_free(&fresh);
}
END_TEST

static reel_status save_or_load(const Trainer *trainer, bool load, const char *path) {
    const reel_entry entries[] = {
        reel_module_entry("model", trainer->model), reel_optimizer_entry("adam", trainer->adam),
        reel_schedule_entry("schedule", trainer->schedule),
        reel_loader_entry("loader", trainer->loader), reel_tape_entry("tape", trainer->tape)};
    return load ? reel_checkpoint_load(path, entries, REEL_COUNT(entries), NULL)
                : reel_checkpoint_save(path, entries, REEL_COUNT(entries));
}

// A new run saves over, or loads, the checkpoint of one that is a step further.
START_TEST(a_save_or_a_load_may_fail) {
    const bool load = _i;
    const Recipe recipe = {PERCEPTRON, 1};
    Trainer trainer;
    ASSERT_OK(trainer_start(&trainer, recipe));
    const uint64_t before = learnt(&trainer), first = learnt_after_a_step(&trainer);
    ASSERT_OK(save_or_load(&trainer, false, "run.h5"));
    ASSERT_OK(save_or_load(&trainer, false, "copy.h5"));
    const uint64_t second = learnt_after_a_step(&trainer);
    trainer_free(&trainer);
    const size_t held = memory_held();
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        ASSERT_OK(trainer_start(&trainer, recipe));
        sweep_arm(&sweep);
        const bool failed = sweep_failed(&sweep, save_or_load(&trainer, load, "run.h5"));
        const bool loaded = load && !failed, saved = !load && !failed;
        ASSERT_SAME(files_are_equal("run.h5", "copy.h5"), !saved, sweep);
        ASSERT_SAME(count_files("."), 2, sweep);
        ASSERT_SAME(learnt(&trainer), loaded ? first : before, sweep);
        ASSERT_SAME(learnt_after_a_step(&trainer), loaded ? second : first, sweep);
        trainer_free(&trainer);
        ASSERT_SAME(memory_held(), held, sweep);
    }
}
END_TEST

// Here it is the system that refuses: malloc, mmap and new threads, with ever more room.
START_TEST(the_system_may_refuse) {
    Trainer trainer;
    ASSERT_OK(trainer_start(&trainer, (Recipe){recipes[_i].network, 1}));
    const uint64_t wanted = learnt_after_a_step(&trainer);
    trainer_free(&trainer);
    const size_t held = memory_held();
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_AS, &usual), 0);
    rlim_t room = 0;
    for (reel_status status = REEL_ERROR_MEMORY; status; room += 8192 + room / 32) {
        malloc_trim(0);
        setrlimit(RLIMIT_AS, &(struct rlimit){address_space() + room, usual.rlim_max});
        status = trainer_start(&trainer, (Recipe){recipes[_i].network, 3});
        if (!status) status = trainer_step(&trainer);
        setrlimit(RLIMIT_AS, &usual);
        if (status || !room) ASSERT_FAILS(status, REEL_ERROR_MEMORY, "out of memory");
        if (!status) ck_assert_uint_eq(learnt(&trainer), wanted);
        trainer_free(&trainer);
        ck_assert_uint_eq(memory_held(), held);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, building_may_fail, 1, REEL_COUNT(recipes));
    tcase_add_loop_test(tests, a_step_may_fail, 0, REEL_COUNT(recipes));
    tcase_add_loop_test(tests, a_save_or_a_load_may_fail, 0, 2);
    // A sanitizer ends a process that cannot map memory.
    if (!SANITIZED) tcase_add_loop_test(tests, the_system_may_refuse, 1, REEL_COUNT(recipes));
}
