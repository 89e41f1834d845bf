#include "io/hdf5/seal.h"

#include "core/memory.h"
#include "io/file.h"
#include "io/hdf5/format.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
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

enum { HASHED_FROM = offsetof(Seal, length), PIECE_BYTES = 1 << 16 };

void seal_write(void *file, size_t bytes, uint64_t version) {
    Seal *seal = file;
    *seal = (Seal){.length = htole64(bytes), .version = htole64(version)};
    memcpy(seal->magic, SEAL_MAGIC, sizeof seal->magic);
    seal->hash = htole64(XXH3_64bits(&((char *)file)[HASHED_FROM], bytes - HASHED_FROM));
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

static reel_status hash_file(int descriptor, size_t bytes, uint64_t *hash) {
    char *piece = ALLOCATE(char, PIECE_BYTES);
    if (!piece) return REEL_ERROR_MEMORY;
    XXH3_state_t *state = XXH3_createState();
    reel_status status =
        XXH3_64bits_reset(state) ? fail(REEL_ERROR_MEMORY, "out of memory") : REEL_OK;
    for (size_t at = HASHED_FROM; at < bytes && !status; at += PIECE_BYTES) {
        const size_t count = bytes - at < PIECE_BYTES ? bytes - at : PIECE_BYTES;
        status = file_read_at(descriptor, at, piece, count);
        XXH3_64bits_update(state, piece, count);
    }
    if (!status) *hash = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    memory_free(piece);
    return status;
}

// The time comes first, so that a write during the reading leaves it out of date.
static reel_status examine(int descriptor, size_t bytes, Sealed *now) {
    struct stat facts;
    if (fstat(descriptor, &facts)) return fail_system("examine the file");
    now->changed = facts.st_ctim;
    return hash_file(descriptor, bytes, &now->hash);
}

reel_status seal_check(int descriptor, size_t bytes, Sealed *sealed) {
    Seal start;
    TRY(read_start(descriptor, bytes, &start));
    TRY(check_start(&start, bytes));
    TRY(examine(descriptor, bytes, sealed));
    if (le64toh(start.hash) == sealed->hash) return check_version(&start);
    return fail(
        REEL_ERROR_FORMAT,
        "the file does not match its seal: it was edited or damaged since it was saved" IF_EDITED);
}

reel_status seal_confirm(int descriptor, size_t bytes, Sealed *sealed) {
    Sealed now = {0};
    TRY(examine(descriptor, bytes, &now));
    if (now.hash != sealed->hash)
        return fail(REEL_ERROR_IO, "the file changed while it was being read");
    *sealed = now;
    return REEL_OK;
}

bool seal_is_in_doubt(int descriptor, const Sealed *sealed) {
    struct stat facts;
    return fstat(descriptor, &facts) || facts.st_ctim.tv_sec != sealed->changed.tv_sec ||
           facts.st_ctim.tv_nsec != sealed->changed.tv_nsec;
}
