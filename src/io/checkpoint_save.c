// Saving: the whole file is built in memory, sealed, and then put in place.
#include "io/file.h"
#include "io/seal.h"
#include "io/snapshot.h"
#include "tensor/transfer.h"

#include <string.h>

static Form form_to_write(const StateItem *item) {
    return item->type == STATE_TEXT ? form_of_text(item->value) : form_of_item(item);
}

static reel_status check_value(const Value *value) {
    const StateItem *item = value->item;
    if (item->tensor) return check_initialised(&item->tensor->array, value->path);
    if (item->type != STATE_TEXT) return REEL_OK;
    const size_t length = strnlen(item->value, item->capacity);
    if (length == item->capacity)
        return fail(REEL_ERROR_ARGUMENT, "the text of %s has no NUL within its %zu bytes",
                    value->path, item->capacity);
    if (length >= MAX_TEXT_BYTES)
        return fail(REEL_ERROR_ARGUMENT, "the text of %s has %zu bytes, and the limit is %d",
                    value->path, length, MAX_TEXT_BYTES - 1);
    return REEL_OK;
}

static reel_status check_and_measure(const Snapshot *snapshot, size_t *bound) {
    *bound = HDF5_FILE_BOUND;
    for (size_t i = 0; i < snapshot->entries.count; i++)
        *bound += hdf5_bound(snapshot->entries.items[i].name, NULL);
    for (size_t i = 0; i < snapshot->values.count; i++) {
        const Value *value = &snapshot->values.items[i];
        TRY(check_value(value));
        const Form form = form_to_write(value->item);
        const size_t bytes = hdf5_bound(value->path, value->item->repeat ? NULL : &form);
        if (__builtin_add_overflow(*bound, bytes, bound)) *bound = SIZE_MAX;
    }
    return REEL_OK;
}

// The tensor's elements on the host and in row-major order, copied only if they are not so already.
static reel_status bring_to_host(Context *cpu, const Array *array, Array *host) {
    return (array_device(array) == REEL_CPU ? array_densify : array_transfer)(
        cpu, array, array->dtype, layout_row_major(), host);
}

static reel_status write_value(hid_t file, Context *cpu, const Value *value) {
    const StateItem *item = value->item;
    const char *slash = strrchr(value->path, '/');
    if (slash) TRY(hdf5_write_groups(file, value->path, (size_t)(slash - value->path)));
    if (item->repeat) return hdf5_write_link(file, value->path, value->twin->path);
    const Form form = form_to_write(item);
    if (!item->tensor) return hdf5_write_dataset(file, value->path, &form, item->value);
    Array host;
    TRY(bring_to_host(cpu, &item->tensor->array, &host));
    const reel_status status = hdf5_write_dataset(file, value->path, &form, array_host_data(&host));
    array_release(&host);
    return status;
}

static reel_status write_entry(hid_t file, Snapshot *snapshot, const Entry *entry) {
    if (entry->is_group) TRY(hdf5_write_groups(file, entry->name, strlen(entry->name)));
    for (size_t i = 0; i < entry->state.items.count; i++) {
        const Value *value = &snapshot->values.items[entry->first_value + i];
        if (write_value(file, snapshot_context(snapshot, REEL_CPU), value))
            return fail_at(value->path);
    }
    const Form kind = form_of_text(entry->kind);
    return hdf5_write_attribute(file, entry->name, KIND_ATTRIBUTE, &kind, entry->kind);
}

static reel_status write_entries(hid_t file, void *user) {
    Snapshot *snapshot = user;
    // The seal has the version too, but HDF5's tools do not show that.
    TRY(hdf5_write_attribute(file, "/", "format_version", &(Form){REEL_INT64},
                             &(int64_t){CHECKPOINT_VERSION}));
    for (size_t i = 0; i < snapshot->entries.count; i++)
        TRY(write_entry(file, snapshot, &snapshot->entries.items[i]));
    return REEL_OK;
}

// The caller frees the image, on failure too.
static reel_status build_image(Snapshot *snapshot, void **image, size_t *bytes) {
    size_t bound;
    TRY(check_and_measure(snapshot, &bound));
    *image = memory_allocate(bound, 1);
    if (!*image) return REEL_ERROR_MEMORY;
    TRY(hdf5_create(*image, bound, SEAL_BYTES, write_entries, snapshot, bytes));
    seal_write(*image, *bytes, CHECKPOINT_VERSION);
    return REEL_OK;
}

reel_status reel_checkpoint_save(const char *path, const reel_entry *entries, size_t count) {
    Snapshot snapshot = {0};
    void *image = NULL;
    size_t bytes = 0;
    reel_status status = check_path(path);
    if (!status) status = snapshot_open(&snapshot, entries, count);
    if (!status) status = build_image(&snapshot, &image, &bytes);
    snapshot_close(&snapshot);
    if (!status) status = file_replace(path, image, bytes);
    memory_free(image);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}
