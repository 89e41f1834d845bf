// The calls of <reel/archive.h>.
#include "io/archive.h"
#include "io/file.h"
#include "tensor/tensor.h"

#include <inttypes.h>

reel_archive reel_archive_open(const char *path, const reel_archive_config *config) {
    const reel_archive_config settings = config ? *config : (reel_archive_config){0};
    Archive *archive = CHECK_RESERVED(&settings)
                           ? NULL
                           : archive_open(path, (OpenOptions){.unsealed = settings.unsealed});
    if (!archive) error_locate_file(__func__, path);
    return (reel_archive){object_publish(archive)};
}

reel_status reel_archive_free(reel_archive archive) {
    return object_free(archive.id, KIND_ARCHIVE, __func__);
}

static Archive *enter(reel_archive handle) {
    return object_lock(handle.id, KIND_ARCHIVE, "the archive");
}

// `archive` is NULL if it could not be entered.
static reel_status leave(Archive *archive, reel_status status, const char *function) {
    if (!archive) status = last_failure();
    if (status) error_locate_file(function, archive ? archive->path : NULL);
    object_unlock(archive);
    return status;
}

reel_archive_format reel_archive_format_of(reel_archive handle) {
    Archive *archive = enter(handle);
    const reel_archive_format format = archive ? archive->format : REEL_ARCHIVE_INVALID;
    leave(archive, REEL_OK, __func__);
    return format;
}

int64_t reel_archive_count(reel_archive handle) {
    Archive *archive = enter(handle);
    const int64_t count = archive ? (int64_t)archive->listing.count : -1;
    leave(archive, REEL_OK, __func__);
    return count;
}

static reel_status describe(const Archive *archive, int64_t index, reel_archive_item *out) {
    if (!out) return fail(REEL_ERROR_ARGUMENT, "the pointer to the item is NULL");
    if (index < 0 || (size_t)index >= archive->listing.count)
        return fail(REEL_ERROR_ARGUMENT, "there is no item %" PRId64 " among its %zu", index,
                    archive->listing.count);
    const Item *item = &archive->listing.items[index];
    const reel_item_type type = *item->problem          ? REEL_ITEM_UNREADABLE
                                : item->is_group        ? REEL_ITEM_GROUP
                                : item->form.text_bytes ? REEL_ITEM_TEXT
                                                        : REEL_ITEM_TENSOR;
    *out = (reel_archive_item){
        .name = item->name,
        .kind = item->kind,
        .same_as = item->same_as ? item->same_as->name : NULL,
        .shape = item->form.shape,
        .dtype = type == REEL_ITEM_TENSOR ? item->form.dtype : REEL_DTYPE_INVALID,
        .type = type,
        .checksummed = item->checksummed || archive->format == REEL_ARCHIVE_CHECKPOINT};
    return REEL_OK;
}

reel_status reel_archive_describe(reel_archive handle, int64_t index, reel_archive_item *item) {
    Archive *archive = enter(handle);
    return leave(archive, archive ? describe(archive, index, item) : REEL_OK, __func__);
}

static reel_status find_value(const Archive *archive, const char *name, bool text,
                              const Item **found) {
    if (!name) return fail(REEL_ERROR_ARGUMENT, "the name is NULL");
    const Item *item = *found = listing_find(&archive->listing, name);
    if (!item) return fail(REEL_ERROR_NOT_FOUND, "the file has nothing named \"%s\"", name);
    TRY(check_readable(item));
    if (!item->is_group && (item->form.text_bytes > 0) == text) return REEL_OK;
    return fail(REEL_ERROR_MISMATCH, "%s is %s, not %s", name,
                item->is_group ? "a group" : FORM_TEXT(&item->form), text ? "text" : "a tensor");
}

reel_tensor reel_archive_tensor(reel_archive handle, const char *name) {
    Archive *archive = enter(handle);
    const Item *item;
    Array array;
    Tensor *tensor = NULL;
    if (archive && !find_value(archive, name, false, &item) &&
        !archive_read_array(archive, item, &array))
        tensor = tensor_new(&array);
    leave(archive, tensor ? REEL_OK : last_failure(), __func__);
    return (reel_tensor){object_publish(tensor)};
}

static reel_status lend_text(Archive *archive, const char *name, const char **text) {
    const Item *item;
    TRY(find_value(archive, name, true, &item));
    if (!archive->texts) archive->texts = ALLOCATE(Array, archive->listing.count);
    if (!archive->texts) return REEL_ERROR_MEMORY;
    Array *kept = &archive->texts[item - archive->listing.items];
    if (!kept->storage) TRY(archive_read_array(archive, item, kept));
    *text = array_host_data(kept);
    return REEL_OK;
}

const char *reel_archive_text(reel_archive handle, const char *name) {
    Archive *archive = enter(handle);
    const char *text = NULL;
    leave(archive, archive ? lend_text(archive, name, &text) : REEL_OK, __func__);
    return text;
}

// `names` is there to refuse one that comes twice.
static reel_status add_tensor(Records *records, Listing *names, const char *name,
                              reel_tensor handle) {
    if (!name) return fail(REEL_ERROR_ARGUMENT, "name %zu is NULL", records->count);
    TRY(listing_add(names, name, &(Item){0}));
    Tensor *tensor = tensor_acquire(handle, name);
    if (!tensor) return last_failure();
    const Array *array = &tensor->array;
    reel_status status = check_initialised(array, name);
    if (!status)
        status = records_add(
            records, &(FileRecord){name, .form = {array->dtype, array->shape}, .array = *array});
    object_release(tensor);
    return status;
}

reel_status reel_archive_save(const char *path, const char *const *names,
                              const reel_tensor *tensors, size_t count) {
    Records records = {0};
    Listing listing = {0};
    reel_status status = check_extension(path);
    if (!status) status = check_list(names, count, "names");
    if (!status) status = check_list(tensors, count, "tensors");
    for (size_t i = 0; i < count && !status; i++)
        status = add_tensor(&records, &listing, names[i], tensors[i]);
    if (!status && listing_finish(&listing))
        status = reel_fail(REEL_ERROR_ARGUMENT, "%s", reel_last_error());
    if (!status) status = records_save(path, &records);
    listing_free(&listing);
    records_free(&records);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}
