// For a test file whose tests each want one training tape: it is `tape`, after
// `tcase_add_checked_fixture(tests, open_tape, close_tape)`.
#ifndef SUPPORT_SHARED_TAPE_H
#define SUPPORT_SHARED_TAPE_H

#include "support/values.h"

static reel_tape tape;

static inline void open_tape(void) {
    tape = reel_tape_new(REEL_TRAIN, NULL);
}

static inline void close_tape(void) {
    ASSERT_OK(reel_tape_free(tape));
}

static inline reel_tensor ones(reel_shape shape) {
    return reel_full(tape, shape, 1, REEL_FLOAT32, test_device());
}

static inline reel_tensor watched(reel_tensor tensor) {
    ASSERT_OK(reel_watch(tape, tensor));
    return tensor;
}

static inline reel_tensor total(reel_tensor tensor) {
    return reel_sum(tape, tensor, REEL_ALL_AXES, false);
}

// A call that returns a handle fails with that status and those words.
#define ASSERT_REFUSED(call, status, words) ASSERT_FAILS(reel_check(call), status, words)

#endif
