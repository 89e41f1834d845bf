// REDUCE_ARGMAX and REDUCE_ARGMIN, which all variants share.
#ifndef CPU_ARGMAX_H
#define CPU_ARGMAX_H

#include "cpu/cpu.h"

void cpu_argmax(Context *context, const Lanes *lanes, reel_dtype dtype, bool minimum, Buffer out,
                Buffer x);

#endif
