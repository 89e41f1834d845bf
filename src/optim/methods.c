// The kinds of optimiser: from each one's config to its Method.
#include "optim/optimizer.h"

#include <float.h>
#include <stdio.h>

// "reeladam" and so on.
#define ADAM_MARKER UINT64_C(0x6d6164616c656572)
#define RMSPROP_MARKER UINT64_C(0x70736d726c656572)
#define ADAGRAD_MARKER UINT64_C(0x646172676c656572)
#define ADADELTA_MARKER UINT64_C(0x746c65646c656572)
#define LION_MARKER UINT64_C(0x6e6f696c6c656572)
#define MUON_MARKER UINT64_C(0x6e6f756d6c656572)

// clang-format off
#define SHARE(name, field) {name, offsetof(Method, field), BELOW_ONE}
#define AMOUNT(name, field) {name, offsetof(Method, field), DBL_MAX}
// clang-format on

static reel_status check_marker(bool marked, const char *source) {
    if (marked) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "the config must start from %s, since zero is a real value for its fields", source);
}

#define CHECK_LITERAL(config, wanted, source)                                                      \
    (check_marker((config).marker == (wanted), source) ? REEL_ERROR_ARGUMENT                       \
                                                       : CHECK_RESERVED(&(config)))

// ---- SGD

static reel_status check_sgd_config(const reel_sgd_config *config) {
    TRY(CHECK_RESERVED(config));
    if (config->nesterov && config->momentum == 0)
        return fail(REEL_ERROR_ARGUMENT, "nesterov needs a momentum");
    return REEL_OK;
}

reel_optimizer reel_sgd_new(reel_module module, double rate, const reel_sgd_config *given) {
    static const Method variants[] = {
        {"sgd", .rule = {UPDATE_SGD}},
        {"sgd-momentum", {SHARE("momentum", rates.momentum)}, {UPDATE_MOMENTUM}},
        {"sgd-nesterov", {SHARE("momentum", rates.momentum)}, {UPDATE_NESTEROV}}};
    const reel_sgd_config config = given ? *given : (reel_sgd_config){0};
    const reel_status status = check_sgd_config(&config);
    Method method = variants[status || config.momentum == 0 ? 0 : config.nesterov ? 2 : 1];
    method.rule.decay = config.weight_decay;
    method.rates = (UpdateRates){rate, config.momentum};
    return optimizer_new(__func__, status, module, &method);
}

// ---- Adam and its relatives

reel_adam_config reel_adam_defaults(void) {
    return (reel_adam_config){ADAM_MARKER, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8,
                              .momentum_decay = 0.004};
}

reel_adam_config reel_adamw_defaults(void) {
    reel_adam_config config = reel_adam_defaults();
    config.weight_decay = 0.01;
    return config;
}

static reel_optimizer adam_new(const char *function, const char *name, UpdateKind kind,
                               reel_module module, double rate, const reel_adam_config *given) {
    const reel_adam_config config = given ? *given : reel_adam_defaults();
    reel_status status =
        CHECK_LITERAL(config, ADAM_MARKER, "reel_adam_defaults() or reel_adamw_defaults()");
    if (!status && config.amsgrad && kind != UPDATE_ADAM)
        status = fail(REEL_ERROR_ARGUMENT, "only Adam and AdamW take amsgrad");
    if (status) return optimizer_new(function, status, module, NULL);
    Method method = {.settings = {SHARE("beta1", rates.momentum), SHARE("beta2", rule.beta2),
                                  AMOUNT("eps", rule.eps)},
                     .rule = {config.amsgrad ? UPDATE_AMSGRAD : kind, config.weight_decay,
                              config.beta2, config.eps, .fading = config.momentum_decay,
                              .decoupled = config.decoupled_decay},
                     .rates = {rate, config.beta1}};
    if (kind == UPDATE_NADAM) method.settings[3] = (Setting)AMOUNT("momentum_decay", rule.fading);
    snprintf(method.kind, sizeof method.kind, "%s%s%s", name, config.decoupled_decay ? "w" : "",
             config.amsgrad ? "-amsgrad" : "");
    return optimizer_new(function, REEL_OK, module, &method);
}

