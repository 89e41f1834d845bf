// Elementwise operations beyond the four of arithmetic.
#include "operations.h"

static reel_tensor clamp(Case *c) {
    return reel_clamp(c->tape, case_input(c, "x"), case_real(c, "min"), case_real(c, "max"));
}

static reel_tensor pow_scalar(Case *c) {
    return reel_pow_scalar(c->tape, case_input(c, "x"), case_real(c, "exponent"));
}

static reel_tensor scalar_pow(Case *c) {
    return reel_scalar_pow(c->tape, case_real(c, "base"), case_input(c, "x"));
}

static reel_tensor where(Case *c) {
    return reel_where(c->tape, reel_cast(c->tape, case_input(c, "condition"), REEL_BOOL),
                      case_input(c, "a"), case_input(c, "b"));
}

const Operation elementwise_operations[] = {
    {"pow", .binary = reel_pow},
    {"minimum", .binary = reel_minimum},
    {"maximum", .binary = reel_maximum},
    {"glu", .along_axis = reel_glu},
    {"clamp", .other = clamp},
    {"pow_scalar", .other = pow_scalar},
    {"scalar_pow", .other = scalar_pow},
    {"where", .other = where},
    {NULL},
};
