// Writing HDF5, in forms that h5py reads unaided. The whole file is built in memory and then put in
// place. Nothing records the time, so equal records make equal files.
#include "core/checked.h"
#include "io/file.h"
#include "io/hdf5/format.h"
#include "io/hdf5/seal.h"
#include "io/hdf5/types.h"

#include <string.h>

enum {
    CHUNK_BYTES = 1 << 20,   // at most
    COMPACT_BYTES = 1 << 12, // at most, for data kept in a dataset's header
    OBJECT_BOUND = 1 << 13,  // for a header, a link and their share of the indexes
    CHUNK_BOUND = 64,        // for a chunk's checksum and index entry
    MAX_GROUP_DEPTH = 256
};

typedef struct {
    hsize_t size[REEL_MAX_RANK];
    size_t count, bytes; // a chunk at the edge takes as many bytes as the others
} Chunks;

// Only chunks carry checksums, and HDF5 has none for a scalar or an empty array.
static bool is_chunked(const Form *form) {
    return form->shape.rank > 0 && form_bytes(form) > 0;
}

// Chunks are runs of consecutive elements, as even as may be.
static Chunks cut_into_chunks(const Form *form) {
    Chunks chunks = {.count = 1, .bytes = reel_dtype_size(form->dtype)};
    for (int axis = form->shape.rank - 1; axis >= 0; axis--) {
        const int64_t size = form->shape.size[axis];
        const int64_t most = chunks.count > 1 ? 1 : (int64_t)(CHUNK_BYTES / chunks.bytes);
        const int64_t pieces = divide_up(size, most);
        chunks.size[axis] = (hsize_t)divide_up(size, pieces);
        chunks.count *= (size_t)pieces;
        chunks.bytes *= chunks.size[axis];
    }
    return chunks;
}

// At least the bytes that a dataset adds to a file, with its groups and a short attribute. A NULL
// form stands for a group or a link.
static size_t bound_of(const char *path, const Form *form) {
    size_t bound = OBJECT_BOUND;
    // Names lie in heaps that grow by doubling, and move when their group becomes large.
    for (; *path; path++) bound += *path == '/' ? OBJECT_BOUND : 8;
    if (!form) return bound;
    if (!is_chunked(form)) return bound + form_bytes(form);
    const Chunks chunks = cut_into_chunks(form);
    return bound + chunks.count * (chunks.bytes + CHUNK_BOUND);
}

typedef struct {
    const Records *records;
    bool checkpoint;
    size_t names, name_bytes; // so far
} Contents;

// A file that could not be read back is not written.
static reel_status count_name(Contents *contents, const char *name) {
    contents->name_bytes += strlen(name);
    if (++contents->names <= MAX_ITEMS && contents->name_bytes <= MAX_LISTING_BYTES) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "a file may have %d names, of %d bytes in all", MAX_ITEMS,
                MAX_LISTING_BYTES);
}

// Makes the groups in the first `length` bytes of `path` that do not exist yet.
// HDF5 can make the groups on a path by itself, but then stamps them with the time.
static reel_status write_groups(hid_t file, Contents *contents, const char *path, size_t length) {
    if (!length) return REEL_OK;
    char *group = memory_format("%.*s", (int)length, path);
    if (!group) return REEL_ERROR_MEMORY;
    const bool exists = H5Lexists(file, group, H5P_DEFAULT) > 0;
    const char *slash = exists ? NULL : strrchr(group, '/');
    reel_status status =
        slash ? write_groups(file, contents, group, (size_t)(slash - group)) : REEL_OK;
    if (!status && !exists) {
        const hid_t creation = H5Pcreate(H5P_GROUP_CREATE);
        const hid_t made = H5Pset_obj_track_times(creation, false) >= 0
                               ? H5Gcreate2(file, group, H5P_DEFAULT, creation, H5P_DEFAULT)
                               : H5I_INVALID_HID;
        status = hdf5_check(made, "create a group");
        if (!status) status = count_name(contents, group);
        hdf5_close(made);
        hdf5_close(creation);
    }
    memory_free(group);
    return status;
}

static bool set_layout(hid_t creation, const Form *form) {
    if (!is_chunked(form)) // a header has a checksum too
        return form_bytes(form) > COMPACT_BYTES || H5Pset_layout(creation, H5D_COMPACT) >= 0;
    const Chunks chunks = cut_into_chunks(form);
    return H5Pset_chunk(creation, form->shape.rank, chunks.size) >= 0 &&
           H5Pset_fletcher32(creation) >= 0;
}

