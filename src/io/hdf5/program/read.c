#include "io/hdf5/program/read.h"

#include "core/checked.h"

#include <stdio.h>
#include <string.h>

enum {
    SLAB_BYTES = 1 << 23,
    SLAB_CHUNKS = 1 << 12, // HDF5 needs kilobytes for each chunk in a read
    FILTER_LZF = 32000
};

// ---- Describing

static reel_status check_storage(hid_t creation, Item *item) {
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        return fail(REEL_ERROR_FORMAT, "it is a virtual dataset, which is not followed");
    if (H5Pget_external_count(creation) != 0)
        return fail(REEL_ERROR_FORMAT, "its data is in external storage, which is not followed");
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        const H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, 0, NULL, NULL);
        if (filter == H5Z_FILTER_FLETCHER32)
            item->checksummed = true;
        else if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE &&
                 filter != H5Z_FILTER_SZIP)
            return fail(REEL_ERROR_FORMAT,
                        "it needs HDF5 filter %d%s, which is not used: save it uncompressed, or "
                        "with gzip",
                        filter, filter == FILTER_LZF ? " (LZF)" : "");
    }
    return REEL_OK;
}

static reel_status find_shape(hid_t space, reel_shape *shape) {
    reel_shape found = {H5Sget_simple_extent_ndims(space)};
    hsize_t size[REEL_MAX_RANK];
    const bool sound = H5Sget_simple_extent_type(space) != H5S_NULL && found.rank >= 0 &&
                       found.rank <= REEL_MAX_RANK &&
                       H5Sget_simple_extent_dims(space, size, NULL) >= 0;
    for (int axis = 0; sound && axis < found.rank; axis++) found.size[axis] = (int64_t)size[axis];
    if (!sound || check_shape(&found))
        return fail(REEL_ERROR_FORMAT, "its shape is not one that a tensor can have");
    *shape = found;
    return REEL_OK;
}

static bool is_type_of(hid_t type, const Form *form) {
    const hid_t wanted = hdf5_type_of(form);
    const bool equal = H5Tequal(type, wanted) > 0;
    hdf5_close(wanted);
    return equal;
}

static reel_dtype dtype_of(hid_t type) {
    const size_t bytes = H5Tget_size(type);
    size_t exponent_bits = 0;
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
        return bytes == 1 && H5Tget_sign(type) == H5T_SGN_NONE ? REEL_UINT8 : REEL_INT64;
    case H5T_ENUM: return is_type_of(type, &(Form){REEL_BOOL}) ? REEL_BOOL : REEL_INT64;
    case H5T_FLOAT:
        if (bytes > 2) return bytes > 4 ? REEL_FLOAT64 : REEL_FLOAT32;
        H5Tget_fields(type, NULL, NULL, &exponent_bits, NULL, NULL);
        return exponent_bits > 5 ? REEL_BFLOAT16 : REEL_FLOAT16;
    default: return REEL_DTYPE_INVALID;
    }
}

// For a scalar dataset whose type is text of variable length. Free it with H5free_memory().
static reel_status read_variable_text(hid_t dataset, hid_t type, char **text) {
    const hid_t scalar = H5Screate(H5S_SCALAR);
    const reel_status status =
        hdf5_check(H5Dread(dataset, type, scalar, scalar, H5P_DEFAULT, text), "read its text");
    hdf5_close(scalar);
    return status;
}

static reel_status measure_text(hid_t dataset, hid_t type, Form *form) {
    if (form->shape.rank) return fail(REEL_ERROR_FORMAT, "it holds text, not numbers");
    size_t bytes = H5Tget_size(type) + (H5Tget_strpad(type) != H5T_STR_NULLTERM);
    if (H5Tis_variable_str(type) > 0) {
        char *text = NULL;
        TRY(read_variable_text(dataset, type, &text));
        bytes = text ? strlen(text) + 1 : 1;
        H5free_memory(text);
    }
    if (!bytes || bytes > MAX_TEXT_BYTES)
        return fail(REEL_ERROR_FORMAT, "its text is not shorter than %d bytes", MAX_TEXT_BYTES);
    form->text_bytes = bytes;
    return REEL_OK;
}

