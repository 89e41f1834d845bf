// A schedule is a function from its position to its optimiser's rate and momentum.
#include "optim/optimizer.h"

#include <float.h>
#include <inttypes.h>
#include <reel/schedule.h>

typedef struct Schedule Schedule;

typedef struct {
    char kind[16];
    // Changes the rates for a step after the warm-up; the rate comes in as the peak. May be NULL.
    void (*decay)(const Schedule *schedule, double step, UpdateRates *rates);
    int64_t warmup;
    int64_t length; // after the warm-up: the period, or the number of steps
    double factor, floor;
    reel_one_cycle_config cycle;
} Curve;

struct Schedule {
    Object object;
    Optimizer *optimizer;
    Curve curve;
    double peak;
    int64_t position;
};

// Along half a cosine, as `share` goes from 0 to 1.
static double ease(double from, double to, double share) {
    return to + (from - to) / 2 * (1 + cos(M_PI * share));
}

static void decay_in_steps(const Schedule *schedule, double step, UpdateRates *rates) {
    const Curve *curve = &schedule->curve;
    rates->rate *= pow(curve->factor, floor(step / (double)curve->length));
    rates->rate = fmax(rates->rate, curve->floor);
}

static void decay_along_cosine(const Schedule *schedule, double step, UpdateRates *rates) {
    const Curve *curve = &schedule->curve;
    rates->rate = ease(rates->rate, curve->floor, fmin(step / (double)curve->length, 1));
}

static void one_cycle(const Schedule *schedule, double step, UpdateRates *rates) {
    const reel_one_cycle_config *cycle = &schedule->curve.cycle;
    const double last = (double)schedule->curve.length - 1;
    const double top = cycle->rise * (double)schedule->curve.length - 1;
    const double first_rate = rates->rate / cycle->start_divisor;
    const bool rising = step < top;
    const double share = rising ? step / top : step < last ? (step - top) / (last - top) : 1;
    rates->rate = rising ? ease(first_rate, rates->rate, share)
                         : ease(rates->rate, first_rate / cycle->end_divisor, share);
    if (cycle->fixed_momentum || schedule->optimizer->rule.kind == UPDATE_SGD) return;
    rates->momentum = rising ? ease(cycle->momentum_high, cycle->momentum_low, share)
                             : ease(cycle->momentum_low, cycle->momentum_high, share);
}

static void apply(const Schedule *schedule) {
    const Curve *curve = &schedule->curve;
    UpdateRates *rates = &schedule->optimizer->rates;
    rates->rate = schedule->peak;
    if (schedule->position < curve->warmup)
        rates->rate *= (double)(schedule->position + 1) / (double)curve->warmup;
    else if (curve->decay)
        curve->decay(schedule, (double)(schedule->position - curve->warmup), rates);
}

static void destroy(Object *object) {
    object_release(((Schedule *)object)->optimizer);
}

// The lengths are left out, so that a run can be resumed with more steps.
static reel_status list_state(Object *object, StateList *list) {
    Schedule *schedule = (Schedule *)object;
    const StateItem kind = {.type = STATE_TEXT,
                            .value = schedule->curve.kind,
                            .capacity = sizeof schedule->curve.kind,
                            .must_match = true};
    const StateItem peak = {.type = STATE_REAL, .value = &schedule->peak, .high = DBL_MAX};
    const StateItem position = {.type = STATE_INT, .value = &schedule->position, .high = 0x1p62};
    TRY(state_add(list, kind, "kind"));
    TRY(state_add(list, peak, "peak"));
    return state_add(list, position, "position");
}

static void restored(Object *object) {
    apply((Schedule *)object);
}

static const ObjectType schedule_type = {.kind = KIND_SCHEDULE,
                                         .destroy = destroy,
                                         .list_state = list_state,
                                         .state_restored = restored};

// `status` is that of checking the curve.
static reel_schedule schedule_new(const char *function, reel_status status, reel_optimizer handle,
                                  const Curve *curve) {
    Optimizer *optimizer = status ? NULL : optimizer_lock(handle);
    Schedule *schedule =
        optimizer && !check_setting("the floor", curve->floor, 0, optimizer->rates.rate)
            ? object_new(&schedule_type, sizeof *schedule)
            : NULL;
    if (schedule) {
        schedule->optimizer = object_retain(optimizer);
        schedule->curve = *curve;
        schedule->peak = optimizer->rates.rate;
        apply(schedule);
    } else {
        error_locate("%s", function);
    }
    object_unlock(optimizer);
    return (reel_schedule){object_publish(schedule)};
}

