// Walking a tree of modules, and finding things in it by path.
#ifndef LAYERS_TREE_H
#define LAYERS_TREE_H

#include "core/map.h"
#include "layers/module.h"

// How deep modules may be nested or call each other, which bounds the stack; and how many a tree
// may have, a shared one counting once for each path to it, which bounds the time of a walk.
enum { MAX_DEPTH = 128, MAX_MODULES = 1 << 20 };

// A path, from its last name backwards. The root's is NULL.
typedef struct Path {
    const char *name;
    const struct Path *outer;
} Path;

// The names joined by dots, in a new block; or NULL with an error.
char *path_text(const Path *path);

// Visits each module before its children, once for each path to it, until a visit fails. A tree
// beyond the limits is an error, as is a module that a failure has stayed with. With no visitor it
// only checks for those.
typedef reel_status (*Visitor)(Module *module, const Path *path, void *job);
reel_status tree_walk(Module *root, Visitor visit, void *job);

// Fails unless `child` may go into `parent`.
reel_status tree_check_child(Module *parent, Module *child);

// Notes that a sound tree has been initialised or loaded.
void tree_settle(Module *root);

// Where a path leads: to a child or a member of `owner`.
typedef struct {
    Module *owner;
    Child *child;
    Member *member;
} Place;

typedef enum { WANT_MODULE, WANT_TENSOR, WANT_EITHER } Wanted;

reel_status tree_find(Module *root, const char *path, Wanted wanted, Place *place);

// Puts in `matched`, by address, each tensor that has a path that matches the pattern.
reel_status tree_match(Module *root, const char *pattern, Map *matched);

// The device of the tree's tensors, or the CPU if it has none. Several are REEL_ERROR_DEVICE.
reel_status tree_device(Module *root, reel_device *device);

// The elements in a tree's tensors, a shared one counted once.
typedef struct {
    int64_t parameters, frozen, buffers;
} Counts;

reel_status tree_count(Module *root, Counts *counts);

#endif
