// The operations of the small layers.
#include "operations.h"

static reel_tensor prelu(Case *c) {
    return reel_prelu(c->tape, case_input(c, "x"), case_input(c, "w"));
}

static reel_tensor bilinear(Case *c) {
    const reel_dense_config config = {read_activation(c)};
    return reel_bilinear(c->tape, case_input(c, "x1"), case_input(c, "x2"), case_input(c, "w"),
                         case_optional_input(c, "b"), &config);
}

static reel_tensor weight_norm(Case *c) {
    return reel_weight_norm(c->tape, case_input(c, "v"), case_input(c, "g"));
}

const Operation layers_operations[] = {{"prelu", .other = prelu},
                                       {"bilinear", .other = bilinear},
                                       {"weight_norm", .other = weight_norm},
                                       {NULL}};
