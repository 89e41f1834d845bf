// Finding the pictures under a folder, and counting what else is there.
#ifndef DATA_FILES_PICTURE_LIST_H
#define DATA_FILES_PICTURE_LIST_H

#include "io/folder.h"

typedef struct {
    bool skip_undecodable;
    bool first_only; // stop at one picture in each search
    Names paths;

    int64_t entries, hidden;
    struct Skipped {
        int64_t count;
        char *example;
    } strays, undecodable, empty_folders;
} PictureList;

// Adds the pictures at any depth under `folder`, in torchvision's order.
reel_status picture_list_search(PictureList *list, const char *folder);

// Counts the files of a folder that holds the class folders, which belong to no class.
reel_status picture_list_skip_files(PictureList *list, const Folder *folder);

reel_status count_skipped(struct Skipped *skipped, const char *path);

// A line on what was passed over, or NULL if nothing was.
reel_status picture_list_note(const PictureList *list, char **note);

void picture_list_free(PictureList *list);

#endif
