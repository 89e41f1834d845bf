#include "io/safetensors/format.h"

#include "core/budget.h"
#include "core/checked.h"
#include "core/memory.h"
#include "io/file.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define METADATA "__metadata__"
#define DAMAGED "the file is damaged: "

enum { LENGTH_BYTES = sizeof(uint64_t) };

// A tensor takes up to 14 values, 3 deep.
enum { MAX_VALUES = 16 * MAX_ITEMS, MAX_DEPTH = 16 };

// The most that Jansson allocates for a value, and for a byte of a string while reading it.
enum { VALUE_BYTES = 320, TEXT_COPIES = 4 };

typedef struct {
    const char *name;
    reel_dtype dtype;
    uint8_t bytes, is_signed;
} StoredType;

// Each dtype is written as the first row that has it.
static const StoredType types[] = {
    {"F32", REEL_FLOAT32, 4},     {"F64", REEL_FLOAT64, 8},     {"F16", REEL_FLOAT16, 2},
    {"BF16", REEL_BFLOAT16, 2},   {"U8", REEL_UINT8, 1},        {"BOOL", REEL_BOOL, 1},
    {"I64", REEL_INT64, 8, true}, {"I32", REEL_INT64, 4, true}, {"I16", REEL_INT64, 2, true},
    {"I8", REEL_INT64, 1, true},  {"U32", REEL_INT64, 4},       {"U16", REEL_INT64, 2},
};

static reel_status out_of_memory(void) {
    return fail(REEL_ERROR_MEMORY, "out of memory for the header");
}

// ---- Reading

// Of the bytes after the header.
typedef struct {
    json_int_t begin, end;
    const char *name;
} Span;

static reel_status read_shape(const json_t *sizes, reel_shape *shape) {
    if (!json_is_array(sizes)) return fail(REEL_ERROR_FORMAT, "its shape is not a list");
    if (json_array_size(sizes) > REEL_MAX_RANK)
        return fail(REEL_ERROR_FORMAT, "it has %zu axes, and the limit is %d",
                    json_array_size(sizes), REEL_MAX_RANK);
    shape->rank = (int32_t)json_array_size(sizes);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        if (!json_is_integer(size)) return fail(REEL_ERROR_FORMAT, "its shape is not of integers");
        shape->size[axis] = json_integer_value(size);
    }
    return check_shape(shape) ? fail(REEL_ERROR_FORMAT, "%s", reel_last_error()) : REEL_OK;
}

static reel_status read_tensor(json_t *fields, int64_t data_start, Span *span, Item *item) {
    const char *dtype;
    json_t *sizes;
    json_error_t error;
    if (json_unpack_ex(fields, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &sizes,
                       "data_offsets", &span->begin, &span->end))
        return fail(REEL_ERROR_FORMAT, "it needs a dtype, a shape and two data_offsets (%s)",
                    error.text);
    if (span->begin < 0 || span->end < span->begin || span->end > INT64_MAX - data_start)
        return fail(REEL_ERROR_FORMAT, "its data_offsets are %lld and %lld", span->begin,
                    span->end);
    Form form = {0};
    TRY(read_shape(sizes, &form.shape));
    for (const StoredType *type = types; type < types + REEL_COUNT(types); type++) {
        if (strcmp(type->name, dtype) != 0) continue;
        const int64_t bytes = shape_count(&form.shape) * type->bytes;
        if (bytes != span->end - span->begin)
            return fail(REEL_ERROR_FORMAT, "%s %s takes %" PRId64 " bytes, but it is given %lld",
                        dtype, SHAPE_TEXT(&form.shape), bytes, span->end - span->begin);
        item->form = (Form){type->dtype, form.shape};
        item->extent = (Extent){data_start + span->begin, type->bytes, type->is_signed};
        return REEL_OK;
    }
    snprintf(item->problem, sizeof item->problem, "its dtype, %s, is not one that Reel has", dtype);
    return REEL_OK;
}

static int compare_spans(const void *a, const void *b) {
    const Span *one = a, *other = b;
    if (one->begin != other->begin) return one->begin < other->begin ? -1 : 1;
    return (one->end > other->end) - (one->end < other->end);
}

