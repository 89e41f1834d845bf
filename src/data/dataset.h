// A data set is a number of samples of fixed shapes, and a way to fetch any of them. It never
// changes, so any number of loaders and threads may fetch at once. A source of samples is a struct
// that starts with a Dataset, under an ObjectType of its own.
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "core/object.h"
#include "tensor/array.h"

enum { FIELD_INPUT, FIELD_TARGET, MAX_FIELDS };

// One part of a sample, as it is batched.
typedef struct {
    reel_dtype dtype;
    reel_shape shape; // without the batch axis
} Field;

typedef struct Dataset Dataset;

// Writes the samples at `indices`, which are in range, to the rows of the arrays in `batch`: one
// for each field, as from dataset_batch_new(). A field whose array is absent is not wanted.
typedef reel_status (*GatherFunction)(const Dataset *dataset, Context *cpu, const int64_t *indices,
                                      const Array batch[MAX_FIELDS]);

struct Dataset {
    Object object;
    GatherFunction gather;
    int64_t size;
    int field_count;
    Field fields[MAX_FIELDS];
};

// An uninitialised row-major array on the CPU for one field of `count` samples.
reel_status dataset_batch_new(const Dataset *dataset, Context *cpu, int field, int64_t count,
                              Array *array);

// The rows of CPU arrays, as reel_dataset_new() describes; `targets` may be NULL, and a divisor of
// zero is none. It has one reference and no open handle. NULL, with an error, on failure.
Dataset *array_dataset_new(const Array *inputs, const Array *targets, double input_divisor);

#endif
