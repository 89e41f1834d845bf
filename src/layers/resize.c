// Pad, Upsample, PixelShuffle and PixelUnshuffle. Each keeps the arguments of one operation.
#include "layers/call.h"
#include "ops/remap.h"

// `status` is that of checking the settings.
static reel_module layer_new(const char *function, reel_status status, ModuleType type,
                             const void *settings, size_t bytes) {
    return module_publish(status ? NULL : module_new(&type, settings, bytes), status, function);
}

static reel_tensor pad(const ModuleCall *call, reel_tensor x) {
    return reel_pad(call->tape, x, module_settings(call->self));
}

reel_module reel_pad_new(const reel_pad_config *config) {
    return layer_new(__func__, check_pad_config(config), (ModuleType){"Pad", pad},
                     config ? config : &(reel_pad_config){0}, sizeof *config);
}

static reel_tensor upsample(const ModuleCall *call, reel_tensor x) {
    return reel_upsample(call->tape, x, module_settings(call->self));
}

reel_module reel_upsample_new(const reel_upsample_config *config) {
    return layer_new(__func__, check_upsample_config(config), (ModuleType){"Upsample", upsample},
                     config, sizeof *config);
}

static reel_tensor shuffle(const ModuleCall *call, reel_tensor x) {
    return reel_pixel_shuffle(call->tape, x, *(const int64_t *)module_settings(call->self));
}

reel_module reel_pixel_shuffle_new(int64_t factor) {
    return layer_new(__func__, check_shuffle_factor(factor), (ModuleType){"PixelShuffle", shuffle},
                     &factor, sizeof factor);
}

static reel_tensor unshuffle(const ModuleCall *call, reel_tensor x) {
    return reel_pixel_unshuffle(call->tape, x, *(const int64_t *)module_settings(call->self));
}

reel_module reel_pixel_unshuffle_new(int64_t factor) {
    return layer_new(__func__, check_shuffle_factor(factor),
                     (ModuleType){"PixelUnshuffle", unshuffle}, &factor, sizeof factor);
}
