// Loading: every value is read, checked and staged on its device. Only then is anything changed,
// by copies that need no memory.
#include "io/file.h"
#include "io/hdf5_listing.h"
#include "io/seal.h"
#include "io/snapshot.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    reel_load_config config;
    Snapshot snapshot;
    Array *staged; // one for each value, text being bytes; absent where the file's does not fit
    Listing listing;
    VECTOR(char) misfits; // the lines of the message
} Load;

// ---- The message

// Adds to the message. The status says only whether there was the memory for that.
static reel_status note(Load *load, const char *format, ...) REEL_PRINTF(2, 3);
static reel_status note(Load *load, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    if (!text) return REEL_ERROR_MEMORY;
    const size_t length = strlen(text);
    const reel_status status = VECTOR_RESERVE(load->misfits, length + 1);
    if (!status) {
        memcpy(load->misfits.items + load->misfits.count, text, length + 1);
        load->misfits.count += length;
    }
    memory_free(text);
    return status;
}

#define MISSING "\n  missing: %s"
#define UNEXPECTED "\n  unexpected: %s"
#define MISMATCHED "\n  mismatched: %s "

typedef struct {
    char text[sizeof(ShapeText) + 16];
} Phrase;

static const char *form_text(const Form *form, Phrase *room) {
    if (form->text_bytes) return "text";
    snprintf(room->text, sizeof room->text, "%s %s", reel_dtype_name(form->dtype),
             SHAPE_TEXT(&form->shape));
    return room->text;
}
#define FORM_TEXT(form) form_text(form, &(Phrase){{0}})

static const char *value_text(StateType type, const void *value, Phrase *room) {
    if (type == STATE_TEXT) return value;
    if (type == STATE_INT)
        snprintf(room->text, sizeof room->text, "%" PRId64, *(const int64_t *)value);
    else
        snprintf(room->text, sizeof room->text, "%.17g", *(const double *)value);
    return room->text;
}
#define VALUE_TEXT(type, value) value_text(type, value, &(Phrase){{0}})

// ---- Checking what the file holds against what it is loaded into

static reel_status check_form(Load *load, const Value *value, const Form *found) {
    const StateItem *item = value->item;
    if (item->type == STATE_TEXT) {
        if (!found->text_bytes)
            return note(load, MISMATCHED "is %s in the file, but text here", value->path,
                        FORM_TEXT(found));
        if (item->must_match || found->text_bytes <= item->capacity) return REEL_OK;
        return note(load, MISMATCHED "takes %zu bytes with its NUL, but there is room for %zu",
                    value->path, found->text_bytes, item->capacity);
    }
    const Form wanted = form_of_item(item);
    const bool same_shape = !found->text_bytes && shape_equal(&found->shape, &wanted.shape);
    const bool convertible =
        same_shape && item->tensor && dtype_is_float(found->dtype) && dtype_is_float(wanted.dtype);
    if ((same_shape && found->dtype == wanted.dtype) || (convertible && load->config.convert))
        return REEL_OK;
    return note(load, MISMATCHED "is %s in the file, but %s here%s", value->path, FORM_TEXT(found),
                FORM_TEXT(&wanted), convertible ? " (the config's `convert` allows that)" : "");
}

static reel_status check_number_or_text(Load *load, const Value *value, const void *found) {
    const StateItem *item = value->item;
    if (item->must_match) {
        const bool equal = item->type == STATE_TEXT ? strcmp(found, item->value) == 0
                                                    : memcmp(found, item->value, 8) == 0;
        if (equal) return REEL_OK;
        return note(load, MISMATCHED "is %s in the file, but %s here", value->path,
                    VALUE_TEXT(item->type, found), VALUE_TEXT(item->type, item->value));
    }
    if (item->type == STATE_TEXT || (item->low == 0 && item->high == 0)) return REEL_OK;
    const double number =
        item->type == STATE_INT ? (double)*(const int64_t *)found : *(const double *)found;
    if (number >= item->low && number <= item->high) return REEL_OK;
    return note(load, MISMATCHED "is %s in the file, but must be from %.17g to %.17g", value->path,
                VALUE_TEXT(item->type, found), item->low, item->high);
}

