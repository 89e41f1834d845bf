// A ready training loop, and evaluation. Both are made of public calls, so a loop of your own can
// do all that they do.
#ifndef REEL_FIT_H
#define REEL_FIT_H

#include <reel/checkpoint.h>
#include <reel/metrics.h>
#include <reel/tape.h>

// The mean loss of a batch. `target` is the input if the data set has no targets. In training it
// runs inside a reel_step, and keeps to those rules. The default is cross-entropy, against labels
// or against probabilities.
typedef reel_tensor (*reel_loss_fn)(reel_tape tape, reel_tensor output, reel_tensor target,
                                    void *user);

typedef struct reel_score {
    double loss; // the mean over the samples
    // For outputs [batch, classes, ...] and integer targets [batch, ...], over the targets that are
    // classes. Otherwise NaN.
    double accuracy;
} reel_score;

typedef struct reel_evaluate_config {
    reel_loss_fn loss;
    void *user;
    reel_metrics metrics;         // reset, and then given every batch
    const reel_tape_config *tape; // threads and precision
    uint64_t reserved[12];
} reel_evaluate_config;
REEL_FIXED_SIZE(reel_evaluate_config, 128);

// Runs the model in REEL_EVAL over the whole of the loader's epoch, and leaves the loader at the
// start of that epoch. `score` may be NULL.
REEL_API REEL_MUST_CHECK reel_status reel_evaluate(reel_module model, reel_loader loader,
                                                   const reel_evaluate_config *config,
                                                   reel_score *score);

typedef enum reel_fit_event {
    REEL_FIT_START = 1, // before the first step, and after any checkpoint has been loaded
    REEL_FIT_STEP = 2,  // after each update
    REEL_FIT_EPOCH = 3  // after each epoch's validation, and before its checkpoints
} reel_fit_event;

typedef struct reel_fit_report {
    reel_fit_event event; // the latest; later releases may add more
    bool save;            // set by a callback, to have the checkpoint saved now...
    bool stop;            // ...or to have it saved and the call return
    int64_t step, epoch;  // how many of each are finished
    reel_score train;     // of the last finished epoch, as it was trained; NaN before one
    reel_score validation;
    double best;        // the monitored value at its best...
    int64_t best_epoch; // ...and that epoch, from 1; or 0
    reel_tape tape;     // during a callback
    reel_tensor loss;   // during REEL_FIT_STEP: that of its last batch
    uint64_t reserved[5];
} reel_fit_report;
REEL_FIXED_SIZE(reel_fit_report, 128);

// A failure ends the run without saving.
typedef reel_status (*reel_fit_fn)(reel_fit_report *report, void *user);

// What makes an epoch the best: of the validation set, or of the training set if there is none.
typedef enum reel_monitor { REEL_LOWEST_LOSS = 0, REEL_HIGHEST_ACCURACY = 1 } reel_monitor;

typedef struct reel_fit_config {
    int64_t epochs;    // default 1; these two count from the start of a run that is resumed
    int64_t max_steps; // default: no limit
    reel_loss_fn loss;
    reel_fit_fn callback;
    void *user;                   // given to those two
    const reel_tape_config *tape; // seed, threads and precision

    int64_t accumulate;     // batches in a step, weighted by their samples; default 1
    double clip_norm;       // as reel_clip_gradient_norm()
    reel_schedule schedule; // stepped after each step, or each epoch if `schedule_by_epoch`
    reel_schedule plateau;  // given each epoch's monitored value

    reel_loader validation; // evaluated after each epoch
    int64_t patience;       // stop after this many epochs in a row that are not the best
    double min_gain;        // by how much an epoch must beat the best
    reel_monitor monitor;
    bool schedule_by_epoch;

    bool resume;               // from `checkpoint` if it exists, bit for bit
    const char *checkpoint;    // saved after each epoch and at the end...
    int64_t save_every;        // ...and this many steps apart
    const char *best;          // a checkpoint of the best epoch; both name the model "model"
    const reel_entry *entries; // your own, for both
    size_t entry_count;

    FILE *progress;     // where to show a bar and each epoch's results; default: nowhere
    const char *log;    // a CSV file with a row for each epoch
    const char *curves; // an SVG file of loss and accuracy; to resume, it needs the log
    uint64_t reserved[42];
} reel_fit_config;
REEL_FIXED_SIZE(reel_fit_config, 512);

// Trains the model, and leaves it as the last step made it. Files that cannot be written are found
// before that. `result` may be NULL.
REEL_API REEL_MUST_CHECK reel_status reel_fit(reel_module model, reel_optimizer optimizer,
                                              reel_loader loader, const reel_fit_config *config,
                                              reel_fit_report *result);

#endif
