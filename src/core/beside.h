// Finding the modules that are installed with the library.
#ifndef CORE_BESIDE_H
#define CORE_BESIDE_H

#include <limits.h>

// The path of a file in the library's folder. If that is unknown, it is a path that does not exist.
const char *path_beside_library(const char *file, char room[PATH_MAX]);

#endif
