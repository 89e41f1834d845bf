// What the readers' targets share: cutting an input into files, and reading all that was accepted.
#ifndef FUZZ_READERS_READING_H
#define FUZZ_READERS_READING_H

#include "core/budget.h"
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} Part;

// Takes what comes before the next line of "--", or else all, so that any file is an input too.
static inline Part take_part(Part *rest) {
    static const char line[] = "\n--\n";
    const uint8_t *end = memmem(rest->data, rest->size, line, strlen(line));
    const Part part = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    const size_t taken = part.size + (end ? strlen(line) : 0);
    *rest = (Part){rest->data + taken, rest->size - taken};
    return part;
}

// One of `count` choices; the first if the options have run out.
static inline int take_choice(Part *options, int count) {
    if (!options->size) return 0;
    options->size--;
    return *options->data++ % count;
}

static inline const char *part_file(const char *name, Part part) {
    return fuzz_file(name, part.data, part.size);
}

static inline bool is_gzip(Part part) {
    return part.size >= 2 && memcmp(part.data, "\x1f\x8b", 2) == 0;
}

static inline const char *packed_file(const char *name, Part part) {
    const char *path = fuzz_path(name);
    gzFile file = gzopen(path, "wb1");
    FUZZ_REQUIRE(file && gzfwrite(part.data, 1, part.size, file) == part.size);
    FUZZ_REQUIRE(gzclose(file) == Z_OK);
    return path;
}

// A reader that goes past the end of a file fails with REEL_ERROR_IO, which is a finding.
static inline bool accepted(reel_status status) {
    FUZZ_REQUIRE(status != REEL_ERROR_IO && status != REEL_ERROR_STATE &&
                 status != REEL_ERROR_HANDLE);
    return status == REEL_OK;
}

// The elements in row-major order, for the caller to free().
static inline void *elements_of(reel_tensor tensor, size_t *bytes) {
    *bytes = (size_t)reel_tensor_count(tensor) * reel_dtype_size(reel_tensor_dtype(tensor));
    void *elements = malloc(*bytes + 1);
    FUZZ_REQUIRE(elements && reel_read(tensor, elements, *bytes) == REEL_OK);
    return elements;
}

// Carries a checksum on over the elements.
static inline uLong add_elements(uLong checksum, reel_tensor tensor) {
    size_t bytes;
    void *elements = elements_of(tensor, &bytes);
    checksum = crc32_z(checksum, elements, bytes);
    free(elements);
    return checksum;
}

// Reading a tensor out may take a second copy, for which the memory limit must leave room.
static inline bool is_modest(reel_tensor tensor) {
    return reel_tensor_count(tensor) <= FUZZ_MEMORY_LIMIT / 64;
}

// `second` is another reading of what `first` holds, or of the same failure. It is freed.
static inline void require_same(reel_tensor first, reel_tensor second) {
    const reel_status status = reel_check(first), other = reel_check(second);
    if (status != REEL_ERROR_MEMORY && other != REEL_ERROR_MEMORY) FUZZ_REQUIRE(status == other);
    if (!status && !other) {
        const reel_shape a = reel_tensor_shape(first), b = reel_tensor_shape(second);
        FUZZ_REQUIRE(a.rank == b.rank &&
                     memcmp(a.size, b.size, (size_t)a.rank * sizeof *a.size) == 0);
        FUZZ_REQUIRE(reel_tensor_dtype(first) == reel_tensor_dtype(second));
        FUZZ_REQUIRE(!is_modest(first) || add_elements(0, first) == add_elements(0, second));
    }
    reel_tensor_free(second);
}

typedef struct {
    bool complete;
    uLong inputs, targets; // checksums
} Epoch;

// Reads every sample and class name of a data set, which may be a failed one, and frees it.
static inline Epoch read_epoch(reel_dataset dataset) {
    Epoch epoch = {accepted(reel_check(dataset))};
    if (!epoch.complete) return epoch;
    const int64_t classes =
        *reel_dataset_class_name(dataset, 0) ? reel_dataset_classes(dataset) : 0;
    for (int64_t i = 0; i < classes; i++) FUZZ_REQUIRE(*reel_dataset_class_name(dataset, i));
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    const reel_loader loader =
        reel_loader_new(dataset, 256, &(reel_loader_config){.threads = REEL_NO_THREADS});
    int64_t samples = 0;
    for (reel_batch batch; epoch.complete && reel_loader_next(loader, tape, &batch);) {
        epoch.complete = accepted(reel_check(batch.input));
        if (!epoch.complete) break;
        samples += reel_tensor_size(batch.input, 0);
        epoch.inputs = add_elements(epoch.inputs, batch.input);
        if (!reel_is_none(batch.target)) epoch.targets = add_elements(epoch.targets, batch.target);
        reel_tape_reset(tape);
    }
    FUZZ_REQUIRE(!epoch.complete || samples == reel_dataset_size(dataset));
    reel_loader_free(loader);
    reel_tape_free(tape);
    reel_dataset_free(dataset);
    return epoch;
}

// Readers count their dependencies' memory by hand, and what they fail to give back adds up. The
// table of handles stays.
static inline int finish_input(void) {
    fuzz_empty_folder();
    fuzz_require_no_leaks();
    FUZZ_REQUIRE(FUZZ_MEMORY_LIMIT - budget_left(0) < 1 << 18);
    return 0;
}

#endif
