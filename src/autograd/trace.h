// Watching the operations that one thread runs, to export them.
//
// A tracer knows a value by its array (storage, offset, dtype, shape and strides), not by its
// handle, which changes whenever a module returns it. It retains the arrays that it has seen, so
// that their memory is neither reused nor overwritten. An operand that it has not seen is a
// constant, unless it shares storage with one that it has.
#ifndef AUTOGRAD_TRACE_H
#define AUTOGRAD_TRACE_H

#include "autograd/operation.h"

// A failure that one of these returns fails the call that it was told of.
typedef struct Tracer {
    // After the forward function of an operation that is not composed of others. That function may
    // have replaced an operand's array by a dense copy, so `given` has them as they were before.
    reel_status (*operation)(struct Tracer *tracer, const Operation *operation, const Call *call,
                             const Array *given);
    // Before elements are copied or lent to the host, or to another tensor; and before a write.
    reel_status (*host_access)(struct Tracer *tracer, const Array *array, bool reading);
    // Before random numbers are drawn.
    reel_status (*random_draw)(struct Tracer *tracer);
} Tracer;

// Sets this thread's tracer, which may be NULL, and returns the one before.
Tracer *trace_with(Tracer *tracer);

bool is_tracing(void);

// ---- For this folder. Without a tracer, the first only runs the function.

reel_status trace_forward(const Operation *operation, Call *call);
reel_status trace_host_access(const Array *array, bool reading);
reel_status trace_random_draw(void);

#endif
