// Pictures in a folder for each class, and the layouts of folders that hold their splits.
#include "data/files/picture_list.h"
#include "data/files/pictures.h"
#include "data/files/source.h"
#include "io/ascii.h"
#include "io/file.h"

#include <string.h>

// A search of each sub-folder in turn. Those with pictures are the classes.
typedef struct {
    PictureList list;
    Names classes;
    VECTOR(size_t) ends; // of each class's pictures in the list
} Classes;

static reel_status add_class(Classes *found, const char *path) {
    const size_t before = found->list.paths.count;
    TRY(picture_list_search(&found->list, path));
    if (found->list.paths.count == before) return count_skipped(&found->list.empty_folders, path);
    TRY(VECTOR_RESERVE(found->ends, 1));
    VECTOR_PUSH(found->ends, found->list.paths.count);
    return names_add(&found->classes, memory_copy_text(path_name(path)));
}

static reel_status search_classes(const char *path, Classes *found) {
    Folder folder;
    reel_status status = folder_list(path, &folder);
    if (!status) status = picture_list_skip_files(&found->list, &folder);
    for (size_t i = 0; i < folder.folders.count && !status; i++) {
        char *inner = path_join(path, folder.folders.items[i]);
        status = inner ? add_class(found, inner) : REEL_ERROR_MEMORY;
        memory_free(inner);
    }
    folder_free(&folder);
    return status;
}

static void classes_free(Classes *found) {
    picture_list_free(&found->list);
    names_free(&found->classes);
    memory_free(found->ends.items);
}

// ---- Reading

static reel_status label_pictures(const char *folder, Classes *found, Names *classes,
                                  Pictures *made) {
    if (!found->classes.count)
        return fail(REEL_ERROR_NOT_FOUND,
                    "%s has no sub-folder with JPEG or PNG pictures: each class needs one", folder);
    TRY(VECTOR_RESERVE(made->labels, found->list.paths.count));
    for (size_t i = 0; i < found->classes.count; i++) {
        const int64_t label = names_find(classes, found->classes.items[i]);
        if (label < 0)
            return fail(REEL_ERROR_FORMAT,
                        "%s has the class \"%s\", of which the train split has no pictures", folder,
                        found->classes.items[i]);
        while (made->labels.count < found->ends.items[i]) VECTOR_PUSH(made->labels, label);
    }
    made->pictures = found->list.paths;
    found->list.paths = (Names){0};
    made->dataset.size = (int64_t)made->pictures.count;
    give_class_names(&made->dataset, classes);
    return picture_list_note(&found->list, &made->dataset.note);
}

reel_status read_class_folders(const char *folder, const char *train,
                               const reel_image_config *config, Dataset **made) {
    Pictures *pictures;
    TRY(pictures_new(config, false, &pictures));
    *made = &pictures->dataset;
    Classes found = {.list.skip_undecodable = pictures->config.skip_undecodable};
    Classes trained = {.list = {.skip_undecodable = true, .first_only = true}};
    reel_status status = search_classes(folder, &found);
    if (!status && train != folder) status = search_classes(train, &trained);
    if (!status)
        status = label_pictures(folder, &found, train == folder ? &found.classes : &trained.classes,
                                pictures);
    classes_free(&found);
    classes_free(&trained);
    return status;
}

reel_dataset reel_image_folder_read(const char *folder, const reel_image_config *config) {
    Dataset *made = NULL;
    const reel_status status = read_class_folders(folder, folder, config, &made);
    return source_publish(made, status, __func__);
}

static reel_status read_split(Context *cpu, const Source *source, int split, Dataset **made) {
    (void)cpu;
    const char *folder = source->paths[split][FIELD_INPUT],
               *masks = source->paths[split][FIELD_TARGET];
    if (masks) return read_mask_folders(folder, masks, &source->config->image, made);
    TRY(read_class_folders(folder, source->paths[SPLIT_TRAIN][FIELD_INPUT], &source->config->image,
                           made));
    if ((*made)->classes > 1) return REEL_OK;
    return fail(
        REEL_ERROR_FORMAT,
        "in %s only \"%s\" has pictures, which makes one class: give the folder that holds a "
        "sub-folder for each class",
        folder, (*made)->class_names[0]);
}

// ---- Recognising

