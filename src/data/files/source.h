// What reel_dataset_read() finds at a path, and the readers that it hands that to. Messages here
// name their files.
#ifndef DATA_FILES_SOURCE_H
#define DATA_FILES_SOURCE_H

#include "data/dataset.h"
#include "io/folder.h"

#include <reel/datasets.h>

enum { SPLIT_NONE = -1, SPLIT_TRAIN, SPLIT_TEST, SPLIT_VALIDATION, SPLITS };

typedef struct Source Source;

// Reads a split that the source has. The caller releases `*made`, also after a failure.
typedef reel_status (*SplitReader)(Context *cpu, const Source *source, int split, Dataset **made);

struct Source {
    const reel_source_config *config;
    SplitReader read;                // NULL until something is recognised
    char *paths[SPLITS][MAX_FIELDS]; // of files or folders; NULL where there is none
};

void source_clear(Source *source);

// Each of these fills in an empty source if the folder holds its kind, and else leaves it so. Of
// several sets in one folder, `set` names the one wanted; it may be NULL.
typedef reel_status (*Finder)(const Folder *folder, const char *set, Source *source);
reel_status find_idx(const Folder *folder, const char *set, Source *source);
reel_status find_npy(const Folder *folder, const char *set, Source *source);
reel_status find_csv(const Folder *folder, const char *set, Source *source);
reel_status find_hdf5(const Folder *folder, const char *set, Source *source);
reel_status find_cifar(const Folder *folder, const char *set, Source *source);
reel_status find_split_folders(const Folder *folder, const char *set, Source *source);
reel_status find_class_folders(const Folder *folder, const char *set, Source *source);

// The same for one HDF5 file, whose splits are known by its arrays' names.
reel_status find_in_hdf5(const char *path, Source *source);

reel_status read_csv_split(Context *cpu, const Source *source, int split, Dataset **made);

#define HDF5_ENDINGS "h5,hdf5,hdf,"

// ---- Sets that are known by their files' names

// Lists of lower-case words, each followed by a comma.
typedef struct {
    const char *endings;
    const char *input_words; // NULL if one file holds both fields
    SplitReader read;
} Naming;

reel_status find_named(const Folder *folder, const char *set, const Naming *naming, Source *source);

// The split that a name speaks of, as "seg_train" or "Validation" does.
int split_named(const char *name);

// Ends a public constructor. After a failure it releases `made`, which may be NULL.
reel_dataset source_publish(Dataset *made, reel_status status, const char *function);

// Gives the names to the data set, and leaves the list empty.
void give_class_names(Dataset *dataset, Names *names);

#endif