// The format allows no gap and no overlap, and that is all that guards the offsets.
static reel_status check_spans(Span *spans, size_t count, int64_t data_bytes) {
    qsort(spans, count, sizeof *spans, compare_spans);
    int64_t end = 0;
    for (size_t i = 0; i < count; end = spans[i++].end) {
        if (spans[i].begin != end)
            return fail(REEL_ERROR_FORMAT, DAMAGED "the data of %s %s", spans[i].name,
                        spans[i].begin < end ? "overlaps another tensor's" : "follows a gap");
    }
    if (end == data_bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file is %s: its tensors take %" PRId64 " bytes, but %" PRId64
                " follow its header",
                end > data_bytes ? "truncated" : "damaged", end, data_bytes);
}

static reel_status list_tensors(json_t *header, int64_t data_start, Span *spans, Listing *listing) {
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        if (strcmp(name, METADATA) == 0) continue;
        Item item = {0};
        spans->name = name;
        if (read_tensor(fields, data_start, spans++, &item)) return fail_at(name);
        TRY(listing_add(listing, name, &item));
    }
    return REEL_OK;
}

static reel_status past_limit(int limit, const char *things) {
    return fail(REEL_ERROR_FORMAT, "the header is past the limit of %d %s", limit, things);
}

// Checks the limits before anything is parsed, and gives the most memory that parsing can take.
static reel_status measure_header(const char *text, size_t length, size_t *memory) {
    int depth = 0, names = 0, values = 0;
    bool quoted = false;
    for (size_t i = 0; i < length; i++) {
        const char byte = text[i];
        quoted ^= byte == '"';
        if (quoted) {
            i += byte == '\\';
            continue;
        }
        // Jansson reads a fraction by the locale, and in some locales aborts on it.
        if (byte == '.')
            return fail(REEL_ERROR_FORMAT,
                        DAMAGED
                        "byte %zu of its header is a decimal point, but its numbers are integers",
                        i + 1);
        const bool opens = byte == '{' || byte == '[';
        depth += opens - (byte == '}' || byte == ']');
        names += byte == ':' && depth == 1;
        values += opens || byte == ',';
        if (depth > MAX_DEPTH) return past_limit(MAX_DEPTH, "levels of nesting");
        if (names > MAX_ITEMS + 1) return past_limit(MAX_ITEMS, "tensors"); // and the metadata
        if (values > MAX_VALUES) return past_limit(MAX_VALUES, "values");
    }
    *memory = (size_t)values * VALUE_BYTES + length * TEXT_COPIES;
    return REEL_OK;
}

static reel_status parse_header(const char *text, size_t length, json_t **header) {
    json_error_t error;
    *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!*header && (!*error.text || json_error_code(&error) == json_error_out_of_memory))
        return out_of_memory();
    if (!*header)
        return fail(REEL_ERROR_FORMAT, DAMAGED "byte %d of its header: %s", error.position,
                    error.text);
    return json_is_object(*header) ? REEL_OK
                                   : fail(REEL_ERROR_FORMAT, DAMAGED "its header is a list");
}

static reel_status read_length(int descriptor, size_t bytes, uint64_t *length) {
    TRY(file_read_at(descriptor, 0, length, LENGTH_BYTES));
    if (*length > bytes - LENGTH_BYTES)
        return fail(REEL_ERROR_FORMAT,
                    "the file is truncated or damaged: it has %zu bytes, but its header takes "
                    "%" PRIu64,
                    bytes, *length);
    if (*length <= MAX_LISTING_BYTES) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "its header takes %" PRIu64 " bytes, and the limit is %d",
                *length, MAX_LISTING_BYTES);
}

static reel_status list_header(const char *text, size_t length, size_t file_bytes,
                               Listing *listing) {
    // Jansson's allocator is the whole program's to choose, so its memory is counted beforehand.
    size_t memory;
    TRY(measure_header(text, length, &memory));
    TRY(memory_take_budget(0, memory));
    json_t *header = NULL;
    reel_status status = parse_header(text, length, &header);
    const int64_t data_start = LENGTH_BYTES + (int64_t)length;
    Span *spans = status ? NULL : ALLOCATE(Span, json_object_size(header));
    status = spans ? list_tensors(header, data_start, spans, listing) : last_failure();
    if (!status) status = check_spans(spans, listing->count, (int64_t)file_bytes - data_start);
    memory_free(spans);
    json_decref(header);
    budget_give_back(0, memory);
    return status;
}

