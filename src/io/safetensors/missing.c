#include "io/safetensors/format.h"

reel_status safetensors_list(int descriptor, size_t bytes, Listing *listing) {
    (void)descriptor, (void)bytes, (void)listing;
    return fail_missing_part("REEL_SAFETENSORS", "reading safetensors");
}

reel_status safetensors_save(const char *path, const Records *records) {
    (void)path, (void)records;
    return fail_missing_part("REEL_SAFETENSORS", "writing safetensors");
}
