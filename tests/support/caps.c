#include "support/caps.h"

#include "core/sanitizer.h"
#include "support/files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS = 20, SPARE_BYTES = 64 * MIB };

static struct rlimit usual_space, usual_time;

rlim_t address_space(void) {
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
    return strtoul(pages, NULL, 10) * (rlim_t)getpagesize();
}

static void lower_limit(unsigned resource, rlim_t most, struct rlimit *usual) {
    ck_assert_int_eq(getrlimit(resource, usual), 0);
    if (most < usual->rlim_cur)
        ck_assert_int_eq(setrlimit(resource, &(struct rlimit){most, usual->rlim_max}), 0);
}

void caps_impose(int64_t bytes) {
    reel_memory_trim();
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, bytes));
    const rlim_t space = address_space() + (rlim_t)bytes + SPARE_BYTES;
    lower_limit(RLIMIT_AS, SANITIZED ? RLIM_INFINITY : space, &usual_space);
    lower_limit(RLIMIT_CPU, (rlim_t)(clock() / CLOCKS_PER_SEC + SECONDS), &usual_time);
}

void caps_lift(void) {
    ck_assert(setrlimit(RLIMIT_AS, &usual_space) == 0 && setrlimit(RLIMIT_CPU, &usual_time) == 0);
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 0));
}

// Gzip files may be joined, so a mebibyte is packed only once.
void write_bomb(const char *path, const void *start, size_t start_bytes, const char *text) {
    const size_t length = strlen(text), bytes = (size_t)MIB + length - (size_t)MIB % length;
    char *repeats = malloc(bytes);
    for (size_t at = 0; at < bytes; at++) repeats[at] = text[at % length];
    write_gzip(path, repeats, bytes);
    free(repeats);
    const Bytes packed = read_bytes(path);
    write_gzip(path, start, start_bytes);
    FILE *file = fopen(path, "ab");
    for (int i = 0; file && i < 4096; i++) fwrite(packed.data, 1, packed.size, file);
    ck_assert(file && !ferror(file) && fclose(file) == 0);
    free(packed.data);
}
