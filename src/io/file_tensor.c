#include "io/file_tensor.h"

#include "io/file.h"
#include "tensor/tensor.h"

#include <reel/tensor.h>

reel_tensor file_tensor_publish(const char *function, const char *path, Array *array) {
    Tensor *tensor = array->storage ? tensor_new(array) : NULL;
    if (!tensor) error_locate_file(function, path);
    return (reel_tensor){object_publish(tensor)};
}

static reel_status copy_to_host(Context *cpu, const Tensor *tensor, Array *copy) {
    const Array *array = &tensor->array;
    TRY(check_initialised(array, "the tensor"));
    TRY(context_open(cpu, REEL_CPU));
    TRY(array_new(cpu, &array->shape, array->dtype, layout_row_major(), copy));
    // This waits for a tape's work, and brings its faults to light.
    return reel_read(tensor_handle(tensor), array_host_data(copy), array_bytes(copy));
}

reel_status file_tensor_write(const char *function, const char *path, reel_tensor handle,
                              ArrayWriter write) {
    Context cpu = {0};
    Array copy = {0};
    Tensor *tensor = tensor_acquire(handle, "the tensor");
    reel_status status = tensor ? check_path(path) : last_failure();
    if (!status) status = copy_to_host(&cpu, tensor, &copy);
    if (!status) status = write(&cpu, path, &copy);
    array_release(&copy);
    context_close(&cpu);
    object_release(tensor);
    return status ? error_locate_file(function, path) : REEL_OK;
}
