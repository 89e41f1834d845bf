// How much memory may be in use on each device, by device_number(). The CPU's is number 0.
#ifndef CORE_BUDGET_H
#define CORE_BUDGET_H

#include "core/error.h"

enum { BUDGET_COUNT = 65 };

// Fails with REEL_ERROR_MEMORY, and takes nothing, if that would pass the limit.
reel_status budget_take(int budget, size_t bytes);
void budget_give_back(int budget, size_t bytes);

// How much has been taken, and how much more could be.
size_t budget_used(int budget);
size_t budget_left(int budget);

// Zero is the default: machine_bytes() for the CPU, and for the others no limit.
void budget_set_limit(int budget, size_t bytes);

#endif
