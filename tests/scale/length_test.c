// Long records and long runs.
#include "core/budget.h"
#include "core/object.h"
#include "core/sanitizer.h"
#include "scale/trainer.h"
#include "support/shared_tape.h"

#include <malloc.h>

// A sanitizer takes ten times as long over each.
enum { OPERATIONS = SANITIZED ? 100000 : 1000000, STEPS = OPERATIONS / 10 };

START_TEST(a_million_operations_run_backward_and_reset) {
    const int64_t objects = object_count(), bytes = reel_memory_in_use(REEL_CPU);
    const reel_tensor x = watched(reel_full(tape, REEL_SCALAR, 3, REEL_FLOAT32, REEL_CPU));
    reel_tensor y = x;
    for (int i = 0; i < OPERATIONS; i++) y = reel_add(tape, y, x);
    ASSERT_OK(reel_backward(tape, y));
    ck_assert(value_of(y) == 3 * (OPERATIONS + 1));
    ck_assert(value_of(reel_gradient(tape, x)) == OPERATIONS + 1);
    ASSERT_OK(reel_tape_reset(tape));
    ck_assert(object_count() == objects && reel_memory_in_use(REEL_CPU) == bytes);

    const reel_tensor next = watched(reel_full(tape, REEL_SCALAR, 3, REEL_FLOAT32, REEL_CPU));
    ASSERT_OK(reel_backward(tape, reel_square(tape, next)));
    ck_assert(value_of(reel_gradient(tape, next)) == 6);
}
END_TEST

START_TEST(a_long_chain_trains) {
    enum { LAYERS = 3000 };
    static reel_module layers[LAYERS];
    for (int i = 0; i < LAYERS; i++) layers[i] = reel_scale_new(REEL_SHAPE(1), NULL);
    const reel_module chain = reel_chain_new(layers, LAYERS);
    ASSERT_OK(reel_module_init(chain, 1));
    const reel_tensor x = reel_full(tape, REEL_SHAPE(1), 3, REEL_FLOAT32, REEL_CPU);
    ASSERT_OK(reel_backward(tape, reel_forward(tape, chain, x)));
    ck_assert(value_of(reel_gradient(tape, reel_module_tensor(chain, "0.weight"))) == 3);
    reel_module_free(chain);
}
END_TEST

typedef struct {
    int64_t objects, elements;
    size_t library; // with the table of handles, and the small blocks that wait
    size_t heap;
} Usage;

static Usage usage_after(Trainer *trainer, int steps) {
    for (int i = 0; i < steps; i++) {
        ASSERT_OK(trainer_step(trainer));
        ASSERT_OK(reel_tape_reset(trainer->tape));
    }
    const struct mallinfo2 heap = mallinfo2();
    return (Usage){object_count(), reel_memory_in_use(REEL_CPU), budget_used(0),
                   heap.uordblks + heap.hblkhd};
}

START_TEST(memory_is_flat_over_100000_steps) {
    Trainer trainer;
    ASSERT_OK(trainer_start(&trainer, (Recipe){PERCEPTRON, 1}));
    const Usage early = usage_after(&trainer, 10), late = usage_after(&trainer, STEPS);
    ck_assert_int_eq(late.objects, early.objects);
    ck_assert_int_eq(late.elements, early.elements);
    ck_assert_uint_eq(late.library, early.library);
    ck_assert_uint_eq(late.heap, early.heap);
    trainer_free(&trainer);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_million_operations_run_backward_and_reset);
    tcase_add_test(tests, a_long_chain_trains);
    tcase_add_test(tests, memory_is_flat_over_100000_steps);
}
