// The norms within a sample, attention, and the layers made of them.
#include "operations.h"

#include <reel/attention.h>
#include <reel/gpt.h>

static double optional_real(Case *c, const char *name) {
    return case_find_option(c, name) ? literal_real(case_real(c, name)) : 0;
}

static int64_t optional_integer(Case *c, const char *name) {
    return case_find_option(c, name) ? case_integer(c, name) : 0;
}

static reel_tensor optional_flags(Case *c, const char *name) {
    const reel_tensor flags = case_optional_input(c, name);
    return reel_is_none(flags) ? flags : reel_cast(c->tape, flags, REEL_BOOL);
}

// Unless the case gives it, the weight's, or else x's last axis.
static reel_shape normalised_shape(Case *c) {
    reel_shape shape = {0};
    if (case_find_option(c, "shape"))
        shape.rank = case_integers(c, "shape", shape.size, REEL_MAX_RANK);
    else if (case_find(c, "in/", "w"))
        shape = reel_tensor_shape(case_input(c, "w"));
    else
        shape = REEL_SHAPE(reel_tensor_size(case_input(c, "x"), -1));
    return shape;
}

static reel_tensor layer_norm(Case *c) {
    return reel_layer_norm(c->tape, case_input(c, "x"), normalised_shape(c),
                           case_optional_input(c, "w"), case_optional_input(c, "b"),
                           &(reel_norm_config){.eps = optional_real(c, "eps")});
}

static reel_tensor rms_norm(Case *c) {
    return reel_rms_norm(c->tape, case_input(c, "x"), normalised_shape(c),
                         case_optional_input(c, "w"),
                         &(reel_norm_config){.eps = optional_real(c, "eps")});
}

static reel_tensor group_norm(Case *c) {
    return reel_group_norm(c->tape, case_input(c, "x"), case_integer(c, "groups"),
                           case_optional_input(c, "w"), case_optional_input(c, "b"),
                           &(reel_norm_config){.eps = optional_real(c, "eps")});
}

static reel_tensor instance_norm(Case *c) {
    return reel_instance_norm(c->tape, case_input(c, "x"), case_optional_input(c, "w"),
                              case_optional_input(c, "b"),
                              &(reel_instance_norm_config){.eps = optional_real(c, "eps")});
}

static reel_tensor attention(Case *c) {
    const reel_attention_config config = {.causal = optional_integer(c, "causal") != 0,
                                          .padding = optional_flags(c, "padding"),
                                          .mask = optional_flags(c, "mask"),
                                          .bias = case_optional_input(c, "bias"),
                                          .scale = optional_real(c, "scale")};
    return reel_attention(c->tape, case_input(c, "q"), case_input(c, "k"), case_input(c, "v"),
                          &config);
}

// ---- Modules, whose parameters are the inputs named by their paths

static reel_status load_parameter(const char *path, reel_tensor tensor, reel_role role, void *c) {
    (void)role;
    return reel_assign(tensor, case_input(c, path));
}

// Frees the module. If the option `parameter` gives a path, y is the gradient there of the sum of
// the output's squares.
static reel_tensor run_module(Case *c, reel_module module, reel_tensor like,
                              const reel_tensor *inputs, size_t count) {
    reel_tensor y = REEL_NONE;
    if (!reel_module_cast(module, reel_tensor_dtype(like)) && !reel_module_to(module, c->device) &&
        !reel_module_visit(module, load_parameter, c) &&
        !reel_module_call(c->tape, module, inputs, count, &y, 1) &&
        case_find_option(c, "parameter")) {
        const reel_tensor parameter = reel_module_tensor(module, case_text(c, "parameter"));
        y = reel_sum(c->tape, reel_square(c->tape, y), REEL_ALL_AXES, false);
        y = reel_backward(c->tape, y) ? REEL_NONE : reel_gradient(c->tape, parameter);
    }
    reel_module_free(module);
    return y;
}

static int64_t features_of(reel_tensor x) {
    return reel_is_none(x) ? 0 : reel_tensor_size(x, -1);
}

static reel_tensor multihead_attention(Case *c) {
    const reel_tensor in[] = {case_input(c, "q"),          case_optional_input(c, "k"),
                              case_optional_input(c, "v"), optional_flags(c, "padding"),
                              optional_flags(c, "mask"),   case_optional_input(c, "bias")};
    const reel_multihead_attention_config config = {.key_features = features_of(in[1]),
                                                    .value_features = features_of(in[2]),
                                                    .causal = optional_integer(c, "causal") != 0,
                                                    .no_bias =
                                                        !case_find(c, "in/", "in_proj_bias")};
    const reel_module layer =
        reel_multihead_attention_new(features_of(in[0]), case_integer(c, "heads"), &config);
    return run_module(c, layer, in[0], in, REEL_COUNT(in));
}

static reel_tensor gpt(Case *c) {
    const reel_tensor tokens = case_input(c, "x"), table = case_input(c, "token_embedding.weight");
    const reel_gpt_config config = {.layers = case_integer(c, "layers"),
                                    .width = features_of(table),
                                    .heads = case_integer(c, "heads"),
                                    .hidden = case_integer(c, "hidden")};
    const reel_module model =
        reel_gpt_new(reel_tensor_size(table, 0), case_integer(c, "context"), &config);
    return run_module(c, model, table, &tokens, 1);
}

const Operation transformer_operations[] = {
    {"layer_norm", .other = layer_norm},
    {"rms_norm", .other = rms_norm},
    {"group_norm", .other = group_norm},
    {"instance_norm", .other = instance_norm},
    {"attention", .other = attention},
    {"multihead_attention", .other = multihead_attention},
    {"gpt", .other = gpt},
    {NULL},
};
