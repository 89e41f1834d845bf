#include "io/stream.h"

#include "core/checked.h"
#include "io/file.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

reel_status stream_open(const char *path, Stream *stream) {
    *stream = (Stream){0};
    TRY(file_open(path, &stream->descriptor, &stream->file_bytes));
    stream->open = true;
    char start[2] = "";
    reel_status status = REEL_OK;
    if (stream->file_bytes >= sizeof start)
        status = file_read_at(stream->descriptor, 0, start, sizeof start);
    if (!status && memcmp(start, "\x1f\x8b", sizeof start) == 0)
        status = gzip_open(stream->descriptor, &stream->gzip);
    if (status) stream_close(stream);
    return status;
}

void stream_close(Stream *stream) {
    if (stream->gzip)
        gzip_close(stream->gzip);
    else if (stream->open)
        close(stream->descriptor);
    *stream = (Stream){0};
}

reel_status stream_read(Stream *stream, void *data, size_t bytes, size_t *got) {
    const size_t position = stream->position;
    if (stream->gzip) {
        TRY(gzip_read(stream->gzip, data, bytes, got));
    } else {
        *got = (size_t)min64((int64_t)bytes, (int64_t)(stream->file_bytes - position));
        TRY(file_read_at(stream->descriptor, position, data, *got));
    }
    stream->position += *got;
    return REEL_OK;
}

reel_status stream_read_header(Stream *stream, void *data, size_t bytes) {
    size_t got;
    TRY(stream_read(stream, data, bytes, &got));
    if (got == bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "the file is truncated: it ends within its header");
}

reel_status fail_stream_kind(Stream *stream, const char *wanted, const void *start, size_t bytes) {
    char signature[SIGNATURE_BYTES], name[80];
    size_t more;
    bytes = (size_t)min64((int64_t)bytes, sizeof signature);
    memcpy(signature, start, bytes);
    TRY(stream_read(stream, signature + bytes, sizeof signature - bytes, &more));
    snprintf(name, sizeof name, "%s%s", wanted, stream->gzip ? " once unpacked" : "");
    return fail_file_kind(name, signature, bytes + more);
}
