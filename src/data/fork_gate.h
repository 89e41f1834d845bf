// Threads that work ahead run while the program does anything, forking included. A child would
// inherit the locks that they held at that moment, the allocator's for one, and nothing would ever
// release them. So they work inside a gate, and fork() waits until it is empty.
#ifndef DATA_FORK_GATE_H
#define DATA_FORK_GATE_H

#include <stdbool.h>

// These do not nest.
void fork_gate_enter(void);

// Returns whether this thread was inside.
bool fork_gate_leave(void);

#endif
