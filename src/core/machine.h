// How much memory this process can touch before the kernel kills it.
#ifndef CORE_MACHINE_H
#define CORE_MACHINE_H

#include <stddef.h>

typedef struct {
    size_t memory, swap;
} Machine;

// The machine's memory and swap together, or less if one of the process's control groups, or a
// group above it, has a limit. `listing` is /proc/self/cgroup and `mount` is /sys/fs/cgroup.
size_t machine_share(Machine machine, const char *listing, const char *mount);

// That of this process, when it first asked.
size_t machine_bytes(void);

#endif
