// What containers know of the layers without parameters.
#ifndef LAYERS_PLAIN_H
#define LAYERS_PLAIN_H

#include "layers/call.h"

bool is_max_pool(const Module *module);

#endif
