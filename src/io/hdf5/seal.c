#include "io/hdf5/seal.h"

#include "core/memory.h"
#include "io/file.h"
#include "io/hdf5/format.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

// Numbers are little-endian. Every format version keeps these fields.
typedef struct {
    char magic[sizeof SEAL_MAGIC - 1];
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
    memcpy(seal->magic, SEAL_MAGIC, sizeof seal->magic);
    seal->hash = htole64(hash_of(file, bytes));
}

// What the first bytes alone tell, so that a huge file of another kind is never read.
static reel_status check_start(const Seal *seal, size_t bytes) {
    if (memcmp(seal->magic, HDF5_MAGIC, strlen(HDF5_MAGIC)) == 0)
        return fail(REEL_ERROR_FORMAT, "this HDF5 file has no seal: reel_checkpoint_save did not "
                                       "write it. reel_weights_load reads plain weights" IF_EDITED);
    if (!starts_as_sealed(seal, bytes))
        return fail_file_kind("a checkpoint", seal, bytes < SEAL_BYTES ? bytes : SEAL_BYTES);
    if (bytes <= SEAL_BYTES)
        return fail(REEL_ERROR_FORMAT, "the file is truncated: it has only %zu bytes", bytes);
    const uint64_t length = le64toh(seal->length);
    if (length == bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file has %zu bytes, but its seal says %" PRIu64
                ": it was %s since it was saved" IF_EDITED,
                bytes, length, bytes < length ? "truncated or edited" : "edited or damaged");
}

static reel_status check_version(const Seal *seal) {
    const uint64_t version = le64toh(seal->version);
    if (version == CHECKPOINT_VERSION) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file has format version %" PRIu64 ", and Reel %s reads version %d: it needs a "
                "newer release",
                version, reel_version(), CHECKPOINT_VERSION);
}

static reel_status check_whole(const Seal *seal, size_t bytes) {
    if (le64toh(seal->hash) == hash_of(seal, bytes)) return check_version(seal);
    return fail(
        REEL_ERROR_FORMAT,
        "the file does not match its seal: it was edited or damaged since it was saved" IF_EDITED);
}

static reel_status read_start(int descriptor, size_t bytes, Seal *start) {
    *start = (Seal){0};
    return file_read_at(descriptor, 0, start, bytes < SEAL_BYTES ? bytes : SEAL_BYTES);
}

reel_status seal_find(int descriptor, size_t bytes, bool *found) {
    Seal start;
    TRY(read_start(descriptor, bytes, &start));
    *found = starts_as_sealed(&start, bytes);
    return REEL_OK;
}

reel_status seal_check_version(int descriptor, size_t bytes) {
    Seal start;
    TRY(read_start(descriptor, bytes, &start));
    return bytes > SEAL_BYTES ? check_version(&start) : check_start(&start, bytes);
}

reel_status seal_read_file(int descriptor, size_t bytes, void **file) {
    Seal start;
    TRY(read_start(descriptor, bytes, &start));
    TRY(check_start(&start, bytes));
    Seal *seal = memory_allocate(bytes, 1);
    if (!seal) return REEL_ERROR_MEMORY;
    *seal = start;
    reel_status status = file_read_at(descriptor, SEAL_BYTES, seal + 1, bytes - SEAL_BYTES);
    if (!status) status = check_whole(seal, bytes);
    if (status)
        memory_free(seal);
    else
        *file = seal;
    return status;
}
