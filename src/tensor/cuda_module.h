// Loading the CUDA back end, which is a module so that programs on the CPU never pay for cuBLAS.
#ifndef TENSOR_CUDA_MODULE_H
#define TENSOR_CUDA_MODULE_H

#include "tensor/backend.h"

// The table for a checked GPU, or NULL with an error that says what is missing. One thread at a
// time may call it.
const Backend *cuda_backend(reel_device device);

// Once that has succeeded.
int cuda_device_count(void);

#endif
