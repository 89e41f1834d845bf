// Training a classifier, with checkpoints, and testing it. These exit with a message on failure.
#ifndef COMMON_TRAINING_H
#define COMMON_TRAINING_H

#include "options.h"

typedef struct {
    reel_module model;
    reel_loader loader;
    reel_optimizer optimizer;
    reel_schedule schedule; // stepped after each batch; may be none
} Training;

void train(Training *training, const Options *options);

// The share of the samples whose label gets the model's highest score.
double accuracy(reel_module model, reel_dataset dataset, const Options *options);

#endif
