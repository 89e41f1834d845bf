#include "io/gzip/gzip.h"

static reel_status refuse(void) {
    return fail_missing_part("REEL_GZIP", "reading a gzip file");
}

reel_status gzip_open(int descriptor, Gzip **gzip) {
    (void)descriptor, (void)gzip;
    return refuse();
}

reel_status gzip_read(Gzip *gzip, void *data, size_t bytes, size_t *got) {
    (void)gzip, (void)data, (void)bytes, (void)got;
    return refuse();
}

void gzip_close(Gzip *gzip) {
    (void)gzip;
}
