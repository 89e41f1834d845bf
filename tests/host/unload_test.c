// A host that opens libreel.so, uses it and closes it.
#include "core/beside.h"
#include "support/test.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

// The library's own function, and not this program's of the same name.
#define LOADED(library, function) (__extension__(__typeof__(&(function))) dlsym(library, #function))

static void *open_library(void) {
    char path[PATH_MAX];
    void *library = dlopen(path_beside_library("../lib/libreel.so", path), RTLD_NOW | RTLD_LOCAL);
    ck_assert_msg(library, "%s", dlerror());
    return library;
}

// A long message is freed when its thread ends, which is after the dlclose.
static void *fail_and_close(void *unused) {
    void *library = open_library();
    LOADED(library, reel_fail)(REEL_ERROR_USER, "%5000s", "long");
    ck_assert_uint_eq(strlen(LOADED(library, reel_last_error)()), 5000);
    ck_assert_int_eq(dlclose(library), 0);
    return unused;
}

START_TEST(a_thread_may_end_after_the_library_is_closed) {
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_and_close, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}
END_TEST

START_TEST(a_tape_and_its_threads_outlast_the_closing) {
    void *library = open_library();
    const reel_tape tape =
        LOADED(library, reel_tape_new)(REEL_EVAL, &(reel_tape_config){.threads = 3});
    for (int time = 0; time < 3; time++) {
        const reel_tensor x = LOADED(library, reel_random_normal)(tape, "x", REEL_SHAPE(1 << 18),
                                                                  REEL_FLOAT32, REEL_CPU);
        ck_assert_int_eq(LOADED(library, reel_tensor_count)(x), 1 << 18);
        ck_assert_int_eq(dlclose(library), 0);
        library = open_library();
    }
    ck_assert_int_eq(LOADED(library, reel_tape_free)(tape), REEL_OK);
    ck_assert_int_eq(dlclose(library), 0);
}
END_TEST

TESTS {
    tcase_add_test(tests, a_thread_may_end_after_the_library_is_closed);
    tcase_add_test(tests, a_tape_and_its_threads_outlast_the_closing);
}
