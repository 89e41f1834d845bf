// A training set and a test set of labelled images.
#ifndef COMMON_IMAGES_H
#define COMMON_IMAGES_H

#include <reel/reel.h>

typedef struct {
    reel_dataset train, test;
    int64_t channels, height, width, classes;
} Images;

// Reads a folder laid out as MNIST, or Debian's Fashion-MNIST for NULL. Exits on bad input.
Images read_images(const char *folder);
void free_images(const Images *images);

#endif
