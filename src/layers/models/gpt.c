// A causal transformer in the form of GPT-2 (Radford et al., 2019).
#include "layers/call.h"
#include "layers/counts.h"

#include <math.h>
#include <reel/arithmetic.h>
#include <reel/attention.h>
#include <reel/create.h>
#include <reel/gpt.h>
#include <reel/index.h>
#include <reel/layers.h>
#include <reel/tensor.h>

static const char function[] = "reel_gpt_new";

typedef struct {
    int64_t vocabulary, context;
    reel_gpt_config config;
} Settings;

// Runs a child on a result that nothing else needs.
static reel_tensor pass_through(const ModuleCall *call, const char *child, reel_tensor x) {
    const reel_tensor y = call_apply(call, own_child(call->self, child), x);
    call_drop(call, x);
    return y;
}

static reel_tensor dropped_out(const ModuleCall *call, reel_tensor x) {
    const Settings *settings = module_settings(call->self);
    if (settings->config.dropout == 0) return x;
    const reel_tensor y = reel_dropout(call->tape, NULL, x, settings->config.dropout);
    call_drop(call, x);
    return y;
}

static reel_tensor add_branch(const ModuleCall *call, reel_tensor x, reel_tensor branch) {
    branch = dropped_out(call, branch);
    const reel_tensor sum = reel_add(call->tape, x, branch);
    call_drop(call, branch);
    return sum;
}

static reel_tensor apply_block(const ModuleCall *call, reel_tensor x) {
    reel_tensor y = call_apply(call, own_child(call->self, "norm1"), x);
    x = add_branch(call, x, pass_through(call, "self_attn", y));
    y = call_apply(call, own_child(call->self, "norm2"), x);
    return add_branch(call, x, pass_through(call, "linear2", pass_through(call, "linear1", y)));
}

static reel_status check_tokens(const Settings *settings, const reel_shape *tokens) {
    TRY(check_rank(tokens));
    if (tokens->rank != 2)
        return fail(REEL_ERROR_SHAPE, "the tokens must be [batch, length], not %s",
                    SHAPE_TEXT(tokens));
    if (tokens->size[1] > settings->context)
        return fail(REEL_ERROR_SHAPE, "the tokens %s are longer than the context of %" PRId64,
                    SHAPE_TEXT(tokens), settings->context);
    return REEL_OK;
}

static reel_tensor apply_gpt(const ModuleCall *call, reel_tensor tokens) {
    const reel_shape shape = reel_tensor_shape(tokens);
    if (check_tokens(module_settings(call->self), &shape)) return FAILED(reel_tensor);
    const reel_tensor meanings = pass_through(call, "token_embedding", tokens);
    const reel_tensor positions = reel_arange(call->tape, 0, (double)shape.size[1], 1, REEL_INT64,
                                              reel_tensor_device(tokens));
    reel_tensor x =
        reel_add(call->tape, meanings, pass_through(call, "position_embedding", positions));
    call_drop(call, meanings);
    x = pass_through(call, "layers", dropped_out(call, x));
    return pass_through(call, "head", pass_through(call, "norm", x));
}

static reel_module norm_new(const Settings *settings) {
    return reel_layer_norm_new(REEL_SHAPE(settings->config.width), NULL);
}

static reel_module block_new(const Settings *settings) {
    static const ModuleType type = {"TransformerBlock", apply_block};
    const reel_gpt_config *c = &settings->config;
    const reel_multihead_attention_config attention = {.dropout = c->dropout, .causal = true};
    const reel_dense_config gelu = {.activation = {REEL_GELU_TANH}};
    Module *block = module_new(&type, settings, sizeof *settings);
    reel_status status = block ? REEL_OK : last_failure();
    if (!status)
        status = module_adopt(block, status, "self_attn",
                              reel_multihead_attention_new(c->width, c->heads, &attention));
    if (!status)
        status = module_adopt(block, status, "linear1", reel_dense_new(c->width, c->hidden, &gelu));
    if (!status)
        status = module_adopt(block, status, "linear2", reel_dense_new(c->hidden, c->width, NULL));
    if (!status) status = module_adopt(block, status, "norm1", norm_new(settings));
    if (!status) status = module_adopt(block, status, "norm2", norm_new(settings));
    return module_publish(block, status, function);
}

