// safetensors: a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes.
#ifndef IO_SAFETENSORS_FORMAT_H
#define IO_SAFETENSORS_FORMAT_H

#include "io/record.h"

// Appends the tensors, each with its extent or a problem. The caller frees the listing.
reel_status safetensors_list(int descriptor, size_t bytes, Listing *listing);

// Puts a file of arrays in place of `path` atomically.
reel_status safetensors_save(const char *path, const Records *records);

#endif
