#include "operations.h"

#include <string.h>

reel_tensor optimise(Case *c, reel_optimizer (*new_optimizer)(Case *, reel_module)) {
    reel_tensor gradients = case_input(c, "gradients");
    const int64_t steps = reel_tensor_size(gradients, 0);
    if (steps < 0) case_fail(c, "in/gradients has no rows");

    reel_module module = reel_module_new("Weight", NULL);
    if (reel_module_add_value(module, "w", REEL_PARAMETER, case_input(c, "w0")))
        case_fail(c, "in/w0: %s", reel_last_error());
    reel_tensor weight = reel_module_tensor(module, "w");
    reel_optimizer optimizer = new_optimizer(c, module);

    bool failed = reel_check(optimizer);
    for (int64_t i = 0; i < steps && !failed; i++) {
        failed = reel_set_gradient(c->tape, weight, reel_select(c->tape, gradients, 0, i)) ||
                 reel_optimizer_step(optimizer, c->tape);
    }
    reel_tensor y = failed ? REEL_NONE : reel_copy(c->tape, weight);
    reel_optimizer_free(optimizer);
    reel_module_free(module);
    return y;
}

static reel_tensor call(Case *c, const Operation *op) {
    if (op->binary) return op->binary(c->tape, case_input(c, "a"), case_input(c, "b"));
    if (op->along_axis) return op->along_axis(c->tape, case_input(c, "x"), read_axis(c));
    if (op->loss) return op->loss(c->tape, case_input(c, "x"), case_input(c, "target"), NULL);
    if (op->optimizer) return optimise(c, op->optimizer);
    if (op->reduction) {
        const reel_axes axes = read_axes(c); // to PyTorch, an empty list means all of them
        return op->reduction(c->tape, case_input(c, "x"), axes.count ? axes : REEL_ALL_AXES,
                             case_integer(c, "keepdim") != 0);
    }
    return op->other(c);
}

reel_tensor run_operation(Case *c) {
    const char *name = case_text(c, "op");
#define FAMILY_TABLE(family) family##_operations,
    const Operation *const families[] = {OPERATION_FAMILIES(FAMILY_TABLE)};
    for (size_t i = 0; i < REEL_COUNT(families); i++) {
        for (const Operation *op = families[i]; op->name; op++) {
            if (strcmp(op->name, name) == 0) return call(c, op);
        }
    }
    reel_activation activation = find_activation(c, "op", name);
    if (case_find_option(c, "parameter")) activation.parameter = case_real(c, "parameter");
    return reel_activate(c->tape, case_input(c, "x"), activation);
}