static reel_status add_blocks(Module *chain, const Settings *settings) {
    for (int64_t i = 0; i < settings->config.layers; i++) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, i);
        TRY(module_adopt(chain, REEL_OK, name, block_new(settings)));
    }
    return REEL_OK;
}

// What the blocks add to their input starts smaller, so that the sum does not grow with the depth.
static reel_status choose_initialisers(reel_module model, int64_t layers) {
    const reel_tensor_config zeros = {0}, usual = {REEL_INIT_NORMAL, .value = 0.02};
    const reel_tensor_config added = {REEL_INIT_NORMAL,
                                      .value = usual.value / sqrt(2 * (double)layers)};
    TRY(reel_module_set_init(model, "*bias", &zeros));
    TRY(reel_module_set_init(model, "*embedding.weight", &usual));
    TRY(reel_module_set_init(model, "*in_proj_weight", &usual));
    TRY(reel_module_set_init(model, "*linear1.weight", &usual));
    TRY(reel_module_set_init(model, "*out_proj.weight", &added));
    return reel_module_set_init(model, "*linear2.weight", &added);
}

static reel_status assemble(Module *model, const Settings *settings) {
    const int64_t width = settings->config.width;
    TRY(module_adopt(model, REEL_OK, "token_embedding",
                     reel_embedding_new(settings->vocabulary, width, NULL)));
    TRY(module_adopt(model, REEL_OK, "position_embedding",
                     reel_embedding_new(settings->context, width, NULL)));
    TRY(module_adopt(model, REEL_OK, "layers", reel_chain_new(NULL, 0)));
    TRY(add_blocks(own_child(model, "layers")->module, settings));
    TRY(module_adopt(model, REEL_OK, "norm", norm_new(settings)));
    return module_adopt(
        model, REEL_OK, "head",
        reel_dense_new(width, settings->vocabulary, &(reel_dense_config){.no_bias = true}));
}

// Far beyond any that is trained, and small enough that a wrong number fails at once.
enum { MAX_LAYERS = 4096 };

static reel_status settle(Settings *settings) {
    reel_gpt_config *config = &settings->config;
    TRY(CHECK_RESERVED(config));
    if (!config->layers) config->layers = 4;
    if (!config->width) config->width = 128;
    if (!config->heads) config->heads = 4;
    TRY(check_positive(settings->vocabulary, "tokens in the vocabulary"));
    TRY(check_positive(settings->context, "tokens in the context"));
    TRY(check_positive(config->width, "features in the width"));
    TRY(check_shape(&REEL_SHAPE(4, config->width)));
    if (!config->hidden) config->hidden = 4 * config->width;
    TRY(check_positive(config->hidden, "hidden features"));
    if (config->layers < 1 || config->layers > MAX_LAYERS)
        return fail(REEL_ERROR_ARGUMENT, "the number of layers must be from 1 to %d, not %" PRId64,
                    MAX_LAYERS, config->layers);
    return REEL_OK;
}

reel_module reel_gpt_new(int64_t vocabulary, int64_t context, const reel_gpt_config *config) {
    static const ModuleType type = {"GPT", apply_gpt};
    Settings settings = {vocabulary, context, config ? *config : (reel_gpt_config){0}};
    Module *model = settle(&settings) ? NULL : module_new(&type, &settings, sizeof settings);
    const reel_module gpt =
        module_publish(model, model ? assemble(model, &settings) : last_failure(), function);
    if (!choose_initialisers(gpt, settings.config.layers) &&
        !reel_module_tie(gpt, "head.weight", reel_module_tensor(gpt, "token_embedding.weight")))
        return gpt;
    module_discard(gpt);
    return FAILED(reel_module);
}
