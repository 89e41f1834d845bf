// The classes that a column of names holds.
#ifndef IO_CSV_CLASSES_H
#define IO_CSV_CLASSES_H

#include "io/names.h"

// Adds each distinct name, in sorted order. With `check_slips`, two that are nearly the same fail.
reel_status classes_among(const Names *names, bool check_slips, Names *classes);

#endif
