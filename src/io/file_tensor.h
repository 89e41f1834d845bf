// The two ends of a public function that reads or writes one tensor.
#ifndef IO_FILE_TENSOR_H
#define IO_FILE_TENSOR_H

#include "tensor/array.h"

// The caller's handle to an array, which it takes over. An absent array stands for the latest
// failure, which is put down to the function and the file.
reel_tensor file_tensor_publish(const char *function, const char *path, Array *array);

// Writes a row-major array on the CPU.
typedef reel_status (*ArrayWriter)(Context *cpu, const char *path, const Array *array);

// Hands a copy of the tensor to `write`.
reel_status file_tensor_write(const char *function, const char *path, reel_tensor handle,
                              ArrayWriter write);

#endif