static Array *staged_for(const Load *load, const Value *value) {
    return &load->staged[value - load->snapshot.values.items];
}

static reel_status check_twin(Load *load, const Value *value) {
    const Array *own = staged_for(load, value), *other = staged_for(load, value->twin);
    if (!other->storage ||
        (own->dtype == other->dtype &&
         memcmp(array_host_data(own), array_host_data(other), array_bytes(own)) == 0))
        return REEL_OK;
    return note(load, MISMATCHED "is tied to %s here, but they differ in the file", value->path,
                value->twin->path);
}

// ---- Reading

static reel_status read_dataset(Load *load, const Value *value, hid_t dataset) {
    Form form;
    TRY(hdf5_read_form(dataset, &form));
    const size_t noted = load->misfits.count;
    TRY(check_form(load, value, &form));
    if (load->misfits.count > noted) return REEL_OK;

    // Text gets a NUL of its own, whatever the file holds.
    const Form room =
        form.text_bytes ? (Form){REEL_UINT8, REEL_SHAPE((int64_t)form.text_bytes)} : form;
    Array *staged = staged_for(load, value);
    TRY(array_new(snapshot_context(&load->snapshot, REEL_CPU), &room.shape, room.dtype,
                  layout_row_major(), staged));
    char *data = array_host_data(staged);
    TRY(hdf5_read_dataset(dataset, data));
    if (form.text_bytes) data[form.text_bytes - 1] = '\0';
    if (!value->item->tensor) return check_number_or_text(load, value, data);
    return value->twin ? check_twin(load, value) : REEL_OK;
}

static reel_status read_value(Load *load, hid_t file, const Value *value) {
    Listed *listed = listing_find(&load->listing, value->path);
    if (!listed && value->item->optional) return REEL_OK;
    if (!listed || !listed->is_dataset) return note(load, MISSING, value->path);
    listed->used = true;
    const hid_t dataset = H5Dopen2(file, value->path, H5P_DEFAULT);
    reel_status status = hdf5_check(dataset, "open a dataset");
    if (!status) status = read_dataset(load, value, dataset);
    hdf5_close(dataset);
    return status ? fail_at(value->path) : REEL_OK;
}

static reel_status note_missing_entry(Load *load, const Entry *entry) {
    TRY(note(load, MISSING " (the file has", entry->name));
    size_t others = 0;
    for (size_t i = 0; i < load->listing.objects.count; i++) {
        const char *path = load->listing.objects.items[i].path;
        if (!strchr(path, '/')) TRY(note(load, "%s %s", others++ ? "," : "", path));
    }
    return note(load, "%s)", others ? "" : " no entries");
}

static reel_status note_unexpected(Load *load, const Entry *entry) {
    const size_t length = strlen(entry->name);
    for (size_t i = 0; i < load->listing.objects.count; i++) {
        const Listed *listed = &load->listing.objects.items[i];
        if (listed->is_dataset && !listed->used &&
            strncmp(listed->path, entry->name, length) == 0 && listed->path[length] == '/')
            TRY(note(load, UNEXPECTED, listed->path));
    }
    return REEL_OK;
}

static reel_status read_entry(Load *load, hid_t file, const Entry *entry) {
    if (!listing_find(&load->listing, entry->name)) return note_missing_entry(load, entry);
    char kind[KIND_BYTES];
    if (hdf5_read_attribute(file, entry->name, KIND_ATTRIBUTE, kind, sizeof kind))
        return fail_at(entry->name);
    if (strcmp(kind, entry->kind) != 0)
        return note(load, MISMATCHED "is of kind %s in the file, but %s here", entry->name, kind,
                    entry->kind);
    for (size_t i = 0; i < entry->state.items.count; i++)
        TRY(read_value(load, file, &load->snapshot.values.items[entry->first_value + i]));
    return note_unexpected(load, entry);
}

