#include "images.h"

#include "command.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static const char *debian_folder(void) {
    const char *folder = "/usr/share/datasets/fashion-mnist";
    if (access(folder, F_OK))
        die("%s is missing: install the package dataset-fashion-mnist, or give --data DIR", folder);
    printf("no --data given: using Fashion-MNIST, from Debian's dataset-fashion-mnist\n");
    return folder;
}

static reel_dataset read_split(const char *path, reel_split split,
                               const reel_image_config *pictures, const char *name) {
    const reel_source_config config = {.image = *pictures, .holdout = 0.2};
    reel_dataset dataset = reel_dataset_read(path, split, &config);
    must(reel_check(dataset));
    if (reel_dataset_size(dataset) == 0) die("%s has no %s images", path, name);
    if (reel_dataset_input_shape(dataset).rank != 3) die("%s does not hold images", path);
    if (reel_dataset_classes(dataset) < 0) die("%s: %s", path, reel_last_error());
    return dataset;
}

static void check_splits_match(const char *path, const Images *images) {
    const reel_shape test = reel_dataset_input_shape(images->test);
    if (test.size[0] != images->channels)
        die("%s has training images of %" PRId64 " channels, but test images of %" PRId64, path,
            images->channels, test.size[0]);
    if (test.size[1] != images->height || test.size[2] != images->width)
        die("%s has training images of %" PRId64 "x%" PRId64 ", but test images of %" PRId64
            "x%" PRId64,
            path, images->height, images->width, test.size[1], test.size[2]);
}

Images read_sized_images(const char *path, const reel_image_config *pictures) {
    if (!path) path = debian_folder();
    reel_dataset train = read_split(path, REEL_SPLIT_TRAIN, pictures, "training");
    reel_dataset test = read_split(path, REEL_SPLIT_VALIDATION, pictures, "test");
    const reel_shape shape = reel_dataset_input_shape(train);
    Images images = {train,         test,          shape.size[0],
                     shape.size[1], shape.size[2], reel_dataset_classes(train)};
    if (reel_dataset_classes(test) > images.classes) images.classes = reel_dataset_classes(test);
    check_splits_match(path, &images);

    printf("%s: %" PRId64 " training and %" PRId64 " test images of %" PRId64 "x%" PRId64
           ", in %" PRId64 " classes\n",
           path, reel_dataset_size(train), reel_dataset_size(test), images.height, images.width,
           images.classes);
    const char *note = reel_dataset_note(train), *test_note = reel_dataset_note(test);
    if (*note) printf("note: %s\n", note);
    if (*test_note && strcmp(note, test_note) != 0) printf("note: %s\n", test_note);
    return images;
}

Images read_images(const char *path, int64_t size) {
    const Images images = read_sized_images(path, &(reel_image_config){.height = size ? size : 32});
    if (size && (images.height != size || images.width != size))
        die("--size scales only picture files, and these images are arrays: leave it out");
    return images;
}

void free_images(const Images *images) {
    reel_dataset_free(images->train);
    reel_dataset_free(images->test);
}
