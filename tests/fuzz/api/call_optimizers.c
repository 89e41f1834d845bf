// Optimisers, clipping, schedules and moving averages.
#include "tensors.h"

static uint64_t make_optimizer(void) {
    const reel_module model = a_module();
    Known *record = remember(KIND_OPTIMIZER, reel_adam_new(model, 0.01, NULL).id);
    record->model = model;
    return record->id;
}

reel_optimizer an_optimizer(void) {
    return (reel_optimizer){a_handle(KIND_OPTIMIZER, make_optimizer)};
}

#define DEFAULTS(function)                                                                         \
    FUZZ(function) {                                                                               \
        note_outcome(function().marker != 0);                                                      \
    }

DEFAULTS(reel_adam_defaults)
DEFAULTS(reel_adamw_defaults)
DEFAULTS(reel_rmsprop_defaults)
DEFAULTS(reel_adagrad_defaults)
DEFAULTS(reel_adadelta_defaults)
DEFAULTS(reel_lion_defaults)
DEFAULTS(reel_muon_defaults)

static void vary(double *field) {
    *field = a_real(*field);
}

#define KEEP_OPTIMIZER(function, config)                                                           \
    do {                                                                                           \
        const reel_module model = a_module();                                                      \
        KEEP(function(model, a_real(0.01), CONFIG(config)))->model = model;                        \
    } while (0)

FUZZ(reel_sgd_new) {
    reel_sgd_config config = {a_real(0), a_real(0), a_flag()};
    KEEP_OPTIMIZER(reel_sgd_new, config);
}

static void adam(reel_optimizer function(reel_module, double, const reel_adam_config *)) {
    reel_adam_config c = is_wild() ? (reel_adam_config){0} : reel_adam_defaults();
    vary(&c.beta1), vary(&c.beta2), vary(&c.eps), vary(&c.weight_decay), vary(&c.momentum_decay);
    c.amsgrad = rarely();
    c.decoupled_decay = a_flag();
    KEEP_OPTIMIZER(function, c);
}

LIKE(adam, reel_adam_new)
LIKE(adam, reel_adamw_new)
LIKE(adam, reel_adamax_new)
LIKE(adam, reel_nadam_new)
LIKE(adam, reel_radam_new)

FUZZ(reel_rmsprop_new) {
    reel_rmsprop_config c = reel_rmsprop_defaults();
    vary(&c.alpha), vary(&c.eps), vary(&c.momentum), vary(&c.weight_decay);
    c.centered = a_flag();
    KEEP_OPTIMIZER(reel_rmsprop_new, c);
}

FUZZ(reel_adagrad_new) {
    reel_adagrad_config c = reel_adagrad_defaults();
    vary(&c.eps), vary(&c.rate_decay), vary(&c.initial_sum), vary(&c.weight_decay);
    KEEP_OPTIMIZER(reel_adagrad_new, c);
}

FUZZ(reel_adadelta_new) {
    reel_adadelta_config c = reel_adadelta_defaults();
    vary(&c.rho), vary(&c.eps), vary(&c.weight_decay);
    KEEP_OPTIMIZER(reel_adadelta_new, c);
}

FUZZ(reel_lion_new) {
    reel_lion_config c = reel_lion_defaults();
    vary(&c.beta1), vary(&c.beta2), vary(&c.weight_decay);
    KEEP_OPTIMIZER(reel_lion_new, c);
}

FUZZ(reel_muon_new) {
    reel_muon_config c = reel_muon_defaults();
    vary(&c.momentum), vary(&c.weight_decay), vary(&c.eps), vary(&c.coefficients[one_of(3)]);
    vary(&c.adamw_rate), vary(&c.adamw_beta1), vary(&c.adamw_beta2), vary(&c.adamw_eps);
    vary(&c.adamw_weight_decay);
    c.iterations = as_int32(a_size(2));
    c.scaling = (reel_muon_scaling)an_enum(3);
    c.nesterov = a_flag();
    KEEP_OPTIMIZER(reel_muon_new, c);
}

FUZZ(reel_muon_use_adamw) {
    if (!a_flag()) prepare_by(run_reel_muon_new);
    const reel_optimizer muon = an_optimizer();
    KEEP(reel_muon_use_adamw(muon, a_pattern(known(muon.id)->model)));
}

