#include "support/files.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static char scratch[PATH_MAX];

void scratch_enter(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/reel-test-XXXXXX", parent ? parent : P_tmpdir);
    ck_assert(mkdtemp(scratch) && chdir(scratch) == 0);
}

static int remove_one(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts, (void)type, (void)place;
    return remove(path);
}

void scratch_leave(void) {
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS), 0);
}

Bytes read_bytes(const char *path) {
    struct stat facts;
    ck_assert_msg(stat(path, &facts) == 0, "%s does not exist", path);
    const Bytes bytes = {malloc((size_t)facts.st_size + 1), (size_t)facts.st_size};
    FILE *file = fopen(path, "rb");
    ck_assert(file && fread(bytes.data, 1, bytes.size, file) == bytes.size && !fclose(file));
    return bytes;
}

static void write_in_mode(const char *path, const char *mode, const void *data, size_t size) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *folder = strndup(path, (size_t)(slash - path));
        mkdir(folder, ACCESSPERMS);
        free(folder);
    }
    remove(path); // some file systems flush a file that is overwritten, which is slow
    gzFile file = gzopen(path, mode);
    ck_assert(file && gzfwrite(data, 1, size, file) == size && gzclose(file) == Z_OK);
}

void write_bytes(const char *path, const void *data, size_t size) {
    write_in_mode(path, "wbT", data, size);
}

void write_gzip(const char *path, const void *data, size_t size) {
    write_in_mode(path, "wb", data, size);
}

bool files_are_equal(const char *a, const char *b) {
    const Bytes one = read_bytes(a), other = read_bytes(b);
    const bool equal = one.size == other.size && memcmp(one.data, other.data, one.size) == 0;
    free(one.data);
    free(other.data);
    return equal;
}

int count_files(const char *folder) {
    DIR *listing = opendir(folder);
    ck_assert_ptr_nonnull(listing);
    int count = -2; // "." and ".."
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}
