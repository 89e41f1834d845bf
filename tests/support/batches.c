#include "support/batches.h"

#include "support/values.h"
#include "tensor/types.h"

#include <stdlib.h>
#include <string.h>

static reel_tensor tensor_of(Samples samples) {
    if (!samples.data) return REEL_NONE;
    const size_t bytes = (size_t)shape_count(&samples.shape) * reel_dtype_size(samples.dtype);
    return reel_tensor_from(samples.data, bytes, samples.shape, samples.dtype, REEL_CPU);
}

reel_dataset dataset_of(Samples inputs, Samples targets) {
    const reel_tensor x = tensor_of(inputs), y = tensor_of(targets);
    const reel_dataset dataset = reel_dataset_new(x, y, NULL);
    ASSERT_OK(reel_check(dataset));
    reel_tensor_free(x);
    reel_tensor_free(y);
    return dataset;
}

reel_dataset counting_dataset(int64_t size, const int64_t *labels) {
    int64_t *numbers = calloc((size_t)size + 1, sizeof *numbers);
    ck_assert_ptr_nonnull(numbers);
    for (int64_t i = 0; i < size; i++) numbers[i] = i;
    const reel_dataset dataset = dataset_of((Samples){numbers, REEL_SHAPE(size), REEL_INT64},
                                            (Samples){labels, REEL_SHAPE(size), REEL_INT64});
    free(numbers);
    return dataset;
}

static double *append(double *all, int64_t *count, reel_tensor tensor) {
    if (reel_is_none(tensor)) return all;
    double *values = values_of(tensor);
    const int64_t added = reel_tensor_count(tensor);
    double *longer = realloc(all, (size_t)(*count + added + 1) * sizeof *all);
    ck_assert_ptr_nonnull(longer);
    memcpy(longer + *count, values, (size_t)added * sizeof *all);
    *count += added;
    free(values);
    return longer;
}

Epoch read_epoch(reel_loader loader) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    Epoch epoch = {0};
    for (reel_batch batch; reel_loader_next(loader, tape, &batch); reel_tape_reset(tape)) {
        ASSERT_OK(reel_check(batch.input));
        epoch.inputs = append(epoch.inputs, &epoch.input_count, batch.input);
        epoch.targets = append(epoch.targets, &epoch.target_count, batch.target);
    }
    reel_tape_free(tape);
    return epoch;
}

Epoch read_dataset(reel_dataset dataset) {
    const reel_loader loader = reel_loader_new(dataset, 64, NULL);
    const Epoch epoch = read_epoch(loader);
    reel_loader_free(loader);
    return epoch;
}

void free_epoch(Epoch epoch) {
    free(epoch.inputs);
    free(epoch.targets);
}

static bool same_numbers(const double *a, const double *b, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (a[i] != b[i]) return false;
    }
    return true;
}

bool epochs_are_equal(Epoch a, Epoch b) {
    const bool equal = a.input_count == b.input_count && a.target_count == b.target_count &&
                       same_numbers(a.inputs, b.inputs, a.input_count) &&
                       same_numbers(a.targets, b.targets, a.target_count);
    free_epoch(a);
    free_epoch(b);
    return equal;
}
