#include "io/idx.h"

#include "io/file.h"
#include "tensor/tensor.h"

#include <reel/data.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

// No deflate stream unpacks to more than MAX_EXPANSION times its size.
enum { MAX_EXPANSION = 1032, BUFFER_BYTES = 1 << 16, WORD_BYTES = 4 };

typedef struct {
    uint8_t code, bytes;
    reel_dtype dtype;
} ElementType;

static const ElementType element_types[] = {
    {0x08, 1, REEL_UINT8}, {0x09, 1, REEL_INT64},   {0x0B, 2, REEL_INT64},
    {0x0C, 4, REEL_INT64}, {0x0D, 4, REEL_FLOAT32}, {0x0E, 8, REEL_FLOAT64},
};

static uint64_t big_endian(const uint8_t *at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++) value = value << 8 | at[i];
    return value;
}

static reel_status check_stream(gzFile stream) {
    int code;
    gzerror(stream, &code);
    switch (code) {
    case Z_OK: return REEL_OK;
    case Z_ERRNO: return fail_system("read the file");
    case Z_MEM_ERROR: return fail(REEL_ERROR_MEMORY, "out of memory while unpacking the file");
    case Z_BUF_ERROR:
        return fail(REEL_ERROR_FORMAT, "the file is truncated: its gzip data breaks off");
    default: return fail(REEL_ERROR_FORMAT, "the file's gzip data is damaged");
    }
}

static reel_status read_header(gzFile stream, ElementType *type, reel_shape *shape) {
    uint8_t start[SIGNATURE_BYTES] = {0};
    size_t got = gzfread(start, 1, WORD_BYTES, stream);
    TRY(check_stream(stream));
    if (!got || start[0] || start[1]) {
        got += gzfread(start + got, 1, sizeof start - got, stream);
        return fail_file_kind(gzdirect(stream) ? "an IDX file" : "an IDX file once unpacked", start,
                              got);
    }
    *shape = (reel_shape){start[3]};
    if (shape->rank > REEL_MAX_RANK)
        return fail(REEL_ERROR_FORMAT, "the header gives %d axes, and a tensor has at most %d",
                    shape->rank, REEL_MAX_RANK);
    for (int axis = 0; axis < shape->rank; axis++) {
        uint8_t word[WORD_BYTES] = {0};
        got += gzfread(word, 1, sizeof word, stream);
        shape->size[axis] = (int64_t)big_endian(word, WORD_BYTES);
    }
    TRY(check_stream(stream));
    if (got < WORD_BYTES * (1 + (size_t)shape->rank))
        return fail(REEL_ERROR_FORMAT, "the file is truncated: it ends within its header");
    for (size_t i = 0; i < REEL_COUNT(element_types); i++) {
        *type = element_types[i];
        if (type->code == start[2]) return REEL_OK;
    }
    return fail(REEL_ERROR_FORMAT, "this is not an IDX file: 0x%02X is not an element type",
                start[2]);
}

// Comes before the allocation, so that a header cannot ask for more than the file could hold.
static reel_status check_promise(gzFile stream, size_t file_bytes, const reel_shape *shape,
                                 const ElementType *type) {
    if (check_shape(shape))
        return fail(REEL_ERROR_FORMAT, "the header promises %s, which is more than any file holds",
                    SHAPE_TEXT(shape));
    const size_t promised = (size_t)shape_count(shape) * type->bytes;
    if (gzdirect(stream) ? promised <= file_bytes : promised / MAX_EXPANSION <= file_bytes)
        return REEL_OK;
    return fail(
        REEL_ERROR_FORMAT,
        "the file is truncated, or its header is damaged: %s takes %zu bytes, which its %zu "
        "cannot hold",
        SHAPE_TEXT(shape), promised, file_bytes);
}

// The file's elements lie at the start of the array. Going backwards, none is overwritten unread.
static void decode_in_place(const Array *array, const ElementType *type) {
    void *data = array_host_data(array);
    const uint64_t sign = type->dtype == REEL_INT64 ? UINT64_C(1) << (8 * type->bytes - 1) : 0;
    for (int64_t i = array_count(array) - 1; i >= 0; i--) {
        const uint64_t bits = big_endian((uint8_t *)data + i * type->bytes, type->bytes);
        if (type->dtype == REEL_FLOAT32)
            memcpy((float *)data + i, &(uint32_t){(uint32_t)bits}, sizeof(float));
        else
            memcpy((uint64_t *)data + i, &(uint64_t){(bits ^ sign) - sign}, sizeof(uint64_t));
    }
}

static reel_status read_elements(gzFile stream, const ElementType *type, const Array *array) {
    const size_t bytes = (size_t)array_count(array) * type->bytes;
    const size_t got = gzfread(array_host_data(array), 1, bytes, stream);
    TRY(check_stream(stream));
    if (got < bytes)
        return fail(REEL_ERROR_FORMAT, "the file is truncated: %s takes %zu bytes, and it has %zu",
                    SHAPE_TEXT(&array->shape), bytes, got);
    // Once zlib has seen the end of the file it does not look for the trailer, unless made to.
    gzclearerr(stream);
    const bool goes_on = gzgetc(stream) >= 0;
    TRY(check_stream(stream));
    if (goes_on)
        return fail(REEL_ERROR_FORMAT, "the file has trailing bytes after the %zu that %s takes",
                    bytes, SHAPE_TEXT(&array->shape));
    if (type->dtype != REEL_UINT8) decode_in_place(array, type);
    return REEL_OK;
}

static reel_status read_stream(Context *cpu, gzFile stream, size_t file_bytes, Array *array) {
    ElementType type = {0};
    reel_shape shape;
    TRY(read_header(stream, &type, &shape));
    TRY(check_promise(stream, file_bytes, &shape, &type));
    TRY(array_new(cpu, &shape, type.dtype, layout_row_major(), array));
    return read_elements(stream, &type, array);
}

reel_status idx_read(Context *cpu, const char *path, Array *array) {
    *array = (Array){0};
    int descriptor;
    size_t file_bytes;
    TRY(file_open(path, &descriptor, &file_bytes));
    gzFile stream = gzdopen(descriptor, "rb"); // which reads plain files too
    if (!stream) {
        close(descriptor);
        return fail(REEL_ERROR_MEMORY, "out of memory while opening the file");
    }
    gzbuffer(stream, BUFFER_BYTES);
    const reel_status status = read_stream(cpu, stream, file_bytes, array);
    gzclose(stream);
    if (status) array_release(array);
    return status;
}

reel_tensor reel_idx_read(const char *path) {
    Context cpu;
    Array array;
    const bool read = !context_open(&cpu, REEL_CPU) && !idx_read(&cpu, path, &array);
    context_close(&cpu);
    Tensor *tensor = read ? tensor_new(&array) : NULL;
    if (!tensor) error_locate_file(__func__, path);
    return (reel_tensor){object_publish(tensor)};
}
