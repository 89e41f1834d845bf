// The optimisers' formulas, which are PyTorch's, defined once for both back ends.
#ifndef TENSOR_UPDATE_RULES_H
#define TENSOR_UPDATE_RULES_H

#include "core/checked.h"

#include <float.h>
#include <math.h>

// A rule's states, as a set.
enum { UPDATE_STATES = 3, USES_M = 1, USES_V = 2, USES_U = 4 };

// F(kind, states used, statements)
//
// The statements change one weight `w` and its states `m`, `v` and `u`, which start at zero, given
// its gradient `g` (which they may change too). They read the fields of UpdateFactors as variables
// of the weight's type. Whoever expands them supplies SQRT.
// clang-format off
#define UPDATE_RULES(F)                                                                            \
    F(UPDATE_SGD, 0,                                                                               \
      g += decay * w;                                                                              \
      w -= rate * g)                                                                               \
    F(UPDATE_MOMENTUM, USES_M,                                                                     \
      g += decay * w;                                                                              \
      m = momentum * m + g;                                                                        \
      w -= rate * m)                                                                               \
    F(UPDATE_NESTEROV, USES_M,                                                                     \
      g += decay * w;                                                                              \
      m = momentum * m + g;                                                                        \
      w -= rate * (g + momentum * m))                                                              \
    F(UPDATE_ADAM, USES_M | USES_V,                                                                \
      ADAM_MOMENTS;                                                                                \
      w -= corrected_rate * m / ADAM_DIVISOR(v))                                                   \
    F(UPDATE_AMSGRAD, USES_M | USES_V | USES_U,                                                    \
      ADAM_MOMENTS;                                                                                \
      u = u > v ? u : v;                                                                           \
      w -= corrected_rate * m / ADAM_DIVISOR(u))                                                   \
    F(UPDATE_NADAM, USES_M | USES_V,                                                               \
      ADAM_MOMENTS;                                                                                \
      w -= (gradient_rate * g + corrected_rate * m) / ADAM_DIVISOR(v))                             \
    F(UPDATE_RADAM, USES_M | USES_V,                                                               \
      ADAM_MOMENTS;                                                                                \
      w -= corrected_rate * m / ADAM_DIVISOR(v))                                                   \
    F(UPDATE_ADAMAX, USES_M | USES_V,                                                              \
      EITHER_DECAY;                                                                                \
      m += m_share * (g - m);                                                                      \
      g = (g < 0 ? -g : g) + eps;                                                                  \
      v = beta2 * v > g ? beta2 * v : g;                                                           \
      w -= corrected_rate * m / v)                                                                 \
    F(UPDATE_RMSPROP, USES_V,                                                                      \
      RMSPROP_SCALE;                                                                               \
      w -= rate * g)                                                                               \
    F(UPDATE_RMSPROP_MOMENTUM, USES_M | USES_V,                                                    \
      RMSPROP_SCALE;                                                                               \
      m = momentum * m + g;                                                                        \
      w -= rate * m)                                                                               \
    F(UPDATE_CENTERED, USES_V | USES_U,                                                            \
      CENTERED_SCALE;                                                                              \
      w -= rate * g)                                                                               \
    F(UPDATE_CENTERED_MOMENTUM, USES_M | USES_V | USES_U,                                          \
      CENTERED_SCALE;                                                                              \
      m = momentum * m + g;                                                                        \
      w -= rate * m)                                                                               \
    F(UPDATE_ADAGRAD, USES_V,                                                                      \
      g += decay * w;                                                                              \
      v += g * g;                                                                                  \
      w -= corrected_rate * g / (SQRT(v + start) + eps))                                           \
    F(UPDATE_ADADELTA, USES_V | USES_U,                                                            \
      SQUARE_AVERAGE;                                                                              \
      g *= SQRT(u + eps) / SQRT(v + eps);                                                          \
      FOLLOW_SQUARE(u);                                                                            \
      w -= rate * g)                                                                               \
    F(UPDATE_LION, USES_M,                                                                         \
      EITHER_DECAY;                                                                                \
      v = m + m_share * (g - m);                                                                   \
      w -= rate * (v > 0 ? 1 : v < 0 ? -1 : v);                                                    \
      m += v_share * (g - m))                                                                      \
    F(UPDATE_MUON, USES_M | USES_V, /* v is no state, but this step's direction */                 \
      EITHER_DECAY;                                                                                \
      m += m_share * (g - m);                                                                      \
      w -= rate * v)                                                                               \
    F(UPDATE_AVERAGE, 0, /* w follows g, exactly at first, and where both are infinite */          \
      w = rate == 1 || g == w ? g : w + rate * (g - w))

// The old value shrinks first, or with a share near 1 it would round a small square away.
#define FOLLOW_SQUARE(mean) ((mean) = (mean) - v_share * (mean) + v_share * g * g)
#define EITHER_DECAY g += decay * w; w -= rate * decoupled_decay * w
#define ADAM_MOMENTS EITHER_DECAY; m += m_share * (g - m); FOLLOW_SQUARE(v)
#define ADAM_DIVISOR(square) (SQRT(square) * v_correction + eps)
#define SQUARE_AVERAGE g += decay * w; FOLLOW_SQUARE(v)
#define RMSPROP_SCALE SQUARE_AVERAGE; g /= SQRT(v) + eps
// Rounding can make the variance of a steady gradient negative.
#define CENTERED_SCALE                                                                             \
      SQUARE_AVERAGE;                                                                              \
      u += v_share * (g - u);                                                                      \
      g /= SQRT(v - u * u < 0 ? 0 : v - u * u) + eps

