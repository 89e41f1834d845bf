#include "io/hdf5_listing.h"

#include <stdlib.h>
#include <string.h>

static reel_status add_object(Listing *listing, hid_t file, const char *path, H5L_type_t link) {
    if (link != H5L_TYPE_HARD)
        return fail(REEL_ERROR_FORMAT, "%s is %s link, which is not followed", path,
                    link == H5L_TYPE_SOFT ? "a soft" : "an external");
    const hid_t object = H5Oopen(file, path, H5P_DEFAULT);
    TRY(hdf5_check(object, "open an object"));
    const bool is_dataset = H5Iget_type(object) == H5I_DATASET;
    hdf5_close(object);
    TRY(VECTOR_RESERVE(listing->objects, 1));
    const Listed listed = {memory_copy_text(path), is_dataset};
    if (!listed.path) return REEL_ERROR_MEMORY;
    VECTOR_PUSH(listing->objects, listed);
    return REEL_OK;
}

// A positive result ends the visit, and is what the visit returns.
static herr_t visit(hid_t file, const char *path, const H5L_info_t *link, void *listing) {
    return (herr_t)add_object(listing, file, path, link->type);
}

static int compare_with_path(const void *path, const void *listed) {
    return strcmp(path, ((const Listed *)listed)->path);
}

static int compare(const void *a, const void *b) {
    return compare_with_path(((const Listed *)a)->path, b);
}

reel_status hdf5_list(hid_t file, Listing *listing) {
    TRY(VECTOR_RESERVE(listing->objects, 1)); // qsort and bsearch do not take NULL
    const herr_t result = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit, listing);
    if (result > 0) return last_failure();
    TRY(hdf5_check(result, "list the file"));
    qsort(listing->objects.items, listing->objects.count, sizeof(Listed), compare);
    return REEL_OK;
}

void listing_free(Listing *listing) {
    for (size_t i = 0; i < listing->objects.count; i++) memory_free(listing->objects.items[i].path);
    memory_free(listing->objects.items);
    *listing = (Listing){0};
}

Listed *listing_find(const Listing *listing, const char *path) {
    return bsearch(path, listing->objects.items, listing->objects.count, sizeof(Listed),
                   compare_with_path);
}
