// A stretch of the record whose nodes keep no values. When the backward pass reaches one of them,
// the stretch is run again, and each operation then hands its values to the node that it made the
// first time. So the record has the same shape either way, and every kind of pass works on it.
#ifndef AUTOGRAD_RECOMPUTE_H
#define AUTOGRAD_RECOMPUTE_H

#include "autograd/tape.h"

typedef struct Work {
    reel_status (*run)(Tape *tape, const struct Work *work, const reel_tensor *inputs,
                       reel_tensor *outputs);
    Object *owner; // claimed for as long as the record lasts
    int variant;
    size_t input_count, output_count;
} Work;

// Whether the tape is recording, and not inside such a stretch already.
bool tape_can_recompute(const Tape *tape);

// The caller does the work itself the first time, between these two.
reel_status tape_recompute_begin(Tape *tape, const Work *work, const reel_tensor *inputs);
void tape_recompute_end(Tape *tape);

// Inside such a stretch, the same objects must do the work both times, since the record does not
// tell apart operations that differ only in their settings.
void tape_note_worker(Tape *tape, const Object *worker);

#endif
