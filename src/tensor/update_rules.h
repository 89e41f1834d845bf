// The optimisers' formulas, which are PyTorch's, defined once for both back ends.
#ifndef TENSOR_UPDATE_RULES_H
#define TENSOR_UPDATE_RULES_H

#include "core/checked.h"

#include <float.h>
#include <math.h>

enum { UPDATE_STATES = 2 };

// F(kind, states used, statements)
//
// The statements change one weight `w` and its states `m` and `v`, which start at zero, given its
// gradient `g` (which they may change too). They read the fields of UpdateFactors as variables of
// the weight's type. Whoever expands them supplies SQRT.
// clang-format off
#define UPDATE_RULES(F)                                                                            \
    F(UPDATE_SGD, 0,                                                                               \
      g += decay * w;                                                                              \
      w -= rate * g)                                                                               \
    F(UPDATE_MOMENTUM, 1,                                                                          \
      g += decay * w;                                                                              \
      m = momentum * m + g;                                                                        \
      w -= rate * m)                                                                               \
    F(UPDATE_NESTEROV, 1,                                                                          \
      g += decay * w;                                                                              \
      m = momentum * m + g;                                                                        \
      w -= rate * (g + momentum * m))                                                              \
    F(UPDATE_ADAM, 2,                                                                              \
      g += decay * w;                                                                              \
      ADAM_UPDATE)                                                                                 \
    F(UPDATE_ADAMW, 2,                                                                             \
      w -= rate * decay * w;                                                                       \
      ADAM_UPDATE)

#define ADAM_UPDATE                                                                                \
      m += m_share * (g - m);                                                                      \
      v += v_share * (g * g - v);                                                                  \
      w -= corrected_rate * m / (SQRT(v) * v_correction + eps)

#define UPDATE_FACTORS(F)                                                                          \
    F(rate) F(momentum) F(decay) F(eps) F(m_share) F(v_share) F(corrected_rate) F(v_correction)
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
    double decay, beta2, eps;
} UpdateRule;

#define UPDATE_FIELD(name) double name;
typedef struct {
    UPDATE_FACTORS(UPDATE_FIELD)
} UpdateFactors;
#undef UPDATE_FIELD

// `step` counts this parameter's updates, from 1.
SHARED_INLINE UpdateFactors update_factors(UpdateRule rule, UpdateRates rates, int64_t step) {
    const bool adam = rule.kind == UPDATE_ADAM || rule.kind == UPDATE_ADAMW;
    UpdateFactors factors;
    factors.rate = rates.rate;
    factors.momentum = rates.momentum;
    factors.decay = rule.decay;
    factors.eps = rule.eps;
    factors.m_share = 1 - rates.momentum;
    factors.v_share = 1 - rule.beta2;
    factors.corrected_rate = adam ? rates.rate / (1 - pow(rates.momentum, (double)step)) : 0;
    factors.v_correction = adam ? 1 / sqrt(1 - pow(rule.beta2, (double)step)) : 0;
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
