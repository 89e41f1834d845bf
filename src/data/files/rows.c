#include "data/files/rows.h"

#include "core/memory.h"
#include "io/file.h"
#include "io/picture.h"

#include <inttypes.h>

// Smaller files are read whole, which is faster.
enum { MOST_BYTES_READ_WHOLE = 64 << 20 };

typedef struct {
    Dataset dataset;
    Rows rows[MAX_FIELDS];
    double divisor;
} RowsDataset;

static reel_status take_rows(Context *cpu, StoredArray *stored, bool may_stay, Rows *rows) {
    if (!stored->shape.rank)
        return fail(REEL_ERROR_SHAPE, "the array is a scalar, with no axis of samples");
    if (!may_stay || stored->stream.gzip || stored->column_major ||
        stored->stream.file_bytes <= MOST_BYTES_READ_WHOLE)
        return stored_read(cpu, stored, &rows->array);
    rows->array = (Array){.dtype = element_dtype(stored->element), .shape = stored->shape};
    array_set_dense_strides(&rows->array, layout_row_major());
    rows->element = stored->element;
    rows->start = stored->stream.position;
    rows->step = (size_t)(rows->array.stride[0] * stored->element.bytes);
    rows->files[0].rows = stored->shape.size[0];
    rows->files[0].stream = stored->stream;
    stored->stream = (Stream){0};
    return REEL_OK;
}

reel_status rows_open(Context *cpu, const char *path, HeaderReader read_header, bool may_stay,
                      Rows *rows) {
    TRY(check_path(path));
    *rows = (Rows){.files[0].path = memory_copy_text(path)};
    if (!rows->files[0].path) return REEL_ERROR_MEMORY;
    StoredArray stored;
    reel_status status = stored_open(path, read_header, &stored);
    if (!status) status = take_rows(cpu, &stored, may_stay, rows);
    stream_close(&stored.stream);
    return blame_file(path, status);
}

void rows_release(Rows *rows) {
    array_release(&rows->array);
    for (int i = 0; i < MAX_ROW_FILES; i++) {
        stream_close(&rows->files[i].stream);
        memory_free(rows->files[i].path);
    }
    *rows = (Rows){0};
}

// ---- Gathering

static reel_status read_row(const Rows *rows, int64_t index, const Array *room) {
    const RowFile *file = rows->files;
    for (; index >= file->rows; file++) index -= file->rows;
    void *data = array_host_data(room);
    reel_status status =
        file_read_at(file->stream.descriptor, rows->start + (size_t)index * rows->step, data,
                     (size_t)(array_count(room) * rows->element.bytes));
    if (!status) status = elements_decode(rows->element, data, array_count(room));
    return blame_file(file->path, status);
}

static reel_status gather_from_files(Context *cpu, const Rows *rows, const int64_t *indices,
                                     double divisor, const Array *batch) {
    Array view = rows->array, room, row = *batch;
    view.shape.size[0] = row.shape.size[0] = 1;
    TRY(array_new(cpu, &view.shape, view.dtype, layout_row_major(), &room));
    view.storage = room.storage;
    reel_status status = REEL_OK;
    for (int64_t i = 0; i < batch->shape.size[0] && !status; i++, row.offset += row.stride[0]) {
        status = read_row(rows, indices[i], &room);
        if (!status) status = array_gather_rows(cpu, &view, &(int64_t){0}, divisor, &row);
    }
    array_release(&room);
    return status;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    (void)key;
    const RowsDataset *source = (const RowsDataset *)dataset;
    for (int field = 0; field < dataset->field_count; field++) {
        const Rows *rows = &source->rows[field];
        const double divisor = field == FIELD_INPUT ? source->divisor : 0;
        if (!batch[field].storage) continue;
        TRY(rows->array.storage
                ? array_gather_rows(cpu, &rows->array, indices, divisor, &batch[field])
                : gather_from_files(cpu, rows, indices, divisor, &batch[field]));
    }
    return REEL_OK;
}

