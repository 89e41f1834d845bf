// The optimisers beyond SGD, Adam and AdamW. An option that a case leaves out has Reel's default,
// so that the defaults are checked too.
#include "operations.h"

#include <string.h>

static void read_real(Case *c, const char *name, double *value) {
    if (case_find_option(c, name)) *value = case_real(c, name);
}

static void read_switch(Case *c, const char *name, bool *value) {
    if (case_find_option(c, name)) *value = case_integer(c, name) != 0;
}

static reel_optimizer rmsprop(Case *c, reel_module module) {
    reel_rmsprop_config config = reel_rmsprop_defaults();
    read_real(c, "alpha", &config.alpha);
    read_real(c, "eps", &config.eps);
    read_real(c, "momentum", &config.momentum);
    read_real(c, "weight_decay", &config.weight_decay);
    read_switch(c, "centered", &config.centered);
    return reel_rmsprop_new(module, case_real(c, "lr"), &config);
}

static reel_optimizer adagrad(Case *c, reel_module module) {
    reel_adagrad_config config = reel_adagrad_defaults();
    read_real(c, "eps", &config.eps);
    read_real(c, "lr_decay", &config.rate_decay);
    read_real(c, "initial_accumulator_value", &config.initial_sum);
    read_real(c, "weight_decay", &config.weight_decay);
    return reel_adagrad_new(module, case_real(c, "lr"), &config);
}

static reel_optimizer adadelta(Case *c, reel_module module) {
    reel_adadelta_config config = reel_adadelta_defaults();
    read_real(c, "rho", &config.rho);
    read_real(c, "eps", &config.eps);
    read_real(c, "weight_decay", &config.weight_decay);
    return reel_adadelta_new(module, case_real(c, "lr"), &config);
}

typedef reel_optimizer (*AdamNew)(reel_module, double rate, const reel_adam_config *);

static reel_optimizer like_adam(Case *c, reel_module module, AdamNew make, bool amsgrad) {
    reel_adam_config config = reel_adam_defaults();
    config.amsgrad = amsgrad;
    read_real(c, "beta1", &config.beta1);
    read_real(c, "beta2", &config.beta2);
    read_real(c, "eps", &config.eps);
    read_real(c, "weight_decay", &config.weight_decay);
    read_real(c, "momentum_decay", &config.momentum_decay);
    read_switch(c, "decoupled_weight_decay", &config.decoupled_decay);
    return make(module, case_real(c, "lr"), &config);
}

static reel_optimizer amsgrad(Case *c, reel_module module) {
    return like_adam(c, module, reel_adam_new, true);
}

static reel_optimizer adamax(Case *c, reel_module module) {
    return like_adam(c, module, reel_adamax_new, false);
}

static reel_optimizer nadam(Case *c, reel_module module) {
    return like_adam(c, module, reel_nadam_new, false);
}

static reel_optimizer radam(Case *c, reel_module module) {
    return like_adam(c, module, reel_radam_new, false);
}

static reel_optimizer lion(Case *c, reel_module module) {
    reel_lion_config config = reel_lion_defaults();
    read_real(c, "beta1", &config.beta1);
    read_real(c, "beta2", &config.beta2);
    read_real(c, "weight_decay", &config.weight_decay);
    return reel_lion_new(module, case_real(c, "lr"), &config);
}

static reel_muon_scaling read_scaling(Case *c) {
    static const char *const names[] = {[REEL_MUON_ORIGINAL] = "original",
                                        [REEL_MUON_MATCH_ADAMW] = "match_rms_adamw",
                                        [REEL_MUON_SPECTRAL] = "spectral_unclamped"};
    const char *name = case_text(c, "adjust_lr_fn");
    for (size_t i = 0; i < REEL_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0) return (reel_muon_scaling)i;
    }
    case_fail(c, "there is no adjust_lr_fn \"%s\"", name);
    return REEL_MUON_ORIGINAL;
}

static reel_optimizer muon(Case *c, reel_module module) {
    reel_muon_config config = reel_muon_defaults();
    read_real(c, "momentum", &config.momentum);
    read_real(c, "eps", &config.eps);
    read_real(c, "weight_decay", &config.weight_decay);
    read_switch(c, "nesterov", &config.nesterov);
    if (case_find_option(c, "ns_steps")) config.iterations = to_axis(case_integer(c, "ns_steps"));
    if (case_find_option(c, "adjust_lr_fn")) config.scaling = read_scaling(c);
    return reel_muon_new(module, case_real(c, "lr"), &config);
}

const Operation optimizers_operations[] = {
    {"rmsprop", .optimizer = rmsprop},   {"adagrad", .optimizer = adagrad},
    {"adadelta", .optimizer = adadelta}, {"amsgrad", .optimizer = amsgrad},
    {"adamax", .optimizer = adamax},     {"nadam", .optimizer = nadam},
    {"radam", .optimizer = radam},       {"lion", .optimizer = lion},
    {"muon", .optimizer = muon},         {NULL}};
