// The table's update_statistics, which all variants share.
#ifndef CPU_STATISTICS_H
#define CPU_STATISTICS_H

#include "cpu/cpu.h"

reel_status cpu_update_statistics(Context *context, const StatisticsUpdate *update);

#endif
