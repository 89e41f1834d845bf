// Errors, dtypes, devices, memory and the caller's tensors.
#include "tensors.h"

static uint64_t any_handle(void) {
    const ObjectKind kind = (ObjectKind)(1 + one_of(KIND_END - 1));
    pardon_call(); // any kind will do
    const uint64_t id = is_wild() ? wild_handle(kind, choose()) : recent(kind, 0, NULL, NULL);
    return id ? id : a_tape().id;
}

FUZZ(reel_version) {
    KEEP(reel_version());
}

FUZZ(reel_last_error) {
    KEEP(reel_last_error());
}

FUZZ(reel_last_status) {
    KEEP(reel_status_name(reel_last_status()));
}

FUZZ(reel_fail) {
    const reel_status status = (reel_status)an_enum(16);
    const char *text = a_text("no");
    note_outcome(is_wild() ? reel_fail(status, NULL)
                           : reel_fail(status, "%s after %s", text ? text : "", reel_last_error()));
}

CALL(reel_status_name, (reel_status)an_enum(16))
CALL(reel_handle_status, any_handle())
CALL(reel_dtype_name, a_dtype())
CALL(reel_cuda_device, an_enum(64))
CALL(reel_device_parse,
     a_text((const char *[]){"cpu", "cuda:63", "cuda:", "cuda:99999999999"}[one_of(4)]),
     OR_NULL(&(reel_device){0}))
CALL(reel_device_name, a_device())
CALL(reel_device_status, a_device())
CALL(reel_activation_name, (reel_activation_kind)an_enum(REEL_RSQRT + 2))

FUZZ(reel_dtype_size) {
    note_outcome(reel_dtype_size(a_dtype()) > 0);
}

CALL(reel_memory_in_use, a_device())

FUZZ(reel_memory_set_limit) {
    const int64_t bytes = just(PROGRAM_MEMORY >> one_of(20));
    KEEP(reel_memory_set_limit(a_device(), bytes));
    if (bytes <= 0 || bytes > PROGRAM_MEMORY) limit_memory(PROGRAM_MEMORY);
}

FUZZ(reel_memory_trim) {
    reel_memory_trim();
    note_outcome(true);
}

// ---- Tensors

CALL(reel_tensor_new, a_shape(ANY_RANK), a_dtype(), a_device())

FUZZ(reel_tensor_from) {
    const reel_shape shape = a_shape(ANY_RANK);
    const reel_dtype dtype = a_dtype();
    size_t bytes;
    const void *data = room_for(shape, dtype, &bytes);
    KEEP(reel_tensor_from(data, bytes, shape, dtype, a_device()));
}

FUZZ(reel_tensor_wrap) {
    const reel_shape shape = a_shape(ANY_RANK);
    const reel_dtype dtype = a_dtype();
    const size_t offset = is_wild();
    size_t bytes;
    room_for(shape, dtype, &bytes);
    int64_t *strides = scratch((size_t)rank_of(shape) * sizeof *strides);
    for (int i = 0; i < rank_of(shape); i++) strides[i] = an_amount();
    reel_wrap_config config = {a_flag() ? strides : NULL, release};
    const reel_wrap_config *given = CONFIG(config);
    char *data = config.user =
        config_is_sound() ? to_release(bytes + offset) : scratch(bytes + offset);
    KEEP(reel_tensor_wrap(OR_NULL(data + offset), bytes, shape, dtype, given));
}

CALL(reel_tensor_changed, any_tensor())
CALL(reel_tensor_free, TO_FREE(any_tensor()))
CALL(reel_tensor_shape, any_tensor())
CALL(reel_tensor_dtype, any_tensor())
CALL(reel_tensor_device, any_tensor())
CALL(reel_tensor_size, any_tensor(), an_axis(USUAL_SHAPE))
CALL(reel_tensor_count, any_tensor())
CALL(reel_item, tensor_of(REEL_SCALAR, a_dtype()), OR_NULL(&(double){0}))
CALL(reel_tensor_print, any_tensor(), a_stream())

FUZZ(reel_read) {
    const reel_tensor x = any_tensor();
    size_t bytes;
    void *data = room_for(shape_of(x), dtype_of(x), &bytes);
    KEEP(reel_read(x, data, bytes));
}

FUZZ(reel_write) {
    const reel_tensor x = any_tensor();
    size_t bytes;
    uint8_t *data = room_for(shape_of(x), dtype_of(x), &bytes);
    const unsigned byte = choose() % 0x7f; // never the NaN that stands for unwritten memory
    for (size_t i = 0; data && i < bytes; i++) data[i] = (uint8_t)byte;
    KEEP(reel_write(x, data, bytes));
}

FUZZ(reel_assign) {
    const reel_tensor x = any_tensor();
    KEEP(reel_assign(x, twin_of(x)));
}

FUZZ(reel_tensor_data) {
    const reel_tensor x = any_tensor();
    const void *data = NULL;
    int64_t strides[REEL_MAX_RANK] = {0}, last = 0;
    const reel_status status = reel_tensor_data(x, OR_NULL(&data), OR_NULL(strides));
    KEEP(status);
    const reel_shape shape = shape_of(x);
    if (status || element_count(shape) <= 0) return;
    FUZZ_REQUIRE(data);
    for (int i = 0; i < shape.rank; i++) last += (shape.size[i] - 1) * strides[i];
    (void)((const volatile char *)data)[last * (int64_t)reel_dtype_size(dtype_of(x))];
}