reel_optimizer reel_adam_new(reel_module module, double rate, const reel_adam_config *config) {
    return adam_new(__func__, "adam", UPDATE_ADAM, module, rate, config);
}

reel_optimizer reel_adamw_new(reel_module module, double rate, const reel_adam_config *given) {
    reel_adam_config config = given ? *given : reel_adamw_defaults();
    config.decoupled_decay = true;
    return adam_new(__func__, "adam", UPDATE_ADAM, module, rate, &config);
}

reel_optimizer reel_adamax_new(reel_module module, double rate, const reel_adam_config *config) {
    return adam_new(__func__, "adamax", UPDATE_ADAMAX, module, rate, config);
}

reel_optimizer reel_nadam_new(reel_module module, double rate, const reel_adam_config *config) {
    return adam_new(__func__, "nadam", UPDATE_NADAM, module, rate, config);
}

reel_optimizer reel_radam_new(reel_module module, double rate, const reel_adam_config *config) {
    return adam_new(__func__, "radam", UPDATE_RADAM, module, rate, config);
}

// ---- RMSProp, Adagrad and Adadelta

reel_rmsprop_config reel_rmsprop_defaults(void) {
    return (reel_rmsprop_config){RMSPROP_MARKER, .alpha = 0.99, .eps = 1e-8};
}

reel_optimizer reel_rmsprop_new(reel_module module, double rate, const reel_rmsprop_config *given) {
    static const UpdateKind kinds[2][2] = {{UPDATE_RMSPROP, UPDATE_RMSPROP_MOMENTUM},
                                           {UPDATE_CENTERED, UPDATE_CENTERED_MOMENTUM}};
    const reel_rmsprop_config config = given ? *given : reel_rmsprop_defaults();
    const reel_status status = CHECK_LITERAL(config, RMSPROP_MARKER, "reel_rmsprop_defaults()");
    const bool centered = !status && config.centered, momentum = config.momentum != 0;
    Method method = {
        .settings = {SHARE("alpha", rule.beta2), AMOUNT("eps", rule.eps)},
        .rule = {kinds[centered][momentum], config.weight_decay, config.alpha, config.eps},
        .rates = {rate, config.momentum}};
    if (momentum) method.settings[2] = (Setting)SHARE("momentum", rates.momentum);
    snprintf(method.kind, sizeof method.kind, "rmsprop%s%s", centered ? "-centered" : "",
             momentum ? "-momentum" : "");
    return optimizer_new(__func__, status, module, &method);
}

reel_adagrad_config reel_adagrad_defaults(void) {
    return (reel_adagrad_config){ADAGRAD_MARKER, .eps = 1e-10};
}

reel_optimizer reel_adagrad_new(reel_module module, double rate, const reel_adagrad_config *given) {
    const reel_adagrad_config config = given ? *given : reel_adagrad_defaults();
    const Method method = {"adagrad",
                           {AMOUNT("eps", rule.eps), AMOUNT("rate_decay", rule.fading),
                            AMOUNT("initial_sum", rule.start)},
                           {UPDATE_ADAGRAD, config.weight_decay, .eps = config.eps,
                            .fading = config.rate_decay, .start = config.initial_sum},
                           {rate}};
    return optimizer_new(__func__, CHECK_LITERAL(config, ADAGRAD_MARKER, "reel_adagrad_defaults()"),
                         module, &method);
}

reel_adadelta_config reel_adadelta_defaults(void) {
    return (reel_adadelta_config){ADADELTA_MARKER, .rho = 0.9, .eps = 1e-6};
}