static reel_status write_dataset(hid_t file, const char *path, const Form *form, const void *data) {
    const hid_t type = hdf5_type_of(form), space = hdf5_space_of(form);
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    const bool ready = H5Pset_obj_track_times(creation, false) >= 0 && set_layout(creation, form);
    const hid_t dataset =
        ready ? H5Dcreate2(file, path, type, space, H5P_DEFAULT, creation, H5P_DEFAULT) : -1;
    reel_status status = hdf5_check(dataset, "create a dataset");
    if (!status && form_bytes(form))
        status = hdf5_check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data),
                            "write a dataset");
    // Closing writes the chunks that are still cached.
    const herr_t closed = dataset >= 0 ? H5Dclose(dataset) : 0;
    if (!status) status = hdf5_check(closed, "write a dataset");
    hdf5_close(creation);
    hdf5_close(space);
    hdf5_close(type);
    return status;
}

static reel_status write_link(hid_t file, const char *path, const char *existing) {
    return hdf5_check(H5Lcreate_hard(file, existing, file, path, H5P_DEFAULT, H5P_DEFAULT),
                      "create a link");
}

static reel_status write_attribute(hid_t file, const char *path, const char *name, const Form *form,
                                   const void *data) {
    const hid_t type = hdf5_type_of(form), space = hdf5_space_of(form);
    const hid_t attribute =
        H5Acreate_by_name(file, path, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const reel_status status =
        hdf5_check(attribute < 0 ? -1 : H5Awrite(attribute, type, data), "write an attribute");
    hdf5_close(attribute);
    hdf5_close(space);
    hdf5_close(type);
    return status;
}

static reel_status write_value(hid_t file, const FileRecord *record) {
    if (!record->array.storage)
        return write_dataset(file, record->name, &record->form, record->data);
    Array host;
    TRY(array_on_host(&record->array, record->form.dtype, &host));
    const reel_status status =
        write_dataset(file, record->name, &record->form, array_host_data(&host));
    array_release(&host);
    return status;
}

static reel_status write_record(hid_t file, Contents *contents, const FileRecord *record) {
    const char *name = record->name;
    const char *end = record->is_group ? strchr(name, '\0') : strrchr(name, '/');
    if (end) TRY(write_groups(file, contents, name, (size_t)(end - name)));
    if (!record->is_group) TRY(count_name(contents, name));
    if (record->same_as) return write_link(file, name, record->same_as);
    if (!record->is_group) TRY(write_value(file, record));
    if (!record->kind || !*record->kind) return REEL_OK;
    const Form kind = form_of_text(record->kind);
    return write_attribute(file, name, KIND_ATTRIBUTE, &kind, record->kind);
}

static reel_status write_contents(hid_t file, void *user) {
    Contents *contents = user;
    // The seal has the version too, but HDF5's tools do not show that.
    if (contents->checkpoint) {
        TRY(count_name(contents, ""));
        TRY(write_attribute(file, "/", VERSION_ATTRIBUTE, &(Form){REEL_INT64},
                            &(int64_t){CHECKPOINT_VERSION}));
    }
    for (size_t i = 0; i < contents->records->count; i++) {
        const FileRecord *record = &contents->records->items[i];
        if (write_record(file, contents, record)) return fail_at(record->name);
    }
    return REEL_OK;
}

// HDF5 would take "/a", "a//b" and "./a" for other names.
static reel_status check_record_name(const char *name) {
    int depth = 0;
    for (const char *part = name; ++depth <= MAX_GROUP_DEPTH; part++) {
        const size_t length = strcspn(part, "/");
        if (!length || (length == 1 && *part == '.')) break;
        part += length;
        if (!*part) return REEL_OK;
    }
    return fail(REEL_ERROR_ARGUMENT,
                "HDF5 cannot hold the name \"%s\": between its slashes are at most %d parts, none "
                "of them empty or \".\"",
                name, MAX_GROUP_DEPTH);
}

reel_status hdf5_save(const char *path, const Records *records, bool checkpoint) {
    size_t bound = HDF5_FILE_BOUND, bytes = 0;
    for (size_t i = 0; i < records->count; i++) {
        const FileRecord *record = &records->items[i];
        TRY(check_record_name(record->name));
        const bool has_data = !record->is_group && !record->same_as;
        if (__builtin_add_overflow(bound, bound_of(record->name, has_data ? &record->form : NULL),
                                   &bound))
            bound = SIZE_MAX;
    }
    void *image = memory_allocate(bound, 1);
    if (!image) return REEL_ERROR_MEMORY;
    reel_status status = hdf5_create(image, bound, checkpoint ? SEAL_BYTES : 0, write_contents,
                                     &(Contents){records, checkpoint}, &bytes);
    if (!status && checkpoint) seal_write(image, bytes, CHECKPOINT_VERSION);
    if (!status) status = file_replace(path, image, bytes);
    memory_free(image);
    return status;
}
