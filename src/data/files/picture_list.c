#include "data/files/picture_list.h"

#include "io/ascii.h"
#include "io/file.h"
#include "io/picture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN_ENDINGS "jpg,jpeg,jpe,jfif,png,"
#define OTHER_ENDINGS                                                                              \
    "bmp,gif,tif,tiff,webp,heic,heif,avif,jxl,jp2,ppm,pgm,pbm,pnm,tga,dcm,dng,cr2,cr3,nef,arw,"

// The whole of ImageNet has 14 million files.
enum { MAX_ENTRIES = 1 << 25, MAX_DEPTH = 32 };

typedef enum { STRAY, PICTURE, UNDECODABLE } Sort;

// A usual name is believed, since opening every file is slow. Others are judged by their content.
static reel_status sort_file(const char *path, Sort *sort) {
    const char *name = path_name(path);
    const bool other = ends_among(name, OTHER_ENDINGS);
    *sort = ends_among(name, OWN_ENDINGS) ? PICTURE : other ? UNDECODABLE : STRAY;
    int descriptor;
    size_t bytes;
    if ((strchr(name, '.') && !other) || file_open(path, &descriptor, &bytes)) return REEL_OK;
    char start[SIGNATURE_BYTES];
    bytes = (size_t)min64((int64_t)bytes, sizeof start);
    const reel_status status = file_read(descriptor, start, bytes);
    close(descriptor);
    TRY(blame_file(path, status));
    const char *kind = file_kind(start, bytes);
    if (kind && strstr(kind, "picture"))
        *sort = picture_is_decodable(start, bytes) ? PICTURE : UNDECODABLE;
    return REEL_OK;
}

reel_status count_skipped(struct Skipped *skipped, const char *path) {
    if (!skipped->count++) skipped->example = memory_copy_text(path);
    return skipped->example ? REEL_OK : REEL_ERROR_MEMORY;
}

static reel_status add_file(PictureList *list, const char *path) {
    Sort sort;
    TRY(sort_file(path, &sort));
    if (sort == PICTURE) return names_add(&list->paths, memory_copy_text(path));
    if (sort == STRAY) return count_skipped(&list->strays, path);
    if (list->skip_undecodable) return count_skipped(&list->undecodable, path);
    return fail(REEL_ERROR_FORMAT,
                "%s is a picture, but neither JPEG nor PNG: convert it, move it away, or set "
                "`skip_undecodable`",
                path);
}

typedef struct {
    PictureList *list;
    size_t stop_at; // a number of pictures
    int depth;
} Search;

static reel_status search_folder(Search search, const char *path) {
    PictureList *list = search.list;
    if (++search.depth > MAX_DEPTH)
        return fail(REEL_ERROR_FORMAT,
                    "folders lie more than %d deep, as when a link leads back up, at %s", MAX_DEPTH,
                    path);
    Folder folder;
    reel_status status = folder_list(path, &folder);
    const size_t files = folder.files.count, count = files + folder.folders.count;
    list->hidden += folder.hidden;
    list->entries += (int64_t)count;
    if (!status && list->entries > MAX_ENTRIES)
        status = fail(REEL_ERROR_FORMAT, "with %s there are more than %d files, the limit", path,
                      MAX_ENTRIES);
    for (size_t i = 0; i < count && list->paths.count < search.stop_at && !status; i++) {
        char *inner = path_join(path, folder_entry(&folder, i));
        status = !inner      ? REEL_ERROR_MEMORY
                 : i < files ? add_file(list, inner)
                             : search_folder(search, inner);
        memory_free(inner);
    }
    folder_free(&folder);
    return status;
}

// By the folder's whole path, and then by name.
static int compare_paths(const void *one, const void *other) {
    const char *a = *(char *const *)one, *b = *(char *const *)other;
    const int64_t a_folder = path_name(a) - a, b_folder = path_name(b) - b;
    const int order = memcmp(a, b, (size_t)min64(a_folder, b_folder) - 1);
    return order ? order : a_folder != b_folder ? (int)(a_folder - b_folder) : strcmp(a, b);
}

reel_status picture_list_search(PictureList *list, const char *folder) {
    const size_t first = list->paths.count;
    TRY(search_folder((Search){list, list->first_only ? first + 1 : SIZE_MAX}, folder));
    if (list->paths.count > first)
        qsort(list->paths.items + first, list->paths.count - first, sizeof(char *), compare_paths);
    return REEL_OK;
}

reel_status picture_list_skip_files(PictureList *list, const Folder *folder) {
    list->hidden += folder->hidden;
    reel_status status = REEL_OK;
    for (size_t i = 0; i < folder->files.count && !status; i++) {
        char *path = path_join(folder->path, folder->files.items[i]);
        status = path ? count_skipped(&list->strays, path) : REEL_ERROR_MEMORY;
        memory_free(path);
    }
    return status;
}

static reel_status add_to_note(char **note, struct Skipped skipped, const char *noun,
                               const char *rest) {
    if (!skipped.count) return REEL_OK;
    char *longer =
        memory_format("%s%s%" PRId64 " %s%s%s%s%s%s", *note ? *note : "passed over",
                      *note ? ", " : " ", skipped.count, noun, skipped.count == 1 ? "" : "s", rest,
                      !skipped.example     ? ""
                      : skipped.count == 1 ? " ("
                                           : " (such as ",
                      skipped.example ? skipped.example : "", skipped.example ? ")" : "");
    memory_free(*note);
    *note = longer;
    return longer ? REEL_OK : REEL_ERROR_MEMORY;
}

reel_status picture_list_note(const PictureList *list, char **note) {
    TRY(add_to_note(note, list->undecodable, "picture", " in another format"));
    TRY(add_to_note(note, list->empty_folders, "folder", " without pictures"));
    TRY(add_to_note(note, list->strays, "stray file", ""));
    return add_to_note(note, (struct Skipped){list->hidden}, "hidden file", "");
}

void picture_list_free(PictureList *list) {
    names_free(&list->paths);
    memory_free(list->strays.example);
    memory_free(list->undecodable.example);
    memory_free(list->empty_folders.example);
}
