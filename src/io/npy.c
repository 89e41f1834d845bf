// NumPy's format: a signature, a version, the header's length, a Python dictionary as text, and
// then the elements.
#include "core/memory.h"
#include "io/file.h"
#include "io/file_tensor.h"
#include "io/stored.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/formats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIGNATURE "\x93NUMPY"

// NumPy's own reader stops at the same length of header.
enum { SIGNATURE_LENGTH = 6, PREFIX_BYTES = 10, MAX_HEADER_BYTES = 10000, ALIGNMENT = 64 };

// ---- Reading

static reel_status fail_header(const char *key) {
    return fail(REEL_ERROR_FORMAT, "the header is damaged: it has no readable '%s'", key);
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\n");
}

// The text of a key's value, onwards; "" if there is none.
static const char *find_value(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at || strspn(at += strlen(key), "'\"") != 1) return "";
    at = skip_spaces(at + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static reel_status parse_element(const char *text, Element *element) {
    if (*text == '[')
        return fail(REEL_ERROR_FORMAT, "the array has named fields: save plain numbers, with "
                                       "numpy.lib.recfunctions.structured_to_unstructured");
    if (strspn(text, "'\"") != 1) return fail_header("descr");
    const char *type = text + 1, *kind = type + (strspn(type, "<>|=") > 0);
    const int length = (int)min64((int64_t)strcspn(type, "'\""), 20);
    if (*kind == 'O')
        return fail(REEL_ERROR_FORMAT,
                    "the array holds pickled Python objects, as a ragged list or a dictionary "
                    "does: save numbers of one shape, with allow_pickle=False");
    const bool one_digit = type + length == kind + 2;
    *element = (Element){*kind, (uint8_t)(one_digit ? kind[1] - '0' : 0), *type == '>'};
    if (element_dtype(*element) != REEL_DTYPE_INVALID) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the array's dtype is '%.*s', but only bools, and integers and floats of up to 64 "
                "bits, are read: convert it with astype",
                length, type);
}

static reel_status parse_shape(const char *text, reel_shape *shape) {
    if (*text != '(') return fail_header("shape");
    for (text = skip_spaces(text + 1); *text != ')';) {
        const size_t digits = strspn(text, "0123456789");
        if (!digits || digits > 18) return fail_header("shape");
        if (shape->rank == REEL_MAX_RANK)
            return fail(REEL_ERROR_FORMAT, "the array has more than a tensor's %d axes",
                        REEL_MAX_RANK);
        shape->size[shape->rank++] = strtoll(text, NULL, 10);
        text = skip_spaces(text + digits + (text[digits] == 'L')); // Python 2 wrote 3L
        if (*text != ',' && *text != ')') return fail_header("shape");
        text = skip_spaces(text + (*text == ','));
    }
    return REEL_OK;
}

static reel_status parse_header(const char *header, StoredArray *stored) {
    TRY(parse_element(find_value(header, "descr"), &stored->element));
    const char *order = find_value(header, "fortran_order");
    stored->column_major = strncmp(order, "True", 4) == 0;
    if (!stored->column_major && strncmp(order, "False", 5) != 0)
        return fail_header("fortran_order");
    return parse_shape(find_value(header, "shape"), &stored->shape);
}

reel_status npy_read_header(StoredArray *stored) {
    Stream *stream = &stored->stream;
    uint8_t start[SIGNATURE_LENGTH] = {0};
    size_t got;
    TRY(stream_read(stream, start, sizeof start, &got));
    if (memcmp(start, "PK\3\4", 4) == 0)
        return fail(REEL_ERROR_FORMAT, "this is a zip archive, as a .npz file is: unzip it, and "
                                       "read the .npy files that it holds");
    if (!got || memcmp(start, SIGNATURE, got) != 0)
        return fail_stream_kind(stream, "a .npy file", start, got);
    TRY(stream_read_header(stream, start, 2));
    if (start[0] < 1 || start[0] > 3)
        return fail(REEL_ERROR_FORMAT, "the file is of version %d.%d, and 1 to 3 are read",
                    start[0], start[1]);
    const int length_bytes = start[0] == 1 ? 2 : 4;
    TRY(stream_read_header(stream, start, (size_t)length_bytes));
    const size_t length = unsigned_at(start, length_bytes, false);
    if (length > MAX_HEADER_BYTES)
        return fail(REEL_ERROR_FORMAT, "the header has %zu bytes, and the limit is %d", length,
                    MAX_HEADER_BYTES);
    char header[MAX_HEADER_BYTES + 1] = "";
    TRY(stream_read_header(stream, header, length));
    return parse_header(header, stored);
}

reel_tensor reel_npy_read(const char *path) {
    return stored_tensor(__func__, path, npy_read_header);
}

// ---- Writing

enum { WRITTEN_HEADER_BYTES = 5 * ALIGNMENT }; // room for any shape

// Returns its length.
static size_t format_header(const Array *array, char header[WRITTEN_HEADER_BYTES]) {
    static const char *const types[] = {
        [REEL_FLOAT32] = "<f4", [REEL_FLOAT64] = "<f8", [REEL_INT64] = "<i8",
        [REEL_UINT8] = "|u1",   [REEL_BOOL] = "|b1",    [REEL_FLOAT16] = "<f2"};
    const char *shape = SHAPE_TEXT(&array->shape);
    const int end =
        PREFIX_BYTES + snprintf(header + PREFIX_BYTES, WRITTEN_HEADER_BYTES - PREFIX_BYTES,
                                "{'descr': '%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                                types[array->dtype], (int)strlen(shape) - 2, shape + 1,
                                array->shape.rank == 1 ? "," : "");
    const size_t bytes = (size_t)round_up(end + 1, ALIGNMENT), length = bytes - PREFIX_BYTES;
    memcpy(header, SIGNATURE, sizeof SIGNATURE);
    memcpy(header + SIGNATURE_LENGTH, (uint8_t[]){1, 0, (uint8_t)length, (uint8_t)(length >> 8)},
           4);
    memset(header + end, ' ', bytes - (size_t)end);
    header[bytes - 1] = '\n';
    return bytes;
}

static reel_status write_npy(Context *cpu, const char *path, const Array *array) {
    Array plain;
    TRY(array_densify(cpu, array, array->dtype == REEL_BFLOAT16 ? REEL_FLOAT32 : array->dtype,
                      layout_row_major(), &plain));
    const size_t bytes = array_bytes(&plain);
    char *file = ALLOCATE(char, WRITTEN_HEADER_BYTES + bytes);
    reel_status status = REEL_ERROR_MEMORY;
    if (file) {
        const size_t start = format_header(&plain, file);
        status = array_download(cpu, &plain, file + start);
        if (!status) status = file_replace(path, file, start + bytes);
    }
    memory_free(file);
    array_release(&plain);
    return status;
}

reel_status reel_npy_write(const char *path, reel_tensor tensor) {
    return file_tensor_write(__func__, path, tensor, write_npy);
}
