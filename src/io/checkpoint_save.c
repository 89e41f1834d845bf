// Saving a checkpoint, from the caller's entries or from an edited file.
#include "io/archive.h"
#include "io/file.h"
#include "io/snapshot.h"

#include <string.h>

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

static reel_status add_entry(Records *records, const Snapshot *snapshot, const Entry *entry) {
    if (entry->is_group)
        TRY(records_add(records, &(FileRecord){entry->name, entry->kind, .is_group = true}));
    for (size_t i = 0; i < entry->state.items.count; i++) {
        const Value *value = &snapshot->values.items[entry->first_value + i];
        TRY(check_value(value));
        const StateItem *item = value->item;
        const FileRecord record = {.name = value->path,
                                   .kind = entry->is_group ? NULL : entry->kind,
                                   .same_as = item->repeat ? value->twin->path : NULL,
                                   .form = item->type == STATE_TEXT ? form_of_text(item->value)
                                                                    : form_of_item(item),
                                   .array = item->tensor ? item->tensor->array : (Array){0},
                                   .data = item->value};
        TRY(records_add(records, &record));
    }
    return REEL_OK;
}

reel_status reel_checkpoint_save(const char *path, const reel_entry *entries, size_t count) {
    Snapshot snapshot = {0};
    Records records = {0};
    reel_status status = check_path(path);
    if (!status) status = snapshot_open(&snapshot, entries, count);
    for (size_t i = 0; i < snapshot.entries.count && !status; i++)
        status = add_entry(&records, &snapshot, &snapshot.entries.items[i]);
    if (!status && !snapshot_is_saved_elsewhere(&snapshot))
        status = hdf5_save(path, &records, true);
    records_free(&records);
    snapshot_close(&snapshot);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}

static reel_status add_item(Records *records, Archive *archive, const Item *item) {
    FileRecord record = {item->name, item->kind, item->same_as ? item->same_as->name : NULL,
                         item->is_group, item->form};
    if (!item->is_group && !item->same_as) TRY(archive_read_array(archive, item, &record.array));
    if (item->form.text_bytes) record.form.dtype = REEL_UINT8; // as its array has it
    const reel_status status = records_add(records, &record);
    array_release(&record.array);
    return status;
}

reel_status reel_checkpoint_reseal(const char *from, const char *to) {
    if (check_path(to)) return error_locate("%s", __func__);
    Archive *archive = archive_open(from, (OpenOptions){.checkpoint = true, .unsealed = true});
    Records records = {0};
    reel_status status = archive ? REEL_OK : last_failure();
    for (size_t i = 0; archive && i < archive->listing.count && !status; i++)
        status = add_item(&records, archive, &archive->listing.items[i]);
    if (!status) status = hdf5_reader_confirm(archive->hdf5);
    const char *place = status ? from : to;
    if (!status) status = hdf5_save(to, &records, true);
    records_free(&records);
    object_release(archive);
    return status ? error_locate_file(__func__, place) : REEL_OK;
}
