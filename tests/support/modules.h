// What the tests of layers and optimisers share. Any failure here fails the test.
#ifndef SUPPORT_MODULES_H
#define SUPPORT_MODULES_H

#include "support/values.h"

// For a call that returns a handle.
#define ASSERT_BAD_ARGUMENT(made, words) ASSERT_FAILS(reel_check(made), REEL_ERROR_ARGUMENT, words)

// The module, on the test device and initialised.
reel_module prepared(reel_module module, uint64_t seed);

// A module whose one parameter, "w", holds `values` in float64 on the test device.
reel_module holder_of(const double *values, size_t count);

// Standard normal float32 values on the test device, which depend only on `seed`.
reel_tensor noise(reel_tape tape, reel_shape shape, uint64_t seed);

// For tensors of one shape.
double largest_difference(reel_tensor a, reel_tensor b);

// Of the elements' values; for a module, of all its tensors' in order.
uint64_t tensor_hash(reel_tensor tensor);
uint64_t module_hash(reel_module module);

// The mean square of the module's output for `x`, with its gradients left on the tape.
reel_tensor backward_through(reel_tape tape, reel_module module, reel_tensor x);

// Copies the named state of one object into another, as saving and loading would.
void copy_state(uint64_t to, uint64_t from, int kind);

#endif
