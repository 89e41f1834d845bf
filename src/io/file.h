// Reading and replacing files. Messages do not name the file: callers say where with
// error_locate().
#ifndef IO_FILE_H
#define IO_FILE_H

#include "core/error.h"

// Raises "cannot <action>: <errno's text>". A name that leads nowhere is REEL_ERROR_NOT_FOUND.
reel_status fail_system(const char *action);

// Fails for a path that is NULL or empty.
reel_status check_path(const char *path);

// Says that the latest failure happened in `function`, at `path`, which may be NULL.
reel_status error_locate_file(const char *function, const char *path);

// Passes on a status. Of a failure, it puts the path before the message, for a call that takes
// several files.
static inline reel_status blame_file(const char *path, reel_status status) {
    if (status && path && *path) reel_fail(status, "%s: %s", path, reel_last_error());
    return status;
}

// Opens a regular file for reading, and refuses anything else without waiting on it.
reel_status file_open(const char *path, int *descriptor, size_t *bytes);

// Reads exactly `bytes` bytes.
reel_status file_read(int descriptor, void *data, size_t bytes);

// The same from an offset, leaving the position alone, so that threads may share a descriptor.
reel_status file_read_at(int descriptor, size_t offset, void *data, size_t bytes);

// Puts a file with these contents in place of `path`, or of the file that it links to: durably, and
// whole or not at all.
reel_status file_replace(const char *path, const void *data, size_t bytes);

// Raises "this is not <wanted>", and says what the file is instead if its first bytes tell.
enum { SIGNATURE_BYTES = 32 };
reel_status fail_file_kind(const char *wanted, const void *start, size_t bytes);

// What a file that starts so looks like, such as "a zip archive"; or NULL.
const char *file_kind(const void *start, size_t bytes);

#endif
