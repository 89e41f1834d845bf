// A table of numbers that is written as CSV while it grows, and can be drawn as curves.
#ifndef REEL_LOGGER_H
#define REEL_LOGGER_H

#include <reel/error.h>

typedef struct reel_logger {
    uint64_t id;
} reel_logger;

typedef struct reel_logger_config {
    // Go on with the file, if it exists, from a checkpoint that was saved at `position`. Later rows
    // are dropped, since the run is about to repeat them. A file of other columns is an error, and
    // is left as it is. Without `resume`, the file is replaced.
    double position;
    bool resume;
    uint8_t reserved[55];
} reel_logger_config;
REEL_FIXED_SIZE(reel_logger_config, 64);

// The first column is the position in the run: the step or the epoch. With a NULL path the rows are
// only kept for drawing.
REEL_API reel_logger reel_logger_new(const char *path, const char *const *columns, size_t count,
                                     const reel_logger_config *config);
REEL_API reel_status reel_logger_free(reel_logger logger);

// Adds a row, which is on the disk when this returns: so add it before saving the checkpoint of its
// position. NaN is an empty cell, and other numbers read back exactly.
REEL_API REEL_MUST_CHECK reel_status reel_logger_add(reel_logger logger, const double *values,
                                                     size_t count);

// Draws the named columns against the first, or all of them for a count of 0. Each gets a chart,
// which "validation_x" shares with "x". The file is replaced whole or not at all.
REEL_API REEL_MUST_CHECK reel_status reel_logger_write_svg(reel_logger logger, const char *path,
                                                           const char *const *columns,
                                                           size_t count);

#endif