reel_status safetensors_list(int descriptor, size_t bytes, Listing *listing) {
    uint64_t length;
    TRY(read_length(descriptor, bytes, &length));
    char *text = ALLOCATE(char, length);
    if (!text) return REEL_ERROR_MEMORY;
    reel_status status = file_read_at(descriptor, LENGTH_BYTES, text, length);
    if (!status) status = list_header(text, length, bytes, listing);
    memory_free(text);
    return status;
}

// ---- Writing

static reel_status describe_tensor(json_t *header, const FileRecord *record, int64_t begin) {
    const Form *form = &record->form;
    const StoredType *type = types;
    while (type->dtype != form->dtype) type++;
    json_t *sizes = json_array();
    int failed = strcmp(record->name, METADATA) == 0;
    for (int axis = 0; axis < form->shape.rank; axis++)
        failed |= json_array_append_new(sizes, json_integer(form->shape.size[axis]));
    json_t *fields =
        json_pack("{s:s, s:o, s:[II]}", "dtype", type->name, "shape", sizes, "data_offsets",
                  (json_int_t)begin, (json_int_t)begin + (json_int_t)form_bytes(form));
    if (!fields) return out_of_memory();
    if (!json_object_set_new(header, record->name, fields) && !failed) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "safetensors cannot hold the name \"%s\": a name is UTF-8, and is not " METADATA,
                record->name);
}

// Wider elements go first, so that every tensor is aligned.
static reel_status lay_out(const Records *records, json_t *header, int64_t *begins, int64_t *end) {
    for (size_t width = sizeof(double); width; width /= 2) {
        for (size_t i = 0; i < records->count; i++) {
            const FileRecord *record = &records->items[i];
            if (reel_dtype_size(record->form.dtype) != width) continue;
            begins[i] = *end;
            if (!checked_add(*end, (int64_t)form_bytes(&record->form), end))
                return fail(REEL_ERROR_MEMORY, "out of memory: the tensors exceed 2^63 bytes");
            TRY(describe_tensor(header, record, begins[i]));
        }
    }
    return REEL_OK;
}

static reel_status copy_elements(const Records *records, const int64_t *begins, char *data) {
    for (size_t i = 0; i < records->count; i++) {
        const FileRecord *record = &records->items[i];
        if (!form_bytes(&record->form)) continue;
        Array host;
        if (array_on_host(&record->array, record->form.dtype, &host)) return fail_at(record->name);
        memcpy(data + begins[i], array_host_data(&host), array_bytes(&host));
        array_release(&host);
    }
    return REEL_OK;
}

static reel_status write_file(const char *path, const Records *records, json_t *header,
                              int64_t *begins) {
    int64_t data_bytes = 0;
    TRY(lay_out(records, header, begins, &data_bytes));
    const size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const uint64_t padded = (uint64_t)round_up((int64_t)length, LENGTH_BYTES);
    if (padded > MAX_LISTING_BYTES)
        return fail(REEL_ERROR_ARGUMENT, "the header would exceed %d bytes", MAX_LISTING_BYTES);
    const size_t bytes = LENGTH_BYTES + padded + (size_t)data_bytes;
    char *image = ALLOCATE(char, bytes);
    if (!image) return REEL_ERROR_MEMORY;
    memcpy(image, &padded, LENGTH_BYTES);
    memset(image + LENGTH_BYTES, ' ', padded);
    reel_status status =
        length && json_dumpb(header, image + LENGTH_BYTES, length, JSON_COMPACT) == length
            ? copy_elements(records, begins, image + LENGTH_BYTES + padded)
            : out_of_memory();
    if (!status) status = file_replace(path, image, bytes);
    memory_free(image);
    return status;
}

reel_status safetensors_save(const char *path, const Records *records) {
    int64_t *begins = ALLOCATE(int64_t, records->count);
    if (!begins) return REEL_ERROR_MEMORY;
    // Hugging Face's loaders insist on this metadata.
    json_t *header = json_pack("{s:{s:s}}", METADATA, "format", "pt");
    const reel_status status = header ? write_file(path, records, header, begins) : out_of_memory();
    json_decref(header);
    memory_free(begins);
    return status;
}