static const char *folder_among(const Folder *folder, const char *names) {
    for (size_t i = 0; i < folder->folders.count; i++) {
        const char *name = folder->folders.items[i];
        if (is_among(name, strlen(name), names, true)) return name;
    }
    return NULL;
}

// Fills in the paths if the folder holds images and masks, or any class with a picture.
static reel_status examine(const Folder *folder, char *paths[MAX_FIELDS]) {
    const char *images = folder_among(folder, "images,image,imgs,");
    const char *masks = folder_among(folder, "masks,mask,");
    if (images && masks) {
        paths[FIELD_INPUT] = path_join(folder->path, images);
        paths[FIELD_TARGET] = path_join(folder->path, masks);
        return paths[FIELD_INPUT] && paths[FIELD_TARGET] ? REEL_OK : REEL_ERROR_MEMORY;
    }
    Classes found = {.list = {.skip_undecodable = true, .first_only = true}};
    const reel_status status = search_classes(folder->path, &found);
    const bool any = found.classes.count || found.list.undecodable.count;
    classes_free(&found);
    if (status || !any) return status;
    paths[FIELD_INPUT] = memory_copy_text(folder->path);
    return paths[FIELD_INPUT] ? REEL_OK : REEL_ERROR_MEMORY;
}

static reel_status examine_split(const char *parent, const char *name, bool descend,
                                 char *paths[MAX_FIELDS]) {
    char *path = path_join(parent, name);
    if (!path) return REEL_ERROR_MEMORY;
    Folder folder;
    reel_status status = folder_list(path, &folder);
    // Some archives unpack each split into a folder of its own name.
    const bool doubled =
        descend && folder.folders.count == 1 && names_find(&folder.folders, name) == 0;
    if (!status)
        status = doubled ? examine_split(path, name, false, paths) : examine(&folder, paths);
    folder_free(&folder);
    memory_free(path);
    return status;
}

static reel_status add_split(const Folder *folder, const char *name, char *paths[MAX_FIELDS]) {
    char *rival[MAX_FIELDS] = {0};
    reel_status status = examine_split(folder->path, name, true, *paths ? rival : paths);
    if (!status && *rival)
        status = fail(REEL_ERROR_ARGUMENT, "found both %s and %s: keep one of them there", *paths,
                      *rival);
    for (int field = 0; field < MAX_FIELDS; field++) memory_free(rival[field]);
    return status;
}

// With no other split beside it, "train" may be a class with sub-folders, beside "car".
static reel_status check_train_is_no_class(const Folder *folder, const char *train) {
    Classes found = {.list = {.skip_undecodable = true, .first_only = true}};
    reel_status status = search_classes(folder->path, &found);
    for (size_t i = 0; i < found.classes.count && !status; i++) {
        if (split_named(found.classes.items[i]) == SPLIT_NONE)
            status =
                fail(REEL_ERROR_ARGUMENT,
                     "%s may be a split, or a class like \"%s\" beside it: give its own path for "
                     "the first, or use reel_image_folder_read for the second",
                     train, found.classes.items[i]);
    }
    classes_free(&found);
    return status;
}

reel_status find_split_folders(const Folder *folder, const char *set, Source *source) {
    for (size_t i = 0; i < folder->folders.count && !set; i++) {
        const int split = split_named(folder->folders.items[i]);
        if (split != SPLIT_NONE)
            TRY(add_split(folder, folder->folders.items[i], source->paths[split]));
    }
    const char *train = source->paths[SPLIT_TRAIN][FIELD_INPUT];
    if (!train) {
        source_clear(source);
        return REEL_OK;
    }
    source->read = read_split;
    if (source->paths[SPLIT_TEST][FIELD_INPUT] || source->paths[SPLIT_VALIDATION][FIELD_INPUT])
        return REEL_OK;
    return check_train_is_no_class(folder, train);
}

reel_status find_class_folders(const Folder *folder, const char *set, Source *source) {
    // Splits without class folders in them are not classes themselves.
    size_t splits = 0;
    for (size_t i = 0; i < folder->folders.count; i++)
        splits += split_named(folder->folders.items[i]) != SPLIT_NONE;
    if (set || (splits > 1 && 2 * splits > folder->folders.count)) return REEL_OK;
    TRY(examine(folder, source->paths[SPLIT_TRAIN]));
    if (source->paths[SPLIT_TRAIN][FIELD_INPUT]) source->read = read_split;
    return REEL_OK;
}
