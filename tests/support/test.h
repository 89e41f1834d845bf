// What every test file uses. A file ends by listing its tests:
//
//     TESTS {
//         tcase_add_test(tests, a_thing_works);
//     }
//
// A test that leaves any object or tensor memory alive fails.
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

// Check has a macro of the same name as the library's.
#pragma push_macro("fail")
#undef fail
#include <check.h>
#undef fail
#pragma pop_macro("fail")

#include <reel/reel.h>

#define TESTS                                                                                      \
    void SUITE_FUNCTION(TCase *tests);                                                             \
    void SUITE_FUNCTION(TCase *tests)

void test_setup(void);
void test_teardown(void);

// The device that tests of operations, layers and optimisers run on: REEL_TEST_DEVICE, or the CPU.
reel_device test_device(void);

#define ASSERT_OK(status) assert_status_at(__FILE__, __LINE__, status, REEL_OK, "")

// The call fails with that status, and its message contains `words`. For a call that returns a
// handle: ASSERT_FAILS(reel_check(call), ...).
#define ASSERT_FAILS(status, expected, words)                                                      \
    assert_status_at(__FILE__, __LINE__, status, expected, words)

void assert_status_at(const char *file, int line, reel_status status, reel_status expected,
                      const char *words);

// Seeded numbers for property tests: `Draws draws = {.key = seed};`.
typedef struct {
    uint64_t key, index;
} Draws;

int64_t draw_between(Draws *draws, int64_t low, int64_t high); // both ends included
double draw_normal(Draws *draws);

#endif
