#include "file.h"

#include "common/command.h"

#include <errno.h>
#include <hdf5.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// A small file can declare a dataset of any size, so its length is no bound.
enum { MAX_ELEMENTS = 1 << 28, MAX_READING_SECONDS = 60 };

static bool read_shape(Case *c, Item *item, hid_t space) {
    hsize_t sizes[REEL_MAX_RANK];
    const int rank = H5Sget_simple_extent_ndims(space);
    if (rank < 0 || rank > REEL_MAX_RANK || H5Sget_simple_extent_type(space) == H5S_NULL ||
        H5Sget_simple_extent_dims(space, sizes, NULL) < 0)
        return case_fail(c, "%s has no shape of up to %d axes", item->name, REEL_MAX_RANK);
    item->shape.rank = rank;
    item->count = 1;
    for (int i = 0; i < rank; i++) {
        if (sizes[i] > MAX_ELEMENTS || item->count * (int64_t)sizes[i] > MAX_ELEMENTS)
            return case_fail(c, "%s has more than %d elements", item->name, MAX_ELEMENTS);
        item->shape.size[i] = (int64_t)sizes[i];
        item->count *= item->shape.size[i];
    }
    return true;
}

// Notes what kind of item this is, and returns the type to read it as; negative if there is none.
static hid_t choose_type(Item *item, hid_t stored) {
    const H5T_class_t kind = H5Tget_class(stored);
    if (kind == H5T_STRING) {
        item->is_text = true;
        const bool fits = item->is_option && item->count == 1 && H5Tis_variable_str(stored) == 0;
        return fits ? stored : H5I_INVALID_HID;
    }
    if (kind == H5T_INTEGER || kind == H5T_ENUM) { // h5py writes a bool as an enum
        item->dtype = REEL_INT64;
        return H5T_NATIVE_INT64;
    }
    if (kind != H5T_FLOAT) return H5I_INVALID_HID;
    item->dtype = H5Tget_size(stored) == sizeof(float) ? REEL_FLOAT32 : REEL_FLOAT64;
    if (H5Tget_size(stored) != reel_dtype_size(item->dtype)) return H5I_INVALID_HID;
    return item->dtype == REEL_FLOAT32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

static bool read_values(Case *c, Item *item, hid_t object, hid_t stored) {
    const hid_t type = choose_type(item, stored);
    if (type < 0)
        return case_fail(c, "%s is not float32, float64, integers or one string of fixed length",
                         item->name);
    item->data = calloc((size_t)item->count + 1, H5Tget_size(type)); // one more, to end a text
    if (!item->data) return case_fail(c, "no memory for %s", item->name);
    const herr_t status = item->is_option
                              ? H5Aread(object, type, item->data)
                              : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, item->data);
    return status >= 0 || case_fail(c, "%s cannot be read", item->name);
}

// `object` is an attribute or a dataset.
static bool read_item(Case *c, const char *name, hid_t object) {
    if (c->item_count == CASE_MAX_ITEMS) return case_fail(c, "it has too many parts");
    Item *item = &c->items[c->item_count++];
    *item = (Item){.is_option = H5Iget_type(object) == H5I_ATTR};
    if (snprintf(item->name, sizeof item->name, "%s", name) >= (int)sizeof item->name)
        return case_fail(c, "the name %s is too long", name);

    const hid_t space = item->is_option ? H5Aget_space(object) : H5Dget_space(object);
    const hid_t stored = item->is_option ? H5Aget_type(object) : H5Dget_type(object);
    const bool done = read_shape(c, item, space) && read_values(c, item, object, stored);
    H5Tclose(stored);
    H5Sclose(space);
    return done;
}

static herr_t visit_attribute(hid_t group, const char *name, const H5A_info_t *info, void *c) {
    (void)info;
    const hid_t attribute = H5Aopen(group, name, H5P_DEFAULT);
    if (attribute < 0) return -1;
    const bool done = read_item(c, name, attribute);
    H5Aclose(attribute);
    return done ? 0 : -1;
}

static herr_t visit_link(hid_t group, const char *path, const H5L_info_t *info, void *c) {
    (void)info;
    const hid_t object = H5Oopen(group, path, H5P_DEFAULT);
    if (object < 0) return -1;
    const bool done = H5Iget_type(object) != H5I_DATASET || read_item(c, path, object);
    H5Oclose(object);
    return done ? 0 : -1;
}

void case_file_read(CaseFile file, int64_t index, Case *c) {
    if (H5Lget_name_by_idx(file.id, ".", H5_INDEX_NAME, H5_ITER_INC, (hsize_t)index, c->name,
                           sizeof c->name, H5P_DEFAULT) < 0)
        snprintf(c->name, sizeof c->name, "case %" PRId64, index);
    const hid_t group =
        H5Oopen_by_idx(file.id, ".", H5_INDEX_NAME, H5_ITER_INC, (hsize_t)index, H5P_DEFAULT);
    if (H5Iget_type(group) != H5I_GROUP ||
        H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_attribute, c) < 0 ||
        H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, visit_link, c) < 0)
        case_fail(c, "it cannot be read as a group of attributes and datasets");
    H5Oclose(group);
}

// The count is negative on failure.
static CaseFile open_file(const char *path) {
    H5dont_atexit(); // its clean-up can crash on what a damaged file leaves open
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    const hid_t id = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    H5G_info_t root;
    return (CaseFile){id, H5Gget_info(id, &root) < 0 ? -1 : (int64_t)root.nlinks};
}

static _Noreturn void read_all_and_exit(const char *path) {
    static Case c;
    setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_READING_SECONDS, MAX_READING_SECONDS});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    const CaseFile file = open_file(path);
    for (int64_t i = 0; i < file.case_count; i++) {
        case_file_read(file, i, &c);
        case_clear(&c);
    }
    case_file_close(file);
    _exit(EXIT_SUCCESS);
}

// HDF5 itself can crash or hang on a damaged file, so a child process reads it through first.
static bool survives_reading(const char *path) {
    const pid_t child = fork();
    if (child == 0) read_all_and_exit(path);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        die("cannot run a child process: %s", strerror(errno));
    return status == 0;
}

CaseFile case_file_open(const char *path) {
    struct stat info;
    if (stat(path, &info) || access(path, R_OK)) die("cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(info.st_mode)) die("%s is not a regular file", path);
    if (!survives_reading(path)) die("%s is damaged: HDF5 crashes or hangs on it", path);
    const CaseFile file = open_file(path);
    if (file.case_count < 0) die("%s is not an HDF5 file, or is damaged", path);
    if (file.case_count == 0) die("%s has no cases", path);
    return file;
}

void case_file_close(CaseFile file) {
    H5Fclose(file.id);
}
