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

static reel_status examine_split(const char *path, char *paths[MAX_FIELDS]) {
    Folder folder;
    char *earlier[MAX_FIELDS] = {paths[FIELD_INPUT], paths[FIELD_TARGET]}, *found[MAX_FIELDS] = {0};
    reel_status status = folder_list(path, &folder);
    if (!status) status = examine(&folder, *earlier ? found : paths);
    if (!status && *found)
        status = fail(REEL_ERROR_ARGUMENT, "found both %s and %s: keep one of them there", *earlier,
                      *found);
    for (int field = 0; field < MAX_FIELDS; field++) memory_free(found[field]);
    folder_free(&folder);
    return status;
}

// A folder of pictures alone is no split: "train" may be a class, beside "car".
reel_status find_split_folders(const Folder *folder, const char *set, Source *source) {
    for (size_t i = 0; i < folder->folders.count && !set; i++) {
        const int split = split_named(folder->folders.items[i]);
        if (split == SPLIT_NONE) continue;
        char *path = path_join(folder->path, folder->folders.items[i]);
        const reel_status status =
            path ? examine_split(path, source->paths[split]) : REEL_ERROR_MEMORY;
        memory_free(path);
        TRY(status);
    }
    if (source->paths[SPLIT_TRAIN][FIELD_INPUT])
        source->read = read_split;
    else
        source_clear(source);
    return REEL_OK;
}

reel_status find_class_folders(const Folder *folder, const char *set, Source *source) {
    bool named[SPLITS] = {false};
    for (size_t i = 0; i < folder->folders.count; i++) {
        const int split = split_named(folder->folders.items[i]);
        if (split != SPLIT_NONE) named[split] = true;
    }
    // Splits without class folders in them are not classes themselves.
    if (set || (named[SPLIT_TRAIN] && (named[SPLIT_TEST] || named[SPLIT_VALIDATION])))
        return REEL_OK;
    TRY(examine(folder, source->paths[SPLIT_TRAIN]));
    if (source->paths[SPLIT_TRAIN][FIELD_INPUT]) source->read = read_split;
    return REEL_OK;
}
