// Samples are kept as the file has them, in memory or on disk, and converted as they are batched.
#include "data/hdf5_dataset.h"

#include "data/hdf5_names.h"
#include "io/archive.h"
#include "io/file.h"
#include "tensor/convert.h"
#include "tensor/transfer.h"

#include <float.h>
#include <inttypes.h>

enum { MOST_CHANNELS = 4, DEFAULT_MEMORY_BYTES = 1 << 30, BLOCK_BYTES = 1 << 24 };

typedef struct {
    const Item *item;
    Array rows; // absent if they are read as they are needed
    reel_channel_axis channels;
    double divisor; // or 0
} Column;

typedef struct {
    Dataset dataset;
    Archive *archive; // NULL once everything is in memory
    Column columns[MAX_FIELDS];
    bool pixels;
} Hdf5Dataset;

static void destroy(Object *object) {
    Hdf5Dataset *source = (Hdf5Dataset *)object;
    for (int i = 0; i < MAX_FIELDS; i++) array_release(&source->columns[i].rows);
    object_release(source->archive);
    dataset_destroy(&source->dataset);
}

static const ObjectType hdf5_dataset_type = {.kind = KIND_DATASET, .destroy = destroy};

// ---- Gathering

// A borrowed view with the channels on axis 1.
static Array channels_first(Array rows, reel_channel_axis channels) {
    if (channels != REEL_CHANNELS_LAST && channels != REEL_CHANNELS_ABSENT) return rows;
    if (channels == REEL_CHANNELS_ABSENT) {
        rows.shape.size[rows.shape.rank] = rows.stride[rows.shape.rank] = 1;
        rows.shape.rank++;
    }
    Array view = rows;
    for (int axis = 1; axis < rows.shape.rank; axis++) {
        const int from = axis == 1 ? rows.shape.rank - 1 : axis - 1;
        view.shape.size[axis] = rows.shape.size[from];
        view.stride[axis] = rows.stride[from];
    }
    return view;
}

static Array one_row(Array array, int64_t index) {
    array.offset += index * array.stride[0];
    array.shape.size[0] = 1;
    return array;
}

static reel_status convert_row(Context *cpu, const Column *column, Array from, Array to) {
    from = channels_first(from, column->channels);
    if (column->divisor == 0) return array_copy(cpu, &to, &from);
    return array_gather_rows(cpu, &from, &(int64_t){0}, column->divisor, &to);
}

static reel_status rows_new(Context *cpu, const Item *item, int64_t count, Array *rows) {
    reel_shape shape = item->form.shape;
    shape.size[0] = count;
    return array_new(cpu, &shape, item->form.dtype, layout_row_major(), rows);
}

// Consecutive samples are read together.
static reel_status read_rows(Archive *archive, const Item *item, const int64_t *indices,
                             const Array *rows) {
    const int64_t count = rows->shape.size[0];
    for (int64_t i = 0, run; i < count; i += run) {
        for (run = 1; i + run < count && indices[i + run] == indices[i] + run;) run++;
        const Array place = one_row(*rows, i);
        if (archive_read(archive, item, indices[i], run, array_host_data(&place)))
            return fail_at(archive->path);
    }
    return REEL_OK;
}

static reel_status gather_column(Archive *archive, const Column *column, Context *cpu,
                                 const int64_t *indices, const Array *batch) {
    const int64_t count = batch->shape.size[0];
    Array read = {0};
    reel_status status = REEL_OK;
    if (!column->rows.storage) {
        TRY(rows_new(cpu, column->item, count, &read));
        status = read_rows(archive, column->item, indices, &read);
    }
    for (int64_t i = 0; i < count && !status; i++) {
        const Array row = read.storage ? one_row(read, i) : one_row(column->rows, indices[i]);
        status = convert_row(cpu, column, row, one_row(*batch, i));
    }
    array_release(&read);
    return status;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    (void)key;
    const Hdf5Dataset *source = (const Hdf5Dataset *)dataset;
    for (int field = 0; field < dataset->field_count; field++) {
        if (batch[field].storage)
            TRY(gather_column(source->archive, &source->columns[field], cpu, indices,
                              &batch[field]));
    }
    return REEL_OK;
}

// ---- Labels

