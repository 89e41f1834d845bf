// From the library's operations to a graph's nodes.
#ifndef DEPLOY_TRANSLATE_TRANSLATE_H
#define DEPLOY_TRANSLATE_TRANSLATE_H

#include "autograd/operation.h"
#include "deploy/build.h"

// Whether an operation's output does not depend on its operands' elements.
bool reads_only_shapes(const Operation *operation);

// Adds to Graph.clamped_sizes for any call that has just run, whether or not it makes a node.
void note_clamping(Graph *graph, const Operation *operation, const Call *call);

// The value of the output of a call that has just run. `operands` has one for each of the call's,
// or NO_VALUE, and is overwritten.
ValueId translate(Graph *graph, const Operation *operation, const Call *call, ValueId *operands);

// ---- For this folder

typedef struct {
    Graph *graph;
    const void *attributes; // the operation's, as its forward function left them
    const ValueId *in;      // floating ones are in the operation's dtype
    size_t count;
    reel_shape shape; // the output's
} Traced;

ValueId translate_conv(const Traced *traced);
ValueId translate_conv_transpose(const Traced *traced);
ValueId translate_pool(const Traced *traced);
ValueId translate_remap(const Traced *traced);
ValueId translate_shuffle(const Traced *traced);

ValueId translate_batch_norm(const Traced *traced);
ValueId translate_sample_norm(const Traced *traced);
ValueId translate_attention(const Traced *traced);
ValueId translate_recurrent(const Traced *traced);

#endif
