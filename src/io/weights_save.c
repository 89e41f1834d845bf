// Writing weights, from a module or from another file.
#include "io/file.h"
#include "io/snapshot.h"
#include "io/weights.h"

#include <sys/stat.h>

typedef struct {
    reel_weights_config config;
    RenamedList names;
    Records records;
    const char **written; // for each source, the first name that it was written under
} Save;

static reel_status begin(Save *save, const char *path, const reel_weights_config *config) {
    if (config) save->config = *config;
    TRY(CHECK_RESERVED(&save->config));
    TRY(check_extension(path));
    if (!save->config.cast) {
        if (!save->config.dtype) return REEL_OK;
        return fail(REEL_ERROR_ARGUMENT, "the config has a `dtype`, but not `cast`");
    }
    TRY(check_dtype(save->config.dtype));
    if (dtype_is_float(save->config.dtype)) return REEL_OK;
    return fail(REEL_ERROR_DTYPE, "weights must stay floating, and %s is not",
                reel_dtype_name(save->config.dtype));
}

static void end(Save *save) {
    records_free(&save->records);
    renamed_free(&save->names);
    memory_free(save->written);
}

// Tied tensors have one `source`.
static reel_status add_array(Save *save, const char *name, const Array *array, size_t source) {
    const bool casts = save->config.cast && dtype_is_float(array->dtype);
    const FileRecord record = {name, .same_as = save->written[source],
                               .form = {casts ? save->config.dtype : array->dtype, array->shape},
                               .array = *array};
    if (!record.same_as) save->written[source] = name;
    return records_add(&save->records, &record);
}

static reel_status add_module(Save *save, const Snapshot *snapshot) {
    const Value *values = snapshot->values.items;
    for (size_t i = 0; i < snapshot->values.count; i++)
        TRY(renamed_add(&save->names, &save->config, values[i].item->name, (Renamed){.index = i}));
    TRY(renamed_finish(&save->names));
    save->written = ALLOCATE(const char *, snapshot->values.count);
    if (!save->written) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < save->names.count; i++) {
        const Value *value = &values[save->names.items[i].index];
        const Array *array = &value->item->tensor->array;
        TRY(check_initialised(array, value->item->name));
        TRY(add_array(save, save->names.items[i].name, array,
                      (size_t)((value->twin ? value->twin : value) - values)));
    }
    return REEL_OK;
}

reel_status reel_weights_save(const char *path, reel_module module,
                              const reel_weights_config *config) {
    Save save = {0};
    Snapshot snapshot = {0};
    reel_status status = begin(&save, path, config);
    if (!status) status = snapshot_open_module(&snapshot, module);
    if (!status) status = add_module(&save, &snapshot);
    if (!status && !snapshot_is_saved_elsewhere(&snapshot))
        status = records_save(path, &save.records);
    end(&save);
    snapshot_close(&snapshot);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}

static reel_status add_item(Save *save, Archive *archive, const Renamed *named) {
    const Item *item = named->item->same_as ? named->item->same_as : named->item;
    if (item->form.text_bytes)
        return fail(REEL_ERROR_FORMAT, "%s is text, and a file of weights holds only tensors",
                    named->item->name);
    Array array;
    TRY(archive_read_array(archive, item, &array));
    const reel_status status =
        add_array(save, named->name, &array, (size_t)(item - archive->listing.items));
    array_release(&array);
    return status;
}

static reel_status add_file(Save *save, const char *from, const char *to, Archive **archive) {
    TRY(weights_open(from, &save->config, archive, &save->names));
    struct stat in, out;
    if (!fstat((*archive)->descriptor, &in) && !stat(to, &out) && in.st_dev == out.st_dev &&
        in.st_ino == out.st_ino)
        return fail(REEL_ERROR_ARGUMENT, "converting it into itself would lose the original");
    save->written = ALLOCATE(const char *, (*archive)->listing.count);
    if (!save->written) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < save->names.count; i++)
        TRY(add_item(save, *archive, &save->names.items[i]));
    return REEL_OK;
}

reel_status reel_weights_convert(const char *from, const char *to,
                                 const reel_weights_config *config) {
    Save save = {0};
    Archive *archive = NULL;
    const char *place = to;
    reel_status status = begin(&save, to, config);
    if (!status) {
        status = add_file(&save, from, to, &archive);
        if (status) place = from;
    }
    object_release(archive);
    if (!status) status = records_save(to, &save.records);
    end(&save);
    return status ? error_locate_file(__func__, place) : REEL_OK;
}
