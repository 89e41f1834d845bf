// Making tensors from numbers and comparing them with numbers, on test_device().
#ifndef SUPPORT_VALUES_H
#define SUPPORT_VALUES_H

#include "support/test.h"

#define NUMBERS(...) (const double[]){__VA_ARGS__}, REEL_COUNT(((const double[]){__VA_ARGS__}))

// A result of the tape: VALUES(tape, REEL_SHAPE(2), 1, 2) in float32, or TYPED in any dtype.
#define TYPED(tape, dtype, shape, ...) values_tensor(tape, dtype, shape, NUMBERS(__VA_ARGS__))
#define VALUES(tape, shape, ...) values_tensor(tape, REEL_FLOAT32, shape, NUMBERS(__VA_ARGS__))
reel_tensor values_tensor(reel_tape tape, reel_dtype dtype, reel_shape shape, const double *values,
                          size_t count);

// Standard normal.
reel_tensor drawn_tensor(reel_tape tape, Draws *draws, reel_dtype dtype, reel_shape shape);

// The elements in row-major order, for the caller to free().
double *values_of(reel_tensor tensor);
double value_of(reel_tensor tensor);

// The tensor has that shape and those values, to a float32's precision. NaN matches NaN.
#define ASSERT_VALUES(tensor, shape, ...)                                                          \
    assert_values_at(__FILE__, __LINE__, tensor, shape, NUMBERS(__VA_ARGS__))
#define ASSERT_SHAPE(tensor, shape) assert_values_at(__FILE__, __LINE__, tensor, shape, NULL, 0)
void assert_values_at(const char *file, int line, reel_tensor tensor, reel_shape shape,
                      const double *values, size_t count);

// norm(got - wanted) / (norm(wanted) + 0.05 * sqrt(count)); the shapes must be equal.
double distance_between(reel_tensor got, reel_tensor wanted);

#endif
