// Recurrent layers and cells.
#include "operations.h"

#include <reel/recurrent.h>

static int64_t option_or_zero(Case *c, const char *name) {
    return case_find_option(c, name) ? case_integer(c, name) : 0;
}

static reel_recurrent_config read_config(Case *c) {
    return (reel_recurrent_config){.layers = to_axis(option_or_zero(c, "layers")),
                                   .bidirectional = option_or_zero(c, "bidirectional") != 0,
                                   .relu = option_or_zero(c, "relu") != 0};
}

// ---- Operations, from the weights as inputs

static reel_tensor apply(Case *c, __typeof__(reel_lstm) *function) {
    const reel_recurrent_tensors tensors = {
        case_input(c, "weight_ih"), case_input(c, "weight_hh"), case_optional_input(c, "bias_ih"),
        case_optional_input(c, "bias_hh"), case_optional_input(c, "lengths")};
    reel_recurrent_state state = {case_optional_input(c, "hidden"), case_optional_input(c, "cell")};
    const reel_recurrent_config config = read_config(c);
    return function(c->tape, case_input(c, "x"), &tensors, &state, &config);
}

// ---- Layers, whose parameters are the inputs of the same names

static reel_status load_input(const char *path, reel_tensor parameter, reel_role role, void *user) {
    (void)role;
    Case *c = user;
    return reel_assign(parameter, case_input(c, path));
}

// y is all the layer's outputs, flattened and joined.
static reel_tensor run_layer(Case *c, __typeof__(reel_lstm_new) *constructor, size_t parts) {
    const reel_recurrent_config config = read_config(c);
    const reel_tensor x = case_input(c, "x");
    const reel_module layer =
        constructor(case_integer(c, "input_size"), case_integer(c, "hidden_size"), &config);
    reel_tensor in[4] = {x, case_optional_input(c, "hidden"), case_optional_input(c, "cell")},
                out[3];
    in[1 + parts] = case_optional_input(c, "lengths");
    const bool failed = reel_module_cast(layer, reel_tensor_dtype(x)) ||
                        reel_module_to(layer, c->device) ||
                        reel_module_visit(layer, load_input, c) ||
                        reel_module_call(c->tape, layer, in, 2 + parts, out, 1 + parts);
    reel_module_free(layer);
    if (failed) return REEL_NONE;
    for (size_t i = 0; i <= parts; i++) out[i] = reel_flatten(c->tape, out[i], 0);
    return reel_concat(c->tape, out, 1 + parts, 0);
}

#define FAMILY(name, parts)                                                                        \
    static reel_tensor name(Case *c) {                                                             \
        return apply(c, reel_##name);                                                              \
    }                                                                                              \
    static reel_tensor name##_cell(Case *c) {                                                      \
        return apply(c, reel_##name##_cell);                                                       \
    }                                                                                              \
    static reel_tensor name##_layer(Case *c) {                                                     \
        return run_layer(c, reel_##name##_new, parts);                                             \
    }
FAMILY(rnn, 1)
FAMILY(lstm, 2)
FAMILY(gru, 1)

const Operation recurrent_operations[] = {{"rnn", .other = rnn},
                                          {"rnn_cell", .other = rnn_cell},
                                          {"rnn_layer", .other = rnn_layer},
                                          {"lstm", .other = lstm},
                                          {"lstm_cell", .other = lstm_cell},
                                          {"lstm_layer", .other = lstm_layer},
                                          {"gru", .other = gru},
                                          {"gru_cell", .other = gru_cell},
                                          {"gru_layer", .other = gru_layer},
                                          {NULL}};
