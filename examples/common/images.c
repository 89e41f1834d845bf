#include "images.h"

#include "command.h"

#include <inttypes.h>
#include <unistd.h>

static const char *debian_folder(void) {
    const char *folder = "/usr/share/datasets/fashion-mnist";
    if (access(folder, F_OK))
        die("%s is missing: install the package dataset-fashion-mnist, or give --data DIR", folder);
    printf("no --data given: using Fashion-MNIST, from Debian's dataset-fashion-mnist\n");
    return folder;
}

static reel_dataset read_split(const char *folder, reel_split split, const char *name) {
    reel_dataset dataset = reel_mnist_read(folder, split);
    must(reel_check(dataset));
    if (reel_dataset_size(dataset) == 0) die("%s has no %s images", folder, name);
    return dataset;
}

Images read_images(const char *folder) {
    if (!folder) folder = debian_folder();
    reel_dataset train = read_split(folder, REEL_SPLIT_TRAIN, "training");
    reel_dataset test = read_split(folder, REEL_SPLIT_TEST, "test");

    const reel_shape shape = reel_dataset_input_shape(train);
    const reel_shape test_shape = reel_dataset_input_shape(test);
    const Images images = {train,         test,          shape.size[0],
                           shape.size[1], shape.size[2], reel_dataset_classes(train)};
    if (images.classes < 0) die("%s", reel_last_error());
    if (test_shape.size[1] != images.height || test_shape.size[2] != images.width)
        die("%s has training images of %" PRId64 "x%" PRId64 ", but test images of %" PRId64
            "x%" PRId64,
            folder, images.height, images.width, test_shape.size[1], test_shape.size[2]);

    printf("%s: %" PRId64 " training and %" PRId64 " test images of %" PRId64 "x%" PRId64
           ", in %" PRId64 " classes\n",
           folder, reel_dataset_size(train), reel_dataset_size(test), images.height, images.width,
           images.classes);
    return images;
}

void free_images(const Images *images) {
    reel_dataset_free(images->train);
    reel_dataset_free(images->test);
}
