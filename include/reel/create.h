// Operations that make a tensor for this step: constants, random numbers and dropout.
//
// Random numbers depend on the tape's seed and step, the path of the module that asks, the
// `name` given here (which may be NULL), and how often that name has been used there in this
// step. Two draws among the arguments of one call should have different names, since C leaves
// their order open. Layout, device and thread count make no difference.
#ifndef REEL_CREATE_H
#define REEL_CREATE_H

#include <reel/types.h>

// A copy of the caller's array, in row-major order.
REEL_API reel_tensor reel_constant(reel_tape tape, const void *data, size_t bytes, reel_shape shape,
                                   reel_dtype dtype, reel_device device);

// Every element is `value`, which an integer dtype must hold exactly.
REEL_API reel_tensor reel_full(reel_tape tape, reel_shape shape, double value, reel_dtype dtype,
                               reel_device device);

// The same, with the shape, dtype and device of `like`.
REEL_API reel_tensor reel_full_like(reel_tape tape, reel_tensor like, double value);

// Uniform on [0, 1).
REEL_API reel_tensor reel_random_uniform(reel_tape tape, const char *name, reel_shape shape,
                                         reel_dtype dtype, reel_device device);

// Normal, with mean 0 and variance 1.
REEL_API reel_tensor reel_random_normal(reel_tape tape, const char *name, reel_shape shape,
                                        reel_dtype dtype, reel_device device);

// int64, uniform on 0 to limit - 1.
REEL_API reel_tensor reel_random_integers(reel_tape tape, const char *name, reel_shape shape,
                                          int64_t limit, reel_device device);

// Zeroes each element with probability `rate` and divides the rest by 1 - rate. On a tape that
// does not drop out, it gives x.
REEL_API reel_tensor reel_dropout(reel_tape tape, const char *name, reel_tensor x, double rate);

// The same for whole channels of [batch, channels, ...], each sample's on their own.
REEL_API reel_tensor reel_channel_dropout(reel_tape tape, const char *name, reel_tensor x,
                                          double rate);

#endif
