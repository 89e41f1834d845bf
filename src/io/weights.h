// What loading, saving and converting weights share: the names that tensors go by.
#ifndef IO_WEIGHTS_H
#define IO_WEIGHTS_H

#include "io/archive.h"

#include <reel/weights.h>

typedef struct {
    char *name;       // after the config's changes
    const Item *item; // in a file that is read...
    size_t index;     // ...or the place in a module that is saved
    bool used;        // the caller's to set
} Renamed;

typedef VECTOR(Renamed) RenamedList;

// Appends `named`, under `name` as the config changes it.
reel_status renamed_add(RenamedList *names, const reel_weights_config *config, const char *name,
                        Renamed named);

// Sorts them, and refuses one that comes twice.
reel_status renamed_finish(RenamedList *names);

// In finished names; NULL if there is none.
Renamed *renamed_find(const RenamedList *names, const char *name);

void renamed_free(RenamedList *names);

// Opens a file, and gives the finished names of the tensors that the config chooses from it. The
// caller releases the archive and frees the names, on failure too.
reel_status weights_open(const char *path, const reel_weights_config *config, Archive **archive,
                         RenamedList *names);

#endif
