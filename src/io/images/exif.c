#include "io/images/codecs.h"
#include "io/stored.h"

#include <string.h>

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x0112, TYPE_LONG = 4 };

int exif_orientation(const uint8_t *exif, size_t bytes) {
    if (bytes < HEADER_BYTES) return 1;
    const bool big = memcmp(exif, "MM\0*", 4) == 0;
    if (!big && memcmp(exif, "II*", 4) != 0) return 1;
    size_t at = unsigned_at(exif + 4, 4, big);
    if (at + 2 > bytes) return 1;
    uint64_t entries = unsigned_at(exif + at, 2, big);
    for (at += 2; entries && at + ENTRY_BYTES <= bytes; entries--, at += ENTRY_BYTES) {
        if (unsigned_at(exif + at, 2, big) != ORIENTATION_TAG) continue;
        const int width = unsigned_at(exif + at + 2, 2, big) == TYPE_LONG ? 4 : 2;
        const uint64_t value = unsigned_at(exif + at + 8, width, big);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}
