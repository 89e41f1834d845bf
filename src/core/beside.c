#include "core/beside.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

const char *path_beside_library(const char *file, char room[PATH_MAX]) {
    static const char unknown[] = "/dev/null/unknown";
    Dl_info library;
    const char *slash = dladdr(unknown, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash) return unknown;
    const int length = snprintf(room, PATH_MAX, "%.*s/%s", (int)(slash - library.dli_fname),
                                library.dli_fname, file);
    return length < PATH_MAX ? room : unknown;
}
