// A module's parameters and buffers in the files that PyTorch users exchange: safetensors and plain
// HDF5, under the names of a state_dict.
//
//     reel_module model = reel_resnet_new(18, classes, NULL);
//     const reel_weights_config new_head = {.skip = "fc"};
//     if (reel_weights_load("resnet18.safetensors", model, &new_head, NULL) ||
//         reel_module_init_missing(model, seed)) ...
#ifndef REEL_WEIGHTS_H
#define REEL_WEIGHTS_H

#include <reel/types.h>

typedef enum reel_misfit {
    REEL_MISFIT_MISSING = 1,    // in the module, but not in the file
    REEL_MISFIT_UNEXPECTED = 2, // in the file, but not in the module
    REEL_MISFIT_MISMATCHED = 3  // in both, but of another shape, or not both floating
} reel_misfit;

// `line` describes the misfit in full, as in "missing: fc.bias".
typedef void (*reel_misfit_fn)(reel_misfit misfit, const char *name, const char *line, void *user);

// A name that is read has its slashes turned into dots. Any name then loses `strip_prefix`, if it
// starts with that, and gains `add_prefix`. Each call ignores the fields that are not for it.
typedef struct reel_weights_config {
    const char *strip_prefix; // such as "module."
    const char *add_prefix;   // such as "backbone."

    // For loading and converting.
    const char *entry; // the group to read; by default a checkpoint's only module, or its "model"
    bool unsealed;     // accept a checkpoint whose seal is broken, as after an edit with h5py

    // For loading.
    bool partial;             // load what fits, and leave the rest as it is
    const char *skip;         // the path of a child or tensor to ignore on both sides: a new head
    reel_misfit_fn on_misfit; // called for each, just before the load returns
    void *user;

    // For saving and converting.
    bool cast;        // write floating tensors as `dtype`
    reel_dtype dtype; // which must be floating
    uint64_t reserved[8];
} reel_weights_config;
REEL_FIXED_SIZE(reel_weights_config, 128);

// Numbers of names.
typedef struct reel_weights_report {
    int64_t loaded, missing, unexpected, mismatched;
    uint64_t reserved[4];
} reel_weights_report;
REEL_FIXED_SIZE(reel_weights_report, 64);

// Loads from safetensors, plain HDF5 or a checkpoint, whichever the contents are, onto whatever
// device the module is on. Floating tensors are converted to the module's dtype. A tied tensor
// needs only one of its names. A misfit is REEL_ERROR_MISMATCH unless the load is partial, and even
// then if nothing fits. After any failure the module is unchanged. `report` may be NULL.
REEL_API REEL_MUST_CHECK reel_status reel_weights_load(const char *path, reel_module module,
                                                       const reel_weights_config *config,
                                                       reel_weights_report *report);

// Writes safetensors if `path` ends in .safetensors, and plain HDF5 if in .h5 or .hdf5, atomically.
// A tied tensor is there under each of its names, as load_state_dict expects.
REEL_API REEL_MUST_CHECK reel_status reel_weights_save(const char *path, reel_module module,
                                                       const reel_weights_config *config);

// Writes the tensors that a load of `from` would see, as a save to `to` would. They must be
// different files.
REEL_API REEL_MUST_CHECK reel_status reel_weights_convert(const char *from, const char *to,
                                                          const reel_weights_config *config);

#endif
