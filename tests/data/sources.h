// What the tests of data sets from files share.
#ifndef DATA_SOURCES_H
#define DATA_SOURCES_H

#include "support/batches.h"
#include "support/files.h"
#include "support/sweep.h"
#include "support/values.h"

#include <reel/datasets.h>
#include <string.h>

#define ASSERT_UNREAD(path, split, status, words)                                                  \
    ASSERT_FAILS(reel_check(reel_dataset_read(path, split, NULL)), status, words)

static inline void write_text(const char *path, const char *text) {
    (strstr(path, ".gz") ? write_gzip : write_bytes)(path, text, strlen(text));
}

// The inputs' elements times `scale`, and then the targets', are these. It frees the data set.
#define ASSERT_SAMPLES(dataset, scale, ...) assert_samples(dataset, scale, NUMBERS(__VA_ARGS__))
static inline void assert_samples(reel_dataset dataset, float scale, const double *values,
                                  size_t count) {
    ASSERT_OK(reel_check(dataset));
    const Epoch epoch = read_dataset(dataset);
    ck_assert_int_eq(epoch.input_count + epoch.target_count, (int64_t)count);
    for (int64_t i = 0; i < epoch.input_count; i++)
        ck_assert_double_eq_tol(epoch.inputs[i] * scale, *values++, 1e-4);
    for (int64_t i = 0; i < epoch.target_count; i++)
        ck_assert_double_eq(epoch.targets[i], *values++);
    free_epoch(epoch);
    reel_dataset_free(dataset);
}

static inline void assert_survives_any_allocation(const char *path) {
    const reel_source_config config = {.image.height = 2, .holdout = 0.5};
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_dataset dataset = reel_dataset_read(path, REEL_SPLIT_TEST, &config);
        const reel_status status = reel_dataset_classes(dataset) < 0 ? reel_last_status() : REEL_OK;
        sweep_failed(&sweep, status);
        reel_dataset_free(dataset);
    }
}

#endif
