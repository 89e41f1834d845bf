// The elementwise functions of tensor/functions.h, both compiled and as text.
#ifndef DEPLOY_C_FORMULAS_H
#define DEPLOY_C_FORMULAS_H

#include "deploy/c/runtime/reel_kernel.h"
#include "tensor/functions.h"

#include <reel/arithmetic.h>

// F(name, value): those that only the export needs. Integers and bools are held as floats.
#define OTHER_FORMULAS(F)                                                                          \
    F(FORMULA_WHERE, a != 0 ? b : c)                                                               \
    F(FORMULA_AFFINE, c + a * b)                                                                   \
    F(FORMULA_TO_FLOAT, x)                                                                         \
    F(FORMULA_TO_BOOL, x != 0)                                                                     \
    F(FORMULA_TO_UINT8, x > 255 ? 255 : x > 0 ? truncf(x) : 0)                                     \
    F(FORMULA_TO_INT64, x != x ? 0 : truncf(x))

#define OTHER_FORMULA(name, value) name,
typedef enum { OTHER_FORMULAS(OTHER_FORMULA) } OtherFormula;
#undef OTHER_FORMULA

Formula *unary_formula(reel_activation_kind kind);
Formula *binary_formula(BinaryKind kind);
Formula *comparison_formula(reel_comparison comparison);
Formula *other_formula(OtherFormula kind);

typedef struct {
    Formula *function;
    const char *name, *text;
} FormulaSource;

// All of them, up to one with no function.
extern const FormulaSource formula_sources[];

#endif
