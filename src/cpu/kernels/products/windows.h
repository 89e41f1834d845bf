// Convolution as a sweep of boxes over its target, which is y, or x if the pass is transposed.
//
// What a box needs of the source is copied, with its padding, into a window. Every tap of every
// position is then at the sum of two offsets in it, which is how multiply_panel() reads.
//
// A transposed convolution of stride s is s convolutions of stride 1, called phases. Each has
// some of the taps, and writes every s-th element of the target.
#ifndef CPU_KERNELS_PRODUCTS_WINDOWS_H
#define CPU_KERNELS_PRODUCTS_WINDOWS_H

#include "cpu/convolution.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/prepared.h"

enum { WINDOW_AXES = 1 + SPATIAL_AXES, MAX_PHASES = 64, MAX_BOX = 768 };

// Position q of phase r is element q * phases + r of the target. Its tap k reads element
// q * stride + tap_offset(k) of the source.
typedef struct {
    int64_t source, target, phases, stride;
    int64_t kernel, dilation, pad;
    int64_t box, boxes; // the positions in a box, and the boxes along this axis
    // A window is a stretch of the source; or, if that is smaller, a strip for each tap.
    bool in_strips;
    int64_t cells, cell_floats;
} WindowAxis;

typedef struct {
    WindowAxis axes[WINDOW_AXES]; // the first is the batch
    bool transposed;
    const float *source;
    float *target;
    int64_t source_channels, target_channels;
    int64_t taps, phases, box, boxes, floats; // over all axes
} Windows;

bool VARIANT(windows_support)(ConvPass pass, const ConvArguments *arguments);

// A box shrinks from its most positions to its least, until its window fits the cache.
typedef struct {
    int64_t most, least;
    int64_t widest; // along the last axis, unless there is only one
} BoxLimits;

// A window's pixels are `pixel_floats` apart.
Windows VARIANT(windows_plan)(ConvPass pass, const ConvArguments *arguments, int64_t pixel_floats,
                              BoxLimits limits);

// If no tap ever meets padding, makes the source itself every window, and returns true.
bool VARIANT(windows_use_source)(Windows *windows);
const float *VARIANT(window_in_source)(const Windows *windows, int64_t box);

void VARIANT(window_fill)(const Windows *windows, int64_t box, Share channels, float *window);

// The stretch of the source, or of the target, that lies between the ends of a box and the next.
Share VARIANT(window_advance)(const Windows *windows, int64_t box, bool in_target);

// The positions of one phase of a box.
typedef struct {
    int64_t count;
    int64_t in_window[MAX_BOX], in_target[MAX_BOX];
} Positions;

void VARIANT(window_positions)(const Windows *windows, int64_t box, int64_t phase,
                               Positions *positions);

// The taps, in order of phase: phase p has those from starts[p] up to starts[p + 1].
typedef struct {
    int64_t starts[MAX_PHASES + 1];
    int64_t *index; // in the filter
    int64_t *steps; // for each tap, the offsets in the window of its first `depth` channels
    Block *block;   // for the caller to free
} Taps;

reel_status VARIANT(window_taps)(Context *context, const Windows *windows, int64_t depth,
                                 Taps *taps);

// Whether the weights may be multiplied by a window's padding. In a transposed pass that is no
// part of the definition, so they may only if they are finite.
bool VARIANT(weights_suit_padding)(const Windows *windows, const float *weights, int64_t count);

#endif
