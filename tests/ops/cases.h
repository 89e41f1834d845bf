// Every differentiable operation has a case, which drives the checks of gradients, layouts and
// dtypes:
//
//     CASE(twice) { return reel_mul_scalar(tape, in[0], 2 + variant); }
//     static const OperationCase cases[] = {ROW(twice, 0, 1, S(2, 3))};
//     TESTS { add_operation_checks(tests, cases, REEL_COUNT(cases)); }
#ifndef OPS_CASES_H
#define OPS_CASES_H

#include "support/test.h"

enum { CASE_INPUTS = 8 };

// Each input has at most 128 elements, all different, between -2 and 2, and odd multiples of 1/64.
typedef struct OperationCase {
    const char *name;
    reel_tensor (*run)(reel_tape tape, const reel_tensor *in, int variant);
    int variant, inputs;
    reel_shape shapes[CASE_INPUTS];
    bool first_order_only; // then the checks expect a second derivative to be refused
} OperationCase;

// clang-format off
#define CASE(name) static reel_tensor name(reel_tape tape, const reel_tensor *in, int variant)
#define S(...) {REEL_ARGUMENT_COUNT(__VA_ARGS__), {__VA_ARGS__}}
#define ROW(run, variant, inputs, ...) {#run, run, variant, inputs, {__VA_ARGS__}}
// clang-format on

// The cases must last.
void add_operation_checks(TCase *tests, const OperationCase *cases, size_t count);

#endif
