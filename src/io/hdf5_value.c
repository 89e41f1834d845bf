#include "io/hdf5_value.h"

#include "core/checked.h"
#include "core/memory.h"
#include "tensor/types.h"

#include <string.h>

enum {
    CHUNK_BYTES = 1 << 20,   // at most
    COMPACT_BYTES = 1 << 12, // at most, for data kept in a dataset's header
    OBJECT_BOUND = 1 << 13,  // for a header, a link and their share of the indexes
    CHUNK_BOUND = 64         // for a chunk's checksum and index entry
};

Form form_of_text(const char *text) {
    return (Form){.text_bytes = strlen(text) + 1};
}

size_t form_bytes(const Form *form) {
    if (form->text_bytes) return form->text_bytes;
    return (size_t)shape_count(&form->shape) * reel_dtype_size(form->dtype);
}

// ---- Types. Each function gives an id to close, or a negative one.

static hid_t unless_failed(hid_t id, bool worked) {
    if (worked) return id;
    hdf5_close(id);
    return H5I_INVALID_HID;
}

static hid_t half_type(size_t exponent_bits) {
    const size_t mantissa_bits = 15 - exponent_bits;
    const hid_t type = H5Tcopy(H5T_NATIVE_FLOAT);
    return unless_failed(
        type, H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits) >= 0 &&
                  H5Tset_size(type, 2) >= 0 &&
                  H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1) >= 0);
}

// The enumeration that h5py takes for NumPy's bool.
static hid_t bool_type(void) {
    const hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    return unless_failed(type, H5Tenum_insert(type, "FALSE", &(int8_t){0}) >= 0 &&
                                   H5Tenum_insert(type, "TRUE", &(int8_t){1}) >= 0);
}

static hid_t text_type(size_t bytes) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    return unless_failed(type,
                         H5Tset_size(type, bytes) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0);
}

static hid_t type_of(const Form *form) {
    if (form->text_bytes) return text_type(form->text_bytes);
    switch (form->dtype) {
    case REEL_FLOAT32: return H5Tcopy(H5T_NATIVE_FLOAT);
    case REEL_FLOAT64: return H5Tcopy(H5T_NATIVE_DOUBLE);
    case REEL_INT64: return H5Tcopy(H5T_NATIVE_INT64);
    case REEL_UINT8: return H5Tcopy(H5T_NATIVE_UINT8);
    case REEL_BOOL: return bool_type();
    case REEL_BFLOAT16: return half_type(8);
    case REEL_FLOAT16: return half_type(5);
    case REEL_DTYPE_INVALID: break;
    }
    return H5I_INVALID_HID;
}

static bool is_type_of(hid_t type, const Form *form) {
    const hid_t wanted = type_of(form);
    const bool equal = H5Tequal(type, wanted) > 0;
    hdf5_close(wanted);
    return equal;
}

static hid_t space_of(const Form *form) {
    hsize_t size[REEL_MAX_RANK];
    for (int axis = 0; axis < form->shape.rank; axis++)
        size[axis] = (hsize_t)form->shape.size[axis];
    return form->shape.rank ? H5Screate_simple(form->shape.rank, size, NULL)
                            : H5Screate(H5S_SCALAR);
}

// ---- Writing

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

size_t hdf5_bound(const char *path, const Form *form) {
    size_t bound = OBJECT_BOUND;
    // Names lie in heaps that grow by doubling, and move when their group becomes large.
    for (; *path; path++) bound += *path == '/' ? OBJECT_BOUND : 8;
    if (!form) return bound;
    if (!is_chunked(form)) return bound + form_bytes(form);
    const Chunks chunks = cut_into_chunks(form);
    return bound + chunks.count * (chunks.bytes + CHUNK_BOUND);
}

