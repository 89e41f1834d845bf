// Tracing one evaluation of a module into a graph.
#ifndef DEPLOY_TRACE_H
#define DEPLOY_TRACE_H

#include "deploy/graph.h"

// Runs the module on a REEL_EVAL tape, on copies of `inputs`. An `output_count` of zero is the
// number that the module declares, or else 1. The graph is the caller's to free, and is empty after
// a failure, which is put down to `function`.
//
// Whatever depends on no input becomes a constant. It is REEL_ERROR_UNSUPPORTED if the module draws
// random numbers or, with a value that depends on an input, reads or writes it on the host, records
// it for gradients, or gives it to an operation that has no translation.
reel_status graph_trace(const char *function, reel_module module, const reel_tensor *inputs,
                        size_t input_count, size_t output_count, Graph *graph);

#endif
