// Putting an ONNX graph together. A failure stays in `status`, and makes later calls do nothing.
#ifndef DEPLOY_ONNX_WRITER_H
#define DEPLOY_ONNX_WRITER_H

#include "core/map.h"
#include "deploy/onnx/batch.h"
#include "deploy/onnx/message.h"

// A value's name in the file. It lasts as long as the writer.
typedef char *Name;

typedef struct {
    const Graph *graph;
    const Growth *growth; // by value
    Name *names;          // likewise
    Name batch;           // [the batch size], once something has needed it
    Map taken;            // the hashes of the names so far
    VECTOR(Onnx__Node *) nodes;
    VECTOR(Onnx__Tensor *) initialisers;
    VECTOR(void *) blocks;
    reel_status status;
} Writer;

void writer_free(Writer *w);

// Zeroed memory that lasts as long as the writer; or NULL.
void *writer_allocate(Writer *w, size_t count, size_t item_bytes);
Name writer_copy(Writer *w, const char *text);

// `wanted`, with a number after it if it has been taken.
Name fresh_name(Writer *w, const char *wanted);

// Appends a node, and gives its output. An input may be "" for none. At most one argument may
// itself emit something, or the file would depend on the order in which C evaluates them.
Name emit_node(Writer *w, const char *op_type, const Name *inputs, size_t count);
#define EMIT(w, op_type, ...)                                                                      \
    emit_node(w, op_type, (const Name[]){__VA_ARGS__}, REEL_ARGUMENT_COUNT(__VA_ARGS__))

// These add to the latest node.
Name second_output(Writer *w);
void with_integer(Writer *w, const char *name, int64_t value);
void with_real(Writer *w, const char *name, double value);
void with_text(Writer *w, const char *name, const char *value);
void with_integers(Writer *w, const char *name, const int64_t *values, int count);

// Initialisers. The first does not copy its elements, and makes a Constant node of floats that have
// no name, lest a reader take them for a parameter.
Name emit_tensor(Writer *w, const char *name, reel_dtype dtype, const reel_shape *shape,
                 void *elements);
Name emit_integers(Writer *w, const int64_t *values, int count);
Name emit_number(Writer *w, reel_dtype dtype, double value);

// ---- From a traced graph

// A value's sizes, for any batch. With `open`, one of them may be -1.
Name emit_shape(Writer *w, ValueId value, bool open);

// Gives the output of the latest node.
Name lower_node(Writer *w, const GraphNode *node);
Name lower_function(Writer *w, Name x, reel_dtype dtype, Activation function);

#endif
