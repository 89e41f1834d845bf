// Files of named tensors, without a model: safetensors, plain HDF5, and checkpoints.
//
//     reel_archive file = reel_archive_open("run.h5", NULL);
//     const char *classes = reel_archive_text(file, "classes");
//     reel_tensor head = reel_archive_tensor(file, "model/fc.weight");
#ifndef REEL_ARCHIVE_H
#define REEL_ARCHIVE_H

#include <reel/types.h>

// An open file. One thread at a time may use it.
typedef struct reel_archive {
    uint64_t id;
} reel_archive;

typedef struct reel_archive_config {
    bool unsealed; // accept a checkpoint whose seal is broken, as after an edit with h5py
    uint8_t reserved[63];
} reel_archive_config;
REEL_FIXED_SIZE(reel_archive_config, 64);

// Tells the format from the contents, checks a checkpoint's seal, and reads the list of names.
// HDF5 is parsed in a child process, which lasts until the archive is freed.
REEL_API reel_archive reel_archive_open(const char *path, const reel_archive_config *config);
REEL_API reel_status reel_archive_free(reel_archive archive);

typedef enum reel_archive_format {
    REEL_ARCHIVE_INVALID = -1, // what the getter returns when it fails
    REEL_ARCHIVE_SAFETENSORS = 1,
    REEL_ARCHIVE_HDF5 = 2,
    REEL_ARCHIVE_CHECKPOINT = 3,
    REEL_ARCHIVE_UNSEALED_CHECKPOINT = 4
} reel_archive_format;

REEL_API reel_archive_format reel_archive_format_of(reel_archive archive);

// The number of items, groups included; -1 on failure.
REEL_API int64_t reel_archive_count(reel_archive archive);

typedef enum reel_item_type {
    REEL_ITEM_TENSOR = 1, // a number is a scalar tensor
    REEL_ITEM_TEXT = 2,
    REEL_ITEM_GROUP = 3,     // HDF5's folder: the names within it follow its own and a slash
    REEL_ITEM_UNREADABLE = 4 // reading it fails, and says why
} reel_item_type;

// The texts stand until the archive is freed. They come from the file, and may hold any byte.
typedef struct reel_archive_item {
    const char *name;
    const char *kind;    // of a checkpoint's entry, such as "module"; otherwise ""
    const char *same_as; // the earlier item that this is another name for, or NULL
    reel_shape shape;    // a tensor's
    reel_dtype dtype;    // as it is read: integers other than uint8 become int64
    reel_item_type type;
    bool checksummed; // reading it would notice a changed value
    uint8_t reserved[87];
} reel_archive_item;
REEL_FIXED_SIZE(reel_archive_item, 192);

// Describes an item. They are in the byte order of their names.
REEL_API REEL_MUST_CHECK reel_status reel_archive_describe(reel_archive archive, int64_t index,
                                                           reel_archive_item *item);

// Reads a tensor onto the CPU, for the caller to free. An unknown name is REEL_ERROR_NOT_FOUND.
REEL_API reel_tensor reel_archive_tensor(reel_archive archive, const char *name);

// Reads text of any length, which stands until the archive is freed; NULL on failure.
REEL_API const char *reel_archive_text(reel_archive archive, const char *name);

// Writes tensors, from any device, as reel_weights_save() does. In HDF5, a slash makes a group.
REEL_API REEL_MUST_CHECK reel_status reel_archive_save(const char *path, const char *const *names,
                                                       const reel_tensor *tensors, size_t count);

#endif
