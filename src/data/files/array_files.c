// Data sets in a pair of IDX or .npy files.
#include "data/files/rows.h"
#include "data/files/source.h"
#include "io/file.h"
#include "tensor/convert.h"

#include <inttypes.h>

static double label_at(const Array *array, int64_t row, int64_t column) {
    return read_double(array->dtype, array_host_data(array),
                       row * array->stride[0] + column * array->stride[1]);
}

// The place of a row's only 1 among zeros, or NaN.
static double hot_place(const Array *array, int64_t row) {
    int64_t place = 0, others = 0;
    for (int64_t column = 0; column < array->shape.size[1]; column++) {
        if (label_at(array, row, column) != 0) place = column, others++;
    }
    return others == 1 && label_at(array, row, place) == 1 ? (double)place : NAN;
}

static reel_status fill_labels(const Array *from, bool one_hot, int64_t *labels) {
    for (int64_t row = 0; row < from->shape.size[0]; row++) {
        const double label = one_hot ? hot_place(from, row) : label_at(from, row, 0);
        if (label != floor(label) || isinf(label))
            return fail(REEL_ERROR_FORMAT,
                        "label %" PRId64 ", counting from 0, is not %s: for other targets, use "
                        "reel_npy_dataset_read",
                        row, one_hot ? "a single 1 among zeros" : "a whole number");
        labels[row] = int64_from_double(label);
    }
    return REEL_OK;
}

// From [count], [count, 1] or rows with one 1, to int64 [count]. QMNIST's rows start with the
// label.
static reel_status convert_labels(Context *cpu, bool label_first, Array *array) {
    const reel_shape *shape = &array->shape;
    if (shape->rank > 2 || (shape->rank == 2 && !shape->size[1]))
        return fail(REEL_ERROR_FORMAT,
                    "the array is %s, but labels are [count], [count, 1] or one-hot",
                    SHAPE_TEXT(shape));
    Array labels;
    TRY(array_new(cpu, &REEL_SHAPE(shape->size[0]), REEL_INT64, layout_row_major(), &labels));
    const bool one_hot = shape->rank == 2 && shape->size[1] > 1 && !label_first;
    const reel_status status = fill_labels(array, one_hot, array_host_data(&labels));
    array_release(array);
    *array = labels;
    return status;
}

// EMNIST stores its images column by column.
static void undo_transposition(const char *path, Array *images) {
    if (strncmp(path_name(path), "emnist", 6) != 0 || images->shape.rank != 3) return;
    const Array was = *images;
    for (int axis = 1; axis <= 2; axis++) {
        images->shape.size[axis] = was.shape.size[3 - axis];
        images->stride[axis] = was.stride[3 - axis];
    }
}

static reel_status read_pair(Context *cpu, char *const paths[MAX_FIELDS], HeaderReader read_header,
                             Dataset **made) {
    const char *images = paths[FIELD_INPUT], *labels = paths[FIELD_TARGET];
    if (!labels)
        return fail(REEL_ERROR_NOT_FOUND,
                    "found no labels for %s: looked beside it for the same name with \"labels\"",
                    images);
    const bool idx = read_header == idx_read_header;
    Rows rows[MAX_FIELDS] = {0};
    reel_status status = rows_open(cpu, images, read_header, true, &rows[FIELD_INPUT]);
    if (!status) status = rows_open(cpu, labels, read_header, false, &rows[FIELD_TARGET]);
    if (!status) status = blame_file(labels, convert_labels(cpu, idx, &rows[FIELD_TARGET].array));
    if (!status && idx) undo_transposition(images, &rows[FIELD_INPUT].array);
    if (!status) status = rows_as_images(rows, made);
    for (int field = 0; field < MAX_FIELDS; field++) rows_release(&rows[field]);
    return status;
}

static reel_status read_idx(Context *cpu, const Source *source, int split, Dataset **made) {
    return read_pair(cpu, source->paths[split], idx_read_header, made);
}

static reel_status read_npy(Context *cpu, const Source *source, int split, Dataset **made) {
    return read_pair(cpu, source->paths[split], npy_read_header, made);
}

reel_status find_idx(const Folder *folder, const char *set, Source *source) {
    return find_named(folder, set, &(Naming){"ubyte,int,", "images,", read_idx}, source);
}

reel_status find_npy(const Folder *folder, const char *set, Source *source) {
    const Naming naming = {"npy,", "x,image,images,data,input,inputs,features,", read_npy};
    TRY(find_named(folder, set, &naming, source));
    // A lone data.npy may be a stray among class folders.
    if (!source->paths[SPLIT_TRAIN][FIELD_TARGET] && !source->paths[SPLIT_TEST][FIELD_INPUT])
        source_clear(source);
    return REEL_OK;
}

static reel_status read_as_given(Context *cpu, const char *inputs, const char *targets,
                                 double divisor, Dataset **made) {
    Rows rows[MAX_FIELDS] = {0};
    reel_status status = rows_open(cpu, inputs, npy_read_header, true, &rows[FIELD_INPUT]);
    if (!status && targets)
        status = rows_open(cpu, targets, npy_read_header, true, &rows[FIELD_TARGET]);
    if (!status)
        status = rows_dataset_new(rows, divided_dtype(rows[FIELD_INPUT].array.dtype, divisor),
                                  divisor, made);
    for (int field = 0; field < MAX_FIELDS; field++) rows_release(&rows[field]);
    return status;
}

reel_dataset reel_npy_dataset_read(const char *inputs, const char *targets,
                                   const reel_dataset_config *config) {
    const reel_dataset_config settings = config ? *config : (reel_dataset_config){0};
    Context cpu = {0};
    Dataset *made = NULL;
    if (!CHECK_RESERVED(&settings) && !check_divisor(settings.input_divisor) &&
        !context_open(&cpu, REEL_CPU))
        read_as_given(&cpu, inputs, targets, settings.input_divisor, &made);
    context_close(&cpu);
    return dataset_publish(made, NULL, __func__);
}
