// ONNX files, in and out. docs/onnx.md lists the operators and the limits.
#ifndef REEL_ONNX_H
#define REEL_ONNX_H

#include <reel/types.h>

// ---- Import

typedef struct reel_onnx_import_config {
    bool any_batch; // take any size along axis 0 of the inputs, even where the file fixes one
    uint8_t reserved[63];
} reel_onnx_import_config;
REEL_FIXED_SIZE(reel_onnx_import_config, 64);

// An ordinary module, on the CPU, that takes the graph's inputs and gives its outputs in the file's
// order. An input that has an initialiser is not among them. Floating initialisers that are not
// scalars become parameters under their own names, and BatchNorm's statistics become buffers.
// BatchNorm and dropout follow the tape. Tensors of int32 become int64.
//
// Whatever is not supported is listed, up to a thousand things, in one REEL_ERROR_UNSUPPORTED.
// Weights may be in other files, but only in the model's folder or below it.
REEL_API reel_module reel_onnx_import(const char *path, const reel_onnx_import_config *config);

// An input or output, as the file declares it.
typedef struct reel_onnx_port {
    const char *name; // lent, while the module lives
    reel_dtype dtype;
    bool has_shape;
    reel_shape shape; // a size that is symbolic or unknown is -1
    uint64_t reserved[5];
} reel_onnx_port;
REEL_FIXED_SIZE(reel_onnx_port, 128);

// For an imported module, or a clone of one. The counts are -1 on failure.
REEL_API int64_t reel_onnx_input_count(reel_module module);
REEL_API int64_t reel_onnx_output_count(reel_module module);
REEL_API REEL_MUST_CHECK reel_status reel_onnx_input(reel_module module, int64_t index,
                                                     reel_onnx_port *port);
REEL_API REEL_MUST_CHECK reel_status reel_onnx_output(reel_module module, int64_t index,
                                                      reel_onnx_port *port);

// ---- Export

typedef enum reel_onnx_batch {
    REEL_BATCH_AUTOMATIC = 0, // symbolic where the module allows it, and otherwise fixed
    REEL_BATCH_SYMBOLIC = 1,  // where it does not, an error that says why
    REEL_BATCH_FIXED = 2
} reel_onnx_batch;

typedef struct reel_onnx_export_config {
    const char *const *input_names;  // one for each; default "input", or "input_0" and so on
    const char *const *output_names; // likewise; `outputs` says how many
    int32_t outputs;                 // default: as many as the module declares, or else 1
    reel_onnx_batch batch;
    uint64_t reserved[13];
} reel_onnx_export_config;
REEL_FIXED_SIZE(reel_onnx_export_config, 128);

// Writes, atomically, the operations that the module runs on a REEL_EVAL tape for example inputs,
// whose values do not matter. What depends on no input becomes a constant, and parameters keep
// their paths as names. A module that draws random numbers, or reads on the host a value that
// depends on an input, is REEL_ERROR_UNSUPPORTED.
//
// The batch is axis 0 of the first input, and of the others that have the same size there. To find
// what depends on its size, the module is also run on two small batches.
// Every other size is fixed.
REEL_API REEL_MUST_CHECK reel_status reel_onnx_export(const char *path, reel_module module,
                                                      const reel_tensor *inputs, size_t input_count,
                                                      const reel_onnx_export_config *config);

#endif
