// Adding nodes whose shapes follow from their inputs. As in graph.h, FAILED_VALUE travels. The
// caller has checked that the inputs fit. A node that would change nothing is left out.
#ifndef DEPLOY_BUILD_H
#define DEPLOY_BUILD_H

#include "deploy/graph.h"

// An optional input that is absent.
enum { NO_VALUE = -2 };

// A failed value is a float32 scalar.
reel_shape value_shape(const Graph *graph, ValueId id);
reel_dtype value_dtype(const Graph *graph, ValueId id);

// A constant scalar in the dtype of `like`.
ValueId build_number(Graph *graph, ValueId like, double number);

// A node of one input, with an output of its dtype and shape.
ValueId build_unary(Graph *graph, GraphOp op, const GraphAttributes *attributes, ValueId x);

ValueId build_function(Graph *graph, ValueId x, Activation function);
ValueId build_cast(Graph *graph, ValueId x, reel_dtype dtype); // passes NO_VALUE on

// From GRAPH_ADD to GRAPH_MAX. If `b` is NO_VALUE, it gives `a`.
ValueId build_binary(Graph *graph, ValueId a, GraphOp op, ValueId b);

ValueId build_compare(Graph *graph, ValueId a, reel_comparison comparison, ValueId b);
ValueId build_where(Graph *graph, ValueId condition, ValueId a, ValueId b);

// For x [..., k]. The bias may be NO_VALUE.
ValueId build_dense(Graph *graph, ValueId x, ValueId weight, ValueId bias);
ValueId build_matmul(Graph *graph, ValueId a, ValueId b);

// Over the axes whose bits are set.
ValueId build_reduce(Graph *graph, GraphOp op, ValueId x, unsigned axes, bool keepdim);

ValueId build_reshape(Graph *graph, ValueId x, reel_shape shape);
ValueId build_expand(Graph *graph, ValueId x, reel_shape shape);
ValueId build_transpose(Graph *graph, ValueId x, reel_axes order);
ValueId build_slice(Graph *graph, ValueId x, int axis, int64_t start, int64_t count, int64_t step);
ValueId build_concat(Graph *graph, const ValueId *parts, size_t count, int axis);
ValueId build_gather(Graph *graph, ValueId x, int axis, ValueId indices);

// [channels], or NO_VALUE, ready to broadcast along axis 1 of `rank` axes.
ValueId build_along_channels(Graph *graph, ValueId values, int rank);

// To `shape`, with `before` elements of `fill` ahead on each axis. Either end may be cropped.
ValueId build_pad(Graph *graph, ValueId x, const int64_t *before, reel_shape shape, double fill);

#endif
