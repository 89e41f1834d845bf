// Finding which of a traced graph's sizes follow the batch's, by tracing at other batch sizes.
#ifndef DEPLOY_ONNX_BATCH_H
#define DEPLOY_ONNX_BATCH_H

#include "deploy/graph.h"

// By how much each of a value's sizes grows with one more sample. A constant that grows only
// repeats itself along those axes.
typedef struct {
    int64_t slope[REEL_MAX_RANK];
} Growth;

static inline bool grows(const Growth *growth) {
    bool any = false;
    for (int axis = 0; axis < REEL_MAX_RANK; axis++) any |= growth->slope[axis] != 0;
    return any;
}

// `graph` is the module's for `inputs`. Fills in a Growth for each of its values, or fails with the
// reason why it holds for this batch size alone.
reel_status find_growth(const char *function, reel_module module, const reel_tensor *inputs,
                        const Graph *graph, Growth *growth);

// Copies a constant's elements at position 0 of each axis that grows, and gives their shape.
reel_shape first_of_batch(const GraphValue *constant, const Growth *growth, void *elements);

#endif
