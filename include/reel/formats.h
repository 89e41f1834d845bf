// Tensors from and to files: NumPy arrays and pictures. docs/formats.md lists the forms and limits.
//
// A tensor that is read is on the CPU, and the caller frees it. One that is written may be on any
// device, and replaces the file whole or not at all.
#ifndef REEL_FORMATS_H
#define REEL_FORMATS_H

#include <reel/types.h>

// Reads a .npy file, plain or gzip, of either byte order, in C or Fortran order. Bools, uint8 and
// floats keep their dtype, and other integers become int64.
REEL_API reel_tensor reel_npy_read(const char *path);

// NumPy has no bfloat16, so that is written as float32.
REEL_API REEL_MUST_CHECK reel_status reel_npy_write(const char *path, reel_tensor tensor);

// Reads a JPEG or PNG file as uint8 [channels, height, width], turned as its EXIF data says.
// `channels` is 3 for RGB or 1 for grey, whatever the file holds. Alpha is left out.
REEL_API reel_tensor reel_image_read(const char *path, int channels);

// Writes [height, width] or [channels, height, width] as a PNG file: grey, RGB or RGBA for 1, 3 or
// 4 channels. It takes uint8, or floats, which are clamped to 0 to 1. A NaN is an error.
REEL_API REEL_MUST_CHECK reel_status reel_image_write(const char *path, reel_tensor image);

#endif
