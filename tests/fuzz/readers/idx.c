// The input is an IDX file of images, plain or gzip, then one of labels, and then options.
#include "reading.h"

// Any plain file that is accepted ends with its elements, whose bytes are those read, reversed.
static void check_elements(Part file, reel_tensor tensor) {
    const size_t count = (size_t)reel_tensor_count(tensor), start = 4 + 4 * (size_t)file.data[3];
    static const size_t widths[] = {[8] = 1, 1, [11] = 2, 4, 4, 8};
    const size_t width = widths[file.data[2]];
    FUZZ_REQUIRE(start + count * width == file.size);
    size_t bytes;
    uint8_t *elements = elements_of(tensor, &bytes);
    for (size_t i = 0; i < count * width; i++)
        FUZZ_REQUIRE(file.data[start + i] ==
                     elements[i / width * (bytes / count) + width - 1 - i % width]);
    free(elements);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Part rest = {data, size};
    const Part images = take_part(&rest), labels = take_part(&rest);
    const bool emnist = take_choice(&rest, 2);
    const reel_tensor tensor = reel_idx_read(
        part_file(emnist ? "emnist-train-images-ubyte" : "train-images-ubyte", images));
    if (accepted(reel_check(tensor)) && !is_gzip(images)) check_elements(images, tensor);
    if (!is_gzip(images)) require_same(tensor, reel_idx_read(packed_file("packed", images)));
    reel_tensor_free(tensor);

    part_file(emnist ? "emnist-train-labels-ubyte" : "train-labels-ubyte", labels);
    const reel_source_config config = {.holdout = take_choice(&rest, 4) / 4.0};
    read_epoch(reel_dataset_read(fuzz_path(""), REEL_SPLIT_TRAIN, &config));
    return finish_input();
}
