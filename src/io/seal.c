#include "io/seal.h"

#include "core/memory.h"
#include "io/file.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC "Reel checkpoint\n"
#define HDF5_MAGIC "\x89HDF\r\n\x1a\n"

// Numbers are little-endian. Every format version keeps these fields.
typedef struct {
    char magic[sizeof MAGIC - 1];
    uint64_t hash; // of every byte after it, to the end of the file
    uint64_t length;
    uint64_t version;
    uint8_t zeros[472];
} Seal;
REEL_FIXED_SIZE(Seal, SEAL_BYTES);

static uint64_t hash_of(const void *file, size_t bytes) {
    const size_t start = offsetof(Seal, length);
    return XXH3_64bits((const char *)file + start, bytes - start);
}

void seal_write(void *file, size_t bytes, uint64_t version) {
    Seal *seal = file;
    *seal = (Seal){.length = htole64(bytes), .version = htole64(version)};
    memcpy(seal->magic, MAGIC, sizeof seal->magic);
    seal->hash = htole64(hash_of(file, bytes));
}

// What the first bytes alone tell, so that a huge file of another kind is never read.
static reel_status check_start(const Seal *seal, size_t bytes) {
    if (memcmp(seal->magic, HDF5_MAGIC, strlen(HDF5_MAGIC)) == 0)
        return fail(REEL_ERROR_FORMAT,
                    "this HDF5 file has no seal: reel_checkpoint_save did not write it");
    const size_t compared = bytes < sizeof seal->magic ? bytes : sizeof seal->magic;
    if (!bytes || memcmp(seal->magic, MAGIC, compared) != 0)
        return fail_file_kind("a checkpoint", seal, bytes < SEAL_BYTES ? bytes : SEAL_BYTES);
    if (bytes <= SEAL_BYTES)
        return fail(REEL_ERROR_FORMAT, "the file is truncated: it has only %zu bytes", bytes);
    const uint64_t length = le64toh(seal->length);
    if (length == bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file has %zu bytes, but its seal says %" PRIu64
                ": it was %s since it was saved",
                bytes, length, bytes < length ? "truncated or edited" : "edited or damaged");
}

static reel_status check_whole(const Seal *seal, size_t bytes) {
    if (le64toh(seal->hash) != hash_of(seal, bytes))
        return fail(
            REEL_ERROR_FORMAT,
            "the file does not match its seal: it was edited or damaged since it was saved");
    const uint64_t version = le64toh(seal->version);
    if (version == CHECKPOINT_VERSION) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file has format version %" PRIu64 ", and Reel %s reads version %d: it needs a "
                "newer release",
                version, reel_version(), CHECKPOINT_VERSION);
}

static reel_status read_checked(int descriptor, size_t bytes, void **file) {
    Seal start = {0};
    TRY(file_read(descriptor, &start, bytes < SEAL_BYTES ? bytes : SEAL_BYTES));
    TRY(check_start(&start, bytes));
    Seal *seal = memory_allocate(bytes, 1);
    if (!seal) return REEL_ERROR_MEMORY;
    *seal = start;
    reel_status status = file_read(descriptor, seal + 1, bytes - SEAL_BYTES);
    if (!status) status = check_whole(seal, bytes);
    if (status)
        memory_free(seal);
    else
        *file = seal;
    return status;
}

reel_status seal_read_file(const char *path, void **file, size_t *bytes) {
    int descriptor;
    TRY(file_open(path, &descriptor, bytes));
    const reel_status status = read_checked(descriptor, *bytes, file);
    close(descriptor);
    return status;
}