static void destroy(Object *object) {
    for (int i = 0; i < MAX_FIELDS; i++) rows_release(&((RowsDataset *)object)->rows[i]);
    dataset_destroy((Dataset *)object);
}

reel_status rows_dataset_new(Rows rows[MAX_FIELDS], reel_dtype dtype, double divisor,
                             Dataset **made) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = destroy};
    const reel_shape *targets = &rows[FIELD_TARGET].array.shape;
    const int64_t size = rows[FIELD_INPUT].array.shape.size[0];
    if (targets->rank && targets->size[0] != size)
        return fail(REEL_ERROR_FORMAT, "%s has %" PRId64 " samples, but %s has %" PRId64,
                    rows[FIELD_INPUT].files[0].path, size, rows[FIELD_TARGET].files[0].path,
                    targets->size[0]);
    // Else a file of a few bytes could make an epoch without end.
    if (size && !array_count(&rows[FIELD_INPUT].array))
        return fail(REEL_ERROR_SHAPE, "%s: the array is %s, so its samples are empty",
                    rows[FIELD_INPUT].files[0].path, SHAPE_TEXT(&rows[FIELD_INPUT].array.shape));
    RowsDataset *source = object_new(&type, sizeof *source);
    if (!source) return last_failure();
    Dataset *dataset = *made = &source->dataset;
    dataset->gather = gather;
    dataset->size = size;
    dataset->field_count = targets->rank ? MAX_FIELDS : 1;
    source->divisor = divisor;
    for (int i = 0; i < dataset->field_count; i++) {
        const Array *array = &rows[i].array;
        Field *field = &dataset->fields[i];
        *field = (Field){i == FIELD_INPUT ? dtype : array->dtype, {array->shape.rank - 1}};
        for (int axis = 0; axis < field->shape.rank; axis++)
            field->shape.size[axis] = array->shape.size[axis + 1];
        dataset->slow |= !array->storage;
        source->rows[i] = rows[i];
        rows[i] = (Rows){0};
    }
    return REEL_OK;
}

// ---- Images

static bool may_be_channels(int64_t size) {
    return size == 1 || size == 3 || size == 4;
}

static reel_status view_as_images(Array *array) {
    const Array was = *array;
    const int64_t *size = was.shape.size, *stride = was.stride;
    const int64_t side = square_side(size[1]);
    int64_t *to = array->stride;
    if (was.shape.rank == 2 && side) {
        array->shape = REEL_SHAPE(size[0], 1, side, side);
        to[2] = side * stride[1], to[3] = stride[1];
    } else if (was.shape.rank == 3) {
        array->shape = REEL_SHAPE(size[0], 1, size[1], size[2]);
        to[2] = stride[1], to[3] = stride[2];
    } else if (was.shape.rank != 4) {
        return fail(REEL_ERROR_SHAPE,
                    "the array is %s, but images are [count, height, width], with or without "
                    "channels, or rows of a square's pixels",
                    SHAPE_TEXT(&was.shape));
    } else if (may_be_channels(size[3]) && !may_be_channels(size[1])) {
        array->shape = REEL_SHAPE(size[0], size[3], size[1], size[2]);
        to[1] = stride[3], to[2] = stride[1], to[3] = stride[2];
    }
    return REEL_OK;
}

reel_status rows_as_images(Rows rows[MAX_FIELDS], Dataset **made) {
    Array *images = &rows[FIELD_INPUT].array;
    TRY(blame_file(rows[FIELD_INPUT].files[0].path, view_as_images(images)));
    // Dividing by 1 only converts.
    const bool integers = images->dtype == REEL_UINT8 || images->dtype == REEL_INT64;
    const double divisor = integers ? UINT8_MAX : images->dtype != REEL_FLOAT32;
    return rows_dataset_new(rows, REEL_FLOAT32, divisor, made);
}
