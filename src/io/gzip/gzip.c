#include "io/gzip/gzip.h"

#include "io/file.h"

#include <zlib.h>

enum { BUFFER_BYTES = 1 << 16 };

static reel_status check_file(gzFile file) {
    int code;
    gzerror(file, &code);
    switch (code) {
    case Z_OK: return REEL_OK;
    case Z_ERRNO: return fail_system("read the file");
    case Z_MEM_ERROR: return fail(REEL_ERROR_MEMORY, "out of memory while unpacking the file");
    case Z_BUF_ERROR:
        return fail(REEL_ERROR_FORMAT, "the file is truncated: its gzip data breaks off");
    default: return fail(REEL_ERROR_FORMAT, "the file's gzip data is damaged");
    }
}

reel_status gzip_open(int descriptor, Gzip **gzip) {
    gzFile file = gzdopen(descriptor, "rb");
    if (!file) return fail(REEL_ERROR_MEMORY, "out of memory while opening the file");
    gzbuffer(file, BUFFER_BYTES);
    *gzip = (Gzip *)file;
    return REEL_OK;
}

reel_status gzip_read(Gzip *gzip, void *data, size_t bytes, size_t *got) {
    gzFile file = (gzFile)gzip;
    *got = gzfread(data, 1, bytes, file);
    TRY(check_file(file));
    if (*got == bytes) return REEL_OK;
    // Once zlib has seen the end of the file it does not look for the trailer, unless made to.
    gzclearerr(file);
    *got += gzfread((char *)data + *got, 1, bytes - *got, file);
    return check_file(file);
}

void gzip_close(Gzip *gzip) {
    gzclose((gzFile)gzip);
}