#define UPDATE_FACTORS(F)                                                                          \
    F(rate) F(momentum) F(decay) F(decoupled_decay) F(beta2) F(eps) F(start) F(m_share) F(v_share) \
    F(corrected_rate) F(gradient_rate) F(v_correction)
// clang-format on

#define UPDATE_KIND(kind, states, statements) kind,
typedef enum { UPDATE_RULES(UPDATE_KIND) } UpdateKind;
#undef UPDATE_KIND

// What a schedule may change between steps. It lives in device memory, where a captured step finds
// the current values.
typedef struct {
    double rate, momentum; // Adam's beta1 is its momentum
} UpdateRates;

typedef struct {
    UpdateKind kind;
    double decay, beta2, eps; // RMSProp's alpha, Adadelta's rho and an average's decay are beta2
    double rate_factor;       // a parameter group's
    double fading;            // Adagrad's rate decay, or NAdam's momentum decay
    double start;    // Adagrad's first sum; the weight of each next value in an average's warm-up
    double momentum; // in place of the rates', if `own_momentum`
    bool own_momentum;
    bool decoupled; // the decay shrinks the weight, and is not added to the gradient
} UpdateRule;

#define UPDATE_FIELD(name) double name;
typedef struct {
    UPDATE_FACTORS(UPDATE_FIELD)
} UpdateFactors;
#undef UPDATE_FIELD

// C and C++ have no short way of zeroing a struct that both take without a warning.
#define UPDATE_ZERO(name) 0,

// NAdam keeps the product of a parameter's momenta so far. A step reads one of two places and
// writes the other, so that any number of a GPU's blocks can do both at once.
enum { MOMENTUM_PRODUCTS = 2 };

SHARED_INLINE void nadam_factors(UpdateFactors *factors, double fading, int64_t step,
                                 double products[MOMENTUM_PRODUCTS]) {
    const double now = factors->momentum * (1 - pow(0.96, (double)step * fading) / 2);
    const double next = factors->momentum * (1 - pow(0.96, ((double)step + 1) * fading) / 2);
    const double product = step > 1 ? products[1 - (step & 1)] * now : now;
    products[step & 1] = product;
    factors->gradient_rate = factors->rate * (1 - now) / (1 - product);
    factors->corrected_rate = factors->rate * next / (1 - product * next);
}

// Until RAdam has seen enough gradients to trust their variance, it divides by 1.
SHARED_INLINE void radam_factors(UpdateFactors *factors, double step) {
    const double power = pow(factors->beta2, step), most = 2 / (1 - factors->beta2) - 1;
    const double seen = most - 2 * step * power / (1 - power);
    factors->v_correction = seen > 5;
    if (seen > 5) {
        factors->corrected_rate *=
            sqrt((1 - power) * (seen - 4) * (seen - 2) * most / ((most - 4) * (most - 2) * seen));
    } else {
        factors->eps = 1;
    }
}

// `step` counts this parameter's updates, from 1. Only NAdam has `products`, and an average has no
// `rates`.
SHARED_INLINE UpdateFactors update_factors(UpdateRule rule, const UpdateRates *rates, int64_t step,
                                           double *products) {
    const double steps = (double)step;
    UpdateFactors factors = {UPDATE_FACTORS(UPDATE_ZERO)};
    if (rule.kind == UPDATE_AVERAGE) {
        factors.rate = step > 1 ? fmax(1 - rule.beta2, rule.start / (rule.start + steps - 1)) : 1;
        return factors;
    }
    factors.rate = rates->rate * rule.rate_factor;
    factors.momentum = rule.own_momentum ? rule.momentum : rates->momentum;
    factors.decay = rule.decoupled ? 0 : rule.decay;
    factors.decoupled_decay = rule.decoupled ? rule.decay : 0;
    factors.beta2 = rule.beta2;
    factors.eps = rule.eps;
    factors.start = rule.start;
    factors.m_share = 1 - factors.momentum;
    factors.v_share = 1 - rule.beta2;
    if (rule.kind >= UPDATE_ADAM && rule.kind <= UPDATE_ADAMAX) {
        factors.corrected_rate = factors.rate / (1 - pow(factors.momentum, steps));
        factors.v_correction = 1 / sqrt(1 - pow(rule.beta2, steps));
    }
    if (rule.kind == UPDATE_NADAM) nadam_factors(&factors, rule.fading, step, products);
    if (rule.kind == UPDATE_RADAM) radam_factors(&factors, steps);
    if (rule.kind == UPDATE_ADAGRAD)
        factors.corrected_rate = factors.rate / (1 + (steps - 1) * rule.fading);
    return factors;
}

// The factor that keeps float16 gradients in range, and what it is adjusted by. It lives in device
// memory, so that no step has to wait to learn of an overflow.
typedef struct {
    float scale;
    float overflow;    // 1 if a gradient of this step was not finite, and otherwise 0
    float clean_steps; // since the scale last changed
} LossScaler;

enum { SCALER_GROWTH_STEPS = 2000 };

// An overflow halves the scale, and a long run without one doubles it. It stays a normal number,
// since it could never come back from zero or infinity.
SHARED_INLINE LossScaler scaler_after_step(LossScaler scaler) {
    LossScaler next = {scaler.scale, 0, 0};
    if (scaler.overflow != 0)
        next.scale = fmaxf(scaler.scale / 2, FLT_MIN);
    else if (scaler.clean_steps + 1 < SCALER_GROWTH_STEPS)
        next.clean_steps = scaler.clean_steps + 1;
    else if (scaler.scale <= FLT_MAX / 2)
        next.scale = scaler.scale * 2;
    return next;
}

#endif
