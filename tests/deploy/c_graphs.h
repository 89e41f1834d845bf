// What the tests of the C export share: random graphs, and running what has been exported.
#ifndef DEPLOY_C_GRAPHS_H
#define DEPLOY_C_GRAPHS_H

#include "support/values.h"

typedef struct {
    uint64_t seed;
    bool smooth; // whether to keep to operations whose results int8 changes only a little
} GraphRecipe;

// A module of one input and one output: a graph with branches, skips and odd sizes that depends
// only on the recipe, which must outlive it.
reel_module random_graph(GraphRecipe *recipe);
reel_shape random_graph_input(const GraphRecipe *recipe);

// A shell command exits with that status, and prints `words`.
void assert_shell(const char *command, int status, const char *words);

// As raw float32.
void write_floats(const char *path, reel_tensor tensor);
reel_tensor read_floats(reel_tape tape, const char *path, reel_shape shape);

#endif
