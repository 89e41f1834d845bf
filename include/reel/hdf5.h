// Data sets in HDF5 files, as h5py writes them: an array of inputs and an array of targets, with
// the samples along axis 0.
#ifndef REEL_HDF5_H
#define REEL_HDF5_H

#include <reel/data.h>

// Where the file has the channels of pictures or volumes. Samples always have them first.
typedef enum reel_channel_axis {
    REEL_CHANNELS_AUTO = 0,  // the one end with at most 4; an error if both or neither is so
    REEL_CHANNELS_FIRST = 1, // N, C, H, W, or any other order that is to be kept
    REEL_CHANNELS_LAST = 2,  // N, H, W, C
    REEL_CHANNELS_ABSENT = 3 // N, H, W: an axis of size 1 is added, as it is by default for uint8
} reel_channel_axis;

typedef enum reel_target_kind {
    REEL_TARGETS_AUTO = 0,   // labels if they can be, and otherwise values
    REEL_TARGETS_LABELS = 1, // int64, from whole numbers [N] or [N, 1], or from one-hot [N, K]
    REEL_TARGETS_VALUES = 2, // of the file's shape: float32, or int64 for integers
    REEL_TARGETS_NONE = 3
} reel_target_kind;

typedef struct reel_hdf5_config {
    // Paths in the file. By default they are found among the usual names: x and y, images and
    // labels, x_train, train/data and so on.
    const char *inputs, *targets;
    reel_channel_axis channels;
    reel_target_kind target_kind;
    double input_divisor; // default 255 for uint8, and otherwise 1
    int64_t memory_bytes; // a larger array is read as it is needed; default 1 GiB
    uint64_t reserved[11];
} reel_hdf5_config;
REEL_FIXED_SIZE(reel_hdf5_config, 128);

// Inputs are float32, except that wider integers [N] or [N, L] with no divisor are int64 tokens.
// `split` chooses among the usual names, and a file with one set has only the training split.
REEL_API reel_dataset reel_hdf5_dataset_read(const char *path, reel_split split,
                                             const reel_hdf5_config *config);

#endif
