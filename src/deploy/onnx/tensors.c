// The elements of ONNX's tensors: raw, in a typed field, or in a file beside the model.
#include "core/memory.h"
#include "core/random.h"
#include "deploy/onnx/message.h"
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw elements are little-endian");

// ---- Other files

static const char *find_entry(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++) {
        const Onnx__Entry *entry = tensor->external_data[i];
        if (strcmp(or_empty(entry->key), key) == 0) return or_empty(entry->value);
    }
    return NULL;
}

// Leaves `number` alone if there is no such entry.
static reel_status read_number(const Onnx__Tensor *tensor, const char *key, int64_t *number) {
    const char *text = find_entry(tensor, key);
    if (!text) return REEL_OK;
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end != text && !*end && !errno && *number >= 0) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "its %s is \"%s\", not a number of bytes", key, text);
}

static bool climbs(const char *location) {
    for (const char *at = location; (at = strstr(at, "..")); at++) {
        if ((at == location || at[-1] == '/') && (!at[2] || at[2] == '/')) return true;
    }
    return false;
}

static reel_status fail_outside(void) {
    return fail(REEL_ERROR_FORMAT, "weights are read only from within the model's folder");
}

// Links are followed, as long as the file that they end at is within the folder.
static reel_status resolve(const char *model_path, const char *location, char path[PATH_MAX]) {
    if (location[0] == '/' || climbs(location)) return fail_outside();
    const char *slash = strrchr(model_path, '/');
    const int length = slash ? (int)(slash - model_path) + 1 : 0;
    char *given_folder = memory_format("%.*s.", length, model_path);
    char *given = memory_format("%.*s%s", length, model_path, location);
    char folder[PATH_MAX];
    reel_status status = given_folder && given ? REEL_OK : REEL_ERROR_MEMORY;
    if (!status && (!realpath(given_folder, folder) || !realpath(given, path)))
        status = fail_system("open the file");
    memory_free(given_folder);
    memory_free(given);
    TRY(status);
    const size_t shared = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, shared) == 0 && path[shared] == '/' ? REEL_OK : fail_outside();
}

// The entries are searched again for each copy of a tensor.
static reel_status check_entries(const Onnx__Tensor *tensor) {
    TRY(check_at_most(tensor->n_external_data, MAX_ENTRIES, "entries of external data"));
    for (size_t i = 0; i < tensor->n_external_data; i++)
        TRY(check_at_most(strlen(or_empty(tensor->external_data[i]->value)), PATH_MAX,
                          "bytes in an entry of external data"));
    return REEL_OK;
}

typedef struct {
    char path[PATH_MAX];
    int descriptor;
    size_t offset;
} External;

static reel_status open_at(const Onnx__Tensor *tensor, const char *model_path, const char *location,
                           size_t bytes, External *file) {
    int64_t offset = 0, length = (int64_t)bytes;
    TRY(read_number(tensor, "offset", &offset));
    TRY(read_number(tensor, "length", &length));
    if ((size_t)length != bytes)
        return fail(REEL_ERROR_FORMAT, "its length is %" PRId64 " bytes, but its shape takes %zu",
                    length, bytes);
    size_t size;
    TRY(resolve(model_path, location, file->path));
    TRY(file_open(file->path, &file->descriptor, &size));
    file->offset = (size_t)offset;
    if (file->offset <= size && size - file->offset >= bytes) return REEL_OK;
    close(file->descriptor);
    return fail(REEL_ERROR_FORMAT,
                "the file has %zu bytes, too few for %zu at offset %" PRId64
                ": it is cut short, or is another model's",
                size, bytes, offset);
}

static reel_status blame_location(const Onnx__Tensor *tensor, reel_status status) {
    if (!status) return REEL_OK;
    return fail(status, "in \"%s\": %s", find_entry(tensor, "location"), reel_last_error());
}

// Opens the file that has the tensor's `bytes` bytes.
static reel_status open_external(const Onnx__Tensor *tensor, const char *model_path, size_t bytes,
                                 External *file) {
    TRY(check_entries(tensor));
    const char *location = find_entry(tensor, "location");
    if (!location || !*location)
        return fail(REEL_ERROR_FORMAT, "it does not say which file it is in");
    return blame_location(tensor, open_at(tensor, model_path, location, bytes, file));
}

reel_status count_file(Files *files, const char *path) {
    struct stat facts;
    if (stat(path, &facts)) return fail_system("examine the file");
    const uint64_t key = random_derive(facts.st_dev, facts.st_ino);
    if (map_find(&files->seen, key)) return REEL_OK;
    files->bytes += (size_t)facts.st_size;
    return map_put(&files->seen, key, 0);
}

// ---- Elements

static size_t width_in_file(const Onnx__Tensor *tensor) {
    return tensor->data_type == ONNX_INT32 ? 4
                                           : reel_dtype_size(dtype_from_onnx(tensor->data_type));
}

static reel_status read_dims(const Onnx__Tensor *tensor, reel_shape *shape) {
    *shape = (reel_shape){(int32_t)tensor->n_dims};
    for (size_t i = 0; i < tensor->n_dims && i < REEL_MAX_RANK; i++)
        shape->size[i] = tensor->dims[i];
    return check_shape(shape) ? fail(REEL_ERROR_FORMAT, "%s", reel_last_error()) : REEL_OK;
}

