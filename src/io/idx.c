// The IDX format of MNIST: two zero bytes, the element type, the rank, 32-bit sizes, and then the
// elements, all big-endian.
#include "io/stored.h"

#include <reel/formats.h>

enum { WORD_BYTES = 4 };

static const Element elements[] = {
    [0x08] = {'u', 1, true}, [0x09] = {'i', 1, true}, [0x0B] = {'i', 2, true},
    [0x0C] = {'i', 4, true}, [0x0D] = {'f', 4, true}, [0x0E] = {'f', 8, true},
};

reel_status idx_read_header(StoredArray *stored) {
    Stream *stream = &stored->stream;
    uint8_t word[WORD_BYTES] = {0};
    size_t got;
    TRY(stream_read(stream, word, 2, &got));
    if (!got || word[0] || word[1]) return fail_stream_kind(stream, "an IDX file", word, got);
    TRY(stream_read_header(stream, word, 2));
    const uint8_t type = word[0], rank = word[1];
    if (type >= REEL_COUNT(elements) || !elements[type].bytes)
        return fail(REEL_ERROR_FORMAT, "this is not an IDX file: 0x%02X is not an element type",
                    type);
    if (rank > REEL_MAX_RANK)
        return fail(REEL_ERROR_FORMAT, "the header gives %d axes, and a tensor has at most %d",
                    rank, REEL_MAX_RANK);
    stored->element = elements[type];
    stored->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        TRY(stream_read_header(stream, word, sizeof word));
        stored->shape.size[axis] = (int64_t)unsigned_at(word, WORD_BYTES, true);
    }
    return REEL_OK;
}

reel_tensor reel_idx_read(const char *path) {
    return stored_tensor(__func__, path, idx_read_header);
}
