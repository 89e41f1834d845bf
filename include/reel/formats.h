// Tensors from and to files: IDX and NumPy arrays, pictures and tables. docs/formats.md lists the
// forms and limits.
//
// A tensor that is read is on the CPU, and the caller frees it. One that is written may be on any
// device, and replaces the file whole or not at all.
#ifndef REEL_FORMATS_H
#define REEL_FORMATS_H

#include <reel/types.h>

// Reads an IDX file, plain or gzip. Unsigned bytes stay uint8, other integers become int64, and
// floats keep their width.
REEL_API reel_tensor reel_idx_read(const char *path);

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

typedef enum reel_csv_header {
    REEL_HEADER_DETECT = 0,
    REEL_HEADER_PRESENT = 1,
    REEL_HEADER_ABSENT = 2 // and no title either, but for `skip_lines`
} reel_csv_header;

typedef enum reel_csv_labels {
    REEL_LABELS_DETECT = 0, // int64 classes: all whole numbers from 0, or all names
    REEL_LABELS_NAMES = 1,  // names, numbers or not, which become classes in sorted order
    REEL_LABELS_REAL = 2    // a target of shape [1] in `dtype`, for regression
} reel_csv_labels;

// Most files need none of this. One that is ambiguous is refused, with the field that settles it.
typedef struct reel_csv_config {
    const char *const *ignore; // the names of columns to leave out, and then NULL
    int64_t skip_lines;        // at the top of the file
    reel_csv_header header;
    reel_dtype dtype;   // float32 or float64
    char separator;     // ',', ';', '\t', '|', or ' ' for runs of spaces
    char decimal_mark;  // '.' or ','
    bool index_column;  // leave out the first column, as is done anyway if its name is empty
    bool allow_missing; // read empty cells, NA and the like as NaN, and take infinities

    // For data sets. By default the label is the column named "label", or else the first,
    // unless the header or the values speak against that.
    reel_csv_labels labels;
    const char *label;    // the column's name
    int64_t label_column; // or its number, from 1 as in messages; -1 is the last
    uint64_t reserved[10];
} reel_csv_config;
REEL_FIXED_SIZE(reel_csv_config, 128);

// Reads a table of numbers, plain or gzip, as [rows, columns]. No row is ever passed over: one that
// cannot be read is an error, with its line and column.
REEL_API reel_tensor reel_csv_read(const char *path, const reel_csv_config *config);

#endif
