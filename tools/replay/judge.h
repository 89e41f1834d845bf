// Running a case and comparing what comes out with what it expects.
#ifndef REPLAY_JUDGE_H
#define REPLAY_JUDGE_H

#include "case.h"

// Runs the case on its tape, which must be fresh, and fails it at the first difference.
void judge_case(Case *c);

#endif
