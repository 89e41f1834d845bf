// The handles that a program has been given, and the choice of one as an argument: usually the
// newest that works, or a new one if there is none. A wild choice gives a zero, failed, stale or
// forged handle, or one of another kind.
#ifndef FUZZ_API_OBJECTS_H
#define FUZZ_API_OBJECTS_H

#include "values.h"

#include "core/object.h"

// What is remembered of an object, so that later calls can suit it.
typedef struct {
    uint64_t id;
    ObjectKind kind;
    bool aside;           // too large to work on, or given to a container: chosen only by mistake
    reel_shape inputs[2]; // a module's first and other inputs
    reel_dtype input_dtype;
    int64_t size;      // the classes of metrics, the columns of a log, the inputs of a step
    reel_module model; // of an optimiser or an average
} Known;

// Each is freed when the program ends. The record stands until then.
Known *remember(ObjectKind kind, uint64_t id);
Known *known(uint64_t id); // a blank record for a stranger
void free_objects(void);

// The n-th newest usable handle that `suits`, which may be NULL; or zero.
uint64_t recent(ObjectKind kind, unsigned n, bool (*suits)(uint64_t id, const void *wish),
                const void *wish);
uint64_t wild_handle(ObjectKind kind, unsigned choice);
uint64_t a_handle(ObjectKind kind, uint64_t (*make)(void));

// A handle for reel_x_free(), which takes failed ones.
#define TO_FREE(handle) (pardon_call(), handle)

// For a callback's `user`: release() must then be called exactly once, and frees the memory.
void *to_release(size_t bytes);
void release(void *user);

// ---- Results

Known *keep_handle(ObjectKind kind, uint64_t id);
Known *keep_tensor(reel_tensor tensor);
Known *keep_module(reel_module module);
void keep_status(reel_status status);
void keep_shape(reel_shape shape);
void keep_text(const char *text);
void keep_integer(int64_t integer); // negative for a failure
void keep_real(double real);        // NaN for a failure

// Reads a tensor that came by a pointer, and remembers it.
Known *inspect(reel_tensor tensor);

#define KEEPER(type, kind)                                                                         \
    static inline Known *keep_##type(reel_##type handle) {                                         \
        return keep_handle(kind, handle.id);                                                       \
    }
KEEPER(tape, KIND_TAPE)
KEEPER(optimizer, KIND_OPTIMIZER)
KEEPER(schedule, KIND_SCHEDULE)
KEEPER(dataset, KIND_DATASET)
KEEPER(loader, KIND_LOADER)
KEEPER(step, KIND_STEP)
KEEPER(average, KIND_AVERAGE)
KEEPER(metrics, KIND_METRICS)
KEEPER(logger, KIND_LOG)
KEEPER(progress, KIND_PROGRESS)
KEEPER(group, KIND_GROUP)
KEEPER(archive, KIND_ARCHIVE)

// clang-format off
#define KEEP(result)                                                                               \
    _Generic((result),                                                                             \
        reel_tensor: keep_tensor, reel_module: keep_module, reel_tape: keep_tape,                  \
        reel_optimizer: keep_optimizer, reel_schedule: keep_schedule, reel_dataset: keep_dataset,  \
        reel_loader: keep_loader, reel_step: keep_step, reel_average: keep_average,                \
        reel_metrics: keep_metrics, reel_logger: keep_logger, reel_progress: keep_progress,        \
        reel_group: keep_group, reel_archive: keep_archive, reel_status: keep_status,              \
        reel_shape: keep_shape, const char *: keep_text, double: keep_real,                       \
        default: keep_integer)(result)
// clang-format on

// ---- Arguments. Those of a kind are defined beside the calls that make it.

reel_tape a_tape(void);
reel_tape latest_tape(void); // the one that a_tape() last gave
reel_module a_module(void);
reel_module a_child(void); // for a container to take over
reel_optimizer an_optimizer(void);
reel_schedule a_schedule(void);
reel_dataset a_dataset(void);
const reel_dataset_config *a_dataset_config(void);
reel_loader a_loader(void);
reel_average an_average(void);

// The path of one of the module's tensors, or of the module that holds it.
const char *a_tensor_path(reel_module module);
const char *a_child_path(reel_module module);
const char *a_pattern(reel_module module);

// Keeps a new module that takes inputs of this shape, and usually initialises it.
Known *keep_layer(reel_module module, reel_shape input);

// Runs the module forward and backward on the tape.
void make_gradients(reel_tape tape, reel_module module);

// The name of a file that could be written.
const char *a_path(const char *usual);

// A list for a checkpoint.
const reel_entry *some_entries(size_t *count);

#endif
