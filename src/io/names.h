// A growing list of strings, which it owns.
#ifndef IO_NAMES_H
#define IO_NAMES_H

#include "core/memory.h"

typedef VECTOR(char *) Names;

// Takes over `name`, also on failure. NULL stands for an allocation that has just failed.
reel_status names_add(Names *names, char *name);

// Leaves the list empty.
void names_free(Names *names);

// By bytes, as Python sorts by code points.
void names_sort(Names *names);

// The place of `name` in a sorted list, or -1.
int64_t names_find(const Names *names, const char *name);

#endif
