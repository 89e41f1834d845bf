// Data sets, and the loader that cuts them into batches.
#ifndef REEL_DATA_H
#define REEL_DATA_H

#include <reel/types.h>

// Reads an IDX file, plain or gzip, into a CPU tensor that the caller owns. Unsigned bytes stay
// uint8, other integers become int64, and floats keep their width.
REEL_API reel_tensor reel_idx_read(const char *path);

typedef struct reel_dataset_config {
    double input_divisor; // inputs are divided by this as they are batched, 255 for pixels, say
    uint64_t reserved[7];
} reel_dataset_config;
REEL_FIXED_SIZE(reel_dataset_config, 64);

// The samples along axis 0 of CPU tensors, whose storage it shares: the caller may free its
// handles. `targets` may be REEL_NONE. Inputs with a divisor are batched as float32, unless they
// are float64; everything else keeps its dtype.
REEL_API reel_dataset reel_dataset_new(reel_tensor inputs, reel_tensor targets,
                                       const reel_dataset_config *config);

typedef enum reel_split { REEL_SPLIT_TRAIN = 1, REEL_SPLIT_TEST = 2 } reel_split;

// Reads a folder laid out as MNIST or Fashion-MNIST. Inputs are float32 [1, height, width] from 0
// to 1, and targets are int64 labels.
REEL_API reel_dataset reel_mnist_read(const char *folder, reel_split split);

REEL_API reel_status reel_dataset_free(reel_dataset dataset);

// The number of samples; -1 on failure.
REEL_API int64_t reel_dataset_size(reel_dataset dataset);

// The shape of one input, without the batch axis.
REEL_API reel_shape reel_dataset_input_shape(reel_dataset dataset);

// The number of classes that the source lists, or else the largest label plus one. A data set made
// from another has the same. Targets that are not labels are an error, and give -1.
REEL_API int64_t reel_dataset_classes(reel_dataset dataset);

// The name of a class, such as its folder's, or "" if the classes have no names. Here and below the
// text lasts as long as the data set, and NULL is a failure.
REEL_API const char *reel_dataset_class_name(reel_dataset dataset, int64_t label);

// A line to show the user about what was passed over in reading, such as stray files; or "".
REEL_API const char *reel_dataset_note(reel_dataset dataset);

typedef struct reel_loader_config {
    uint64_t seed;      // with the epoch, this alone decides the order
    reel_device device; // where batches go: reel_module_device(model), usually
    bool shuffle;       // in a new order each epoch
    bool drop_last;     // leave out a last short batch, which is otherwise kept
    uint8_t reserved[114];
} reel_loader_config;
REEL_FIXED_SIZE(reel_loader_config, 128);

// The loader holds its own reference to the data set.
REEL_API reel_loader reel_loader_new(reel_dataset dataset, int64_t batch_size,
                                     const reel_loader_config *config);
REEL_API reel_status reel_loader_free(reel_loader loader);

typedef struct reel_batch {
    reel_tensor input;  // a result of the tape
    reel_tensor target; // likewise, or none
    int64_t size;       // the number of samples
    int64_t index;      // its place in the epoch, from 0
    uint64_t reserved[12];
} reel_batch;
REEL_FIXED_SIZE(reel_batch, 128);

// Gives the next batch. It returns false at the end of an epoch, once, and then starts the next
// epoch. A failure arrives as a batch of failed handles, and does not move the loader on, so a
// loop must check something in each pass.
REEL_API bool reel_loader_next(reel_loader loader, reel_tape tape, reel_batch *batch);

// The number of batches in an epoch, of epochs finished, and of batches given in this epoch. Each
// is -1 on failure.
REEL_API int64_t reel_loader_batches(reel_loader loader);
REEL_API int64_t reel_loader_epoch(reel_loader loader);
REEL_API int64_t reel_loader_position(reel_loader loader);

// Goes to the start of an epoch.
REEL_API reel_status reel_loader_seek(reel_loader loader, int64_t epoch);

#endif
