// The input is a safetensors file; or a header and then the data, before which the length is put.
#include "reading.h"

enum { LENGTH_BYTES = sizeof(uint64_t), MOST_COMPARED = 64 };

static const char *write_input(Part input) {
    Part rest = input;
    const Part header = take_part(&rest);
    if (header.size == input.size) return part_file("input", input);
    const uint64_t length = header.size;
    const Part parts[] = {{(const uint8_t *)&length, LENGTH_BYTES}, header, rest};
    const char *path = fuzz_path("input");
    FILE *file = fopen(path, "wb");
    for (size_t i = 0; i < REEL_COUNT(parts); i++)
        FUZZ_REQUIRE(file && fwrite(parts[i].data, 1, parts[i].size, file) == parts[i].size);
    FUZZ_REQUIRE(fclose(file) == 0);
    return path;
}

// Every tensor is as the listing says, and the first of them survive being written.
static void read_all(reel_archive archive) {
    const char *names[MOST_COMPARED];
    reel_tensor tensors[MOST_COMPARED];
    size_t kept = 0;
    for (int64_t i = 0; i < reel_archive_count(archive); i++) {
        reel_archive_item item;
        FUZZ_REQUIRE(reel_archive_describe(archive, i, &item) == REEL_OK);
        const reel_tensor tensor = reel_archive_tensor(archive, item.name);
        FUZZ_REQUIRE(accepted(reel_check(tensor)) == (item.type == REEL_ITEM_TENSOR));
        if (reel_check(tensor)) continue;
        FUZZ_REQUIRE(reel_tensor_dtype(tensor) == item.dtype);
        for (int axis = 0; axis < item.shape.rank; axis++)
            FUZZ_REQUIRE(reel_tensor_size(tensor, axis) == item.shape.size[axis]);
        if (kept == MOST_COMPARED)
            reel_tensor_free(tensor);
        else
            names[kept] = item.name, tensors[kept++] = tensor;
    }
    const char *path = fuzz_path("again.safetensors");
    FUZZ_REQUIRE(reel_archive_save(path, names, tensors, kept) == REEL_OK);
    const reel_archive again = reel_archive_open(path, NULL);
    FUZZ_REQUIRE(reel_archive_count(again) == (int64_t)kept);
    for (size_t i = 0; i < kept; i++) {
        require_same(tensors[i], reel_archive_tensor(again, names[i]));
        reel_tensor_free(tensors[i]);
    }
    reel_archive_free(again);
}

static void load_as_weights(const char *path, Part options) {
    reel_weights_config config = {.cast = true, .dtype = REEL_FLOAT16};
    config.partial = take_choice(&options, 2);
    config.strip_prefix = take_choice(&options, 2) ? "module." : NULL;
    config.skip = take_choice(&options, 2) ? "bias" : NULL;
    const reel_module dense = reel_dense_new(2, 1, NULL);
    accepted(reel_weights_load(path, dense, &config, NULL));
    reel_module_free(dense);
    accepted(reel_weights_convert(path, fuzz_path("converted.safetensors"), &config));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = write_input((Part){data, size});
    const reel_archive archive = reel_archive_open(path, NULL);
    if (accepted(reel_check(archive))) {
        read_all(archive);
        load_as_weights(path, (Part){data + size - 3, 3});
    }
    reel_archive_free(archive);
    return finish_input();
}
