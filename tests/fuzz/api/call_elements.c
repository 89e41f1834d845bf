// Operations on single elements, those that make a tensor, and reductions.
#include "tensors.h"

typedef reel_tensor Unary(reel_tape, reel_tensor);
typedef reel_tensor Binary(reel_tape, reel_tensor, reel_tensor);
typedef reel_tensor AlongAxis(reel_tape, reel_tensor, int);

#define X a_tensor(ANY_RANK)

static void unary(Unary *function) {
    KEEP(function(a_tape(), X));
}

static void with_number(reel_tensor function(reel_tape, reel_tensor, double)) {
    KEEP(function(a_tape(), X, a_factor(1)));
}

static void binary(Binary *function) {
    const reel_tape tape = a_tape();
    const reel_tensor a = X, b = partner_of(a);
    KEEP(a_flag() ? function(tape, b, a) : function(tape, a, b));
}

static void along_axis(AlongAxis *function) {
    const reel_tape tape = a_tape();
    const reel_tensor x = X;
    KEEP(function(tape, x, an_axis(shape_of(x))));
}

LIKE(unary, reel_relu)
LIKE(unary, reel_gelu)
LIKE(unary, reel_silu)
LIKE(unary, reel_sigmoid)
LIKE(unary, reel_tanh)
LIKE(unary, reel_tanhshrink)
LIKE(unary, reel_softplus)
LIKE(unary, reel_exp)
LIKE(unary, reel_log)
LIKE(unary, reel_sqrt)
LIKE(unary, reel_abs)
LIKE(unary, reel_neg)
LIKE(unary, reel_square)
LIKE(unary, reel_erf)
LIKE(unary, reel_relu6)
LIKE(unary, reel_selu)
LIKE(unary, reel_mish)
LIKE(unary, reel_softsign)
LIKE(unary, reel_logsigmoid)
LIKE(unary, reel_logcosh)
LIKE(unary, reel_hardsigmoid)
LIKE(unary, reel_hardswish)
LIKE(unary, reel_gelu_tanh)
LIKE(unary, reel_lisht)
LIKE(unary, reel_sin)
LIKE(unary, reel_cos)
LIKE(unary, reel_expm1)
LIKE(unary, reel_log1p)
LIKE(unary, reel_rsqrt)
LIKE(unary, reel_global_mean_pool)
LIKE(unary, reel_global_max_pool)
LIKE(unary, reel_sum_over_ranks)
LIKE(unary, reel_mean_over_ranks)
LIKE(with_number, reel_leaky_relu)
LIKE(with_number, reel_elu)
LIKE(with_number, reel_celu)
LIKE(with_number, reel_hardtanh)
LIKE(with_number, reel_softshrink)
LIKE(with_number, reel_trelu)
LIKE(with_number, reel_add_scalar)
LIKE(with_number, reel_sub_scalar)
LIKE(with_number, reel_mul_scalar)
LIKE(with_number, reel_div_scalar)
LIKE(with_number, reel_pow_scalar)
LIKE(binary, reel_add)
LIKE(binary, reel_sub)
LIKE(binary, reel_mul)
LIKE(binary, reel_div)
LIKE(binary, reel_pow)
LIKE(binary, reel_minimum)
LIKE(binary, reel_maximum)
LIKE(along_axis, reel_glu)
LIKE(along_axis, reel_softmax)
LIKE(along_axis, reel_log_softmax)
LIKE(along_axis, reel_cumsum)
LIKE(along_axis, reel_flatten)
LIKE(along_axis, reel_unsqueeze)
CALL(reel_activate, a_tape(), X, an_activation())
CALL(reel_rrelu, a_tape(), a_text(NULL), X, a_real(0.1), a_factor(0.3))
CALL(reel_clamp, a_tape(), X, a_real(0), a_factor(1))
CALL(reel_scalar_sub, a_tape(), a_factor(1), X)
CALL(reel_scalar_div, a_tape(), a_factor(1), X)
CALL(reel_scalar_pow, a_tape(), a_factor(2), X)
CALL(reel_compare_scalar, a_tape(), any_tensor(), (reel_comparison)an_enum(6), a_factor(1))

FUZZ(reel_prelu) {
    const reel_tape tape = a_tape();
    const reel_tensor x = X;
    KEEP(
        reel_prelu(tape, x, operand_for(x, REEL_SHAPE(a_flag() ? 1 : size_along(shape_of(x), 1)))));
}

FUZZ(reel_compare) {
    const reel_tape tape = a_tape();
    const reel_tensor a = any_tensor();
    KEEP(reel_compare(tape, a, (reel_comparison)an_enum(6), partner_of(a)));
}

FUZZ(reel_where) {
    const reel_tape tape = a_tape();
    const reel_tensor a = any_tensor();
    KEEP(reel_where(tape, tensor_of(last_axes(shape_of(a), one_of(8)), REEL_BOOL), a,
                    partner_of(a)));
}

// ---- Making tensors

FUZZ(reel_constant) {
    const reel_shape shape = a_shape(ANY_RANK);
    const reel_dtype dtype = a_dtype();
    size_t bytes;
    const void *data = room_for(shape, dtype, &bytes);
    KEEP(reel_constant(a_tape(), data, bytes, shape, dtype, a_device()));
}

CALL(reel_full, a_tape(), a_shape(ANY_RANK), a_factor(1), a_dtype(), a_device())
CALL(reel_full_like, a_tape(), any_tensor(), a_factor(1))
CALL(reel_arange, a_tape(), a_factor(0), 4 * a_factor(1), a_factor(1), a_dtype(), a_device())
CALL(reel_random_uniform, a_tape(), a_text(NULL), a_shape(ANY_RANK), a_float_dtype(), a_device())
CALL(reel_random_normal, a_tape(), a_text("noise"), a_shape(ANY_RANK), a_float_dtype(), a_device())
CALL(reel_random_integers, a_tape(), a_text(NULL), a_shape(ANY_RANK), a_size(4), a_device())
CALL(reel_dropout, a_tape(), a_text(NULL), X, a_real(0.5))
CALL(reel_channel_dropout, a_tape(), a_text(NULL), X, a_real(0.5))

// ---- Reductions

static void reduction(reel_tensor function(reel_tape, reel_tensor, reel_axes, bool)) {
    const reel_tape tape = a_tape();
    const reel_tensor x = X;
    KEEP(function(tape, x, some_axes(shape_of(x)), a_flag()));
}

static void statistic(reel_tensor function(reel_tape, reel_tensor, double, reel_axes, bool)) {
    const reel_tape tape = a_tape();
    const reel_tensor x = X;
    KEEP(function(tape, x, a_factor(1), some_axes(shape_of(x)), a_flag()));
}

static void position(reel_tensor function(reel_tape, reel_tensor, int, bool)) {
    const reel_tape tape = a_tape();
    const reel_tensor x = X;
    KEEP(function(tape, x, an_axis(shape_of(x)), a_flag()));
}

LIKE(reduction, reel_sum)
LIKE(reduction, reel_mean)
LIKE(reduction, reel_max)
LIKE(reduction, reel_min)
LIKE(reduction, reel_logsumexp)
LIKE(statistic, reel_variance)
LIKE(statistic, reel_std)
LIKE(statistic, reel_vector_norm)
LIKE(position, reel_argmax)
LIKE(position, reel_argmin)
