// Data sets, and the loader that cuts them into batches.
#ifndef REEL_DATA_H
#define REEL_DATA_H

#include <reel/types.h>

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

// What a callback is asked for. It fills in the two buffers, which start as zeros, row-major.
typedef struct reel_sample {
    int64_t index;
    void *input;
    void *target;     // NULL if the data set has none
    uint64_t seed;    // for its own augmentation: it depends on the loader's seed, epoch and index
    bool target_only; // the input will be ignored, and need not be read
    void *user;
} reel_sample;

// Given the same index and seed, it gives the same sample. It must not use its own loader.
typedef reel_status (*reel_sample_fn)(const reel_sample *sample);

typedef struct reel_callback_config {
    reel_shape input_shape;  // of one sample; default a scalar
    reel_shape target_shape; // likewise
    reel_dtype input_dtype;  // default float32
    reel_dtype target_dtype; // default float32; labels are REEL_INT64
    int64_t classes;         // saves reading every label to count them
    void *user;
    reel_release_fn release; // called with `user` when the data set goes, or if the call fails
    bool no_targets;
    bool thread_safe; // lets loaders work ahead, calling it from several threads at once
    uint8_t reserved[78];
} reel_callback_config;
REEL_FIXED_SIZE(reel_callback_config, 256);

// `size` samples that `read` makes when they are wanted, so that they need not fit in memory.
REEL_API reel_dataset reel_dataset_from_callback(int64_t size, reel_sample_fn read,
                                                 const reel_callback_config *config);

typedef enum reel_split {
    REEL_SPLIT_TRAIN = 1,
    REEL_SPLIT_TEST = 2,
    REEL_SPLIT_VALIDATION = 3 // or the test set, where there is only that
} reel_split;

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

// ---- Data sets made from others. They copy no samples, and keep their source alive.

// The samples at these indices, which may repeat; and `count` samples in a row.
REEL_API reel_dataset reel_dataset_subset(reel_dataset dataset, const int64_t *indices,
                                          size_t count);
REEL_API reel_dataset reel_dataset_range(reel_dataset dataset, int64_t first, int64_t count);

// Puts a random `share` of the samples in `held_out`, and the others in `kept`, each in its old
// order and with at least one. If each target is one label, every class is divided in that
// proportion, and any class of two or more is in both parts. On failure both are failed handles.
REEL_API reel_status reel_dataset_split(reel_dataset dataset, double share, uint64_t seed,
                                        reel_dataset *kept, reel_dataset *held_out);

typedef struct reel_windows_config {
    int64_t shift;         // how many steps after the input the target ends: 1 for the next token
    int64_t target_length; // default: as long as the input
    bool last_target;      // the target is that last step alone, with no axis of steps
    uint8_t reserved[47];
} reel_windows_config;
REEL_FIXED_SIZE(reel_windows_config, 64);

// Takes the samples as a series of steps in time. Window i has `length` of them from i * stride on,
// as an input [length, ...]. Its target is made of the series' targets or, if it has none and there
// is a shift, of its inputs.
REEL_API reel_dataset reel_dataset_windows(reel_dataset dataset, int64_t length, int64_t stride,
                                           const reel_windows_config *config);

// ---- The loader

#define REEL_NO_THREADS (-1)

typedef struct reel_loader_config {
    uint64_t seed;      // with the epoch, this alone decides the order and any augmentation
    reel_device device; // where batches go: reel_module_device(model), usually
    bool shuffle;       // in a new order each epoch
    bool drop_last;     // leave out a last short batch, which is otherwise kept
    // Cut the samples into as many ordered streams as a batch has rows, so that each row goes on
    // where it left off in the batch before, for a carried state. It implies `drop_last`.
    bool streams;
    // Threads that make the next two batches ahead of time, or REEL_NO_THREADS. The default is one
    // for each core, up to 16, and none for plain arrays. Batches do not depend on it.
    int32_t threads;
    uint8_t reserved[108];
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
    int64_t total;      // the samples of all ranks together: `size`, unless it is distributed
    uint64_t reserved[11];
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

// The number of samples in an epoch's batches; -1 on failure.
REEL_API int64_t reel_loader_samples(reel_loader loader);

// Goes to the start of an epoch.
REEL_API reel_status reel_loader_seek(reel_loader loader, int64_t epoch);

#endif
