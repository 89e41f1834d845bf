#include "deploy/c/formulas.h"

#include <math.h>

#define NUM(c) ((float)(c))
#define EXP expf
#define EXPM1 expm1f
#define LOG logf
#define LOG1P log1pf
#define TANH tanhf
#define ERF erff
#define ERFC erfcf
#define SIN sinf
#define COS cosf
#define SQRT sqrtf
#define FABS fabsf
#define POW powf

#define ALL_FORMULAS(UNARY, F)                                                                     \
    UNARY_FUNCTIONS(UNARY) BINARY_FUNCTIONS(F) COMPARISONS(F) OTHER_FORMULAS(F)

#define DEFINE(kind, value) FORMULA(compute_##kind, value)
#define DEFINE_UNARY(kind, name, parameter, source, value, gradient) DEFINE(kind, value)
ALL_FORMULAS(DEFINE_UNARY, DEFINE)

#define TEXT(...) #__VA_ARGS__
#define SOURCE(kind, value) {compute_##kind, #kind, TEXT(value)},
#define SOURCE_UNARY(kind, name, parameter, source, value, gradient) SOURCE(kind, value)
const FormulaSource formula_sources[] = {ALL_FORMULAS(SOURCE_UNARY, SOURCE){0}};

#define ENTRY(kind, ...) [kind] = compute_##kind,

Formula *unary_formula(reel_activation_kind kind) {
    static Formula *const table[] = {UNARY_FUNCTIONS(ENTRY)};
    return table[kind];
}

Formula *binary_formula(BinaryKind kind) {
    static Formula *const table[] = {BINARY_FUNCTIONS(ENTRY)};
    return table[kind];
}

Formula *comparison_formula(reel_comparison comparison) {
    static Formula *const table[] = {COMPARISONS(ENTRY)};
    return table[comparison];
}

Formula *other_formula(OtherFormula kind) {
    static Formula *const table[] = {OTHER_FORMULAS(ENTRY)};
    return table[kind];
}
