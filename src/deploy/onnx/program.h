// An ONNX graph, checked and readied to run. Clones of the imported module share it.
#ifndef DEPLOY_ONNX_PROGRAM_H
#define DEPLOY_ONNX_PROGRAM_H

#include "core/memory.h"
#include "deploy/onnx/message.h"

#include <reel/onnx.h>

enum {
    OLDEST_OPSET = 9,
    NEWEST_OPSET = 29,
    HOST_LIMIT = 1024 // the elements in a value that is worked out on the host
};

// A place in Program.slots.
typedef int32_t SlotId;
enum { NO_SLOT = -1 };

// One of the graph's named values.
typedef struct {
    const char *name;
    size_t uses;     // by nodes and as outputs
    size_t last_use; // a node's place, or SIZE_MAX for an output
    bool is_data;    // its elements flow to an output, and do not only settle sizes and the like
    struct Instruction *producer;

    // A constant is in the module, on the host, or both.
    Onnx__Tensor *source; // until it has been read
    bool is_initialiser, is_statistic;
    char *path;
    double *host;
    reel_dtype dtype;
    reel_shape shape;
} Slot;

typedef struct Instruction {
    const struct Operator *op; // NULL if unsupported, while loading
    const Onnx__Node *node;
    char *label;                     // for messages: `Conv "stem"`
    SlotId *inputs, *outputs;        // as many as the node has; NO_SLOT for one that is left out
    SlotId fill;                     // the constant in its attribute "value", or NO_SLOT
    reel_activation_kind activation; // of the node after it, which it applies
} Instruction;

typedef struct {
    reel_onnx_port declared;
    SlotId slot;
} Port;

typedef struct {
    Onnx__Model *model;
    int64_t opset;
    bool any_batch;
    VECTOR(Slot) slots;
    VECTOR(Instruction) instructions; // reserved once, so that they do not move
    VECTOR(Port) inputs;
    VECTOR(Port) outputs;
} Program;

// Reads everything but the constants' elements, into a zeroed program that the caller then frees.
reel_status program_load(Program *program, const char *path);

void program_free(Program *program);

#endif
