// How the direct algorithms see a convolution: in each group, as a product of windows and filters.
// A depthwise one is a single group whose columns each read their own channel of the window.
#ifndef CPU_KERNELS_PRODUCTS_DIRECT_H
#define CPU_KERNELS_PRODUCTS_DIRECT_H

#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/windows.h"

enum {
    DEPTHWISE_PANELS = 64 / PANEL, // at most, in a chunk
    MIN_CHUNK_PANELS = PANEL < 32 ? 32 / PANEL : 1
};

typedef struct {
    bool depthwise;
    int64_t groups;
    int64_t depth, columns, panels; // of a group; the depth is for one tap
    int64_t across;                 // chunks that share a group's panels
} Grouping;

static inline Grouping grouping_of(ConvPass pass, const ConvGeometry *g) {
    const int64_t inputs = g->in_channels / g->groups, outputs = g->out_channels / g->groups;
    Grouping grouping = is_depthwise(g)          ? (Grouping){true, 1, 1, g->groups}
                        : pass == CONV_GRAD_DATA ? (Grouping){false, g->groups, outputs, inputs}
                                                 : (Grouping){false, g->groups, inputs, outputs};
    grouping.panels = divide_up(grouping.columns, PANEL);
    grouping.across = grouping.depthwise ? divide_up(grouping.panels, DEPTHWISE_PANELS) : 1;
    return grouping;
}

// Shares out the panels further, if `chunks` for each group are too few.
static inline void split_panels(Grouping *grouping, int64_t chunks) {
    const int64_t wanted = divide_up(WANTED_CHUNKS, chunks * grouping->groups);
    grouping->across = max64(grouping->across, min64(wanted, grouping->panels / MIN_CHUNK_PANELS));
}

static inline int64_t window_pixel(const Grouping *grouping) {
    return grouping->depthwise ? divide_up(grouping->panels, grouping->across) * PANEL
                               : grouping->depth;
}

// With the channels that some panels of a group read.
static inline void fill_group_window(const Grouping *grouping, const Windows *windows, int64_t box,
                                     int64_t group, Share panels, float *window) {
    Share channels = {group * grouping->depth, grouping->depth};
    if (grouping->depthwise) {
        channels.first = panels.first * PANEL;
        channels.count = min64(panels.count * PANEL, grouping->columns - channels.first);
        // Leftovers in the spare lanes might be subnormal, and so slow.
        if (channels.count % PANEL) memset(window, 0, (size_t)windows->floats * sizeof *window);
    }
    VARIANT(window_fill)(windows, box, channels, window);
}

// A box's chunks each fetch a part of what the next reads.
static inline Lookahead next_box(const Grouping *grouping, const Windows *windows, int64_t box,
                                 int64_t chunk, int64_t tiles, bool reads_target) {
    const int64_t parts = grouping->groups * grouping->across;
    Lookahead lookahead = {0};
    for (int i = 0; i <= reads_target; i++) {
        const Share all = VARIANT(window_advance)(windows, box, i);
        Share part = share_of(all.count, parts, chunk % parts);
        part.first += all.first;
        lookahead.streams[i] = stream_of(i ? windows->target : windows->source, part, tiles);
    }
    return lookahead;
}

static inline int64_t panel_columns(const Grouping *grouping, int64_t panel) {
    return min64(PANEL, grouping->columns - panel * PANEL);
}

#endif
