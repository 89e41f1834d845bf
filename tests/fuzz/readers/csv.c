// The input is a CSV file, plain or gzip, then options, and then a second file for the test split.
#include "reading.h"

#include <math.h>

static reel_csv_config take_config(Part options) {
    static const char *const names[] = {"a", "b", "a", NULL};
    reel_csv_config config = {0};
    config.header = (reel_csv_header)take_choice(&options, 3);
    config.dtype = take_choice(&options, 2) ? REEL_FLOAT64 : REEL_FLOAT32;
    config.separator = "\0,;\t| "[take_choice(&options, 6)];
    config.decimal_mark = "\0.,"[take_choice(&options, 3)];
    config.index_column = take_choice(&options, 2);
    config.allow_missing = take_choice(&options, 2);
    config.skip_lines = take_choice(&options, 4);
    config.labels = (reel_csv_labels)take_choice(&options, 3);
    config.label = take_choice(&options, 2) ? "kind" : NULL;
    config.label_column = (int[]){0, 1, 2, 3, -1, -2}[take_choice(&options, 6)];
    const int ignored = take_choice(&options, 4);
    config.ignore = ignored ? &names[3 - ignored] : NULL;
    return config;
}

// The table, printed plainly, reads as itself.
static void check_printed(reel_tensor table, const reel_csv_config *config) {
    size_t bytes;
    void *elements = elements_of(table, &bytes);
    const int64_t count = reel_tensor_count(table), columns = reel_tensor_size(table, 1);
    const char *path = fuzz_path("printed");
    FILE *file = fopen(path, "w");
    FUZZ_REQUIRE(file && count > 0);
    for (int64_t i = 0; i < count; i++) {
        const double value =
            config->dtype == REEL_FLOAT64 ? ((double *)elements)[i] : ((float *)elements)[i];
        FUZZ_REQUIRE(isfinite(value) || config->allow_missing);
        fprintf(file, "%.17g%c", value, (i + 1) % columns ? ',' : '\n');
    }
    FUZZ_REQUIRE(fclose(file) == 0);
    free(elements);
    const reel_csv_config plain = {
        .header = REEL_HEADER_ABSENT, .dtype = config->dtype, .allow_missing = true};
    require_same(table, reel_csv_read(path, &plain));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Part rest = {data, size};
    const Part text = take_part(&rest);
    const reel_source_config config = {.csv = take_config(take_part(&rest)), .holdout = 0.5};
    const reel_tensor table = reel_csv_read(part_file("train.csv", text), &config.csv);
    if (accepted(reel_check(table)) && is_modest(table)) {
        check_printed(table, &config.csv);
        if (!is_gzip(text))
            require_same(table, reel_csv_read(packed_file("packed", text), &config.csv));
    }
    reel_tensor_free(table);

    read_epoch(reel_csv_dataset_read(fuzz_path("train.csv"), &config.csv));
    if (rest.size) part_file("test.csv", rest);
    read_epoch(reel_dataset_read(fuzz_path(""), REEL_SPLIT_TEST, &config));
    return finish_input();
}
