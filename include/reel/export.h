// Exporting a model as C99 that needs only libm. docs/export.md describes the files and the limits.
#ifndef REEL_EXPORT_H
#define REEL_EXPORT_H

#include <reel/types.h>

typedef struct reel_export_config {
    const char *name; // of the files, function and macros: an identifier, by default "model"
    // For int8: a tensor for each input, with samples of it joined along axis 0. A few hundred
    // typical ones are enough.
    const reel_tensor *samples;
    int32_t outputs; // default: as many as the module declares, or else 1
    bool int8;
    uint8_t reserved[107];
} reel_export_config;
REEL_FIXED_SIZE(reel_export_config, 128);

typedef struct reel_export_report {
    int64_t input_count, output_count; // floats in a sample, and in its result
    int64_t steps;
    int64_t weight_bytes, arena_bytes;
    int64_t live_bytes; // the most that buffers hold at once, below which no arena can go
    int64_t float_weight_bytes, float_arena_bytes; // of the float32 export, for comparison

    // For int8: the exported arithmetic against float32's, over the samples.
    int64_t samples;
    double largest_error;
    double relative_error; // the norm of the errors over the norm of the outputs
    double agreement; // how often the first output is largest in the same place along axis 1, or 0
                      // if that is its only axis
    uint64_t reserved[12];
} reel_export_report;
REEL_FIXED_SIZE(reel_export_report, 192);

// Writes into `folder`, which it makes if need be, what the module does on a REEL_EVAL tape to
// inputs of these shapes. Their values do not matter; their batch is usually 1. `report` may be
// NULL.
//
// Whatever cannot be exported is listed, all of it, in one REEL_ERROR_UNSUPPORTED. Nothing is
// written until the whole export is ready and its memory plan has been verified.
REEL_API REEL_MUST_CHECK reel_status reel_export_c(const char *folder, reel_module module,
                                                   const reel_tensor *inputs, size_t input_count,
                                                   const reel_export_config *config,
                                                   reel_export_report *report);

#endif
