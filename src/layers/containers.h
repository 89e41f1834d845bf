// What ready models use of the containers.
#ifndef LAYERS_CONTAINERS_H
#define LAYERS_CONTAINERS_H

#include "layers/call.h"

// Runs the module's children in turn, for a type with any number of inputs and outputs.
reel_status chain_forward(const ModuleCall *call);

#endif
