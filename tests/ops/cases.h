// One table with a case for every differentiable operation, which drives the checks of gradients,
// layouts and dtypes.
#ifndef OPS_CASES_H
#define OPS_CASES_H

#include <reel/reel.h>

enum { CASE_INPUTS = 4 };

typedef struct OperationCase {
    const char *name;
    reel_tensor (*run)(reel_tape tape, const reel_tensor *in, int variant);
    int variant, inputs;
    reel_shape shapes[CASE_INPUTS];
} OperationCase;

int operation_case_count(void);
OperationCase operation_case(int index);

#endif
