#include "support/test.h"

#include "core/object.h"
#include "core/random.h"

#include <stdlib.h>
#include <string.h>

static int64_t objects_before, bytes_before;

static int64_t bytes_in_use(void) {
    const reel_device device = test_device();
    return reel_memory_in_use(REEL_CPU) + (device == REEL_CPU ? 0 : reel_memory_in_use(device));
}

void test_setup(void) {
    objects_before = object_count();
    bytes_before = bytes_in_use();
}

void test_teardown(void) {
    ck_assert_int_eq(object_count(), objects_before);
    ck_assert_int_eq(bytes_in_use(), bytes_before);
}

reel_device test_device(void) {
    const char *name = getenv("REEL_TEST_DEVICE");
    reel_device device = REEL_CPU;
    if (name) ASSERT_OK(reel_device_parse(name, &device));
    return device;
}

// Unlike Check's own assertions, this writes nothing when it passes, so loops can afford it.
void assert_status_at(const char *file, int line, reel_status status, reel_status expected,
                      const char *words) {
    if (status == expected && strstr(reel_last_error(), words)) return;
    ck_abort_msg("%s:%d: expected %s \"%s\", but got %s \"%s\"", file, line,
                 reel_status_name(expected), words, reel_status_name(status),
                 status ? reel_last_error() : "");
}

int64_t draw_between(Draws *draws, int64_t low, int64_t high) {
    return low + random_below(random_derive(draws->key, 0), draws->index++, high - low + 1);
}

double draw_normal(Draws *draws) {
    return random_normal(random_derive(draws->key, 1), draws->index++);
}
