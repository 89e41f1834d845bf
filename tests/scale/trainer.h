// A tiny but whole training run on the CPU, whose functions report failures and do not assert.
#ifndef SCALE_TRAINER_H
#define SCALE_TRAINER_H

#include "support/test.h"

typedef enum { PERCEPTRON, CONVOLUTIONAL, TRANSFORMER, RECURRENT } Network;

typedef struct {
    Network network;
    int threads;  // of the tape; with more than one, the loader works ahead too
    bool stepped; // through a reel_step
} Recipe;

typedef struct {
    reel_module model;
    reel_optimizer adam;
    reel_schedule schedule;
    reel_loader loader;
    reel_tape tape;
    reel_step step;
} Trainer;

// The trainer stays where it is, and is freed even after a failure.
reel_status trainer_start(Trainer *trainer, Recipe recipe);
void trainer_free(Trainer *trainer);

// One batch. It leaves the tape to be reset.
reel_status trainer_step(Trainer *trainer);

#endif
