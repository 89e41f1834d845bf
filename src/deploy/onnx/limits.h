// What a model may ask for, as docs/onnx.md states it. Past any of these, a model is
// REEL_ERROR_UNSUPPORTED.
#ifndef DEPLOY_ONNX_LIMITS_H
#define DEPLOY_ONNX_LIMITS_H

#include "core/error.h"

enum {
    MAX_NODES = 1 << 18,
    MAX_INITIALISERS = 1 << 18,
    MAX_PORTS = 1 << 20,   // the graph's inputs and outputs, and every node's outputs
    MAX_HOLDERS = 1 << 18, // the modules that dotted names call for
    MAX_NAME_BYTES = 1 << 16,
    MAX_LISTED = 1000, // in the message of what is not supported
    MAX_ENTRIES = 16,  // that say where a tensor's elements are

    // Two bytes of a file can stand for a message of a hundred, and a short node for a copy of any
    // weight. So each may take a multiple of the files' size, and SPARE_BYTES more.
    UNPACKED_FACTOR = 2,
    CONSTANTS_FACTOR = 32,
    SPARE_BYTES = 256 << 20,

    // While it runs.
    MAX_HOST_BYTES = 256 << 20, // of all the sizes and tables that one evaluation works out
    MAX_TABLE = MAX_HOST_BYTES / sizeof(double),
    MAX_TAPS = 1 << 16 // of every LRN and Resize together: each takes operations of its own
};

static inline reel_status check_at_most(size_t count, size_t most, const char *things) {
    if (count <= most) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED, "%zu %s are more than the limit of %zu", count, things,
                most);
}

#endif