// A call that takes an optimiser, whose module is called `model`, and then these arguments.
#define ON_OPTIMIZER(function, ...)                                                                \
    FUZZ(function) {                                                                               \
        const reel_optimizer optimizer = an_optimizer();                                           \
        const reel_module model = known(optimizer.id)->model;                                      \
        KEEP(function(optimizer, __VA_ARGS__));                                                    \
    }

// A tape that usually has gradients for the module, and nothing else.
static reel_tape a_tape_after(reel_module model) {
    const reel_tape tape = a_tape();
    if (a_flag()) return tape;
    reel_tape_reset(tape);
    make_gradients(tape, model);
    pardon_call(); // the input was no argument
    return tape;
}

CALL(reel_optimizer_free, TO_FREE(an_optimizer()))
CALL(reel_optimizer_rate, an_optimizer())
CALL(reel_optimizer_set_rate, an_optimizer(), a_real(0.1))
ON_OPTIMIZER(reel_optimizer_step, a_tape_after(model))
ON_OPTIMIZER(reel_optimizer_set_group_rate, a_pattern(model), a_real(0.1))
ON_OPTIMIZER(reel_optimizer_set_group_decay, a_pattern(model), a_real(0.1))
ON_OPTIMIZER(reel_optimizer_parameter_rate, a_tensor_path(model))

FUZZ(reel_clip_gradient_norm) {
    const reel_module model = a_module();
    KEEP(reel_clip_gradient_norm(a_tape_after(model), model, a_real(1)));
}

FUZZ(reel_clip_gradient_value) {
    const reel_module model = a_module();
    KEEP(reel_clip_gradient_value(a_tape_after(model), model, a_real(1)));
}

// ---- Schedules

static uint64_t make_schedule(void) {
    return remember(KIND_SCHEDULE, reel_plateau_schedule_new(an_optimizer(), 0, 0.5, NULL).id)->id;
}

reel_schedule a_schedule(void) {
    return (reel_schedule){a_handle(KIND_SCHEDULE, make_schedule)};
}

static const reel_schedule_config *a_schedule_config(void) {
    reel_schedule_config *config = scratch(sizeof *config);
    *config = (reel_schedule_config){an_amount(), a_real(0) / 100};
    return CONFIG(*config);
}

CALL(reel_warmup_schedule_new, an_optimizer(), a_size(2))
CALL(reel_step_schedule_new, an_optimizer(), a_size(2), a_real(0.5), a_schedule_config())
CALL(reel_cosine_schedule_new, an_optimizer(), a_size(5), a_schedule_config())
CALL(reel_warm_restart_schedule_new, an_optimizer(), a_size(2), a_size(1), a_schedule_config())

FUZZ(reel_plateau_schedule_new) {
    reel_plateau_config config = {an_amount(), a_real(0) / 100, an_amount(),
                                  a_real(0),   a_flag(),        a_flag()};
    KEEP(reel_plateau_schedule_new(an_optimizer(), an_amount(), a_real(0.5), CONFIG(config)));
}

FUZZ(reel_one_cycle_schedule_new) {
    reel_one_cycle_config config = {a_real(0), a_factor(0), a_factor(0),
                                    a_real(0), a_real(0),   a_flag()};
    KEEP(reel_one_cycle_schedule_new(an_optimizer(), a_size(8), CONFIG(config)));
}

CALL(reel_schedule_free, TO_FREE(a_schedule()))
CALL(reel_schedule_report, a_schedule(), a_real(1))
CALL(reel_schedule_allow_changes, a_schedule())
CALL(reel_schedule_position, a_schedule())

FUZZ(reel_schedule_step) {
    const reel_schedule schedule = a_schedule();
    for (int steps = 1 + one_of(80); steps; steps--) KEEP(reel_schedule_step(schedule));
}

// ---- Averages

static uint64_t make_average(void) {
    const reel_module model = a_module();
    Known *record = remember(KIND_AVERAGE, reel_average_new(model, 0.9, NULL).id);
    record->model = model;
    return record->id;
}

reel_average an_average(void) {
    return (reel_average){a_handle(KIND_AVERAGE, make_average)};
}

FUZZ(reel_average_new) {
    const reel_module model = a_module();
    reel_average_config config = {a_flag(), a_flag()};
    KEEP(reel_average_new(model, a_real(1), CONFIG(config)))->model = model;
}

CALL(reel_average_free, TO_FREE(an_average()))
CALL(reel_average_update, an_average(), a_tape())
CALL(reel_average_module, an_average())
