#include "fuzz.h"

#include "core/object.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>

static char scratch[] = "/dev/shm/reel-fuzz-XXXXXX"; // where flushing a file costs nothing

static int remove_inner(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type;
    return place->level ? remove(path) : 0;
}

void fuzz_empty_folder(void) {
    FUZZ_REQUIRE(nftw(scratch, remove_inner, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_folder(void) {
    fuzz_empty_folder();
    remove(scratch);
}

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    FUZZ_REQUIRE(mkdtemp(scratch) && atexit(remove_folder) == 0);
    FUZZ_REQUIRE(reel_memory_set_limit(REEL_CPU, FUZZ_MEMORY_LIMIT) == REEL_OK);
    return 0;
}

const char *fuzz_path(const char *name) {
    static char paths[64][PATH_MAX];
    static size_t asked;
    char *path = paths[asked++ % REEL_COUNT(paths)];
    snprintf(path, PATH_MAX, "%s/%s", scratch, name);
    return path;
}

const char *fuzz_file(const char *name, const void *data, size_t size) {
    const char *path = fuzz_path(name);
    FILE *file = fopen(path, "wb");
    FUZZ_REQUIRE(file && (size == 0 || fwrite(data, 1, size, file) == size) && fclose(file) == 0);
    return path;
}

void fuzz_report(const char *file, int line, const char *claim) {
    fprintf(stderr, "%s:%d: not true: %s\nThe last error was: %s\n", file, line, claim,
            reel_last_error());
    abort();
}

void fuzz_require_no_leaks(void) {
    FUZZ_REQUIRE(object_count() == 0);
    FUZZ_REQUIRE(reel_memory_in_use(REEL_CPU) == 0);
}
