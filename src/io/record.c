#include "io/record.h"

#include "io/ascii.h"
#include "io/file.h"
#include "io/hdf5/format.h"
#include "io/safetensors/format.h"
#include "tensor/convert.h"
#include "tensor/transfer.h"

reel_status records_add(Records *records, const FileRecord *record) {
    TRY(VECTOR_RESERVE(*records, 1));
    VECTOR_PUSH(*records, *record);
    array_retain(&record->array);
    return REEL_OK;
}

void records_free(Records *records) {
    for (size_t i = 0; i < records->count; i++) array_release(&records->items[i].array);
    memory_free(records->items);
    *records = (Records){0};
}

reel_status check_extension(const char *path) {
    TRY(check_path(path));
    if (ends_among(path, "safetensors,h5,hdf5,")) return REEL_OK;
    return fail(
        REEL_ERROR_ARGUMENT,
        "the name does not say which format to write: end it in .safetensors, .h5 or .hdf5");
}

reel_status records_save(const char *path, const Records *records) {
    TRY(check_extension(path));
    if (records->count > MAX_ITEMS)
        return fail(REEL_ERROR_ARGUMENT, "there are %zu tensors, and a file may have %d",
                    records->count, MAX_ITEMS);
    if (ends_among(path, "safetensors,")) return safetensors_save(path, records);
    return hdf5_save(path, records, false);
}

static reel_status check_range(const Array *from, const Array *to) {
    const bool widens =
        from->dtype == to->dtype || reel_dtype_size(to->dtype) > reel_dtype_size(from->dtype);
    const void *before = array_host_data(from), *after = array_host_data(to);
    for (int64_t i = 0, count = widens ? 0 : array_count(to); i < count; i++) {
        if (isinf(read_double(to->dtype, after, i)) && !isinf(read_double(from->dtype, before, i)))
            return fail(REEL_ERROR_MISMATCH, "it holds %g, which is beyond the range of %s",
                        read_double(from->dtype, before, i), reel_dtype_name(to->dtype));
    }
    return REEL_OK;
}

reel_status array_on_host(const Array *array, reel_dtype dtype, Array *host) {
    Context cpu;
    Array dense = {0};
    *host = (Array){0};
    TRY(context_open(&cpu, REEL_CPU));
    reel_status status = (array_device(array) == REEL_CPU ? array_densify : array_transfer)(
        &cpu, array, array->dtype, layout_row_major(), &dense);
    if (!status) status = array_densify(&cpu, &dense, dtype, layout_row_major(), host);
    if (!status) status = check_range(&dense, host);
    if (status) array_release(host);
    array_release(&dense);
    context_close(&cpu);
    return status;
}

bool arrays_are_identical(const Array *a, const Array *b) {
    const size_t bytes = array_bytes(a);
    return a->dtype == b->dtype &&
           (!bytes || memcmp(array_host_data(a), array_host_data(b), bytes) == 0);
}
