// What ready models share.
#ifndef LAYERS_MODELS_PARTS_H
#define LAYERS_MODELS_PARTS_H

#include "layers/module.h"

// Adds a child to a chain under a number, which need not be its position: a torchvision model
// counts its activations, which here are part of other layers. A failure stays with the chain.
void add_numbered(reel_module chain, int number, reel_module child);

// A config's dropout, where zero stands for `usual`.
reel_module classifier_dropout_new(double rate, bool none, double usual);

// Checks the numbers of a classifier's classes and of its input's channels, which may be 0.
reel_status check_classifier(int64_t classes, int64_t channels);

// Gives a model torchvision's usual starting values: Kaiming's under "features", a deviation of
// 0.01 under "classifier", and biases of zero.
reel_status set_classifier_init(Module *model);

#endif