static reel_status allocate(const reel_shape *shape, reel_dtype dtype, Array *array) {
    Context cpu;
    TRY(context_open(&cpu, REEL_CPU));
    const reel_status status = array_new(&cpu, shape, dtype, layout_row_major(), array);
    context_close(&cpu);
    return status;
}

static reel_status read_external(const Onnx__Tensor *tensor, const char *model_path,
                                 const reel_shape *shape, Array *array) {
    const size_t bytes = (size_t)shape_count(shape) * width_in_file(tensor);
    External file = {0};
    TRY(open_external(tensor, model_path, bytes, &file));
    reel_status status = allocate(shape, dtype_from_onnx(tensor->data_type), array);
    if (!status) status = file_read_at(file.descriptor, file.offset, array_host_data(array), bytes);
    close(file.descriptor);
    return blame_location(tensor, status);
}

// The field that holds the elements, which those narrower than 32 bits do not fill.
typedef struct {
    const void *data;
    size_t bytes, stride;
} Field;

static Field field_of(const Onnx__Tensor *tensor) {
    const size_t width = width_in_file(tensor);
    const reel_dtype dtype = dtype_from_onnx(tensor->data_type);
    if (tensor->has_raw_data) return (Field){tensor->raw_data.data, tensor->raw_data.len, width};
    if (dtype == REEL_FLOAT32) return (Field){tensor->float_data, 4 * tensor->n_float_data, 4};
    if (dtype == REEL_FLOAT64) return (Field){tensor->double_data, 8 * tensor->n_double_data, 8};
    if (width == 8) return (Field){tensor->int64_data, 8 * tensor->n_int64_data, 8};
    return (Field){tensor->int32_data, 4 * tensor->n_int32_data, 4};
}

static reel_status check_field(const Field *field, const reel_shape *shape) {
    const size_t bytes = (size_t)shape_count(shape) * field->stride;
    if (field->bytes == bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "its shape %s takes %zu bytes, but it has %zu",
                SHAPE_TEXT(shape), bytes, field->bytes);
}

static reel_status read_field(const Onnx__Tensor *tensor, const reel_shape *shape, Array *array) {
    const Field field = field_of(tensor);
    const size_t count = (size_t)shape_count(shape), width = width_in_file(tensor);
    TRY(check_field(&field, shape));
    TRY(allocate(shape, dtype_from_onnx(tensor->data_type), array));
    char *out = array_host_data(array);
    if (count && field.stride == width) memcpy(out, field.data, field.bytes);
    for (size_t i = 0; i < count && field.stride != width; i++)
        memcpy(out + i * width, (const char *)field.data + i * field.stride, width);
    return REEL_OK;
}

// In place, from the end.
static void widen_int32(char *data, size_t count) {
    for (size_t i = count; i-- > 0;) {
        int32_t narrow;
        memcpy(&narrow, data + i * sizeof narrow, sizeof narrow);
        memcpy(data + i * sizeof(int64_t), &(int64_t){narrow}, sizeof(int64_t));
    }
}

reel_status onnx_tensor_measure(const Onnx__Tensor *tensor, const char *model_path, Files *files,
                                reel_shape *shape) {
    TRY(read_dims(tensor, shape));
    const Field field = field_of(tensor);
    if (tensor->data_location != ONNX_EXTERNAL) return check_field(&field, shape);
    External file = {0};
    TRY(open_external(tensor, model_path, (size_t)shape_count(shape) * width_in_file(tensor),
                      &file));
    close(file.descriptor);
    return count_file(files, file.path);
}

reel_status onnx_tensor_read(const Onnx__Tensor *tensor, const char *model_path, Array *array) {
    *array = (Array){0};
    reel_shape shape;
    TRY(read_dims(tensor, &shape));
    const reel_dtype dtype = dtype_from_onnx(tensor->data_type);
    const size_t count = (size_t)shape_count(&shape);
    const reel_status status = tensor->data_location == ONNX_EXTERNAL
                                   ? read_external(tensor, model_path, &shape, array)
                                   : read_field(tensor, &shape, array);
    if (status) {
        array_release(array);
        return status;
    }
    char *data = array_host_data(array);
    if (tensor->data_type == ONNX_INT32) widen_int32(data, count);
    for (size_t i = 0; dtype == REEL_BOOL && i < count; i++) data[i] = (char)(data[i] != 0);
    return REEL_OK;
}

void onnx_tensor_empty(Onnx__Tensor *tensor) {
    void *fields[] = {tensor->raw_data.data, tensor->float_data, tensor->double_data,
                      tensor->int32_data, tensor->int64_data};
    for (size_t i = 0; i < REEL_COUNT(fields); i++) memory_free(fields[i]);
    tensor->raw_data = (ProtobufCBinaryData){0};
    tensor->float_data = NULL;
    tensor->double_data = NULL;
    tensor->int32_data = NULL;
    tensor->int64_data = NULL;
    tensor->n_float_data = tensor->n_double_data = tensor->n_int32_data = tensor->n_int64_data = 0;
}
