// Checkpoints: HDF5 files of named entries. One list serves for saving and for loading.
//
//     reel_entry state[] = {reel_module_entry("model", model),
//                           reel_optimizer_entry("optimizer", adam),
//                           reel_int_entry("step", &step)};
//     if (reel_checkpoint_save("run.h5", state, REEL_COUNT(state))) ...
#ifndef REEL_CHECKPOINT_H
#define REEL_CHECKPOINT_H

#include <reel/error.h>

// Made by the calls below, which copy nothing and check nothing: the name and whatever the entry
// refers to must stand when it is saved or loaded.
typedef struct reel_entry {
    const char *name;
    uint32_t kind;
    uint32_t optional;
    uint64_t id;
    void *value;
    size_t capacity;
    uint64_t reserved[3];
} reel_entry;
REEL_FIXED_SIZE(reel_entry, 64);

// Every parameter and buffer, as /name/<dotted path>, in PyTorch's shape and order.
REEL_API reel_entry reel_module_entry(const char *name, reel_module module);

// Its rate, its settings and its state for each parameter.
REEL_API reel_entry reel_optimizer_entry(const char *name, reel_optimizer optimizer);

// Its position. Loading it also sets its optimiser's rate.
REEL_API reel_entry reel_schedule_entry(const char *name, reel_schedule schedule);

// Its seed and random position, which is the same just before a reset and just after.
REEL_API reel_entry reel_tape_entry(const char *name, reel_tape tape);

// Its seed, its epoch and the number of batches that it has given.
REEL_API reel_entry reel_loader_entry(const char *name, reel_loader loader);

// The same entry, but neither saved nor loaded if its handle is none or its pointer NULL.
REEL_API reel_entry reel_optional_entry(reel_entry entry);

// The caller's own values. Text ends with a NUL, within `capacity` bytes;
// reel_archive_text() reads one whose length is not known.
REEL_API reel_entry reel_tensor_entry(const char *name, reel_tensor tensor);
REEL_API reel_entry reel_int_entry(const char *name, int64_t *value);
REEL_API reel_entry reel_real_entry(const char *name, double *value);
REEL_API reel_entry reel_text_entry(const char *name, char *text, size_t capacity);

// Writes a sealed file and puts it in place of `path` atomically: whatever happens, `path` holds
// either the old checkpoint or the new one.
REEL_API REEL_MUST_CHECK reel_status reel_checkpoint_save(const char *path,
                                                          const reel_entry *entries, size_t count);

typedef struct reel_load_config {
    bool convert;  // allow floating tensors saved in another floating dtype
    bool unsealed; // accept a file whose seal is broken or absent, as after an edit with h5py
    uint8_t reserved[62];
} reel_load_config;
REEL_FIXED_SIZE(reel_load_config, 64);

// Loads the listed entries, onto whatever device each is on, and ignores the file's others.
// Everything is checked before anything changes, and the message lists every name that is missing,
// unexpected or mismatched. A file that does not exist is REEL_ERROR_NOT_FOUND.
REEL_API REEL_MUST_CHECK reel_status reel_checkpoint_load(const char *path,
                                                          const reel_entry *entries, size_t count,
                                                          const reel_load_config *config);

// Writes the entries of an edited checkpoint to a sealed one. `to` may be `from`. Nothing can tell
// an edit from damage, so whatever values the file has are taken to be meant.
REEL_API REEL_MUST_CHECK reel_status reel_checkpoint_reseal(const char *from, const char *to);

#endif
