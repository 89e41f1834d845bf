// The binary CIFAR files: records of a label, or for CIFAR-100 a coarse and a fine one, and then
// red, green and blue planes of 32 by 32.
#include "data/files/rows.h"
#include "data/files/source.h"
#include "io/csv/records.h"
#include "io/file.h"

#include <inttypes.h>
#include <string.h>

enum { SIDE = 32, PIXELS = 3 * SIDE * SIDE };

typedef struct {
    const char *files[SPLIT_TEST + 1][MAX_ROW_FILES];
    const char *names_file;
    int label_bytes, label_place;
    int64_t classes;
} Variant;

static const Variant ten = {{{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                              "data_batch_4.bin", "data_batch_5.bin"},
                             {"test_batch.bin"}},
                            "batches.meta.txt",
                            1,
                            0,
                            10};
static const Variant fine = {{{"train.bin"}, {"test.bin"}}, "fine_label_names.txt", 2, 1, 100};
static const Variant coarse = {{{"train.bin"}, {"test.bin"}}, "coarse_label_names.txt", 2, 0, 20};

static reel_status open_records(size_t record_bytes, RowFile *file) {
    TRY(stream_open(file->path, &file->stream));
    const size_t bytes = file->stream.file_bytes;
    file->rows = (int64_t)(bytes / record_bytes);
    if (file->stream.gzip)
        return fail(REEL_ERROR_FORMAT, "this is gzip data, which needs unpacking");
    if (bytes && bytes % record_bytes == 0) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file is truncated, or not CIFAR's: its %zu bytes are not records of %zu",
                bytes, record_bytes);
}

static reel_status read_labels(const Variant *variant, const RowFile *file, size_t record_bytes,
                               int64_t *labels) {
    for (int64_t row = 0; row < file->rows; row++) {
        uint8_t label;
        TRY(file_read_at(file->stream.descriptor,
                         (size_t)row * record_bytes + (size_t)variant->label_place, &label, 1));
        if (label >= variant->classes)
            return fail(REEL_ERROR_FORMAT,
                        "record %" PRId64 " has the label %d, but there are %" PRId64 " classes",
                        row + 1, label, variant->classes);
        labels[row] = label;
    }
    return REEL_OK;
}

static reel_status open_split(Context *cpu, const Variant *variant, const char *folder, int split,
                              Rows rows[MAX_FIELDS]) {
    Rows *images = &rows[FIELD_INPUT];
    *images = (Rows){.element = {'u', 1}, .start = (size_t)variant->label_bytes};
    images->step = images->start + PIXELS;
    int64_t count = 0;
    for (int i = 0; i < MAX_ROW_FILES && variant->files[split][i]; i++) {
        RowFile *file = &images->files[i];
        file->path = path_join(folder, variant->files[split][i]);
        if (!file->path) return REEL_ERROR_MEMORY;
        TRY(blame_file(file->path, open_records(images->step, file)));
        count += file->rows;
    }
    images->array = (Array){.dtype = REEL_UINT8, .shape = REEL_SHAPE(count, 3, SIDE, SIDE)};
    array_set_dense_strides(&images->array, layout_row_major());

    TRY(array_new(cpu, &REEL_SHAPE(count), REEL_INT64, layout_row_major(),
                  &rows[FIELD_TARGET].array));
    int64_t *labels = array_host_data(&rows[FIELD_TARGET].array);
    for (int i = 0; i < MAX_ROW_FILES; labels += images->files[i++].rows)
        TRY(blame_file(images->files[i].path,
                       read_labels(variant, &images->files[i], images->step, labels)));
    return REEL_OK;
}

static reel_status read_lines(Records *records, int64_t classes, Names *names) {
    for (bool found = true; found && (int64_t)names->count <= classes;) {
        TRY(records_next(records, &found));
        TRY(records_split(records, 0, '\n')); // the whole line, without its padding
        if (records->width) TRY(names_add(names, cell_copy(record_cell(records, 0))));
    }
    if ((int64_t)names->count == classes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "the file does not have %" PRId64 " names, one to a line",
                classes);
}

// The file of names may be absent.
static reel_status read_class_names(const Variant *variant, const char *folder, Dataset *dataset) {
    dataset->classes = variant->classes;
    char *path = path_join(folder, variant->names_file);
    if (!path) return REEL_ERROR_MEMORY;
    Records records;
    Names names = {0};
    reel_status status = records_open(path, &records);
    if (!status) status = read_lines(&records, variant->classes, &names);
    if (!status) give_class_names(dataset, &names);
    status = blame_file(path, status == REEL_ERROR_NOT_FOUND ? REEL_OK : status);
    records_close(&records);
    names_free(&names);
    memory_free(path);
    return status;
}

static reel_status read_variant(Context *cpu, const Variant *variant, const char *folder, int split,
                                Dataset **made) {
    Rows rows[MAX_FIELDS] = {0};
    reel_status status = open_split(cpu, variant, folder, split, rows);
    if (!status) status = rows_as_images(rows, made);
    if (!status) status = read_class_names(variant, folder, *made);
    for (int field = 0; field < MAX_FIELDS; field++) rows_release(&rows[field]);
    return status;
}

static reel_status read_ten(Context *cpu, const Source *source, int split, Dataset **made) {
    return read_variant(cpu, &ten, source->paths[split][FIELD_INPUT], split, made);
}

static reel_status read_hundred(Context *cpu, const Source *source, int split, Dataset **made) {
    return read_variant(cpu, source->config->coarse_labels ? &coarse : &fine,
                        source->paths[split][FIELD_INPUT], split, made);
}

reel_status find_cifar(const Folder *folder, const char *set, Source *source) {
    for (int split = SPLIT_TRAIN; split <= SPLIT_TEST && !set; split++) {
        const bool is_ten = names_find(&folder->files, ten.files[split][0]) >= 0;
        if (!is_ten && names_find(&folder->files, fine.files[split][0]) < 0) continue;
        if (!source->read) source->read = is_ten ? read_ten : read_hundred;
        source->paths[split][FIELD_INPUT] = memory_copy_text(folder->path);
        if (!source->paths[split][FIELD_INPUT]) return REEL_ERROR_MEMORY;
    }
    return REEL_OK;
}