static Extent find_extent(hid_t dataset, hid_t type, const Form *form) {
    const size_t bytes = H5Tget_size(type);
    const bool narrow = H5Tget_class(type) == H5T_INTEGER && is_narrow(bytes) &&
                        H5Tget_order(type) == H5T_ORDER_LE && H5Tget_precision(type) == 8 * bytes;
    const haddr_t offset = H5Dget_offset(dataset);
    if (offset == HADDR_UNDEF || !(narrow || is_type_of(type, form))) return (Extent){0};
    return (Extent){(int64_t)offset, (uint8_t)bytes, narrow && H5Tget_sign(type) == H5T_SGN_2};
}

// A whole number of chunks, so that reading slab by slab unpacks each once.
static int64_t slab_rows(hid_t creation, const Form *form) {
    const int64_t rows = max64(SLAB_BYTES / (int64_t)form_row_bytes(form), 1);
    hsize_t chunk[REEL_MAX_RANK];
    const int rank = form->shape.rank;
    if (!rank || H5Pget_layout(creation) != H5D_CHUNKED ||
        H5Pget_chunk(creation, REEL_MAX_RANK, chunk) != rank)
        return rows;
    int64_t across = 1;
    for (int axis = 1; axis < rank; axis++)
        across *= divide_up(form->shape.size[axis], max64((int64_t)chunk[axis], 1));
    const int64_t chunk_rows = max64((int64_t)chunk[0], 1);
    return chunk_rows * max64(min64(rows / chunk_rows, SLAB_CHUNKS / across), 1);
}

static reel_status describe_elements(hid_t dataset, hid_t creation, hid_t type, Item *item) {
    Form *form = &item->form;
    item->slab_rows = 1;
    if (H5Tget_class(type) == H5T_STRING) return measure_text(dataset, type, form);
    form->dtype = dtype_of(type);
    if (form->dtype == REEL_DTYPE_INVALID)
        return fail(REEL_ERROR_FORMAT, "its type is not one of integers or real numbers");
    const int64_t count = shape_count(&form->shape);
    if (!count) return REEL_OK;
    // What was never written would read as zeros, however much of it there is.
    const double stored = (double)H5Dget_storage_size(dataset);
    if ((double)count * (double)H5Tget_size(type) > MAX_COMPRESSION * stored)
        return fail(REEL_ERROR_FORMAT, "it is %s, but %s of that was never written",
                    FORM_TEXT(form), stored > 0 ? "most" : "all");
    item->extent = find_extent(dataset, type, form);
    item->slab_rows = slab_rows(creation, form);
    return REEL_OK;
}

static reel_status describe_dataset(hid_t dataset, Item *item) {
    const hid_t creation = H5Dget_create_plist(dataset);
    TRY(hdf5_check(creation, "describe it"));
    // Merely asking for a virtual dataset's shape may open other files.
    reel_status status = check_storage(creation, item);
    const hid_t type = H5Dget_type(dataset), space = status ? -1 : H5Dget_space(dataset);
    if (!status) status = find_shape(space, &item->form.shape);
    if (!status) status = describe_elements(dataset, creation, type, item);
    hdf5_close(space);
    hdf5_close(type);
    hdf5_close(creation);
    return status;
}

// Any other attribute of that name is someone else's.
static void read_kind(hid_t object, Item *item) {
    if (H5Aexists(object, KIND_ATTRIBUTE) <= 0) return;
    const hid_t attribute = H5Aopen(object, KIND_ATTRIBUTE, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    if (H5Sget_simple_extent_type(space) == H5S_SCALAR && H5Tget_class(type) == H5T_STRING &&
        H5Tis_variable_str(type) == 0 && H5Tget_size(type) < sizeof item->kind)
        H5Aread(attribute, type, item->kind);
    hdf5_close(space);
    hdf5_close(type);
    hdf5_close(attribute);
}

static reel_status describe(hid_t file, const char *name, const H5L_info_t *link, Item *item) {
    if (link->type != H5L_TYPE_HARD)
        return fail(REEL_ERROR_FORMAT, "it is %s link, which is not followed",
                    link->type == H5L_TYPE_SOFT ? "a soft" : "an external");
    // The object's address, which later releases of HDF5 call its token.
    memcpy(&item->identity, &link->u, sizeof item->identity);
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    if (hdf5_check(object, "open it"))
        return fail(REEL_ERROR_FORMAT,
                    "it is damaged, or saved by a newer HDF5 with libver=\"latest\" (%s)",
                    reel_last_error());
    if (!strchr(name, '/')) read_kind(object, item);
    item->is_group = H5Iget_type(object) != H5I_DATASET;
    const reel_status status = item->is_group ? REEL_OK : describe_dataset(object, item);
    hdf5_close(object);
    return status;
}

typedef struct {
    ItemVisitor visit;
    void *user;
} Visit;

// A positive result ends the visit, and is what the visit returns.
static herr_t visit_link(hid_t file, const char *name, const H5L_info_t *link, void *user) {
    const Visit *visit = user;
    Item item = {0};
    if (describe(file, name, link, &item)) {
        item = (Item){0};
        snprintf(item.problem, sizeof item.problem, "%s", reel_last_error());
    }
    return (herr_t)visit->visit(name, &item, visit->user);
}

reel_status hdf5_visit(hid_t file, ItemVisitor visit, void *user) {
    if (H5Aexists(file, VERSION_ATTRIBUTE) > 0) TRY(visit("", &(Item){.is_group = true}, user));
    const herr_t result =
        H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit_link, &(Visit){visit, user});
    return result > 0 ? last_failure() : hdf5_check(result, "list the file");
}

