// The functions of one element, and their gradients.
#include "cpu/kernels/activate.h"
#include "cpu/kernels/formulas.h"
#include "cpu/kernels/kernels.h"
#include "cpu/walk.h"

#define VALUE_CASE(kind, name, parameter, source, value, gradient)                                 \
    case kind:                                                                                     \
        INDEPENDENT for (int64_t i = 0; i < count; i++) out[i] = TYPED(name##_value)(x[i], p);     \
        break;

#define GRADIENT_CASE(kind, name, parameter, source, value, gradient)                              \
    case kind:                                                                                     \
        INDEPENDENT for (int64_t i = 0; i < count; i++) {                                          \
            out[i] = TYPED(name##_gradient)(g[i], s[i], p);                                        \
        }                                                                                          \
        break;

#define TEMPLATE "cpu/kernels/unary.inc"
#include "cpu/kernels/each_real.h"

reel_status VARIANT(unary)(Context *context, const Loop *loop, reel_dtype dtype,
                           Activation function, Buffer out, Buffer x) {
    const int size = (int)reel_dtype_size(dtype);
    walk(context, loop,
         &(Elementwise){BY_DTYPE(dtype, value_run), &function, {out, x}, {size, size}});
    return REEL_OK;
}

reel_status VARIANT(unary_gradient)(Context *context, const Loop *loop, reel_dtype dtype,
                                    Activation function, Buffer out, Buffer gradient,
                                    Buffer source) {
    const int size = (int)reel_dtype_size(dtype);
    const Elementwise work = {
        BY_DTYPE(dtype, gradient_run), &function, {out, gradient, source}, {size, size, size}};
    walk(context, loop, &work);
    return REEL_OK;
}