static reel_status check_length(const char *name, int64_t length, int64_t least) {
    if (length >= least) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "%s must be at least %" PRId64 ", but is %" PRId64, name,
                least, length);
}

static reel_status read_config(const reel_schedule_config *config, Curve *curve) {
    if (!config) return REEL_OK;
    TRY(CHECK_RESERVED(config));
    curve->warmup = config->warmup;
    curve->floor = config->floor;
    return check_length("the warm-up", config->warmup, 0);
}

reel_schedule reel_warmup_schedule_new(reel_optimizer optimizer, int64_t steps) {
    const Curve curve = {"warmup", .warmup = steps};
    return schedule_new(__func__, check_length("the number of steps", steps, 1), optimizer, &curve);
}

reel_schedule reel_step_schedule_new(reel_optimizer optimizer, int64_t period, double factor,
                                     const reel_schedule_config *config) {
    Curve curve = {"step", decay_in_steps, .length = period, .factor = factor};
    reel_status status = read_config(config, &curve);
    if (!status) status = check_length("the period", period, 1);
    if (!status) status = check_setting("the factor", factor, 0, 1);
    return schedule_new(__func__, status, optimizer, &curve);
}

reel_schedule reel_cosine_schedule_new(reel_optimizer optimizer, int64_t steps,
                                       const reel_schedule_config *config) {
    Curve curve = {"cosine", decay_along_cosine};
    reel_status status = read_config(config, &curve);
    if (!status) status = check_length("the number of steps", steps, 1);
    if (!status) curve.length = steps - curve.warmup;
    if (!status) status = check_length("the number of steps after the warm-up", curve.length, 1);
    return schedule_new(__func__, status, optimizer, &curve);
}

// Fills in the defaults.
static reel_status settle_cycle(reel_one_cycle_config *cycle) {
    TRY(CHECK_RESERVED(cycle));
    if (cycle->rise == 0) cycle->rise = 0.3;
    if (cycle->start_divisor == 0) cycle->start_divisor = 25;
    if (cycle->end_divisor == 0) cycle->end_divisor = 1e4;
    if (cycle->momentum_low == 0) cycle->momentum_low = 0.85;
    if (cycle->momentum_high == 0) cycle->momentum_high = 0.95;
    TRY(check_setting("rise", cycle->rise, 0, BELOW_ONE));
    TRY(check_setting("start_divisor", cycle->start_divisor, 1, DBL_MAX));
    TRY(check_setting("end_divisor", cycle->end_divisor, 1 / cycle->start_divisor, DBL_MAX));
    TRY(check_setting("momentum_high", cycle->momentum_high, 0, BELOW_ONE));
    return check_setting("momentum_low", cycle->momentum_low, 0, cycle->momentum_high);
}

reel_schedule reel_one_cycle_schedule_new(reel_optimizer optimizer, int64_t steps,
                                          const reel_one_cycle_config *config) {
    Curve curve = {"one-cycle", one_cycle, .length = steps};
    if (config) curve.cycle = *config;
    reel_status status = settle_cycle(&curve.cycle);
    if (!status) status = check_length("the number of steps", steps, 1);
    return schedule_new(__func__, status, optimizer, &curve);
}

reel_status reel_schedule_free(reel_schedule schedule) {
    return object_free(schedule.id, KIND_SCHEDULE, __func__);
}

static Schedule *schedule_lock(reel_schedule handle) {
    return object_lock(handle.id, KIND_SCHEDULE, "the schedule");
}

reel_status reel_schedule_step(reel_schedule handle) {
    Schedule *schedule = check_outside_step("stepping a schedule") ? NULL : schedule_lock(handle);
    Optimizer *optimizer = schedule ? object_lock_held(schedule->optimizer, "the optimiser") : NULL;
    if (optimizer) {
        schedule->position++;
        apply(schedule);
    }
    object_unlock(optimizer);
    object_unlock(schedule);
    return optimizer ? REEL_OK : error_locate("%s", __func__);
}

int64_t reel_schedule_position(reel_schedule handle) {
    Schedule *schedule = schedule_lock(handle);
    if (!schedule) error_locate("%s", __func__);
    const int64_t position = schedule ? schedule->position : -1;
    object_unlock(schedule);
    return position;
}
