// Pictures in one folder, paired by name with their masks in another.
#include "data/files/picture_list.h"
#include "data/files/pictures.h"
#include "data/files/source.h"
#include "io/ascii.h"

#include <stdlib.h>
#include <string.h>

// What the two of a pair share: the path within their folder, without its ending.
typedef struct {
    const char *path, *name;
    size_t length;
} Key;

static Key key_of(const char *path, const char *folder) {
    const char *name = path + strlen(folder), *end = strrchr(path_name(path), '.');
    name += *name == '/';
    if (!end) end = strchr(name, 0);
    const char *mark = memrchr(name, '_', (size_t)(end - name));
    if (mark && is_among(mark + 1, (size_t)(end - mark - 1), "mask,label,seg,segmentation,", true))
        end = mark;
    return (Key){path, name, (size_t)(end - name)};
}

static int compare_keys(const void *one, const void *other) {
    const Key *a = one, *b = other;
    const int order = memcmp(a->name, b->name, a->length < b->length ? a->length : b->length);
    return order ? order : (int)a->length - (int)b->length;
}

// The caller frees `*keys`.
static reel_status list_keys(PictureList *list, const char *folder, Key **keys, size_t *count) {
    const size_t first = list->paths.count;
    TRY(picture_list_search(list, folder));
    *count = list->paths.count - first;
    if (!*count) return fail(REEL_ERROR_NOT_FOUND, "%s has no JPEG or PNG pictures", folder);
    Key *sorted = *keys = ALLOCATE(Key, *count);
    if (!sorted) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < *count; i++) sorted[i] = key_of(list->paths.items[first + i], folder);
    qsort(sorted, *count, sizeof *sorted, compare_keys);
    for (size_t i = 1; i < *count; i++) {
        if (compare_keys(&sorted[i - 1], &sorted[i]) == 0)
            return fail(REEL_ERROR_FORMAT,
                        "%s and %s have one name, so they cannot be paired by it",
                        sorted[i - 1].path, sorted[i].path);
    }
    return REEL_OK;
}

static reel_status pair_up(Key *const keys[MAX_FIELDS], const size_t counts[MAX_FIELDS],
                           Pictures *made) {
    const Key *pictures = keys[FIELD_INPUT], *masks = keys[FIELD_TARGET];
    for (size_t i = 0; i < counts[FIELD_INPUT] || i < counts[FIELD_TARGET]; i++) {
        const int order = i == counts[FIELD_INPUT]    ? 1
                          : i == counts[FIELD_TARGET] ? -1
                                                      : compare_keys(&pictures[i], &masks[i]);
        if (order)
            return fail(REEL_ERROR_NOT_FOUND, "found no %s of the same name as %s",
                        order < 0 ? "mask" : "picture", (order < 0 ? pictures : masks)[i].path);
        TRY(names_add(&made->pictures, memory_copy_text(pictures[i].path)));
        TRY(names_add(&made->masks, memory_copy_text(masks[i].path)));
        made->dataset.size++;
    }
    return REEL_OK;
}

reel_status read_mask_folders(const char *images, const char *masks,
                              const reel_image_config *config, Dataset **made) {
    Pictures *pictures;
    TRY(pictures_new(config, true, &pictures));
    *made = &pictures->dataset;
    PictureList list = {pictures->config.skip_undecodable};
    Key *keys[MAX_FIELDS] = {0};
    size_t counts[MAX_FIELDS];
    reel_status status = list_keys(&list, images, &keys[FIELD_INPUT], &counts[FIELD_INPUT]);
    if (!status) status = list_keys(&list, masks, &keys[FIELD_TARGET], &counts[FIELD_TARGET]);
    if (!status) status = pair_up(keys, counts, pictures);
    if (!status) status = picture_list_note(&list, &pictures->dataset.note);
    for (int field = 0; field < MAX_FIELDS; field++) memory_free(keys[field]);
    picture_list_free(&list);
    return status;
}

reel_dataset reel_mask_folders_read(const char *images, const char *masks,
                                    const reel_image_config *config) {
    Dataset *made = NULL;
    const reel_status status = read_mask_folders(images, masks, config, &made);
    return source_publish(made, status, __func__);
}