// HDF5 can make the groups on a path by itself, but then stamps them with the time.
reel_status hdf5_write_groups(hid_t file, const char *path, size_t length) {
    if (!length) return REEL_OK;
    char *group = memory_format("%.*s", (int)length, path);
    if (!group) return REEL_ERROR_MEMORY;
    const char *slash = strrchr(group, '/');
    reel_status status = slash ? hdf5_write_groups(file, group, (size_t)(slash - group)) : REEL_OK;
    if (!status && H5Lexists(file, group, H5P_DEFAULT) <= 0) {
        const hid_t creation = H5Pcreate(H5P_GROUP_CREATE);
        const hid_t made = H5Pset_obj_track_times(creation, false) >= 0
                               ? H5Gcreate2(file, group, H5P_DEFAULT, creation, H5P_DEFAULT)
                               : H5I_INVALID_HID;
        status = hdf5_check(made, "create a group");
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

reel_status hdf5_write_dataset(hid_t file, const char *path, const Form *form, const void *data) {
    const hid_t type = type_of(form), space = space_of(form);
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

reel_status hdf5_write_link(hid_t file, const char *path, const char *existing) {
    return hdf5_check(H5Lcreate_hard(file, existing, file, path, H5P_DEFAULT, H5P_DEFAULT),
                      "create a link");
}

reel_status hdf5_write_attribute(hid_t file, const char *path, const char *name, const Form *form,
                                 const void *data) {
    const hid_t type = type_of(form), space = space_of(form);
    const hid_t attribute =
        H5Acreate_by_name(file, path, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const reel_status status =
        hdf5_check(attribute < 0 ? -1 : H5Awrite(attribute, type, data), "write an attribute");
    hdf5_close(attribute);
    hdf5_close(space);
    hdf5_close(type);
    return status;
}

// ---- Reading

static reel_status check_storage(hid_t creation) {
    TRY(hdf5_check(creation, "describe a dataset"));
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        return fail(REEL_ERROR_FORMAT, "it is a virtual dataset, which is not followed");
    if (H5Pget_external_count(creation) != 0)
        return fail(REEL_ERROR_FORMAT, "its data is in external storage, which is not followed");
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        const H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, 0, NULL, NULL);
        if (filter != H5Z_FILTER_FLETCHER32)
            return fail(REEL_ERROR_FORMAT, "it needs HDF5 filter %d, which is not used", filter);
    }
    return REEL_OK;
}

static reel_status recognise(hid_t type, hid_t space, Form *form) {
    *form = (Form){.shape.rank = H5Sget_simple_extent_ndims(space)};
    hsize_t size[REEL_MAX_RANK];
    bool sound = H5Sget_simple_extent_type(space) != H5S_NULL && form->shape.rank >= 0 &&
                 form->shape.rank <= REEL_MAX_RANK &&
                 H5Sget_simple_extent_dims(space, size, NULL) >= 0;
    for (int axis = 0; sound && axis < form->shape.rank; axis++)
        form->shape.size[axis] = (int64_t)size[axis];
    if (!sound || check_shape(&form->shape))
        return fail(REEL_ERROR_FORMAT, "its shape is not one that a tensor can have");

    if (H5Tget_class(type) == H5T_STRING && form->shape.rank == 0) {
        form->text_bytes = H5Tget_size(type);
        if (form->text_bytes && is_type_of(type, form)) return REEL_OK;
    } else {
        for (; reel_dtype_name(form->dtype); form->dtype++) {
            if (is_type_of(type, form)) return REEL_OK;
        }
    }
    return fail(REEL_ERROR_FORMAT, "its type is not one that Reel writes");
}

reel_status hdf5_read_form(hid_t dataset, Form *form) {
    // Merely asking for a virtual dataset's shape may open other files.
    const hid_t creation = H5Dget_create_plist(dataset);
    reel_status status = check_storage(creation);
    hdf5_close(creation);
    if (status) return status;
    const hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    status = recognise(type, space, form);
    hdf5_close(space);
    hdf5_close(type);
    return status;
}

reel_status hdf5_read_dataset(hid_t dataset, void *data) {
    const hid_t type = H5Dget_type(dataset), transfer = H5Pcreate(H5P_DATASET_XFER);
    const bool ready = H5Pset_edc_check(transfer, H5Z_DISABLE_EDC) >= 0;
    const reel_status status = hdf5_check(
        ready ? H5Dread(dataset, type, H5S_ALL, H5S_ALL, transfer, data) : -1, "read a dataset");
    hdf5_close(transfer);
    hdf5_close(type);
    return status;
}

reel_status hdf5_read_attribute(hid_t file, const char *path, const char *name, char *text,
                                size_t capacity) {
    const hid_t attribute = H5Aopen_by_name(file, path, name, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    Form form;
    memset(text, 0, capacity);
    const bool worked = attribute >= 0 && !recognise(type, space, &form) && form.text_bytes &&
                        form.text_bytes < capacity && H5Aread(attribute, type, text) >= 0;
    hdf5_close(space);
    hdf5_close(type);
    hdf5_close(attribute);
    return worked ? REEL_OK : fail(REEL_ERROR_FORMAT, "it has no readable attribute \"%s\"", name);
}