// False if the row, of `width` numbers, is no label.
static bool label_of(reel_dtype dtype, const void *row, int64_t width, int64_t *label) {
    if (width == 1) {
        convert_element(REEL_INT64, label, 0, dtype, row, 0);
        return !dtype_is_float(dtype) ||
               (*label >= 0 && *label <= INT32_MAX && (double)*label == read_double(dtype, row, 0));
    }
    int64_t set = 0;
    for (int64_t i = 0; i < width; i++) {
        if (read_double(dtype, row, i) == 0) continue;
        *label = i;
        set++;
    }
    return set == 1 && read_double(dtype, row, *label) == 1;
}

// Stops at the first sample that has no label, and gives the number before it.
static reel_status read_labels(Archive *archive, const Item *item, int64_t *labels, int64_t *done) {
    const size_t row_bytes = form_row_bytes(&item->form);
    const int64_t size = form_rows(&item->form);
    const int64_t width = (int64_t)(row_bytes / reel_dtype_size(item->form.dtype));
    const int64_t block = min64(max64(BLOCK_BYTES / (int64_t)row_bytes, 1), size);
    char *rows = memory_allocate((size_t)block, row_bytes);
    reel_status status = rows ? REEL_OK : REEL_ERROR_MEMORY;
    for (*done = 0; *done < size && !status; ++*done) {
        const size_t place = (size_t)(*done % block);
        if (!place) status = archive_read(archive, item, *done, min64(block, size - *done), rows);
        if (!label_of(item->form.dtype, rows + place * row_bytes, width, &labels[*done])) break;
    }
    memory_free(rows);
    return status;
}

// Leaves the column's rows absent if the targets are not labels.
static reel_status try_labels(Hdf5Dataset *source, Context *cpu, bool required) {
    Column *column = &source->columns[FIELD_TARGET];
    const Form *form = &column->item->form;
    int64_t done = 0;
    if (form->shape.rank <= 2 && form_row_bytes(form)) {
        TRY(array_new(cpu, &REEL_SHAPE(source->dataset.size), REEL_INT64, layout_row_major(),
                      &column->rows));
        TRY(read_labels(source->archive, column->item, array_host_data(&column->rows), &done));
        if (done == source->dataset.size) {
            if (form->shape.rank == 2 && form->shape.size[1] > 1)
                source->dataset.classes = form->shape.size[1];
            return REEL_OK;
        }
        array_release(&column->rows);
    }
    if (!required) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "%s is %s, and sample %" PRId64
                " of it is neither a whole number from 0 nor one-hot",
                column->item->name, FORM_TEXT(form), done);
}

// ---- Opening

static reel_status find_channels(const Item *item, reel_channel_axis *channels) {
    const reel_shape *shape = &item->form.shape;
    if (*channels == REEL_CHANNELS_ABSENT && shape->rank == REEL_MAX_RANK)
        return fail(REEL_ERROR_SHAPE, "%s has too many axes to add one", item->name);
    if (*channels) return REEL_OK;
    const bool grey = shape->rank == 3 && item->form.dtype == REEL_UINT8;
    *channels = grey ? REEL_CHANNELS_ABSENT : REEL_CHANNELS_FIRST;
    if (shape->rank < 4) return REEL_OK;
    const bool first = shape->size[1] <= MOST_CHANNELS;
    const bool last = shape->size[shape->rank - 1] <= MOST_CHANNELS;
    if (last) *channels = REEL_CHANNELS_LAST;
    if (first != last) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "%s is %s, whose channels may come first or last: say which in the config's "
                "`channels`",
                item->name, FORM_TEXT(&item->form));
}

static reel_status add_field(Hdf5Dataset *source, reel_dtype dtype, int64_t memory_bytes) {
    const int index = source->dataset.field_count++;
    Column *column = &source->columns[index];
    if (!column->rows.storage && (int64_t)form_bytes(&column->item->form) <= memory_bytes)
        TRY(archive_read_array(source->archive, column->item, &column->rows));
    source->dataset.slow |= !column->rows.storage;
    const Array stored = {.shape =
                              column->rows.storage ? column->rows.shape : column->item->form.shape};
    const reel_shape shape = channels_first(stored, column->channels).shape;
    Field *field = &source->dataset.fields[index];
    *field = (Field){dtype, {shape.rank - 1}};
    for (int axis = 1; axis < shape.rank; axis++) field->shape.size[axis - 1] = shape.size[axis];
    return REEL_OK;
}

