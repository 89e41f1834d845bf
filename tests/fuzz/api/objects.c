#include "objects.h"

#include "tensors.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static Known records[1 << 15];
static size_t record_count;
static _Atomic int unreleased;

Known *remember(ObjectKind kind, uint64_t id) {
    FUZZ_REQUIRE(record_count < REEL_COUNT(records));
    records[record_count] = *known(id);
    records[record_count].kind = kind;
    records[record_count].id = id;
    return &records[record_count++];
}

Known *known(uint64_t id) {
    static Known stranger;
    for (size_t i = record_count; i--;) {
        if (records[i].id == id) return &records[i];
    }
    stranger = (Known){.inputs = {USUAL_SHAPE, USUAL_SHAPE}};
    return &stranger;
}

// Objects go in the order in which they came, so that each goes before whatever uses it.
void free_objects(void) {
    for (size_t i = 0; i < record_count; i++) {
        const Known *record = &records[i];
        if (record->kind == KIND_PROGRESS)
            reel_progress_free((reel_progress){record->id});
        else if (record->kind == KIND_GROUP)
            reel_group_free((reel_group){record->id});
        else
            object_free(record->id, record->kind, "the end");
    }
    record_count = 0;
    FUZZ_REQUIRE(unreleased == 0);
}

// Unlike reel_check(), this leaves the latest error alone.
static bool is_usable(uint64_t id, ObjectKind kind) {
    void *object = object_find(id, kind);
    object_release(object);
    return object;
}

uint64_t recent(ObjectKind kind, unsigned n, bool (*suits)(uint64_t id, const void *wish),
                const void *wish) {
    uint64_t found = 0;
    for (size_t i = record_count; i--;) {
        const Known *record = &records[i];
        if (record->kind != kind || record->aside || !is_usable(record->id, kind)) continue;
        if (suits && !suits(record->id, wish)) continue;
        found = record->id;
        if (n-- == 0) break;
    }
    return found;
}

// A handle that was given and no longer works, or else one that failed.
static uint64_t stale_handle(ObjectKind kind) {
    for (size_t i = record_count; i--;) {
        if (records[i].kind == kind && !is_usable(records[i].id, kind)) return records[i].id;
    }
    return reel_tensor_new(REEL_SHAPE(-1), REEL_FLOAT32, REEL_CPU).id;
}

uint64_t wild_handle(ObjectKind kind, unsigned choice) {
    const size_t back = choose() % (record_count + !record_count);
    const uint64_t other = record_count ? records[record_count - 1 - back].id : 1;
    uint64_t id = 0;
    switch (choice % 8) {
    case 0: break;
    case 1: id = reel_dense_new(-1, 1, NULL).id; break;
    case 2:
    case 3: id = stale_handle(kind); break;
    case 4: id = other; break;
    case 5: id = other ^ UINT64_C(1) << choose() % 64; break;
    case 6: id = (other << 8 >> 8) | (uint64_t)kind << 56; break;
    default: id = UINT64_C(0x0101010101010101) * choose();
    }
    if (id && !is_usable(id, kind)) doom_call();
    // A forged handle may be one that the program was never given, of any size.
    const bool strange = known(id)->id != id || (known(id)->aside && kind != KIND_MODULE);
    return strange && is_usable(id, kind) ? 0 : id;
}

uint64_t a_handle(ObjectKind kind, uint64_t (*make)(void)) {
    const unsigned choice = choose();
    if (choice >= FIRST_WILD) return wild_handle(kind, choice);
    const uint64_t id = recent(kind, choice < 160 ? 0 : choice % 4, NULL, NULL);
    return id ? id : make();
}

void *to_release(size_t bytes) {
    unreleased++;
    return calloc(1, bytes); // NOLINT(clang-analyzer-optin.portability.UnixAPI): as in scratch()
}

void release(void *user) {
    unreleased--;
    free(user);
    maybe_interrupt();
}

void keep_status(reel_status status) {
    if (status) FUZZ_REQUIRE(status == reel_last_status() && strlen(reel_last_error()) > 0);
    note_outcome(status == REEL_OK);
}

Known *keep_handle(ObjectKind kind, uint64_t id) {
    Known *record = remember(kind, id);
    if (id_is_failed(id)) FUZZ_REQUIRE(reel_handle_status(id) && strlen(reel_last_error()) > 0);
    note_outcome(!id_is_failed(id));
    return record;
}

Known *keep_module(reel_module module) {
    return keep_handle(KIND_MODULE, module.id);
}

// Reading every element shows a view that runs past its storage, or a kernel that left a gap.
static Known *read_back(Known *record) {
    const reel_tensor tensor = {record->id};
    if (!is_usable(tensor.id, KIND_TENSOR)) return record;
    const int64_t count = reel_tensor_count(tensor);
    FUZZ_REQUIRE(count >= 0 && count == element_count(reel_tensor_shape(tensor)));
    record->aside = count > MAX_ELEMENTS;
    if (record->aside || is_interrupting()) return record; // a step may not read
    const size_t bytes = (size_t)count * reel_dtype_size(reel_tensor_dtype(tensor));
    void *data = scratch(bytes);
    const reel_status status = reel_read(tensor, data, bytes);
    FUZZ_REQUIRE(status != REEL_ERROR_SHAPE && status != REEL_ERROR_HANDLE);
    // Under a sanitizer new memory is all ones, a NaN that arithmetic passes on and never makes.
    const uint32_t *words = data, unwritten = UINT32_MAX;
    for (int64_t i = 0; reel_tensor_dtype(tensor) == REEL_FLOAT32 && i < count; i++)
        FUZZ_REQUIRE(words[i] != unwritten);
    return record;
}

Known *inspect(reel_tensor tensor) {
    return read_back(remember(KIND_TENSOR, tensor.id));
}

Known *keep_tensor(reel_tensor tensor) {
    return read_back(keep_handle(KIND_TENSOR, tensor.id));
}

void keep_shape(reel_shape shape) {
    FUZZ_REQUIRE(shape.rank <= REEL_MAX_RANK);
    note_outcome(shape.rank >= 0);
}

void keep_text(const char *text) {
    note_outcome(text && strlen(text) < SIZE_MAX); // which reads it all
}

void keep_integer(int64_t integer) {
    note_outcome(integer >= 0);
}

void keep_real(double real) {
    note_outcome(!isnan(real));
}
