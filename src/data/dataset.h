// A data set is a number of samples of fixed shapes, and a way to fetch any of them. It never
// changes, so any number of loaders and threads may fetch at once. A source of samples is a struct
// that starts with a Dataset, under an ObjectType of its own.
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "core/object.h"
#include "data/resize.h"
#include "tensor/array.h"

enum { FIELD_INPUT, FIELD_TARGET, MAX_FIELDS };

// One part of a sample, as it is batched.
typedef struct {
    reel_dtype dtype;
    reel_shape shape; // without the batch axis
} Field;

// Fails unless such samples can be batched.
reel_status field_check(const Field *field);

// `count` items along a new first axis.
reel_status field_stack(const Field *item, int64_t count, Field *stack);

typedef struct Dataset Dataset;

// Writes the samples at `indices`, which are in range, to the rows of the arrays in `batch`: one
// for each field, dense and row-major from array_host_data(). A field whose array is absent is not
// wanted, so labels are read without their inputs. Several threads call it at once, for a few rows
// each. A source that is random draws from `key`, which stands for the seed and the epoch, and the
// index.
typedef reel_status (*GatherFunction)(const Dataset *dataset, Context *cpu, uint64_t key,
                                      const int64_t *indices, const Array batch[MAX_FIELDS]);

// Gives the whole picture that an input was cut from, for crops of it: upright, uint8, interleaved,
// with the input's channels. A decoder may shrink it while its shorter side stays at least
// `least_side`. The caller only reads it, and then gives `*owned`, which starts as NULL, to
// memory_free().
typedef reel_status (*PictureFunction)(const Dataset *dataset, int64_t index, int64_t least_side,
                                       Raster *picture, void **owned);

struct Dataset {
    Object object;
    GatherFunction gather;
    int64_t size;
    int field_count;
    Field fields[MAX_FIELDS];

    // The rest may be left zero. The pointers are owned, and freed by dataset_destroy().
    PictureFunction read_picture;
    bool slow;          // it reads files or computes, so a loader works ahead on threads
    bool caller_only;   // a loader must not do that
    int64_t classes;    // if zero, the labels are read to count them
    char **class_names; // `classes` of them; it and each are from core/memory.h
    char *note;         // one line on what was passed over in reading: stray files, say
    Dataset *source;    // of one made from another, whose names and note it shares
    int depth;          // how many lie below it in that way
};

// Every source's `destroy` calls this.
void dataset_destroy(Dataset *dataset);

// A data set of `bytes` bytes that starts with the size, fields and classes of `source`, and holds
// a reference to it. NULL, with an error, on failure.
void *dataset_derive(const ObjectType *type, size_t bytes, Dataset *source, GatherFunction gather);

// The `destroy` of one that holds nothing else.
void dataset_destroy_object(Object *object);

// The gather of one that makes a row at a time, with `room` for `reads` samples of its source.
typedef reel_status (*SampleFunction)(const Dataset *dataset, Context *cpu, uint64_t key,
                                      int64_t index, const Array room[MAX_FIELDS],
                                      const Array row[MAX_FIELDS]);
reel_status dataset_gather_each(const Dataset *dataset, Context *cpu, uint64_t key,
                                const int64_t *indices, const Array batch[MAX_FIELDS],
                                SampleFunction make, int64_t reads);

// The key for one sample's random numbers, unrelated to those of the data sets below.
uint64_t dataset_sample_key(const Dataset *dataset, uint64_t key, int64_t index);

// The data set behind a handle, with a new reference; or NULL with an error.
Dataset *dataset_acquire(reel_dataset handle);

// Ends a public constructor: releases `source`, which may be NULL, and gives the handle of `made`
// or, if that is NULL, the latest failure as that of `function`.
reel_dataset dataset_publish(void *made, Dataset *source, const char *function);

// An uninitialised row-major array on the CPU for one field of `count` samples.
reel_status dataset_batch_new(const Dataset *dataset, Context *cpu, int field, int64_t count,
                              Array *array);

// The same for every field, into absent arrays that batch_release() frees, on failure too.
reel_status dataset_batches_new(const Dataset *dataset, Context *cpu, int64_t count,
                                Array batch[MAX_FIELDS]);
void batch_release(Array batch[MAX_FIELDS]);

// The number of rows in a batch, of which at least one array is present.
static inline int64_t batch_count(const Array batch[MAX_FIELDS]) {
    return batch[batch[FIELD_INPUT].storage ? FIELD_INPUT : FIELD_TARGET].shape.size[0];
}

// Borrowed views of `count` rows of a batch's arrays, from `first` on. Absent ones stay so.
void batch_rows(const Array batch[MAX_FIELDS], int64_t first, int64_t count,
                Array rows[MAX_FIELDS]);

// The samples of `source` at `indices`, which are in range and which it takes over, on failure too.
// NULL, with an error, on failure.
Dataset *subset_new(Dataset *source, int64_t *indices, int64_t count);

// The two parts of reel_dataset_split(), with one reference each; both NULL on failure.
enum { PART_KEPT, PART_HELD_OUT, PARTS };
reel_status dataset_split(Dataset *source, double share, uint64_t seed, Dataset *parts[PARTS]);

// Whether each target is a single label.
bool dataset_has_labels(const Dataset *dataset);

// Calls `visit` with each element of each target, in order. They must be int64 or uint8.
typedef void (*LabelFunction)(void *user, int64_t sample, int64_t label);
reel_status dataset_visit_labels(const Dataset *dataset, LabelFunction visit, void *user);

// As reel_dataset_classes().
reel_status dataset_count_classes(const Dataset *dataset, int64_t *classes);

// The rules of a reel_dataset_config: the divisors allowed, and the dtype of what is batched.
reel_status check_divisor(double input_divisor);
reel_dtype divided_dtype(reel_dtype dtype, double input_divisor);

// One field of the gather of the data set below: the rows of `from` at `indices`, divided.
reel_status array_gather_rows(Context *cpu, const Array *from, const int64_t *indices,
                              double divisor, const Array *batch);

// The rows of CPU arrays, as reel_dataset_new() describes; `targets` may be NULL, and a divisor of
// zero is none. It has one reference and no open handle. NULL, with an error, on failure.
Dataset *array_dataset_new(const Array *inputs, const Array *targets, double input_divisor);

#endif
