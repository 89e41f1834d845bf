#include "io/foreign.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// It closes `space` and `creation`.
static void put(const char *path, const char *name, hid_t type, hid_t space, hid_t creation,
                hid_t given_type, const void *data) {
    const hid_t file = access(path, F_OK) ? H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT)
                                          : H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT);
    H5E_BEGIN_TRY {
        H5Ldelete(file, name, H5P_DEFAULT);
    }
    H5E_END_TRY
    const hid_t links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, true);
    H5Pset_obj_track_times(creation, false);
    const hid_t dataset = H5Dcreate2(file, name, type, space, links, creation, H5P_DEFAULT);
    ck_assert_int_ge(H5Dwrite(dataset, given_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data), 0);
    const hid_t ids[] = {dataset, links, space, creation, file};
    for (size_t i = 0; i < REEL_COUNT(ids); i++) H5Idec_ref(ids[i]);
}

void put_array(const char *path, const char *name, hid_t type, reel_shape shape,
               const double *values, bool compressed) {
    hsize_t size[REEL_MAX_RANK], chunk[REEL_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        size[axis] = (hsize_t)shape.size[axis];
        chunk[axis] = (size[axis] + 1) / 2;
    }
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (compressed) {
        H5Pset_chunk(creation, shape.rank, chunk);
        H5Pset_shuffle(creation);
        H5Pset_deflate(creation, 1);
    }
    put(path, name, type, H5Screate_simple(shape.rank, size, NULL), creation, H5T_NATIVE_DOUBLE,
        values);
}

void put_text(const char *path, const char *name, const char *text) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    put(path, name, type, H5Screate(H5S_SCALAR), H5Pcreate(H5P_DATASET_CREATE), type, &text);
    H5Tclose(type);
}

void write_safetensors(const char *path, const char *header, const void *data, size_t bytes) {
    const uint64_t length = strlen(header);
    char *file = malloc(sizeof length + length + bytes);
    char *end = mempcpy(mempcpy(file, &length, sizeof length), header, length);
    if (bytes) memcpy(end, data, bytes);
    write_bytes(path, file, sizeof length + length + bytes);
    free(file);
}
