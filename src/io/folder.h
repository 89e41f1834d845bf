// Listing a folder.
#ifndef IO_FOLDER_H
#define IO_FOLDER_H

#include "io/names.h"

typedef struct {
    const char *path;     // borrowed
    Names files, folders; // sorted; a link is what it leads to, and whatever is no folder is a file
    int64_t hidden;       // how many are left out: names with a dot first, and __MACOSX
} Folder;

// The message names the folder. Free the listing also after a failure.
reel_status folder_list(const char *path, Folder *listing);
void folder_free(Folder *listing);

// The files first, and then the folders; NULL past the last.
static inline const char *folder_entry(const Folder *listing, size_t place) {
    if (place < listing->files.count) return listing->files.items[place];
    place -= listing->files.count;
    return place < listing->folders.count ? listing->folders.items[place] : NULL;
}

// "folder/name", or NULL with an error.
char *path_join(const char *folder, const char *name);

// What follows the last slash.
const char *path_name(const char *path);

#endif
