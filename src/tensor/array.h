// An array is a strided view of counted storage: a tensor without its handle. It is a plain value.
// The functions that fill one in give it a reference to its storage, which array_release() drops;
// a copy made by assignment, to change its strides say, borrows the original's.
#ifndef TENSOR_ARRAY_H
#define TENSOR_ARRAY_H

#include "tensor/context.h"
#include "tensor/types.h"

#include <stdatomic.h>

typedef struct {
    _Atomic int64_t references;
    _Atomic uint64_t version; // unique in the process, and new after every write
    _Atomic bool unset;       // a parameter's, until its first write
    reel_device device;
    Buffer buffer;
    Block *block;            // NULL if the memory is the caller's...
    reel_release_fn release; // ...in which case this gives it back
    void *user;
} Storage;

typedef struct {
    Storage *storage; // NULL for an absent array
    int64_t offset;   // in elements
    reel_dtype dtype;
    reel_shape shape;
    int64_t stride[REEL_MAX_RANK]; // in elements, never negative
} Array;

// An order of axes in memory, slowest first.
typedef struct {
    int8_t axis[REEL_MAX_RANK];
} Layout;

Layout layout_row_major(void);
Layout layout_with_last(int rank, int axis); // row-major, but with `axis` fastest
Layout layout_channels_last(int rank);
Layout layout_of(const Array *array);

// Uninitialised, dense in `layout`. It checks the shape.
reel_status array_new(Context *context, const reel_shape *shape, reel_dtype dtype, Layout layout,
                      Array *array);

// Row-major over the caller's memory. `release` is called in the end, and also on failure.
reel_status array_wrap(void *data, const reel_shape *shape, reel_dtype dtype,
                       reel_release_fn release, void *user, Array *array);

Array array_retain(const Array *array);
void array_release(Array *array); // leaves it absent

// Notes that the elements have been written.
void array_changed(const Array *array);

static inline reel_device array_device(const Array *array) {
    return array->storage->device;
}

static inline int64_t array_count(const Array *array) {
    return shape_count(&array->shape);
}

static inline size_t array_bytes(const Array *array) {
    return (size_t)array_count(array) * reel_dtype_size(array->dtype);
}

// The first element; zero for an array that is absent or NULL.
Buffer array_buffer(const Array *array);

// The first element of an array on the CPU.
void *array_host_data(const Array *array);

// Whether nothing else refers to the storage, and it is the library's.
bool array_is_sole_owner(const Array *array);

// Whether the elements lie without gaps in that order. Axes of size 1 do not matter.
bool array_is_dense(const Array *array, Layout layout);

// Whether two elements may be at one address, as after broadcasting.
bool array_may_overlap(const Array *array);

void array_set_dense_strides(Array *array, Layout layout);

// A borrowed view of `array` in another shape of the same count, if its strides allow one.
bool array_view_as(const Array *array, const reel_shape *shape, Array *view);

// The walk over operands[0]'s shape, to which the others broadcast. Absent ones may be NULL.
Loop loop_over(const Array *const *operands, int count);
#define LOOP_OVER(...)                                                                             \
    loop_over((const Array *const[]){__VA_ARGS__}, REEL_ARGUMENT_COUNT(__VA_ARGS__))

#endif
