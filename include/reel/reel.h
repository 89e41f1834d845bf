// Reel: training neural networks from C. This header gathers all the others; the rules that they
// share are in base.h.
#ifndef REEL_REEL_H
#define REEL_REEL_H

#include <reel/activation.h>
#include <reel/archive.h>
#include <reel/arithmetic.h>
#include <reel/attention.h>
#include <reel/augment.h>
#include <reel/autograd.h>
#include <reel/average.h>
#include <reel/base.h>
#include <reel/checkpoint.h>
#include <reel/conv.h>
#include <reel/create.h>
#include <reel/data.h>
#include <reel/datasets.h>
#include <reel/distributed.h>
#include <reel/error.h>
#include <reel/export.h>
#include <reel/fit.h>
#include <reel/formats.h>
#include <reel/gpt.h>
#include <reel/hdf5.h>
#include <reel/index.h>
#include <reel/layers.h>
#include <reel/linear.h>
#include <reel/logger.h>
#include <reel/loss.h>
#include <reel/memory.h>
#include <reel/metrics.h>
#include <reel/models.h>
#include <reel/module.h>
#include <reel/norm.h>
#include <reel/onnx.h>
#include <reel/optimizer.h>
#include <reel/pool.h>
#include <reel/progress.h>
#include <reel/recurrent.h>
#include <reel/reduce.h>
#include <reel/resize.h>
#include <reel/schedule.h>
#include <reel/shape.h>
#include <reel/step.h>
#include <reel/tape.h>
#include <reel/tensor.h>
#include <reel/types.h>
#include <reel/weights.h>

#endif
