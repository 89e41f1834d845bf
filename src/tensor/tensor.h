// The object behind a reel_tensor.
#ifndef TENSOR_TENSOR_H
#define TENSOR_TENSOR_H

#include "core/object.h"
#include "tensor/array.h"

#include <reel/module.h>

enum { NO_VARIABLE = -1 };

typedef struct Tensor {
    Object object;
    Array array; // a module's move or cast replaces this, and nothing else does

    // For a module's tensors. Tapes only read these.
    reel_role role; // or 0
    bool frozen;
    uint64_t group; // the id of the group of processes that it was distributed over, or 0

    // For a tape's results.
    uint64_t tape;    // its id, or 0
    int64_t variable; // its place in that tape's record, or NO_VARIABLE
    bool within_step; // made by a reel_step's function, and gone when that returns
} Tensor;

// A tensor with one reference and no open handle. It takes over the array's reference, also on
// failure, when it raises an error and returns NULL.
Tensor *tensor_new(Array *array);

static inline Tensor *tensor_acquire(reel_tensor handle, const char *role) {
    return (Tensor *)object_acquire(handle.id, KIND_TENSOR, role);
}

static inline reel_tensor tensor_handle(const Tensor *tensor) {
    return (reel_tensor){tensor->object.id};
}

static inline bool tensor_is_trainable(const Tensor *tensor) {
    return tensor->role == REEL_PARAMETER && !tensor->frozen;
}

// Fails for a parameter or buffer that has no value yet.
reel_status check_initialised(const Array *array, const char *role);

// Fails unless two arrays have one shape, dtype and device.
reel_status check_like(const Array *array, const char *role, const Array *model,
                       const char *model_role);

// Fails unless `data` can be exactly the elements of a checked shape and dtype.
reel_status check_host_data(const void *data, size_t bytes, const reel_shape *shape,
                            reel_dtype dtype);

#endif
