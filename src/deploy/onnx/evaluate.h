#ifndef DEPLOY_ONNX_EVALUATE_H
#define DEPLOY_ONNX_EVALUATE_H

#include "deploy/onnx/program.h"
#include "layers/call.h"

// The forward function of the module that holds the program's constants.
reel_status program_evaluate(const Program *program, const ModuleCall *call);

#endif
