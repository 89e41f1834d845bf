#include "training.h"

#include <reel/fit.h>

reel_tape_config tape_config(const Options *options) {
    return (reel_tape_config){
        .seed = (uint64_t)options->seed,
        .threads = (int32_t)options->threads,
        .precision = options->bf16 ? REEL_MIXED_BFLOAT16 : REEL_FULL_PRECISION,
    };
}

double accuracy(reel_module model, reel_dataset dataset, const Options *options) {
    const reel_tape_config tape = tape_config(options);
    reel_loader loader =
        reel_loader_new(dataset, options->batch, &(reel_loader_config){.device = options->device});
    must(reel_distribute_loader(options->group, loader));
    reel_score score;
    must(reel_evaluate(model, loader, &(reel_evaluate_config){.tape = &tape}, &score));
    reel_loader_free(loader);
    return score.accuracy;
}
