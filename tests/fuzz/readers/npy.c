// The input is a .npy file of inputs, plain or gzip, then one of targets, and then options.
#include "reading.h"

static void check_other_ways(const char *path, reel_tensor tensor) {
    FUZZ_REQUIRE(reel_npy_write(fuzz_path("again"), tensor) == REEL_OK);
    require_same(tensor, reel_npy_read(fuzz_path("again")));
    const Epoch epoch = read_epoch(reel_npy_dataset_read(path, NULL, NULL));
    FUZZ_REQUIRE(!epoch.complete || epoch.inputs == add_elements(0, tensor));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Part rest = {data, size};
    const Part inputs = take_part(&rest);
    const reel_tensor tensor = reel_npy_read(part_file("x.npy", inputs));
    if (accepted(reel_check(tensor)) && is_modest(tensor))
        check_other_ways(fuzz_path("x.npy"), tensor);
    if (!is_gzip(inputs)) require_same(tensor, reel_npy_read(packed_file("packed", inputs)));
    reel_tensor_free(tensor);

    const char *targets = part_file("y.npy", take_part(&rest));
    const reel_dataset_config as_given = {.input_divisor = take_choice(&rest, 3)};
    read_epoch(reel_npy_dataset_read(fuzz_path("x.npy"), targets, &as_given));
    const reel_source_config as_images = {.holdout = take_choice(&rest, 4) / 4.0};
    read_epoch(reel_dataset_read(fuzz_path(""), REEL_SPLIT_TRAIN, &as_images));
    return finish_input();
}
