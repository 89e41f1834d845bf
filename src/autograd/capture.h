// A step recorded as a device's graph, with what must hold, and be done on the host, for a replay
// to equal a call.
#ifndef AUTOGRAD_CAPTURE_H
#define AUTOGRAD_CAPTURE_H

#include "autograd/record.h"

// A tensor from outside the step that the graph uses.
typedef struct {
    Tensor *tensor;
    Array array; // as it was; the graph needs this memory
    uint64_t version;
    bool frozen, written;
} Dependency;

typedef struct {
    Object *object;
    ReplayHook before_replay;
} Hook;

typedef struct Capture {
    Tape *tape;
    Context *context;
    void *graph;
    size_t input_count, output_count;
    Array *inputs, *outputs; // where the graph finds and leaves them

    VECTOR(Dependency) dependencies;
    Map seen; // their ids
    VECTOR(Hook) hooks;
    VECTOR(uint64_t) draws; // the stream of each
    int64_t step;           // the tape's random position when it was recorded
    bool scales_loss;
} Capture;

// Starts recording the tape's work on a device, which takes its memory from `cache`. The step is
// then to be run on `capture->inputs`, and leave `capture->outputs`. NULL on failure.
Capture *capture_begin(Tape *tape, Context *context, BlockCache *cache, const Array *inputs,
                       size_t input_count, size_t output_count);

// Ends the recording of a step that came to `status`. Nothing has run yet.
reel_status capture_end(Capture *capture, BlockCache *usual_cache, reel_status status);

void capture_free(Capture *capture); // takes NULL

// Whether everything that the graph uses is still where, and as, it was.
bool capture_stands(const Capture *capture);

// Runs the graph on these inputs. `again` is false just after the recording, which has already
// moved the tape's random numbers on.
reel_status capture_replay(Capture *capture, const Array *inputs, bool again);

#endif
