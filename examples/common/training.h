// What the classifiers' programs share. These exit with a message on failure.
#ifndef COMMON_TRAINING_H
#define COMMON_TRAINING_H

#include "options.h"

reel_tape_config tape_config(const Options *options);

// The share of the samples whose label gets the model's highest score.
double accuracy(reel_module model, reel_dataset dataset, const Options *options);

#endif
