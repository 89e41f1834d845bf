#include "io/stored.h"

#include "io/file_tensor.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are decoded as little-endian");

reel_dtype element_dtype(Element element) {
    const int bytes = element.bytes;
    if (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8) return REEL_DTYPE_INVALID;
    switch (element.kind) {
    case 'b': return bytes == 1 ? REEL_BOOL : REEL_DTYPE_INVALID;
    case 'u': return bytes == 1 ? REEL_UINT8 : REEL_INT64;
    case 'i': return REEL_INT64;
    case 'f':
        if (bytes == 1) return REEL_DTYPE_INVALID;
        return bytes == 2 ? REEL_FLOAT16 : bytes == 4 ? REEL_FLOAT32 : REEL_FLOAT64;
    default: return REEL_DTYPE_INVALID;
    }
}

reel_status elements_decode(Element element, void *data, int64_t count) {
    const int64_t bytes = element.bytes, wide = (int64_t)reel_dtype_size(element_dtype(element));
    const bool may_not_fit = element.kind == 'u' && bytes == 8, is_bool = element.kind == 'b';
    if (bytes == wide && (bytes == 1 || !element.big_endian) && !may_not_fit && !is_bool)
        return REEL_OK;
    const uint64_t sign = element.kind == 'i' ? UINT64_C(1) << (8 * bytes - 1) : 0;
    uint8_t *all = data;
    // Going backwards, none is overwritten unread.
    for (int64_t i = count - 1; i >= 0; i--) {
        const uint64_t bits = unsigned_at(all + i * bytes, element.bytes, element.big_endian);
        if (may_not_fit && bits > INT64_MAX)
            return fail(REEL_ERROR_FORMAT, "the file holds %" PRIu64 ", which int64 cannot", bits);
        const uint64_t value = is_bool ? bits != 0 : (bits ^ sign) - sign;
        memcpy(all + i * wide, &value, (size_t)wide);
    }
    return REEL_OK;
}

static size_t stored_bytes(const StoredArray *stored) {
    return (size_t)shape_count(&stored->shape) * (size_t)stored->element.bytes;
}

static reel_status check_length(const StoredArray *stored, size_t found) {
    const size_t bytes = stored_bytes(stored);
    if (found < bytes)
        return fail(REEL_ERROR_FORMAT, "the file is truncated: %s takes %zu bytes, and it has %zu",
                    SHAPE_TEXT(&stored->shape), bytes, found);
    if (found == bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "the file has trailing bytes after the %zu that %s takes", bytes,
                SHAPE_TEXT(&stored->shape));
}

reel_status stored_open(const char *path, HeaderReader read_header, StoredArray *stored) {
    *stored = (StoredArray){0};
    const Stream *stream = &stored->stream;
    TRY(stream_open(path, &stored->stream));
    TRY(read_header(stored));
    if (check_shape(&stored->shape))
        return fail(REEL_ERROR_FORMAT, "the header promises %s, which is more than any file holds",
                    SHAPE_TEXT(&stored->shape));
    if (!stream->gzip) return check_length(stored, stream->file_bytes - stream->position);
    if (stored_bytes(stored) / MAX_EXPANSION <= stream->file_bytes) return REEL_OK;
    return fail(
        REEL_ERROR_FORMAT,
        "the file is truncated, or its header is damaged: %s takes %zu bytes, which its %zu "
        "cannot hold",
        SHAPE_TEXT(&stored->shape), stored_bytes(stored), stream->file_bytes);
}

static reel_status read_elements(StoredArray *stored, const Array *array) {
    size_t got, more;
    TRY(stream_read(&stored->stream, array_host_data(array), stored_bytes(stored), &got));
    TRY(stream_read(&stored->stream, &(char){0}, 1, &more));
    TRY(check_length(stored, got + more));
    return elements_decode(stored->element, array_host_data(array), array_count(array));
}

reel_status stored_read(Context *cpu, StoredArray *stored, Array *array) {
    Layout layout = layout_row_major();
    for (int axis = 0; stored->column_major && axis < stored->shape.rank; axis++)
        layout.axis[axis] = (int8_t)(stored->shape.rank - 1 - axis);
    TRY(array_new(cpu, &stored->shape, element_dtype(stored->element), layout, array));
    const reel_status status = read_elements(stored, array);
    if (status) array_release(array);
    return status;
}

reel_tensor stored_tensor(const char *function, const char *path, HeaderReader read_header) {
    Context cpu = {0};
    Array array = {0};
    StoredArray stored;
    if (!stored_open(path, read_header, &stored) && !context_open(&cpu, REEL_CPU))
        stored_read(&cpu, &stored, &array);
    stream_close(&stored.stream);
    context_close(&cpu);
    return file_tensor_publish(function, path, &array);
}
