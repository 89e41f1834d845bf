// Loading: every value is read and checked first. Only then is anything changed.
#include "core/plain_text.h"
#include "io/archive.h"
#include "io/file.h"
#include "io/message.h"
#include "io/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    reel_load_config config;
    Snapshot snapshot;
    Archive *archive;
    bool *used; // for each of the archive's items
    Message misfits;
} Load;

#define MISSING "\n  missing: %s"
#define UNEXPECTED "\n  unexpected: %s"
#define MISMATCHED "\n  mismatched: %s "

static const char *value_text(StateType type, const void *value, FormText *room) {
    if (type == STATE_TEXT) return value;
    const locale_t before = enter_c_locale();
    if (type == STATE_INT)
        snprintf(room->text, sizeof room->text, "%" PRId64, *(const int64_t *)value);
    else
        snprintf(room->text, sizeof room->text, "%.17g", *(const double *)value);
    uselocale(before);
    return room->text;
}
#define VALUE_TEXT(type, value) value_text(type, value, &(FormText){{0}})

// ---- Checking what the file holds against what it is loaded into

static reel_status check_form(Load *load, const Value *value, const Form *found) {
    const StateItem *item = value->item;
    if (item->type == STATE_TEXT) {
        if (!found->text_bytes)
            return message_add(&load->misfits, MISMATCHED "is %s in the file, but text here",
                               value->path, FORM_TEXT(found));
        if (item->must_match || found->text_bytes <= item->capacity) return REEL_OK;
        return message_add(&load->misfits,
                           MISMATCHED "takes %zu bytes with its NUL, but there is room for %zu",
                           value->path, found->text_bytes, item->capacity);
    }
    const Form wanted = form_of_item(item);
    const bool same_shape = !found->text_bytes && shape_equal(&found->shape, &wanted.shape);
    const bool convertible =
        same_shape && item->tensor && dtype_is_float(found->dtype) && dtype_is_float(wanted.dtype);
    if ((same_shape && found->dtype == wanted.dtype) || (convertible && load->config.convert))
        return REEL_OK;
    return message_add(&load->misfits, MISMATCHED "is %s in the file, but %s here%s", value->path,
                       FORM_TEXT(found), FORM_TEXT(&wanted),
                       convertible ? " (the config's `convert` allows that)" : "");
}

static reel_status check_number_or_text(Load *load, const Value *value, const void *found) {
    const StateItem *item = value->item;
    if (item->must_match) {
        const bool equal = item->type == STATE_TEXT ? strcmp(found, item->value) == 0
                                                    : memcmp(found, item->value, 8) == 0;
        if (equal) return REEL_OK;
        return message_add(&load->misfits, MISMATCHED "is %s in the file, but %s here", value->path,
                           VALUE_TEXT(item->type, found), VALUE_TEXT(item->type, item->value));
    }
    if (item->type == STATE_TEXT || (item->low == 0 && item->high == 0)) return REEL_OK;
    const double number =
        item->type == STATE_INT ? (double)*(const int64_t *)found : *(const double *)found;
    if (number >= item->low && number <= item->high) return REEL_OK;
    return message_add(&load->misfits,
                       MISMATCHED "is %s in the file, but must be from %.17g to %.17g", value->path,
                       VALUE_TEXT(item->type, found), item->low, item->high);
}

static reel_status check_twin(Load *load, const Value *value) {
    if (!value->twin->staged.storage || arrays_are_identical(&value->staged, &value->twin->staged))
        return REEL_OK;
    return message_add(&load->misfits, MISMATCHED "is tied to %s here, but they differ in the file",
                       value->path, value->twin->path);
}

// ---- Reading

static reel_status read_value(Load *load, Value *value) {
    const Listing *listing = &load->archive->listing;
    const Item *found = listing_find(listing, value->path);
    if (!found && value->item->optional) return REEL_OK;
    if (!found || found->is_group) return message_add(&load->misfits, MISSING, value->path);
    load->used[found - listing->items] = true;
    TRY(check_readable(found));
    const size_t noted = load->misfits.count;
    TRY(check_form(load, value, &found->form));
    if (load->misfits.count > noted) return REEL_OK;

    TRY(archive_read_array(load->archive, found, &value->staged));
    if (!value->item->tensor)
        return check_number_or_text(load, value, array_host_data(&value->staged));
    return value->twin ? check_twin(load, value) : REEL_OK;
}

static reel_status note_missing_entry(Load *load, const Entry *entry) {
    const Listing *listing = &load->archive->listing;
    TRY(message_add(&load->misfits, MISSING " (the file has", entry->name));
    size_t others = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->items[i].name;
        if (!strchr(name, '/'))
            TRY(message_add(&load->misfits, "%s %s", others++ ? "," : "", name));
    }
    return message_add(&load->misfits, "%s)", others ? "" : " no entries");
}

static reel_status note_unexpected(Load *load, const Entry *entry) {
    const Listing *listing = &load->archive->listing;
    for (size_t i = 0; i < listing->count; i++) {
        const Item *item = &listing->items[i];
        if (!item->is_group && !load->used[i] && name_within(item->name, entry->name, '/'))
            TRY(message_add(&load->misfits, UNEXPECTED, item->name));
    }
    return REEL_OK;
}

static reel_status read_entry(Load *load, const Entry *entry) {
    const Item *found = listing_find(&load->archive->listing, entry->name);
    if (!found) return note_missing_entry(load, entry);
    TRY(check_readable(found));
    // A dataset that h5py has replaced has lost its kind.
    if (*found->kind && strcmp(found->kind, entry->kind) != 0)
        return message_add(&load->misfits, MISMATCHED "is of kind %s in the file, but %s here",
                           entry->name, found->kind, entry->kind);
    for (size_t i = 0; i < entry->state.items.count; i++)
        TRY(read_value(load, &load->snapshot.values.items[entry->first_value + i]));
    return note_unexpected(load, entry);
}

static reel_status read_file(Load *load, const char *path) {
    load->archive =
        archive_open(path, (OpenOptions){.checkpoint = true, .unsealed = load->config.unsealed});
    load->used = load->archive ? ALLOCATE(bool, load->archive->listing.count) : NULL;
    if (!load->used) return last_failure();
    for (size_t i = 0; i < load->snapshot.entries.count; i++)
        TRY(read_entry(load, &load->snapshot.entries.items[i]));
    TRY(hdf5_reader_confirm(load->archive->hdf5));
    if (!load->misfits.count) return REEL_OK;
    return fail(REEL_ERROR_MISMATCH, "the file does not fit, and nothing was loaded:%s",
                load->misfits.items);
}

reel_status reel_checkpoint_load(const char *path, const reel_entry *entries, size_t count,
                                 const reel_load_config *config) {
    Load load = {.config = config ? *config : (reel_load_config){0}};
    reel_status status = CHECK_RESERVED(&load.config);
    if (!status) status = snapshot_open(&load.snapshot, entries, count);
    if (!status) status = read_file(&load, path);
    object_release(load.archive);
    if (!status) status = snapshot_restore(&load.snapshot);
    memory_free(load.used);
    memory_free(load.misfits.items);
    snapshot_close(&load.snapshot);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}
