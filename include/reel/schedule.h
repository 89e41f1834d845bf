// Learning-rate schedules, with PyTorch's formulas.
//
// A schedule sets its optimiser's rate when it is made and at each reel_schedule_step(), which
// the caller makes after each batch or after each epoch: lengths count those calls. The peak is
// the rate that the optimiser has when the schedule is made. Past its end a schedule stays at its
// last value.
#ifndef REEL_SCHEDULE_H
#define REEL_SCHEDULE_H

#include <reel/error.h>

typedef struct reel_schedule_config {
    int64_t warmup; // first rise to the peak over this many steps, as reel_warmup_schedule_new()
    double floor;   // the rate that the decay ends at, or does not go below; default 0
    uint64_t reserved[6];
} reel_schedule_config;
REEL_FIXED_SIZE(reel_schedule_config, 64);

// Step i, from 0, has the rate peak * min(1, (i + 1) / steps).
REEL_API reel_schedule reel_warmup_schedule_new(reel_optimizer optimizer, int64_t steps);

// Multiplies the rate by `factor` every `period` steps after the warm-up.
REEL_API reel_schedule reel_step_schedule_new(reel_optimizer optimizer, int64_t period,
                                              double factor, const reel_schedule_config *config);

// Falls along half a cosine. `steps` includes the warm-up.
REEL_API reel_schedule reel_cosine_schedule_new(reel_optimizer optimizer, int64_t steps,
                                                const reel_schedule_config *config);

// Falls along half a cosine in `period` steps, and starts again from the peak, for ever. Each
// period is `growth` times as long as the one before; 1 keeps them equal.
REEL_API reel_schedule reel_warm_restart_schedule_new(reel_optimizer optimizer, int64_t period,
                                                      int64_t growth,
                                                      const reel_schedule_config *config);

typedef struct reel_plateau_config {
    int64_t warmup;   // as above, in calls of reel_schedule_step()
    double floor;     // as above
    int64_t cooldown; // reports that do not count after each cut; default 0
    double threshold; // a gain must exceed this share of the best's size; default 1e-4, so DBL_MIN
                      // stands for none
    bool absolute;    // the threshold is an amount, not a share
    bool maximize;    // higher is better, as for an accuracy
    uint8_t reserved[62];
} reel_plateau_config;
REEL_FIXED_SIZE(reel_plateau_config, 96);

// Multiplies the rate by `factor` whenever more than `patience` reports in a row have brought no
// gain on the best so far. A NaN is no gain.
REEL_API reel_schedule reel_plateau_schedule_new(reel_optimizer optimizer, int64_t patience,
                                                 double factor, const reel_plateau_config *config);
REEL_API REEL_MUST_CHECK reel_status reel_schedule_report(reel_schedule plateau, double metric);

typedef struct reel_one_cycle_config {
    double rise;          // the share of the steps spent rising; default 0.3
    double start_divisor; // the first rate is the peak over this; default 25
    double end_divisor;   // the last rate is the first over this; default 1e4
    double momentum_low;  // the momentum (Adam's beta1) at the peak; default 0.85
    double momentum_high; // and at both ends; default 0.95
    bool fixed_momentum;  // leave the momentum alone, as is done for SGD without one
    uint8_t reserved[55];
} reel_one_cycle_config;
REEL_FIXED_SIZE(reel_one_cycle_config, 96);

// Rises to the peak and falls again along cosines, with the momentum doing the opposite.
REEL_API reel_schedule reel_one_cycle_schedule_new(reel_optimizer optimizer, int64_t steps,
                                                   const reel_one_cycle_config *config);

REEL_API reel_status reel_schedule_free(reel_schedule schedule);

REEL_API REEL_MUST_CHECK reel_status reel_schedule_step(reel_schedule schedule);

// A checkpoint holds a schedule's lengths and other settings, and one that has different ones is
// refused. After this call it is loaded all the same, and the schedule goes on from the saved
// position and peak along its own curve: that is how to extend a run.
REEL_API REEL_MUST_CHECK reel_status reel_schedule_allow_changes(reel_schedule schedule);

// The number of steps taken; -1 on failure.
REEL_API int64_t reel_schedule_position(reel_schedule schedule);

#endif
