// A training set and a test set of labelled images.
#ifndef COMMON_IMAGES_H
#define COMMON_IMAGES_H

#include <reel/datasets.h>
#include <reel/reel.h>

typedef struct {
    reel_dataset train, test;
    int64_t channels, height, width, classes;
} Images;

// Reads whatever reel_dataset_read() recognises, or Debian's Fashion-MNIST for NULL. Without a test
// split, a fifth is held out, the same in every run. Exits on bad input.
Images read_sized_images(const char *path, const reel_image_config *pictures);

// The same, with picture files scaled to that side, or for 0 to the 32 that the small models suit.
Images read_images(const char *path, int64_t size);

void free_images(const Images *images);

#endif
