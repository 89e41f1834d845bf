// Applying an activation to a run of elements, as kernels that fuse one do. `out` may be `x`. An
// element's result does not depend on its place in the run.
#ifndef CPU_KERNELS_ACTIVATE_H
#define CPU_KERNELS_ACTIVATE_H

#include "cpu/cpu.h"

void VARIANT(activate_f32)(Activation activation, float *out, const float *x, int64_t count);
void VARIANT(activate_f64)(Activation activation, double *out, const double *x, int64_t count);

// The gradient of an activation's input, from that of its output and its gradient source.
void VARIANT(activation_gradient_f32)(Activation activation, float *out, const float *gradient,
                                      const float *source, int64_t count);
void VARIANT(activation_gradient_f64)(Activation activation, double *out, const double *gradient,
                                      const double *source, int64_t count);

#endif
