// Data sets from files. docs/formats.md lists the layouts, their variations and the limits.
#ifndef REEL_DATASETS_H
#define REEL_DATASETS_H

#include <reel/data.h>
#include <reel/formats.h>

#define REEL_NO_CACHE (-1)

// How picture files become inputs: each is scaled until it just covers the size, with
// antialiasing, and its centre is cut out, as by torchvision's Resize and CenterCrop.
typedef struct reel_image_config {
    int64_t height; // default 224
    int64_t width;  // default `height`
    double crop;    // below the default of 1, a closer cut: ImageNet's usual one is 0.875
    // The memory in which a data set keeps large pictures, shrunk, so as to decode them only once;
    // or REEL_NO_CACHE. The default is 1 GiB. Samples do not depend on it.
    int64_t cache_bytes;
    int32_t channels;      // 3 for RGB, the default, or 1 for grey
    bool skip_undecodable; // count pictures in other formats in the note, and do not refuse them
    bool binary_masks;     // any label but 0 becomes 1, for masks in black and white
    uint8_t reserved[26];
} reel_image_config;
REEL_FIXED_SIZE(reel_image_config, 64);

typedef struct reel_source_config {
    reel_image_config image; // for picture files; other sources keep their own size
    reel_csv_config csv;
    double holdout;     // of a source with no test split, the share that is set aside as one
    uint64_t seed;      // for choosing that share, as reel_dataset_split() does
    bool coarse_labels; // CIFAR-100's 20 classes, and not its 100
    uint8_t reserved[111];
} reel_source_config;
REEL_FIXED_SIZE(reel_source_config, 320);

// Recognises the labelled images at a path, and opens one split of them: class folders of pictures,
// images with masks, IDX, CIFAR, CSV, .npy or HDF5. Inputs are float32 [channels, height, width],
// with pixels of 8 bits divided by 255, and labels are int64. If nothing fits, the message says
// what was found and what was looked for.
REEL_API reel_dataset reel_dataset_read(const char *path, reel_split split,
                                        const reel_source_config *config);

// The same, for IDX files alone: MNIST and the sets laid out like it.
REEL_API reel_dataset reel_mnist_read(const char *folder, reel_split split);

// A sub-folder for each class, with classes and pictures in torchvision's order. Pictures are
// decoded as they are batched. reel_dataset_note() counts the files that were passed over.
REEL_API reel_dataset reel_image_folder_read(const char *folder, const reel_image_config *config);

// Pictures, and PNG masks of the same names and sizes. Targets are int64 [height, width]: a mask's
// palette indices or grey levels, cut as its picture is.
REEL_API reel_dataset reel_mask_folders_read(const char *images, const char *masks,
                                             const reel_image_config *config);

// One picture, exactly as those give it: float32 [channels, height, width] from 0 to 1, on the CPU.
// The caller frees it.
REEL_API reel_tensor reel_image_prepare(const char *path, const reel_image_config *config);

// A table with a row for each sample. One column is the target, and the others are the input,
// unscaled. Labels that are names become the classes' names.
REEL_API reel_dataset reel_csv_dataset_read(const char *path, const reel_csv_config *config);

// As reel_dataset_new(), over the arrays in two .npy files, which may be larger than memory.
// `targets` may be NULL.
REEL_API reel_dataset reel_npy_dataset_read(const char *inputs, const char *targets,
                                            const reel_dataset_config *config);

#endif
