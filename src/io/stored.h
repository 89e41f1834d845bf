// An array that lies in a file after a header, and ends with it: what IDX and .npy have in common.
// Messages do not name the file.
#ifndef IO_STORED_H
#define IO_STORED_H

#include "io/stream.h"
#include "tensor/array.h"

typedef struct {
    char kind; // NumPy's: 'b' for bool, 'u', 'i' or 'f'
    uint8_t bytes;
    bool big_endian;
} Element;

// What such elements are read as; REEL_DTYPE_INVALID if they cannot be.
reel_dtype element_dtype(Element element);

// Turns `count` elements, packed at the start of `data` as the file has them, into their dtype.
reel_status elements_decode(Element element, void *data, int64_t count);

// An unsigned integer of up to 8 bytes.
static inline uint64_t unsigned_at(const uint8_t *at, int bytes, bool big_endian) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++) value = value << 8 | at[big_endian ? i : bytes - 1 - i];
    return value;
}

typedef struct {
    Stream stream; // at the first element
    Element element;
    reel_shape shape;
    bool column_major;
} StoredArray;

// A format: it fills in the rest from the stream.
typedef reel_status (*HeaderReader)(StoredArray *stored);
reel_status idx_read_header(StoredArray *stored);
reel_status npy_read_header(StoredArray *stored);

// Reads the header, and checks it against the file's size. Close the stream, also after a failure.
reel_status stored_open(const char *path, HeaderReader read_header, StoredArray *stored);

// Reads all the elements into a new array, which is absent on failure.
reel_status stored_read(Context *cpu, StoredArray *stored, Array *array);

// The body of a public function that reads such a file.
reel_tensor stored_tensor(const char *function, const char *path, HeaderReader read_header);

#endif