reel_optimizer reel_adadelta_new(reel_module module, double rate,
                                 const reel_adadelta_config *given) {
    const reel_adadelta_config config = given ? *given : reel_adadelta_defaults();
    const Method method = {"adadelta",
                           {{"rho", offsetof(Method, rule.beta2), 1}, AMOUNT("eps", rule.eps)},
                           {UPDATE_ADADELTA, config.weight_decay, config.rho, config.eps},
                           {rate}};
    return optimizer_new(__func__,
                         CHECK_LITERAL(config, ADADELTA_MARKER, "reel_adadelta_defaults()"), module,
                         &method);
}

// ---- Lion and Muon

reel_lion_config reel_lion_defaults(void) {
    return (reel_lion_config){LION_MARKER, .beta1 = 0.9, .beta2 = 0.99};
}

reel_optimizer reel_lion_new(reel_module module, double rate, const reel_lion_config *given) {
    const reel_lion_config config = given ? *given : reel_lion_defaults();
    const Method method = {"lion",
                           {SHARE("beta1", rates.momentum), SHARE("beta2", rule.beta2)},
                           {UPDATE_LION, config.weight_decay, config.beta2, .decoupled = true},
                           {rate, config.beta1}};
    return optimizer_new(__func__, CHECK_LITERAL(config, LION_MARKER, "reel_lion_defaults()"),
                         module, &method);
}

reel_muon_config reel_muon_defaults(void) {
    return (reel_muon_config){.marker = MUON_MARKER,
                              .momentum = 0.95,
                              .weight_decay = 0.1,
                              .eps = 1e-7,
                              .coefficients = {3.4445, -4.775, 2.0315},
                              .adamw_rate = 1e-3,
                              .adamw_beta1 = 0.9,
                              .adamw_beta2 = 0.999,
                              .adamw_eps = 1e-8,
                              .iterations = 5,
                              .nesterov = true};
}

static reel_status read_muon_config(const reel_muon_config *config, double rate, Muon *muon) {
    TRY(CHECK_LITERAL(*config, MUON_MARKER, "reel_muon_defaults()"));
    TRY(check_setting("iterations", config->iterations, 0, MUON_MAX_ITERATIONS));
    if ((unsigned)config->scaling > REEL_MUON_SPECTRAL)
        return fail(REEL_ERROR_ARGUMENT, "%d is no kind of scaling", (int)config->scaling);
    *muon = (Muon){{UPDATE_ADAM, config->adamw_weight_decay, config->adamw_beta2, config->adamw_eps,
                    .momentum = config->adamw_beta1, .own_momentum = true, .decoupled = true},
                   .iterations = config->iterations,
                   .scaling = config->scaling,
                   .nesterov = config->nesterov};
    for (int i = 0; i < 3; i++) {
        TRY(check_setting("a coefficient", config->coefficients[i], -DBL_MAX, DBL_MAX));
        muon->coefficients[i] = config->coefficients[i];
    }
    return rate_factor("adamw_rate", config->adamw_rate, rate, &muon->adamw.rate_factor);
}

reel_optimizer reel_muon_new(reel_module module, double rate, const reel_muon_config *given) {
    const reel_muon_config config = given ? *given : reel_muon_defaults();
    Method method = {"muon",
                     {SHARE("momentum", rates.momentum), AMOUNT("eps", muon.eps),
                      AMOUNT("adamw_rate_factor", muon.adamw.rate_factor),
                      SHARE("adamw_beta1", muon.adamw.momentum),
                      SHARE("adamw_beta2", muon.adamw.beta2), AMOUNT("adamw_eps", muon.adamw.eps),
                      AMOUNT("adamw_weight_decay", muon.adamw.decay)},
                     {UPDATE_MUON, config.weight_decay, .decoupled = true},
                     {rate, config.momentum}};
    const reel_status status = read_muon_config(&config, rate, &method.muon);
    method.muon.eps = config.eps;
    return optimizer_new(__func__, status, module, &method);
}
