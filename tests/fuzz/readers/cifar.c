// The input is options, then bytes that are repeated to fill the records, and then any file of
// class names. What the records hold is known, so the samples are compared with that.
#include "reading.h"

enum { PIXELS = 3 * 32 * 32, MOST_RECORDS = 3 };

typedef struct {
    const char *files[5], *names_file;
    size_t label_bytes, label_place;
    int classes;
} Variant;

static const Variant variants[] = {{{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                     "data_batch_4.bin", "data_batch_5.bin"},
                                    "batches.meta.txt",
                                    1,
                                    0,
                                    10},
                                   {{"train.bin"}, "fine_label_names.txt", 2, 1, 100},
                                   {{"train.bin"}, "coarse_label_names.txt", 2, 0, 20}};

static void add_record(const Variant *variant, const uint8_t *record, Epoch *wanted) {
    const int64_t label = record[variant->label_place];
    float pixels[PIXELS];
    for (size_t i = 0; i < PIXELS; i++) pixels[i] = (float)record[variant->label_bytes + i] / 255;
    wanted->complete &= label < variant->classes;
    wanted->inputs = crc32_z(wanted->inputs, (const Bytef *)pixels, sizeof pixels);
    wanted->targets = crc32_z(wanted->targets, (const Bytef *)&label, sizeof label);
}

static void write_records(const Variant *variant, const char *name, Part *options, Part filling,
                          Epoch *wanted) {
    uint8_t file[(MOST_RECORDS + 1) * (2 + PIXELS)];
    const size_t step = variant->label_bytes + PIXELS;
    const size_t records = (size_t)take_choice(options, MOST_RECORDS + 1);
    const size_t spare = (size_t[]){0, 0, 0, 0, 1, PIXELS}[take_choice(options, 6)];
    const size_t bytes = records * step + spare, shift = options->size;
    for (size_t i = 0; i < bytes; i++) file[i] = filling.data[(i + shift) % filling.size];
    fuzz_file(name, file, bytes);
    wanted->complete &= records && !spare && !is_gzip((Part){file, bytes});
    for (size_t i = 0; i < records; i++) add_record(variant, file + i * step, wanted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Part rest = {data, size}, options = take_part(&rest);
    const Part filling = take_part(&rest);
    if (!filling.size) return 0;
    const Variant *variant = &variants[take_choice(&options, REEL_COUNT(variants))];
    Epoch wanted = {true};
    for (size_t i = 0; i < REEL_COUNT(variant->files) && variant->files[i]; i++)
        write_records(variant, variant->files[i], &options, filling, &wanted);
    if (rest.size) part_file(variant->names_file, rest);

    const reel_source_config config = {.coarse_labels = variant->classes == 20};
    const reel_dataset dataset = reel_dataset_read(fuzz_path(""), REEL_SPLIT_TRAIN, &config);
    FUZZ_REQUIRE(reel_check(dataset) || reel_dataset_classes(dataset) == variant->classes);
    const Epoch epoch = read_epoch(dataset);
    if (epoch.complete)
        FUZZ_REQUIRE(wanted.complete && epoch.inputs == wanted.inputs &&
                     epoch.targets == wanted.targets);
    else
        FUZZ_REQUIRE(!wanted.complete || strstr(reel_last_error(), variant->names_file));
    return finish_input();
}
