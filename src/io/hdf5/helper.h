// Starting and ending the helper program, without disturbing the host: no fork, no signal handler,
// and no need to be told of the child's end.
#ifndef IO_HDF5_HELPER_H
#define IO_HDF5_HELPER_H

#include "core/error.h"

#include <sys/types.h>

// Zeroed when there is none.
typedef struct {
    pid_t process;
    pid_t parent; // differs from getpid() in a child that the host has forked
    int socket;
} Helper;

reel_status helper_start(Helper *helper, int file);

// Ends the helper, if there is one. Returns its status as from waitpid(), or 0 if that is not to
// be had.
int helper_stop(Helper *helper);

#endif
