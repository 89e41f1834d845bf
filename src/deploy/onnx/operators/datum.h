// What an imported graph's operators work on: a tensor, or numbers on the host.
//
// Sizes, and whatever is worked out from them and from small constants, stay on the host. So they
// cost no kernel and no wait for a GPU, and a captured step or a trace never sees them. The
// functions here keep their result on the host if all their operands are there and it is small.
#ifndef DEPLOY_ONNX_OPERATORS_DATUM_H
#define DEPLOY_ONNX_OPERATORS_DATUM_H

#include "deploy/onnx/program.h"

// It has a tensor, numbers, or both; or neither, if it is an input that was left out. A failure
// travels in the tensor's handle, with the shape of a scalar.
typedef struct {
    reel_tensor tensor;
    const double *host; // row-major, and exact for integers below 2^53
    reel_dtype dtype;
    reel_shape shape;
} Datum;

// One evaluation of a program.
typedef struct {
    reel_tape tape;
    const Program *program;
    struct Module *module;
    const Instruction *instruction; // the one that is running
    Datum *values;                  // by slot
    reel_device device;
    reel_dtype real_in_file, real; // a floating dtype, and what the module has been cast to
    VECTOR(void *) blocks;
    size_t host_bytes; // in those
    size_t taps;
} Run;

// Zeroed memory that lasts as long as the run, MAX_HOST_BYTES in all; or NULL with an error.
void *run_allocate(Run *run, size_t count, size_t item_bytes);

// For an operator that is about to add up that many shifted copies of a tensor.
static inline reel_status count_taps(Run *run, int64_t taps) {
    return check_at_most(run->taps += (size_t)taps, MAX_TAPS, "taps of LRN and Resize");
}

// What one of the file's dtypes is in this run. Casting the module leaves shape arithmetic alone.
static inline reel_dtype run_dtype(const Run *run, SlotId slot, reel_dtype dtype) {
    const bool is_data = slot != NO_SLOT && run->program->slots.items[slot].is_data;
    return is_data && dtype == run->real_in_file ? run->real : dtype;
}

static inline bool datum_failed(const Datum *datum) {
    return id_is_failed(datum->tensor.id);
}

static inline bool datum_present(const Datum *datum) {
    return datum->tensor.id || datum->host;
}

static inline int64_t datum_count(const Datum *datum) {
    return shape_count(&datum->shape);
}

// One that carries the latest failure, or that raises one as fail() does.
#define DATUM_FAILURE ((Datum){FAILED(reel_tensor)})
#define DATUM_FAIL(status, ...) (reel_fail(status, __VA_ARGS__), DATUM_FAILURE)

// ---- To and from tensors and numbers

Datum datum_of(reel_tensor tensor);

// None for a datum that is absent.
reel_tensor datum_tensor(Run *run, Datum x);

// Zeros on the host for the caller to fill in through `numbers`, which is NULL after a failure.
Datum datum_new(Run *run, reel_dtype dtype, reel_shape shape, double **numbers);

Datum datum_full(Run *run, reel_dtype dtype, reel_shape shape, double number);

static inline Datum datum_scalar(Run *run, reel_dtype dtype, double number) {
    return datum_full(run, dtype, REEL_SCALAR, number);
}

// With its numbers on the host, read back if need be.
Datum datum_on_host(Run *run, Datum x);

// The nearest number that the dtype holds, as reel_cast() finds it. 16-bit floats are not rounded.
double round_to_dtype(reel_dtype dtype, double number);

// ---- Moving elements. Axes are not negative, and are within the rank.

Datum datum_reshape(Run *run, Datum x, reel_shape shape);
Datum datum_permute(Run *run, Datum x, reel_axes order);
Datum datum_broadcast(Run *run, Datum x, reel_shape shape);
Datum datum_concat(Run *run, const Datum *parts, size_t count, int axis);

// The `count` positions from `start`, which are all within x. The step may be negative.
Datum datum_slice(Run *run, Datum x, int axis, int64_t start, int64_t count, int64_t step);

// For int64 indices of one axis, none of them negative.
Datum datum_take(Run *run, Datum x, int axis, Datum indices);

// ---- Computing. Integers are computed on in float64.

Datum datum_cast(Run *run, Datum x, reel_dtype dtype);
Datum datum_combine(Run *run, Datum a, BinaryKind kind, Datum b);
Datum datum_compare(Run *run, Datum a, reel_comparison comparison, Datum b);
Datum datum_where(Run *run, Datum condition, Datum a, Datum b);
Datum datum_floor(Run *run, Datum x);

static inline Datum datum_as_floats(Run *run, Datum x) {
    return dtype_is_float(x.dtype) ? x : datum_cast(run, x, REEL_FLOAT64);
}

// With a number in x's dtype.
static inline Datum datum_combine_number(Run *run, Datum x, BinaryKind kind, double number) {
    return datum_combine(run, x, kind, datum_scalar(run, x.dtype, number));
}

static inline Datum datum_compare_number(Run *run, Datum x, reel_comparison comparison,
                                         double number) {
    return datum_compare(run, x, comparison, datum_scalar(run, x.dtype, number));
}

#endif
