// The classes that a column of names holds. Each is kept once, however many rows name it.
#ifndef IO_CSV_CLASSES_H
#define IO_CSV_CLASSES_H

#include "core/map.h"
#include "io/csv/records.h"
#include "io/names.h"

// A zeroed one is empty.
typedef struct {
    Names names; // in the order in which they came
    Map places;  // by a hash of the name
} Classes;

// The place of the class that a cell names, which may be a new one.
reel_status classes_place(Classes *classes, Cell cell, int64_t *place);

// Moves the names to `sorted`, and turns `labels` from their places into places there.
reel_status classes_sort(Classes *classes, int64_t *labels, int64_t count, Names *sorted);

void classes_free(Classes *classes);

// Fails if two names are nearly the same.
reel_status check_spellings(const Names *classes);

#endif
