// Arrays and text as HDF5 datasets and attributes, in forms that h5py reads unaided. For use within
// hdf5_create() and hdf5_open().
#ifndef IO_HDF5_VALUE_H
#define IO_HDF5_VALUE_H

#include "io/hdf5_file.h"

#include <reel/types.h>

// A row-major array, or text.
typedef struct {
    reel_dtype dtype;
    reel_shape shape;
    size_t text_bytes; // with the NUL; 0 for an array
} Form;

enum { MAX_TEXT_BYTES = 1 << 30 };

Form form_of_text(const char *text);
size_t form_bytes(const Form *form);

// ---- Writing. Nothing records the time, so equal calls make equal files.

// At least the bytes that a dataset adds to a file, with its groups and a short attribute. A NULL
// form stands for a group or a link.
size_t hdf5_bound(const char *path, const Form *form);

// Makes the groups in the first `length` bytes of `path` that do not exist yet.
reel_status hdf5_write_groups(hid_t file, const char *path, size_t length);

reel_status hdf5_write_dataset(hid_t file, const char *path, const Form *form, const void *data);
reel_status hdf5_write_link(hid_t file, const char *path, const char *existing);
reel_status hdf5_write_attribute(hid_t file, const char *path, const char *name, const Form *form,
                                 const void *data);

// ---- Reading, of paths that are known to pass through hard links only

// Refuses a dataset that would make HDF5 read another file or load a plug-in, or that has no Form.
reel_status hdf5_read_form(hid_t dataset, Form *form);

// Reads form_bytes() bytes. Chunks' checksums are skipped: the caller has checked the whole file.
reel_status hdf5_read_dataset(hid_t dataset, void *data);

// Reads an attribute that is text of fewer than `capacity` bytes.
reel_status hdf5_read_attribute(hid_t file, const char *path, const char *name, char *text,
                                size_t capacity);

#endif
