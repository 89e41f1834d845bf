// A case's options as Reel takes them. In Reel's configs a zero means the default, but in a case it
// means zero.
#ifndef REPLAY_OPTIONS_H
#define REPLAY_OPTIONS_H

#include "case.h"

enum { MAX_SPATIAL = 3 };

// Zero is no valid size, so it goes in as another size that is not.
int64_t literal_size(int64_t size);

// For zero, the smallest number that Reel does not take for it, which rounds away in any sum.
double literal_real(double value);

// An axis too large for an int does not wrap round to one that exists.
int to_axis(int64_t value);

void read_sizes(Case *c, const char *name, int64_t sizes[MAX_SPATIAL]);
int read_axis(Case *c);
reel_axes read_axes(Case *c);
reel_activation find_activation(Case *c, const char *role, const char *name);
reel_activation read_activation(Case *c);

#endif
