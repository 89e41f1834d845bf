// U-Net (Ronneberger et al., 2015), with padded convolutions. Pooling rounds an odd size up, so no
// pixel is lost, and the way back crops the one that it then has too many.
#include "layers/counts.h"
#include "layers/models/parts.h"
#include "layers/weighted.h"

#include <inttypes.h>
#include <reel/layers.h>
#include <reel/models.h>
#include <reel/shape.h>
#include <reel/tensor.h>

enum { MAX_HALVINGS = 24 };

// ---- Running

// Takes the level below's result and this level's from the way down.
static reel_status up_forward(const ModuleCall *call) {
    const reel_shape wanted = reel_tensor_shape(call->inputs[1]);
    TRY(check_rank(&wanted));
    reel_tensor parts[2] = {call->inputs[1],
                            call_apply(call, own_child(call->self, "expand"), call->inputs[0])};
    for (int axis = 2; axis < wanted.rank; axis++) {
        if (wanted.size[axis] % 2 == 0) continue;
        const reel_tensor whole = parts[1];
        parts[1] = reel_slice(call->tape, whole, axis, 0, wanted.size[axis], 1);
        call_drop(call, whole);
    }
    const reel_tensor joined = reel_concat(call->tape, parts, 2, 1);
    call_drop(call, parts[1]);
    return call_child(call, own_child(call->self, "convs"), &joined, 1, call->outputs, 1);
}

static reel_tensor apply_unet(const ModuleCall *call, reel_tensor x) {
    const reel_unet_config *config = module_settings(call->self);
    const reel_module self = module_handle(call->self);
    reel_tensor levels[MAX_HALVINGS + 1];
    char path[24];
    for (int level = 0; level <= config->depth; level++) {
        snprintf(path, sizeof path, "down.%d", level);
        x = levels[level] = reel_forward(call->tape, reel_module_child(self, path), x);
    }
    for (int level = config->depth; level-- > 0;) {
        const reel_tensor inputs[] = {x, levels[level]};
        snprintf(path, sizeof path, "up.%d", level);
        reel_module_call(call->tape, reel_module_child(self, path), inputs, 2, &x, 1);
        call_drop(call, inputs[0]);
        call_drop(call, inputs[1]);
    }
    return call_apply(call, own_child(call->self, "head"), x);
}

// ---- Building

static reel_conv_config conv_config(const reel_unet_config *net, int64_t kernel, int64_t stride) {
    reel_conv_config conv = {.same = true};
    for (int axis = 0; axis < net->axes; axis++) {
        conv.kernel[axis] = kernel;
        conv.stride[axis] = stride;
    }
    return conv;
}

static reel_module convs_new(const reel_unet_config *net, int64_t inputs, int64_t width,
                             bool halves) {
    reel_pool_config pool = {.ceil_mode = true};
    for (int axis = 0; axis < net->axes; axis++) pool.kernel[axis] = 2;
    reel_conv_config conv = conv_config(net, 3, 1);
    conv.no_bias = !net->no_batch_norm;
    if (net->no_batch_norm) conv.activation.kind = REEL_RELU;
    const reel_batch_norm_config norm = {.activation = {REEL_RELU}};

    const reel_module chain = reel_chain_new(NULL, 0);
    if (halves) reel_module_add_child(chain, "pool", reel_max_pool_new(&pool));
    for (int i = 0; i < 2; i++) {
        reel_module_add_child(chain, i ? "conv2" : "conv1",
                              he_conv_new(i ? width : inputs, width, &conv));
        if (!net->no_batch_norm)
            reel_module_add_child(chain, i ? "bn2" : "bn1", reel_batch_norm_new(width, &norm));
    }
    return chain;
}

static reel_module up_new(const reel_unet_config *net, int64_t width) {
    static const ModuleType type = {"Up", .forward = up_forward, .inputs = 2};
    const reel_conv_config doubling = conv_config(net, 2, 2);
    Module *up = module_new(&type, NULL, 0);
    reel_status status = up ? REEL_OK : last_failure();
    if (!status)
        status = module_adopt(up, status, "expand",
                              reel_conv_transpose_new(2 * width, width, &doubling));
    if (!status)
        status = module_adopt(up, status, "convs", convs_new(net, 2 * width, width, false));
    return module_publish(up, status, "reel_unet_new");
}

static reel_status assemble(Module *model, const reel_unet_config *net, int64_t inputs,
                            int64_t outputs) {
    const reel_module down = reel_module_new("Levels", NULL);
    for (int level = 0; level <= net->depth; level++) {
        const int64_t width = net->width << level;
        add_numbered(down, level, convs_new(net, level ? width / 2 : inputs, width, level > 0));
    }
    TRY(module_adopt(model, REEL_OK, "down", down));
    const reel_module up = reel_module_new("Levels", NULL);
    for (int level = net->depth; level-- > 0;)
        add_numbered(up, level, up_new(net, net->width << level));
    TRY(module_adopt(model, REEL_OK, "up", up));
    const reel_conv_config head = conv_config(net, 1, 1);
    return module_adopt(model, REEL_OK, "head", reel_conv_new(net->width, outputs, &head));
}

static reel_status settle(reel_unet_config *net, int64_t inputs, int64_t outputs) {
    TRY(CHECK_RESERVED(net));
    if (!net->width) net->width = 64;
    if (!net->depth) net->depth = 4;
    if (!net->axes) net->axes = 2;
    TRY(check_positive(min64(min64(inputs, outputs), net->width), "channels"));
    if (net->axes < 1 || net->axes > 3)
        return fail(REEL_ERROR_ARGUMENT, "there must be 1 to 3 spatial axes, not %d", net->axes);
    if (net->depth < 1 || net->depth > MAX_HALVINGS)
        return fail(REEL_ERROR_ARGUMENT, "the depth must be from 1 to %d, but is %d", MAX_HALVINGS,
                    net->depth);
    if (net->width > INT32_MAX >> net->depth)
        return fail(REEL_ERROR_ARGUMENT, "a width of %" PRId64 " is too much to double %d times",
                    net->width, net->depth);
    return REEL_OK;
}

reel_module reel_unet_new(int64_t inputs, int64_t outputs, const reel_unet_config *given) {
    static const ModuleType type = {"UNet", apply_unet};
    reel_unet_config net = given ? *given : (reel_unet_config){0};
    Module *model = settle(&net, inputs, outputs) ? NULL : module_new(&type, &net, sizeof net);
    return module_publish(model, model ? assemble(model, &net, inputs, outputs) : last_failure(),
                          __func__);
}
