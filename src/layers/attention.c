// Multi-head attention.
#include "ops/attention.h"
#include "layers/call.h"
#include "layers/counts.h"

#include <reel/layers.h>
#include <reel/shape.h>
#include <reel/tensor.h>

enum { QUERY, KEY, VALUE, PADDING, MASK, BIAS, INPUTS };

typedef struct {
    int64_t features[VALUE + 1]; // of each input
    int64_t heads;
    reel_multihead_attention_config config;
} Settings;

static const char *const separate_weights[] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};

static reel_status check_inputs(const Settings *settings, const reel_tensor *inputs) {
    static const char *const roles[] = {"the query", "the key", "the value"};
    reel_shape shapes[VALUE + 1];
    for (int i = QUERY; i <= VALUE; i++) {
        shapes[i] = reel_tensor_shape(inputs[i]);
        TRY(check_rank(&shapes[i]));
        if (shapes[i].rank != 3 || shapes[i].size[2] != settings->features[i])
            return fail(REEL_ERROR_SHAPE, "%s must be [batch, length, %" PRId64 "], not %s",
                        roles[i], settings->features[i], SHAPE_TEXT(&shapes[i]));
        if (shapes[i].size[0] != shapes[QUERY].size[0])
            return fail(REEL_ERROR_SHAPE, "the query %s and %s %s have different batch sizes",
                        SHAPE_TEXT(&shapes[QUERY]), roles[i], SHAPE_TEXT(&shapes[i]));
    }
    return REEL_OK;
}

// An input's third of a packed parameter; none if there is no such parameter.
static reel_tensor third_of(const ModuleCall *call, const char *name, int input) {
    const int64_t rows = ((const Settings *)module_settings(call->self))->features[QUERY];
    const reel_tensor packed = own_tensor(call->self, name);
    if (reel_is_none(packed)) return packed;
    return reel_slice(call->tape, packed, 0, input * rows, (input + 1) * rows, 1);
}

// To [batch, heads, length, the features of a head]. Slicing the weight, and not one product with
// all of it, spares the backward pass from gathering three gradients the size of the batch.
static reel_tensor project(const ModuleCall *call, int input, reel_tensor x) {
    const Settings *settings = module_settings(call->self);
    reel_tensor weight = third_of(call, "in_proj_weight", input);
    if (reel_is_none(weight)) weight = own_tensor(call->self, separate_weights[input]);
    const reel_shape split =
        REEL_SHAPE(reel_tensor_size(x, 0), reel_tensor_size(x, 1), settings->heads,
                   settings->features[QUERY] / settings->heads);
    x = reel_dense(call->tape, x, weight, third_of(call, "in_proj_bias", input), NULL);
    return reel_permute(call->tape, reel_reshape(call->tape, x, split), REEL_AXES(0, 2, 1, 3));
}

static reel_status attend(const ModuleCall *call) {
    const Settings *settings = module_settings(call->self);
    if (call->input_count < 1 || call->input_count > INPUTS)
        return fail(
            REEL_ERROR_ARGUMENT,
            "it takes a query and perhaps a key, value, padding, mask and bias, but the call "
            "has %zu inputs",
            call->input_count);
    reel_tensor in[INPUTS] = {{0}};
    for (size_t i = 0; i < call->input_count; i++) in[i] = call->inputs[i];
    for (int i = KEY; i <= VALUE; i++) {
        if (reel_is_none(in[i])) in[i] = in[i - 1];
    }
    TRY(check_inputs(settings, in));
    const reel_shape shape = reel_tensor_shape(in[QUERY]);
    for (int i = QUERY; i <= VALUE; i++) in[i] = project(call, i, in[i]);
    const reel_attention_config config = {.causal = settings->config.causal,
                                          .padding = in[PADDING],
                                          .mask = in[MASK],
                                          .bias = in[BIAS],
                                          .dropout = settings->config.dropout};
    reel_tensor y = reel_attention(call->tape, in[QUERY], in[KEY], in[VALUE], &config);
    y = reel_reshape(call->tape, reel_permute(call->tape, y, REEL_AXES(0, 2, 1, 3)), shape);
    call->outputs[0] = call_apply(call, call->self->children, y);
    return REEL_OK;
}

static reel_status check_settings(const Settings *settings) {
    TRY(CHECK_RESERVED(&settings->config));
    TRY(check_attention_dropout(settings->config.dropout));
    for (int i = QUERY; i <= VALUE; i++) TRY(check_positive(settings->features[i], "features"));
    TRY(check_positive(settings->heads, "heads"));
    if (settings->features[QUERY] % settings->heads)
        return fail(REEL_ERROR_ARGUMENT,
                    "%" PRId64 " features do not divide into %" PRId64 " heads",
                    settings->features[QUERY], settings->heads);
    return check_shape(&REEL_SHAPE(3, settings->features[QUERY]));
}

static reel_status declare_weight(Module *layer, const char *name, int64_t rows, int64_t columns) {
    return module_declare(layer, name, REEL_PARAMETER, &REEL_SHAPE(rows, columns),
                          layout_row_major(), &(reel_tensor_config){REEL_INIT_GLOROT_UNIFORM});
}

static reel_status assemble(Module *layer, const Settings *settings) {
    const int64_t *features = settings->features, width = features[QUERY];
    const bool no_bias = settings->config.no_bias;
    if (features[KEY] == width && features[VALUE] == width) {
        TRY(declare_weight(layer, "in_proj_weight", 3 * width, width));
    } else {
        for (int i = QUERY; i <= VALUE; i++)
            TRY(declare_weight(layer, separate_weights[i], width, features[i]));
    }
    if (!no_bias)
        TRY(module_declare(layer, "in_proj_bias", REEL_PARAMETER, &REEL_SHAPE(3 * width),
                           layout_row_major(), &(reel_tensor_config){0}));
    TRY(module_adopt(layer, REEL_OK, "out_proj",
                     reel_dense_new(width, width, &(reel_dense_config){.no_bias = no_bias})));
    Member *bias = layer->children->module->members->next;
    if (bias) bias->initialiser = (Initialiser){REEL_INIT_CONSTANT};
    return REEL_OK;
}

reel_module reel_multihead_attention_new(int64_t features, int64_t heads,
                                         const reel_multihead_attention_config *config) {
    static const ModuleType type = {"MultiheadAttention", .forward = attend,
                                    .inputs = REEL_ANY_COUNT};
    Settings settings = {{features, features, features}, heads};
    if (config) settings.config = *config;
    if (settings.config.key_features) settings.features[KEY] = settings.config.key_features;
    if (settings.config.value_features) settings.features[VALUE] = settings.config.value_features;
    Module *layer =
        check_settings(&settings) ? NULL : module_new(&type, &settings, sizeof settings);
    return module_publish(layer, layer ? assemble(layer, &settings) : last_failure(), __func__);
}
