// The operations that a case can name, as calls of Reel's public API.
#ifndef REPLAY_OPERATIONS_H
#define REPLAY_OPERATIONS_H

#include "case.h"

// Runs the case's operation and gives y. If Reel refuses, that is a failed handle or none, with
// the message in reel_last_error(). A fault of the case's own, such as an unknown op, fails the
// case.
reel_tensor run_operation(Case *c);

#endif