// ---- Reading

static reel_status read_text(hid_t dataset, size_t bytes, char *text) {
    const hid_t type = H5Dget_type(dataset), scalar = H5Screate(H5S_SCALAR);
    char *variable = NULL;
    reel_status status;
    memset(text, 0, bytes);
    if (H5Tis_variable_str(type) > 0) {
        status = read_variable_text(dataset, type, &variable);
        if (variable) snprintf(text, bytes, "%s", variable);
        H5free_memory(variable);
    } else {
        const bool fits = H5Tget_size(type) <= bytes;
        status = hdf5_check(fits ? H5Dread(dataset, type, scalar, scalar, H5P_DEFAULT, text) : -1,
                            "read its text");
    }
    hdf5_close(scalar);
    hdf5_close(type);
    return status;
}

// HDF5 would otherwise clip the value.
static H5T_conv_ret_t refuse_overflow(H5T_conv_except_t exception, hid_t from_type, hid_t to_type,
                                      void *from, void *to, void *overflowed) {
    (void)from_type, (void)to_type, (void)from, (void)to;
    if (exception != H5T_CONV_EXCEPT_RANGE_HI) return H5T_CONV_UNHANDLED;
    *(bool *)overflowed = true;
    return H5T_CONV_ABORT;
}

static reel_status read_elements(hid_t dataset, Form form, int64_t first, int64_t rows, bool verify,
                                 void *data) {
    hsize_t start[REEL_MAX_RANK] = {(hsize_t)first}, count[REEL_MAX_RANK];
    form.shape.size[0] = rows;
    for (int axis = 0; axis < form.shape.rank; axis++) count[axis] = (hsize_t)form.shape.size[axis];
    const hid_t type = hdf5_type_of(&form), wanted = hdf5_space_of(&form);
    const hid_t stored = H5Dget_space(dataset), transfer = H5Pcreate(H5P_DATASET_XFER);
    bool overflowed = false;
    const bool ready = H5Sget_simple_extent_ndims(stored) == form.shape.rank &&
                       H5Pset_edc_check(transfer, verify ? H5Z_ENABLE_EDC : H5Z_DISABLE_EDC) >= 0 &&
                       H5Pset_type_conv_cb(transfer, refuse_overflow, &overflowed) >= 0 &&
                       (!form.shape.rank ||
                        H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) >= 0);
    reel_status status =
        hdf5_check(ready ? H5Dread(dataset, type, wanted, stored, transfer, data) : -1, "read it");
    if (overflowed)
        status = fail(REEL_ERROR_FORMAT, "it holds a value beyond the range of %s",
                      reel_dtype_name(form.dtype));
    hdf5_close(transfer);
    hdf5_close(stored);
    hdf5_close(wanted);
    hdf5_close(type);
    return status;
}

reel_status hdf5_read_rows(hid_t file, const Item *item, int64_t first, int64_t rows, bool verify,
                           void *data) {
    const hid_t dataset = H5Dopen2(file, item->name, H5P_DEFAULT);
    TRY(hdf5_check(dataset, "open it"));
    const reel_status status = item->form.text_bytes
                                   ? read_text(dataset, item->form.text_bytes, data)
                                   : read_elements(dataset, item->form, first, rows, verify, data);
    hdf5_close(dataset);
    return status;
}
