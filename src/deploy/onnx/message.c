#include "deploy/onnx/message.h"

#include "core/memory.h"
#include "io/file.h"

#include <string.h>
#include <unistd.h>

static const int32_t data_types[] = {
    [REEL_FLOAT32] = 1,  [REEL_UINT8] = 2,    [REEL_INT64] = 7,    [REEL_BOOL] = 9,
    [REEL_FLOAT16] = 10, [REEL_FLOAT64] = 11, [REEL_BFLOAT16] = 16};

reel_dtype dtype_from_onnx(int64_t data_type) {
    for (size_t i = 0; i < REEL_COUNT(data_types); i++) {
        if (data_types[i] == data_type) return (reel_dtype)i;
    }
    return data_type == ONNX_INT32 ? REEL_INT64 : REEL_DTYPE_INVALID;
}

int32_t dtype_to_onnx(reel_dtype dtype) {
    return data_types[dtype];
}

const char *onnx_type_name(int64_t data_type) {
    static const char *const names[] = {
        "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
        "int32",          "int64",      "string",         "bool",       "float16",   "float64",
        "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
        "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
        "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};
    return (uint64_t)data_type < REEL_COUNT(names) ? names[data_type] : "unknown";
}

enum { BLOCK_OVERHEAD = 48 };

typedef struct {
    size_t left;
    reel_status status;
} Budget;

static void *allocate_within(void *job, size_t bytes) {
    Budget *budget = job;
    if (bytes > budget->left || budget->left - bytes < BLOCK_OVERHEAD) {
        budget->status = fail(REEL_ERROR_UNSUPPORTED,
                              "the model has too many parts: unpacked, it would take over twice "
                              "its size and %d MiB more",
                              SPARE_BYTES >> 20);
        return NULL;
    }
    budget->left -= bytes + BLOCK_OVERHEAD;
    void *block = memory_allocate(1, bytes);
    if (!block) budget->status = REEL_ERROR_MEMORY;
    return block;
}

static void give_back(void *job, void *block) {
    (void)job;
    memory_free(block);
}

void onnx_free(Onnx__Model *model) {
    if (model) onnx__model__free_unpacked(model, &(ProtobufCAllocator){.free = give_back});
}

static reel_status unpack(const uint8_t *data, size_t bytes, Onnx__Model **model) {
    Budget budget = {UNPACKED_FACTOR * bytes + SPARE_BYTES};
    *model = onnx__model__unpack(&(ProtobufCAllocator){allocate_within, give_back, &budget}, bytes,
                                 data);
    if (*model && (*model)->graph) return REEL_OK;
    onnx_free(*model);
    *model = NULL;
    if (budget.status) return budget.status;
    // Writers put the IR version first, which is field 1, a number.
    if (bytes && data[0] == 1 << 3)
        return fail(REEL_ERROR_FORMAT, "the ONNX model is cut short or damaged");
    return fail_file_kind("an ONNX model", data, bytes);
}

reel_status onnx_read(const char *path, Onnx__Model **model) {
    int file;
    size_t bytes;
    TRY(file_open(path, &file, &bytes));
    uint8_t *data = NULL;
    if (bytes > ONNX_MAX_BYTES)
        reel_fail(REEL_ERROR_FORMAT, "this is not an ONNX model: none is larger than 2 GiB");
    else
        data = ALLOCATE(uint8_t, bytes);
    reel_status status = data ? file_read(file, data, bytes) : last_failure();
    close(file);
    if (!status) status = unpack(data, bytes, model);
    memory_free(data);
    return status;
}

const Onnx__Attribute *find_attribute(const Onnx__Node *node, const char *name) {
    for (size_t i = 0; i < node->n_attributes; i++) {
        if (strcmp(or_empty(node->attributes[i]->name), name) == 0) return node->attributes[i];
    }
    return NULL;
}
