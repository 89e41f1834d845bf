// Tensors as arguments: earlier results that suit, or new ones in any layout.
#ifndef FUZZ_API_TENSORS_H
#define FUZZ_API_TENSORS_H

#include "objects.h"

// No call is given more, since a view can have any number and take any time.
enum { MAX_ELEMENTS = 1 << 14 };

reel_tensor a_tensor(int rank); // usually floating
reel_tensor any_tensor(void);   // of any dtype

// Of that shape and dtype. Integers are from 0 to limit - 1, and floats usually from 0 to 1.
reel_tensor tensor_of(reel_shape shape, reel_dtype dtype);
reel_tensor indices_of(reel_shape shape, int64_t limit);

// In the dtype of `like`: with that shape, with its own, or with one that broadcasts to that.
reel_tensor operand_for(reel_tensor like, reel_shape shape);
reel_tensor twin_of(reel_tensor like);
reel_tensor partner_of(reel_tensor like);
reel_tensor optional_operand(reel_tensor like, reel_shape shape);

// A module's input. Those after the first may be none.
reel_tensor input_for(reel_module module, size_t index);
reel_tensor *inputs_for(reel_module module, size_t *count);

// A scalar that depends on a recent result.
reel_tensor a_loss(reel_tape tape);

// These take any handle.
reel_shape shape_of(reel_tensor tensor);
reel_dtype dtype_of(reel_tensor tensor);

// Room for a tensor's elements, and its size; unless that is wild, or too large to give.
void *room_for(reel_shape shape, reel_dtype dtype, size_t *bytes);

#endif
