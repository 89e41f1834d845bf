// Tensors that the caller owns, and the ways in and out of any tensor.
//
// A tensor is a strided view of counted storage. Data goes in and out in logical (row-major)
// order whatever the layout in memory, and `bytes` must be exactly the tensor's size.
#ifndef REEL_TENSOR_H
#define REEL_TENSOR_H

#include <reel/types.h>
#include <stdio.h>

// A tensor of zeros. Free it with reel_tensor_free().
REEL_API reel_tensor reel_tensor_new(reel_shape shape, reel_dtype dtype, reel_device device);

// A tensor that holds a copy of `data`. Free it with reel_tensor_free().
REEL_API reel_tensor reel_tensor_from(const void *data, size_t bytes, reel_shape shape,
                                      reel_dtype dtype, reel_device device);

typedef struct reel_wrap_config {
    const int64_t *strides;  // one per axis, in elements, none negative; default row-major
    reel_release_fn release; // called when nothing uses the buffer, and also if the call fails
    void *user;              // given to `release`
    uint64_t reserved[5];
} reel_wrap_config;
REEL_FIXED_SIZE(reel_wrap_config, 64);

// A CPU tensor over the caller's buffer of `bytes` bytes, with no copy. The buffer must last
// until `release` is called, which may be after reel_tensor_free(): a tape may still need it.
REEL_API reel_tensor reel_tensor_wrap(void *data, size_t bytes, reel_shape shape, reel_dtype dtype,
                                      const reel_wrap_config *config);

// Says that the caller has written to a wrapped buffer, so that nothing derived from its old
// contents is used again.
REEL_API reel_status reel_tensor_changed(reel_tensor tensor);

// Gives up the caller's handle. The storage lasts while a view or a tape needs it. Results, which
// belong to their tape, and parameters, which belong to their module, are refused.
REEL_API reel_status reel_tensor_free(reel_tensor tensor);

REEL_API reel_shape reel_tensor_shape(reel_tensor tensor);
REEL_API reel_dtype reel_tensor_dtype(reel_tensor tensor);
REEL_API reel_device reel_tensor_device(reel_tensor tensor);

// The size along one axis, and the number of elements. Both are -1 on failure.
REEL_API int64_t reel_tensor_size(reel_tensor tensor, int axis);
REEL_API int64_t reel_tensor_count(reel_tensor tensor);

// Copies the elements out, from any device, waiting for the work that produces them.
REEL_API REEL_MUST_CHECK reel_status reel_read(reel_tensor tensor, void *data, size_t bytes);

// Reads a tensor of one element, of any dtype.
REEL_API REEL_MUST_CHECK reel_status reel_item(reel_tensor tensor, double *value);

// Overwrites the elements, which every view of the storage sees. A backward pass that needed the
// old values then fails.
REEL_API REEL_MUST_CHECK reel_status reel_write(reel_tensor tensor, const void *data, size_t bytes);

// As reel_write(), from a tensor of the same shape and dtype on any device. Nothing is recorded.
REEL_API REEL_MUST_CHECK reel_status reel_assign(reel_tensor tensor, reel_tensor source);

// Lends a CPU tensor's memory, for reading without a copy: element (i, j, ...) is
// data[i * strides[0] + j * strides[1] + ...]. It stands while the handle does, and until the
// tensor's module is moved or cast. A tensor on a GPU is an error.
REEL_API REEL_MUST_CHECK reel_status reel_tensor_data(reel_tensor tensor, const void **data,
                                                      int64_t strides[REEL_MAX_RANK]);

// Prints the dtype, shape, device and values. A large tensor shows only the ends of each axis.
REEL_API reel_status reel_tensor_print(reel_tensor tensor, FILE *stream);

#endif
