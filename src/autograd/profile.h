// With REEL_PROFILE=1, each tape totals time and memory by layer and operation, and prints the
// table to standard error when it is freed.
#ifndef AUTOGRAD_PROFILE_H
#define AUTOGRAD_PROFILE_H

#include "autograd/tape.h"

typedef struct Profile Profile;

// Leaves it NULL unless the environment asks for one.
reel_status profile_new(Profile **profile);

// Prints and frees it. Takes NULL.
void profile_finish(Profile *profile);

void profile_count_step(Profile *profile);

// A stretch of work. They nest, and each is charged only for what is not inside another.
typedef struct {
    double seconds, inner_seconds;
    size_t bytes, inner_bytes;
} Stretch;

// Neither does anything on a tape without a profile. `operation` must last as long as the tape.
Stretch profile_begin(Tape *tape);
void profile_end(Tape *tape, const Stretch *stretch, const char *operation);

#endif
