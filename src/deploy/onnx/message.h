// ONNX's messages: reading a file of them, and their enumerations.
#ifndef DEPLOY_ONNX_MESSAGE_H
#define DEPLOY_ONNX_MESSAGE_H

#include "core/map.h"
#include "deploy/onnx/limits.h"
#include "tensor/array.h"

#include <onnx.pb-c.h>

// The format's own limit.
#define ONNX_MAX_BYTES ((size_t)INT32_MAX)

typedef enum {
    ATTRIBUTE_REAL = 1,
    ATTRIBUTE_INTEGER = 2,
    ATTRIBUTE_TEXT = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_REALS = 6,
    ATTRIBUTE_INTEGERS = 7
} AttributeType;

enum { ONNX_INT32 = 6, ONNX_EXTERNAL = 1 };

// The dtype that holds one of ONNX's data types, or REEL_DTYPE_INVALID; and the way back.
reel_dtype dtype_from_onnx(int64_t data_type);
int32_t dtype_to_onnx(reel_dtype dtype);

// "int8" and so on.
const char *onnx_type_name(int64_t data_type);

// A string field, which is NULL if the file leaves it out.
static inline const char *or_empty(const char *text) {
    return text ? text : "";
}

// A model that has a graph. Everything in it comes from memory_allocate().
reel_status onnx_read(const char *path, Onnx__Model **model);
void onnx_free(Onnx__Model *model); // takes NULL

// NULL if the node has no such attribute.
const Onnx__Attribute *find_attribute(const Onnx__Node *node, const char *name);

// The elements of a tensor whose data type has a dtype, in a new row-major array on the CPU. They
// may be in a file that is named from the folder of `model_path`.
reel_status onnx_tensor_read(const Onnx__Tensor *tensor, const char *model_path, Array *array);

// The files that a model is in, each counted once. Free it with map_free(&files.seen).
typedef struct {
    size_t bytes;
    Map seen;
} Files;

reel_status count_file(Files *files, const char *path);

// Makes the same checks as onnx_tensor_read() without reading, and counts the tensor's file.
reel_status onnx_tensor_measure(const Onnx__Tensor *tensor, const char *model_path, Files *files,
                                reel_shape *shape);

// Frees a tensor's elements.
void onnx_tensor_empty(Onnx__Tensor *tensor);

#endif
