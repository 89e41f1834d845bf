// A schedule is a function from its position to its optimiser's rate and momentum.
#include "optim/optimizer.h"

#include <float.h>
#include <inttypes.h>
#include <reel/schedule.h>

typedef struct Schedule Schedule;

// Changes the rates for a step after the warm-up; the rate comes in as the peak.
typedef void (*Decay)(const Schedule *schedule, double step, UpdateRates *rates);

typedef struct {
    char kind[16];
    Decay decay; // may be NULL
    int64_t warmup;
    int64_t length; // after the warm-up: the period, the patience, or the number of steps
    double factor, floor;
    reel_one_cycle_config cycle;
    int64_t fixed_momentum; // the cycle's; like the plateau's switches, as a checkpoint has it
    int64_t cooldown, absolute, maximize;
    double threshold;
} Curve;

// What a plateau schedule has made of its reports.
typedef struct {
    double best; // negated if higher is better
    int64_t waited, cooling, cuts;
} Reports;

struct Schedule {
    Object object;
    Optimizer *optimizer;
    Curve curve;
    double peak;
    int64_t position;
    Reports reports;
    bool may_change;
    Curve listed; // the copy that a checkpoint sees, so that loading never changes the curve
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

static void decay_with_restarts(const Schedule *schedule, double step, UpdateRates *rates) {
    const Curve *curve = &schedule->curve;
    double period = (double)curve->length;
    if (curve->factor == 1) step = fmod(step, period);
    while (step >= period) {
        step -= period;
        period *= curve->factor;
    }
    rates->rate = ease(rates->rate, curve->floor, step / period);
}

static void decay_on_plateaus(const Schedule *schedule, double step, UpdateRates *rates) {
    (void)step;
    rates->rate *= pow(schedule->curve.factor, (double)schedule->reports.cuts);
    rates->rate = fmax(rates->rate, schedule->curve.floor);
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
    if (cycle->fixed_momentum || !method_has_momentum(&schedule->optimizer->method)) return;
    rates->momentum = rising ? ease(cycle->momentum_high, cycle->momentum_low, share)
                             : ease(cycle->momentum_low, cycle->momentum_high, share);
}

static void apply(const Schedule *schedule) {
    const Curve *curve = &schedule->curve;
    UpdateRates *rates = &schedule->optimizer->method.rates;
    rates->rate = schedule->peak;
    if (schedule->position < curve->warmup)
        rates->rate *= (double)(schedule->position + 1) / (double)curve->warmup;
    else if (curve->decay)
        curve->decay(schedule, (double)(schedule->position - curve->warmup), rates);
}

static void destroy(Object *object) {
    object_release(((Schedule *)object)->optimizer);
}

// The kind whose `decay` is named has the setting, or every kind if that is NULL.
#define SETTING(name, type, field, decay)                                                          \
    { name, type, offsetof(Curve, field), decay }
static const struct {
    const char *name;
    StateType type;
    size_t offset;
    Decay decay;
} settings[] = {SETTING("warmup", STATE_INT, warmup, NULL),
                SETTING("length", STATE_INT, length, NULL),
                SETTING("factor", STATE_REAL, factor, NULL),
                SETTING("floor", STATE_REAL, floor, NULL),
                SETTING("rise", STATE_REAL, cycle.rise, one_cycle),
                SETTING("start_divisor", STATE_REAL, cycle.start_divisor, one_cycle),
                SETTING("end_divisor", STATE_REAL, cycle.end_divisor, one_cycle),
                SETTING("momentum_low", STATE_REAL, cycle.momentum_low, one_cycle),
                SETTING("momentum_high", STATE_REAL, cycle.momentum_high, one_cycle),
                SETTING("fixed_momentum", STATE_INT, fixed_momentum, one_cycle),
                SETTING("cooldown", STATE_INT, cooldown, decay_on_plateaus),
                SETTING("threshold", STATE_REAL, threshold, decay_on_plateaus),
                SETTING("absolute", STATE_INT, absolute, decay_on_plateaus)};

static reel_status list_settings(Schedule *schedule, StateList *list) {
    schedule->listed = schedule->curve;
    for (size_t i = 0; i < REEL_COUNT(settings); i++) {
        if (settings[i].decay && settings[i].decay != schedule->curve.decay) continue;
        const StateItem item = {.type = settings[i].type,
                                .value = (char *)&schedule->listed + settings[i].offset,
                                .optional = true,
                                .must_match = !schedule->may_change};
        TRY(state_add(list, item, "%s", settings[i].name));
    }
    return REEL_OK;
}

static reel_status list_count(StateList *list, const char *name, int64_t *count) {
    return state_add(list, (StateItem){.type = STATE_INT, .value = count, .high = 0x1p62}, "%s",
                     name);
}

// The best means nothing in the other direction, so that may never change.
static reel_status list_reports(Schedule *schedule, StateList *list) {
    Reports *reports = &schedule->reports;
    const StateItem maximize = {
        .type = STATE_INT, .value = &schedule->curve.maximize, .must_match = true};
    const StateItem best = {
        .type = STATE_REAL, .value = &reports->best, .low = -INFINITY, .high = INFINITY};
    TRY(state_add(list, maximize, "maximize"));
    TRY(state_add(list, best, "best"));
    TRY(list_count(list, "waited", &reports->waited));
    TRY(list_count(list, "cooling", &reports->cooling));
    return list_count(list, "cuts", &reports->cuts);
}

static reel_status list_state(Object *object, StateList *list) {
    Schedule *schedule = (Schedule *)object;
    const StateItem kind = {.type = STATE_TEXT,
                            .value = schedule->curve.kind,
                            .capacity = sizeof schedule->curve.kind,
                            .must_match = true};
    const StateItem peak = {.type = STATE_REAL, .value = &schedule->peak, .high = DBL_MAX};
    TRY(state_add(list, kind, "kind"));
    TRY(state_add(list, peak, "peak"));
    TRY(list_count(list, "position", &schedule->position));
    TRY(list_settings(schedule, list));
    return schedule->curve.decay == decay_on_plateaus ? list_reports(schedule, list) : REEL_OK;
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
        optimizer && !check_setting("the floor", curve->floor, 0, optimizer->method.rates.rate)
            ? object_new(&schedule_type, sizeof *schedule)
            : NULL;
    if (schedule) {
        schedule->optimizer = object_retain(optimizer);
        schedule->curve = *curve;
        schedule->peak = optimizer->method.rates.rate;
        schedule->reports.best = INFINITY;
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

reel_schedule reel_warm_restart_schedule_new(reel_optimizer optimizer, int64_t period,
                                             int64_t growth, const reel_schedule_config *config) {
    Curve curve = {"warm-restart", decay_with_restarts, .length = period, .factor = (double)growth};
    reel_status status = read_config(config, &curve);
    if (!status) status = check_length("the period", period, 1);
    if (!status) status = check_length("the growth", growth, 1);
    return schedule_new(__func__, status, optimizer, &curve);
}

static reel_status read_plateau_config(const reel_plateau_config *config, Curve *curve) {
    TRY(CHECK_RESERVED(config));
    TRY(read_config(&(reel_schedule_config){config->warmup, config->floor}, curve));
    curve->cooldown = config->cooldown;
    curve->threshold = config->threshold == 0 ? 1e-4 : config->threshold;
    curve->absolute = config->absolute;
    curve->maximize = config->maximize;
    TRY(check_length("the patience", curve->length, 0));
    TRY(check_length("the cooldown", curve->cooldown, 0));
    TRY(check_setting("the factor", curve->factor, 0, BELOW_ONE));
    return check_setting("the threshold", curve->threshold, 0, DBL_MAX);
}

reel_schedule reel_plateau_schedule_new(reel_optimizer optimizer, int64_t patience, double factor,
                                        const reel_plateau_config *config) {
    static const reel_plateau_config defaults;
    Curve curve = {"plateau", decay_on_plateaus, .length = patience, .factor = factor};
    return schedule_new(__func__, read_plateau_config(config ? config : &defaults, &curve),
                        optimizer, &curve);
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
    curve.fixed_momentum = curve.cycle.fixed_momentum;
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

static reel_status note_report(Schedule *schedule, double metric) {
    const Curve *curve = &schedule->curve;
    if (curve->decay != decay_on_plateaus)
        return fail(REEL_ERROR_ARGUMENT, "a %s schedule takes no reports: call reel_schedule_step",
                    curve->kind);
    Reports *reports = &schedule->reports;
    const double score = curve->maximize ? -metric : metric;
    const double unit = curve->absolute || isinf(reports->best) ? 1 : fabs(reports->best);
    const bool gained = score < reports->best - curve->threshold * unit;
    if (gained) reports->best = score;
    reports->waited = gained || reports->cooling ? 0 : reports->waited + 1;
    if (reports->cooling) reports->cooling--;
    if (reports->waited > curve->length)
        *reports = (Reports){reports->best, .cooling = curve->cooldown, .cuts = reports->cuts + 1};
    return REEL_OK;
}

// By a report of `metric`, or by a step if that is NULL.
static reel_status move_on(const char *function, reel_schedule handle, const double *metric) {
    Schedule *schedule = check_outside_step("stepping a schedule") ? NULL : schedule_lock(handle);
    Optimizer *optimizer = schedule ? object_lock_held(schedule->optimizer, "the optimiser") : NULL;
    const bool moves = optimizer && !(metric && note_report(schedule, *metric));
    if (moves) {
        schedule->position += !metric;
        apply(schedule);
    }
    object_unlock(optimizer);
    object_unlock(schedule);
    return moves ? REEL_OK : error_locate("%s", function);
}

reel_status reel_schedule_step(reel_schedule schedule) {
    return move_on(__func__, schedule, NULL);
}

reel_status reel_schedule_report(reel_schedule plateau, double metric) {
    return move_on(__func__, plateau, &metric);
}

reel_status reel_schedule_allow_changes(reel_schedule handle) {
    Schedule *schedule = schedule_lock(handle);
    if (!schedule) return error_locate("%s", __func__);
    schedule->may_change = true;
    object_unlock(schedule);
    return REEL_OK;
}

int64_t reel_schedule_position(reel_schedule handle) {
    Schedule *schedule = schedule_lock(handle);
    if (!schedule) error_locate("%s", __func__);
    const int64_t position = schedule ? schedule->position : -1;
    object_unlock(schedule);
    return position;
}
