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

// A negative offset is the descriptor's position.
static reel_status read_exactly(int descriptor, off_t offset, char *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            offset < 0 ? read(descriptor, data + done, bytes - done)
                       : pread(descriptor, data + done, bytes - done, offset + (off_t)done);
        if (got == 0) return fail(REEL_ERROR_IO, "the file shrank while it was being read");
        if (got < 0 && errno != EINTR) return fail_system("read the file");
        if (got > 0) done += (size_t)got;
    }
    return REEL_OK;
}

reel_status file_read(int descriptor, void *data, size_t bytes) {
    return read_exactly(descriptor, -1, data, bytes);
}

reel_status file_read_at(int descriptor, size_t offset, void *data, size_t bytes) {
    return read_exactly(descriptor, (off_t)offset, data, bytes);
}

#define AT(offset, text) offset, text, sizeof(text) - 1

static const struct {
    size_t offset;
    const char *text;
    size_t length;
    const char *kind;
} signatures[] = {
    {AT(0, "\x1f\x8b"), "gzip data, which needs unpacking"},
    {AT(0, "PK\x03\x04"), "a zip archive"},
    {AT(0, "\3757zXZ"), "xz data, which needs unpacking"},
    {AT(0, "BZh"), "bzip2 data, which needs unpacking"},
    {AT(0, "\x89HDF"), "an HDF5 file"},
    {AT(0, "\x93NUMPY"), "a NumPy file"},
    {AT(0, "\x80\x02"), "a Python pickle"},
    {AT(0, "\x80\x03"), "a Python pickle"},
    {AT(0, "\x80\x04"), "a Python pickle"},
    {AT(0, "\x80\x05"), "a Python pickle"},
    {AT(0, "\xff\xd8\xff"), "a JPEG picture"},
    {AT(0, "\x89PNG"), "a PNG picture"},
    {AT(0, "GIF8"), "a GIF picture"},
    {AT(0, "II*\0"), "a TIFF picture"},
    {AT(0, "MM\0*"), "a TIFF picture"},
    {AT(8, "WEBPVP8"), "a WebP picture"},
    {AT(4, "ftyphei"), "a HEIC picture"},
    {AT(4, "ftypmif1"), "a HEIC picture"},
    {AT(4, "ftypavi"), "an AVIF picture"},
    {AT(0, "\xd0\xcf\x11\xe0"), "an Excel or Word file"},
    {AT(0, "\xff\xfe"), "UTF-16 text, which needs saving as UTF-8"},
    {AT(0, "\xfe\xff"), "UTF-16 text, which needs saving as UTF-8"},
    {AT(0, "<"), "a web page, as a failed download leaves"},
    {AT(0, "\n<"), "a web page, as a failed download leaves"},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer, whose data has not been fetched"},
};

const char *file_kind(const void *start, size_t bytes) {
    const char *text = start;
    for (size_t i = 0; i < REEL_COUNT(signatures); i++) {
        if (signatures[i].offset + signatures[i].length <= bytes &&
            memcmp(text + signatures[i].offset, signatures[i].text, signatures[i].length) == 0)
            return signatures[i].kind;
    }
    // Text may start with the same two letters.
    return bytes > 6 && memcmp(text, "BM", 2) == 0 && !text[6] ? "a BMP picture" : NULL;
}

reel_status fail_file_kind(const char *wanted, const void *start, size_t bytes) {
    if (!bytes) return fail(REEL_ERROR_FORMAT, "this is not %s: it is empty", wanted);
    const char *kind = file_kind(start, bytes);
    if (kind) return fail(REEL_ERROR_FORMAT, "this is not %s: it looks like %s", wanted, kind);
    return fail(REEL_ERROR_FORMAT, "this is not %s, or its start is damaged", wanted);
}
