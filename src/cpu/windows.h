// Pooling's geometry, turned into lists. Every pooling kernel fills a pixel from the pixels that
// are linked to it: an output from its window, or an input from the outputs whose windows hold it.
// So no two threads write to one place, and nothing is zeroed beforehand. Away from the borders the
// links repeat along a row, and one list serves a whole run of pixels.
#ifndef CPU_WINDOWS_H
#define CPU_WINDOWS_H

#include "cpu/cpu.h"

// Enough for any window whose winners are bytes.
enum { MAX_LINKS = 512 };

typedef struct {
    int64_t offset; // of the linked pixel, in elements
    int64_t tap;    // as a winner
    double divisor; // of the window's mean
} Link;

typedef struct {
    int64_t pixels, channels;
    int64_t offset, step;   // of the first pixel to fill, and from it to the next
    int64_t link_step;      // what each next pixel adds to its links' offsets
    int64_t linked_count;   // the number of elements in the linked tensor
    void *filled, *winners; // the winners are laid out as the output
    const void *linked;
    bool overlaps; // neighbouring windows share inputs
    bool resumes;  // there were more links than one list holds, and these are not the first
    int count;
    Link links[MAX_LINKS]; // in the order of their pixels
} PixelRun;

typedef enum { FILL_OUTPUT, FILL_INPUT } PoolDirection;

reel_status windows_run(Context *context, const PoolGeometry *pool, PoolDirection direction,
                        void (*fill)(const PixelRun *run), Buffer filled, Buffer winners,
                        Buffer linked);

#endif