static reel_status read_entries(hid_t file, void *user) {
    Load *load = user;
    TRY(hdf5_list(file, &load->listing));
    for (size_t i = 0; i < load->snapshot.entries.count; i++)
        TRY(read_entry(load, file, &load->snapshot.entries.items[i]));
    if (!load->misfits.count) return REEL_OK;
    return fail(REEL_ERROR_MISMATCH, "the file does not fit, and nothing was loaded:%s",
                load->misfits.items);
}

static reel_status read_file(Load *load, const char *path) {
    load->staged = ALLOCATE(Array, load->snapshot.values.count);
    if (!load->staged) return REEL_ERROR_MEMORY;
    void *image;
    size_t bytes;
    TRY(seal_read_file(path, &image, &bytes));
    const reel_status status = hdf5_open(image, bytes, read_entries, load);
    memory_free(image);
    return status;
}

// ---- Changing the entries

static bool sets_tensor(const Load *load, const Value *value) {
    return value->item->tensor && !value->twin && staged_for(load, value)->storage;
}

static reel_status stage_on_device(Load *load, const Value *value) {
    const Array *target = &value->item->tensor->array;
    if (array_may_overlap(target))
        return fail(REEL_ERROR_ARGUMENT, "its elements share memory, so it cannot be loaded into");
    if (array_device(target) == REEL_CPU) return REEL_OK;
    Array *staged = staged_for(load, value), arrived;
    TRY(array_transfer(snapshot_context(&load->snapshot, array_device(target)), staged,
                       staged->dtype, layout_row_major(), &arrived));
    array_release(staged);
    *staged = arrived;
    return REEL_OK;
}

// Only a device that has failed makes this fail.
static reel_status commit(Load *load, const Value *value) {
    const StateItem *item = value->item;
    const Array *staged = staged_for(load, value);
    if (!staged->storage) return REEL_OK; // optional, and not in the file
    if (!item->tensor && !item->must_match)
        memcpy(item->value, array_host_data(staged), array_bytes(staged));
    if (!sets_tensor(load, value)) return REEL_OK;
    const Array *target = &item->tensor->array;
    TRY(array_copy(snapshot_context(&load->snapshot, array_device(target)), target, staged));
    array_changed(target);
    return REEL_OK;
}

static reel_status restore(Load *load) {
    const Snapshot *snapshot = &load->snapshot;
    for (size_t i = 0; i < snapshot->values.count; i++) {
        const Value *value = &snapshot->values.items[i];
        if (sets_tensor(load, value) && stage_on_device(load, value)) return fail_at(value->path);
    }
    for (size_t i = 0; i < snapshot->values.count; i++)
        TRY(commit(load, &snapshot->values.items[i]));
    for (size_t i = 0; i < snapshot->entries.count; i++) {
        const Entry *entry = &snapshot->entries.items[i];
        if (entry->is_group) state_restored(entry->object);
    }
    return REEL_OK;
}

reel_status reel_checkpoint_load(const char *path, const reel_entry *entries, size_t count,
                                 const reel_load_config *config) {
    Load load = {.config = config ? *config : (reel_load_config){0}};
    reel_status status = CHECK_RESERVED(&load.config);
    if (!status) status = snapshot_open(&load.snapshot, entries, count);
    if (!status) status = read_file(&load, path);
    if (!status) status = restore(&load);

    for (size_t i = 0; load.staged && i < load.snapshot.values.count; i++)
        array_release(&load.staged[i]);
    memory_free(load.staged);
    memory_free(load.misfits.items);
    listing_free(&load.listing);
    snapshot_close(&load.snapshot);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}
