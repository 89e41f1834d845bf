#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

reel_status fail_system(const char *action) {
    const int code = errno;
    const reel_status status = code == ENOENT || code == ENOTDIR ? REEL_ERROR_NOT_FOUND
                               : code == ENOMEM                  ? REEL_ERROR_MEMORY
                                                                 : REEL_ERROR_IO;
    return fail(status, "cannot %s: %s", action, strerror(code));
}

reel_status check_path(const char *path) {
    if (path && *path) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the path is %s", path ? "empty" : "NULL");
}

reel_status error_locate_file(const char *function, const char *path) {
    return path && *path ? error_locate("%s: %s", function, path) : error_locate("%s", function);
}

reel_status file_open(const char *path, int *descriptor, size_t *bytes) {
    TRY(check_path(path));
    const int opened = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (opened < 0) return fail_system("open the file");
    struct stat facts;
    if (fstat(opened, &facts)) {
        fail_system("examine the file");
    } else if (!S_ISREG(facts.st_mode)) {
        reel_fail(REEL_ERROR_IO, "this is %s, not a regular file",
                  S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device");
    } else {
        *descriptor = opened;
        *bytes = (size_t)facts.st_size;
        return REEL_OK;
    }
    close(opened);
    return last_failure();
}

reel_status file_read(int descriptor, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = read(descriptor, (char *)data + done, bytes - done);
        if (got == 0) return fail(REEL_ERROR_IO, "the file shrank while it was being read");
        if (got < 0 && errno != EINTR) return fail_system("read the file");
        if (got > 0) done += (size_t)got;
    }
    return REEL_OK;
}

reel_status fail_file_kind(const char *wanted, const void *start, size_t bytes) {
    static const char *const signatures[][2] = {
        {"\x1f\x8b", "gzip data, which needs unpacking"},
        {"PK\x03\x04", "a zip archive"},
        {"\3757zXZ", "xz data, which needs unpacking"},
        {"BZh", "bzip2 data, which needs unpacking"},
        {"\x89HDF", "an HDF5 file"},
        {"\x93NUMPY", "a NumPy file"},
        {"<", "a web page, as a failed download leaves"},
        {"\n<", "a web page, as a failed download leaves"},
        {"version https://git-lfs", "a Git LFS pointer, whose data has not been fetched"},
    };
    if (!bytes) return fail(REEL_ERROR_FORMAT, "this is not %s: it is empty", wanted);
    for (size_t i = 0; i < REEL_COUNT(signatures); i++) {
        const size_t length = strlen(signatures[i][0]);
        if (length <= bytes && memcmp(start, signatures[i][0], length) == 0)
            return fail(REEL_ERROR_FORMAT, "this is not %s: it looks like %s", wanted,
                        signatures[i][1]);
    }
    return fail(REEL_ERROR_FORMAT, "this is not %s, or its start is damaged", wanted);
}
