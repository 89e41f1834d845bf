#include "io/folder.h"

#include "io/file.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static bool is_folder(DIR *folder, const struct dirent *entry) {
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) return entry->d_type == DT_DIR;
    struct stat facts;
    return fstatat(dirfd(folder), entry->d_name, &facts, 0) == 0 && S_ISDIR(facts.st_mode);
}

static reel_status read_entries(DIR *folder, Folder *listing) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) return errno ? fail_system("list the folder") : REEL_OK;
        const char *name = entry->d_name;
        if (*name == '.' || strcmp(name, "__MACOSX") == 0)
            listing->hidden += strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
        else
            TRY(names_add(is_folder(folder, entry) ? &listing->folders : &listing->files,
                          memory_copy_text(name)));
    }
}

reel_status folder_list(const char *path, Folder *listing) {
    *listing = (Folder){path};
    TRY(check_path(path));
    DIR *folder = opendir(path);
    const reel_status status =
        folder ? read_entries(folder, listing) : fail_system("open the folder");
    if (folder) closedir(folder);
    names_sort(&listing->files);
    names_sort(&listing->folders);
    return blame_file(path, status);
}

void folder_free(Folder *listing) {
    names_free(&listing->files);
    names_free(&listing->folders);
}

char *path_join(const char *folder, const char *name) {
    const size_t length = strlen(folder);
    return memory_format("%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