static reel_status add_inputs(Hdf5Dataset *source, const reel_hdf5_config *config) {
    Column *column = &source->columns[FIELD_INPUT];
    const Form *form = &column->item->form;
    source->dataset.size = form_rows(form);
    column->channels = config->channels;
    TRY(find_channels(column->item, &column->channels));
    column->divisor = config->input_divisor;
    const bool levels = form->dtype == REEL_UINT8 || (source->pixels && form->dtype == REEL_INT64);
    if (column->divisor == 0 && levels) column->divisor = UINT8_MAX;
    const bool tokens = form->dtype == REEL_INT64 && form->shape.rank <= 2 && column->divisor == 0;
    return add_field(source, tokens ? REEL_INT64 : REEL_FLOAT32, config->memory_bytes);
}

static reel_status add_targets(Hdf5Dataset *source, const reel_hdf5_config *config) {
    const Column *inputs = &source->columns[FIELD_INPUT];
    Column *column = &source->columns[FIELD_TARGET];
    const Form *form = &column->item->form;
    if (config->target_kind != REEL_TARGETS_VALUES) {
        Context cpu;
        TRY(context_open(&cpu, REEL_CPU));
        const reel_status status =
            try_labels(source, &cpu, config->target_kind == REEL_TARGETS_LABELS);
        context_close(&cpu);
        TRY(status);
    }
    // Targets that are pictures too have their channels where the inputs do.
    if (inputs->channels == REEL_CHANNELS_LAST && form->shape.rank > 2 &&
        form->shape.rank == inputs->item->form.shape.rank)
        column->channels = REEL_CHANNELS_LAST;
    const bool real = !column->rows.storage && dtype_is_float(form->dtype);
    return add_field(source, real ? REEL_FLOAT32 : REEL_INT64, config->memory_bytes);
}

static reel_status check_config(reel_split split, const reel_hdf5_config *config) {
    TRY(CHECK_RESERVED(config));
    if ((unsigned)split > REEL_SPLIT_VALIDATION)
        return fail(REEL_ERROR_ARGUMENT, "%d is not a split", (int)split);
    if ((unsigned)config->channels > REEL_CHANNELS_ABSENT ||
        (unsigned)config->target_kind > REEL_TARGETS_NONE || config->memory_bytes < 0)
        return fail(REEL_ERROR_ARGUMENT,
                    "the config's channels, target_kind or memory_bytes is out of range");
    const double divisor = config->input_divisor;
    if (divisor == 0 || (divisor >= FLT_MIN && divisor <= FLT_MAX)) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "input_divisor is %g, which is no positive float32", divisor);
}

static reel_status open_columns(Hdf5Dataset *source, const char *path, reel_split split,
                                const reel_hdf5_config *config, bool *has_split) {
    source->archive = archive_open(path, (OpenOptions){0});
    if (!source->archive) return last_failure();
    const Item *items[MAX_FIELDS];
    TRY(hdf5_find_fields(&source->archive->listing, split, config, items, has_split));
    for (int field = 0; field < MAX_FIELDS; field++) source->columns[field].item = items[field];
    TRY(add_inputs(source, config));
    if (items[FIELD_TARGET]) TRY(add_targets(source, config));
    hdf5_reader_rest(source->archive->hdf5);
    if (source->dataset.slow) return REEL_OK;
    object_release(source->archive);
    source->archive = NULL;
    for (int field = 0; field < MAX_FIELDS; field++) source->columns[field].item = NULL;
    return REEL_OK;
}

Dataset *hdf5_dataset_new(const char *path, reel_split split, const reel_hdf5_config *config,
                          bool pixels, bool *has_split) {
    reel_hdf5_config settings = config ? *config : (reel_hdf5_config){0};
    if (check_config(split, &settings)) return NULL;
    if (!settings.memory_bytes) settings.memory_bytes = DEFAULT_MEMORY_BYTES;
    Hdf5Dataset *source = object_new(&hdf5_dataset_type, sizeof *source);
    if (!source) return NULL;
    source->dataset.gather = gather;
    source->pixels = pixels;
    if (!open_columns(source, path, split ? split : REEL_SPLIT_TRAIN, &settings, has_split))
        return &source->dataset;
    object_release(source);
    return NULL;
}

reel_dataset reel_hdf5_dataset_read(const char *path, reel_split split,
                                    const reel_hdf5_config *config) {
    Dataset *dataset = hdf5_dataset_new(path, split, config, false, NULL);
    if (!dataset) error_locate_file(__func__, path);
    return dataset_publish(dataset, NULL, __func__);
}
