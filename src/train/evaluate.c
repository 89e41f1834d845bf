#include "core/error.h"
#include "train/objective.h"

#include <math.h>
#include <reel/reel.h>

static reel_status run_epoch(reel_module model, reel_loader loader,
                             const reel_evaluate_config *config, reel_tape tape,
                             reel_tensor *tally) {
    Objective objective = {model, config->loss, config->user};
    const bool counts = !reel_is_none(config->metrics);
    if (counts) TRY(reel_metrics_reset(config->metrics));
    for (int64_t left = reel_loader_batches(loader); left > 0; left--) {
        reel_batch batch;
        Outcome outcome;
        TRY(objective_next_batch(&objective, loader, tape, &batch));
        TRY(objective_run(&objective, tape, batch.input, batch.target, &outcome));
        TRY(tally_add(tally, tape, outcome.sums));
        if (counts) TRY(reel_metrics_add(config->metrics, tape, outcome.output, batch.target));
        if (left == 1) TRY(reel_tape_status(tape));
        TRY(reel_tape_reset(tape));
    }
    return REEL_OK;
}

static reel_status evaluate(reel_module model, reel_loader loader,
                            const reel_evaluate_config *config, reel_score *score) {
    TRY(CHECK_RESERVED(config));
    const int64_t epoch = reel_loader_epoch(loader);
    if (epoch < 0) return last_failure();
    if (reel_loader_batches(loader) == 0)
        return fail(REEL_ERROR_ARGUMENT, "the loader has no batches");
    TRY(reel_loader_seek(loader, epoch));
    const reel_tape tape = reel_tape_new(REEL_EVAL, config->tape);
    reel_tensor tally = tally_new();
    reel_status status = run_epoch(model, loader, config, tape, &tally);
    if (!status) status = tally_read(tally, score);
    reel_tensor_free(tally);
    reel_tape_free(tape);
    const reel_status rewound = reel_loader_seek(loader, epoch);
    return rewound ? rewound : status;
}

reel_status reel_evaluate(reel_module model, reel_loader loader, const reel_evaluate_config *config,
                          reel_score *score) {
    reel_score found = {NAN, NAN};
    const reel_status status =
        evaluate(model, loader, config ? config : &(reel_evaluate_config){0}, &found);
    if (score) *score = found;
    return status ? error_locate("%s", __func__) : REEL_OK;
}
