// What training and evaluation share: a batch's loss, and the sums that become an epoch's score.
#ifndef TRAIN_OBJECTIVE_H
#define TRAIN_OBJECTIVE_H

#include <reel/data.h>
#include <reel/fit.h>

typedef struct {
    reel_module model;
    reel_loss_fn loss; // or NULL for the default
    void *user;
    bool checked; // whether a batch has shown that the targets suit the default loss
} Objective;

typedef struct {
    reel_tensor output, loss;
    reel_tensor sums; // the batch's part of a tally
} Outcome;

// Whether these are scores [batch, classes, ...] and integer labels [batch, ...].
bool are_labels_of(reel_tensor scores, reel_tensor targets);

// The loader's next batch, which must exist, with the input for a target if it has none.
reel_status objective_next_batch(Objective *objective, reel_loader loader, reel_tape tape,
                                 reel_batch *batch);

// It reads nothing back, so it can be captured.
reel_status objective_run(const Objective *objective, reel_tape tape, reel_tensor input,
                          reel_tensor target, Outcome *outcome);

// A tally is a tensor of the caller's. It follows the batches to their device, so that adding to it
// does not wait for a GPU. What is added is that of all ranks, so each has the same tally.
reel_tensor tally_new(void);
reel_status tally_add(reel_tensor *tally, reel_tape tape, reel_tensor sums);
reel_status tally_read(reel_tensor tally, reel_score *score);

#endif
