#include "layers/models/parts.h"

#include "layers/initialiser.h"

#include <reel/layers.h>

void add_numbered(reel_module chain, int number, reel_module child) {
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    reel_module_add_child(chain, name, child);
}

reel_module classifier_dropout_new(double rate, bool none, double usual) {
    return reel_dropout_new(none ? 0 : rate == 0 ? usual : rate);
}

reel_status check_classifier(int64_t classes, int64_t channels) {
    if (classes >= 1 && channels >= 0) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the numbers of classes and channels must be positive");
}

reel_status set_classifier_init(Module *model) {
    TRY(module_set_init(model, "features.*.weight",
                        &(reel_tensor_config){REEL_INIT_KAIMING_NORMAL, .fan_out = true}));
    TRY(module_set_init(model, "classifier.*.weight",
                        &(reel_tensor_config){REEL_INIT_NORMAL, .value = 0.01}));
    return module_set_init(model, "*.bias", &(reel_tensor_config){0});
}
