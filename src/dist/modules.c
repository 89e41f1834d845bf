// Loading the modules, which stay loaded: their libraries leave threads and exit handlers behind.
#include "core/beside.h"
#include "dist/group.h"
#include "interface_hash.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static const char *chosen_path(const char *variable) {
    const char *path = secure_getenv(variable);
    return path && *path ? path : NULL;
}

bool transport_exists(const char *variable, const char *file) {
    char path[PATH_MAX];
    return chosen_path(variable) || access(path_beside_library(file, path), F_OK) == 0;
}

const void *transport_load(const char *variable, const char *file, const char *entry) {
    char room[PATH_MAX];
    const char *path = chosen_path(variable);
    if (!path) path = path_beside_library(file, room);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const uint64_t *interface = module ? dlsym(module, entry) : NULL;
    if (interface && *interface == INTERFACE_HASH) return interface;
    reel_fail(REEL_ERROR_UNSUPPORTED, "the module %s cannot be loaded: %s", file,
              interface ? "it is from another build of Reel" : dlerror());
    return NULL;
}

reel_status transport_check(const char *library, const char *failure) {
    return failure ? fail(REEL_ERROR_IO, "%s has failed: %s", library, failure) : REEL_OK;
}
