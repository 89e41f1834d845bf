// Ctrl-C, SIGTERM, SIGUSR1 and SIGPIPE as a request to save and exit at the end of the step.
#ifndef COMMON_STOP_H
#define COMMON_STOP_H

#include <reel/distributed.h>
#include <reel/reel.h>

// Until this call, those signals end the program at once, and a second Ctrl-C always does. `job` is
// none for a program that has joined none; otherwise every rank must make the calls below.
void catch_stop_signals(reel_group job, const char *checkpoint, bool resume);

// Whether any rank has had one. All get the same answer, and so stop at the same step. Someone who
// has forgotten --resume presses Ctrl-C too, so a checkpoint that is still an earlier run's is then
// renamed, out of the save's way.
bool stop_is_asked(void);

// For when training is over or has stopped, and is saved. If a stop was asked for, this says so and
// exits with 128 plus the signal's number. If not, the signals end the program at once again.
void exit_if_stopped(const char *checkpoint, int64_t step);

#endif
