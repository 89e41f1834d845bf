// Modules whose forward function is the caller's.
#include "layers/call.h"

#include <string.h>

typedef struct {
    reel_forward_fn forward;
    char type[];
} UserSettings;

static reel_status forward(const ModuleCall *call) {
    const UserSettings *settings = module_settings(call->self);
    const reel_call given = {.tape = call->tape,
                             .self = module_handle(call->self),
                             .inputs = call->inputs,
                             .input_count = call->input_count,
                             .outputs = call->outputs,
                             .output_count = call->output_count,
                             .user = call->self->definition->user};
    const uint64_t failures = error_count();
    return check_callback_status(settings->forward(&given), failures);
}

static reel_status check_config(const char *type, const reel_module_config *config) {
    if (!type || !*type) return fail(REEL_ERROR_ARGUMENT, "the type is NULL or empty");
    if (config->inputs < REEL_ANY_COUNT || config->outputs < REEL_ANY_COUNT)
        return fail(REEL_ERROR_ARGUMENT, "the numbers of inputs and outputs cannot be %d and %d",
                    config->inputs, config->outputs);
    return REEL_OK;
}

reel_module reel_module_new(const char *type, const reel_module_config *given) {
    const reel_module_config config = given ? *given : (reel_module_config){0};
    // Pointers in a config that was never initialised are not to be followed.
    if (CHECK_RESERVED(&config)) return module_publish(NULL, REEL_ERROR_ARGUMENT, __func__);
    const ModuleType user_type = {.forward = config.forward ? forward : NULL,
                                  .inputs = config.inputs,
                                  .outputs = config.outputs};
    Module *module = check_config(type, &config)
                         ? NULL
                         : module_new(&user_type, NULL, sizeof(UserSettings) + strlen(type) + 1);
    if (!module) {
        call_release(config.release, config.user);
        return module_publish(NULL, last_failure(), __func__);
    }
    Definition *definition = module->definition;
    UserSettings *settings = (UserSettings *)definition->settings;
    settings->forward = config.forward;
    definition->type.name = memcpy(settings->type, type, strlen(type) + 1);
    definition->release = config.release;
    definition->user = config.user;
    return module_publish(module, REEL_OK, __func__);
}
