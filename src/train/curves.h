// Drawing the columns of a table against its first.
#ifndef TRAIN_CURVES_H
#define TRAIN_CURVES_H

#include "train/document.h"

typedef struct {
    size_t columns;
    Name *names;
    VECTOR(double) cells; // row by row
} Table;

// A whole SVG picture. `wanted` has a flag for each column.
void add_curves(Document *svg, const Table *table, const bool *wanted);

#endif
