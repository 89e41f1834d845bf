#include "io/archive.h"

#include "io/file.h"
#include "io/safetensors/format.h"
#include "io/stored.h"

#include <string.h>
#include <unistd.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as they lie in files");

static void destroy(Object *object) {
    Archive *archive = (Archive *)object;
    for (size_t i = 0; archive->texts && i < archive->listing.count; i++)
        array_release(&archive->texts[i]);
    memory_free(archive->texts);
    hdf5_reader_close(archive->hdf5);
    listing_free(&archive->listing);
    if (archive->descriptor >= 0) close(archive->descriptor);
    memory_free(archive->path);
}

static const ObjectType archive_type = {.kind = KIND_ARCHIVE, .destroy = destroy};

// ---- Telling the format

typedef struct {
    char bytes[512]; // zeros past the end of the file
    size_t count;
} Start;

static bool has(const Start *start, const char *text) {
    return memmem(start->bytes, start->count, text, strlen(text)) != NULL;
}

// The header's length, and then JSON. One of the two may be damaged.
static bool is_safetensors(const Start *start) {
    const bool short_header = memcmp(start->bytes + 4, "\0\0\0\0", 4) == 0;
    return start->bytes[8] == '{' ? short_header || start->bytes[9] == '"'
                                  : short_header && has(start, "\"data_offsets\"");
}

// The signature follows a user block, if there is one, whose size is a power of two.
static reel_status find_hdf5(int descriptor, size_t bytes, bool *found) {
    char signature[sizeof HDF5_MAGIC - 1];
    for (size_t at = 0; !*found && at + sizeof signature <= bytes; at = at ? 2 * at : 512) {
        TRY(file_read_at(descriptor, at, signature, sizeof signature));
        *found = memcmp(signature, HDF5_MAGIC, sizeof signature) == 0;
    }
    return REEL_OK;
}

static reel_status refuse_other_kind(const Start *start, OpenOptions options) {
    const bool zip = memcmp(start->bytes, "PK\3\4", 4) == 0;
    if (zip ? has(start, "/data.pkl") : memcmp(start->bytes, "\x80\x02\x8a\x0a", 4) == 0)
        return fail(REEL_ERROR_FORMAT,
                    "this is a PyTorch pickle, which only Python can read. Convert it there: "
                    "safetensors.torch.save_file(torch.load(path, weights_only=True), "
                    "\"model.safetensors\")");
    if (zip && has(start, "keras_version")) return fail(REEL_ERROR_FORMAT, KERAS_EXPLANATION);
    if (start->bytes[0] == '{' && has(start, "\"weight_map\""))
        return fail(REEL_ERROR_FORMAT, "this is the index of a model in several files: load each "
                                       "of those in turn, with the config's `partial`");
    return fail_file_kind(options.checkpoint ? "a checkpoint" : "a safetensors or HDF5 file",
                          start->bytes, start->count);
}

static reel_status list_contents(Archive *archive, size_t bytes, OpenOptions options) {
    Start start = {.count = bytes < sizeof start.bytes ? bytes : sizeof start.bytes};
    TRY(file_read_at(archive->descriptor, 0, start.bytes, start.count));
    if (is_safetensors(&start)) {
        if (options.checkpoint)
            return fail(REEL_ERROR_FORMAT, "this is not a checkpoint: it looks like safetensors, "
                                           "which reel_weights_load reads");
        archive->format = REEL_ARCHIVE_SAFETENSORS;
        return safetensors_list(archive->descriptor, bytes, &archive->listing);
    }
    bool is_hdf5 = starts_as_sealed(start.bytes, start.count);
    TRY(find_hdf5(archive->descriptor, bytes, &is_hdf5));
    if (!is_hdf5) return refuse_other_kind(&start, options);
    return hdf5_reader_open(archive->descriptor, bytes, options, &archive->hdf5, &archive->listing,
                            &archive->format);
}

// This keeps the cost of reading a file in proportion to its size. A byte may become an int64.
static reel_status check_total(const Listing *listing, size_t file_bytes) {
    double total = 0;
    for (size_t i = 0; i < listing->count; i++) {
        if (!listing->items[i].same_as) total += (double)form_bytes(&listing->items[i].form);
    }
    if (total <= MAX_COMPRESSION * sizeof(int64_t) * (double)file_bytes) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "the file is damaged: it has %zu bytes, but claims to hold %.0f",
                file_bytes, total);
}

Archive *archive_open(const char *path, OpenOptions options) {
    Archive *archive = object_new(&archive_type, sizeof *archive);
    if (!archive) return NULL;
    archive->descriptor = -1;
    size_t bytes;
    if (!file_open(path, &archive->descriptor, &bytes)) archive->path = memory_copy_text(path);
    if (archive->path && !list_contents(archive, bytes, options) &&
        !listing_finish(&archive->listing) && !check_total(&archive->listing, bytes))
        return archive;
    object_release(archive);
    return NULL;
}

// ---- Reading

static reel_status read_extent(int descriptor, const Item *item, int64_t first, int64_t rows,
                               void *data) {
    const Extent *extent = &item->extent;
    const size_t element_bytes = reel_dtype_size(item->form.dtype);
    const size_t row_count = form_row_bytes(&item->form) / element_bytes;
    const size_t stored_row = row_count * extent->element_bytes;
    TRY(file_read_at(descriptor, (size_t)extent->offset + (size_t)first * stored_row, data,
                     (size_t)rows * stored_row));
    if (extent->element_bytes == element_bytes) return REEL_OK;
    return elements_decode((Element){extent->is_signed ? 'i' : 'u', extent->element_bytes}, data,
                           rows * (int64_t)row_count);
}

reel_status archive_read(Archive *archive, const Item *item, int64_t first, int64_t rows,
                         void *data) {
    TRY(check_readable(item));
    const size_t bytes = (size_t)rows * form_row_bytes(&item->form);
    if (!bytes) return REEL_OK;
    if (item->extent.element_bytes ? read_extent(archive->descriptor, item, first, rows, data)
                                   : hdf5_reader_read(archive->hdf5, item, first, rows, data))
        return fail_at(item->name);
    uint8_t *byte = data;
    if (item->form.text_bytes) {
        byte[bytes - 1] = '\0';
    } else if (item->form.dtype == REEL_BOOL) {
        for (size_t i = 0; i < bytes; i++) byte[i] = byte[i] != 0;
    }
    return REEL_OK;
}

reel_status archive_read_array(Archive *archive, const Item *item, Array *array) {
    *array = (Array){0};
    TRY(check_readable(item));
    const size_t text_bytes = item->form.text_bytes;
    const Form room = text_bytes ? (Form){REEL_UINT8, REEL_SHAPE((int64_t)text_bytes)} : item->form;
    Context cpu;
    TRY(context_open(&cpu, REEL_CPU));
    reel_status status = array_new(&cpu, &room.shape, room.dtype, layout_row_major(), array);
    context_close(&cpu);
    if (status) return fail_at(item->name);
    status = archive_read(archive, item, 0, form_rows(&item->form), array_host_data(array));
    if (status) array_release(array);
    return status;
}
