// What a file of named values holds, whatever its format.
#ifndef IO_ITEM_H
#define IO_ITEM_H

#include "core/memory.h"
#include "tensor/types.h"

// The limits on a file, which Reel also keeps to in writing one.
enum { MAX_ITEMS = 250000, MAX_LISTING_BYTES = 100000000, MAX_TEXT_BYTES = 1 << 30 };

enum { MAX_COMPRESSION = 1100 }; // a little over what gzip can reach

// A row-major array, or text.
typedef struct {
    reel_dtype dtype;
    reel_shape shape;
    size_t text_bytes; // with the NUL; 0 for an array
} Form;

Form form_of_text(const char *text);
size_t form_bytes(const Form *form);

// Values are read by rows, along axis 0. Text and a scalar are one row.
int64_t form_rows(const Form *form);
size_t form_row_bytes(const Form *form);

// "float32 [3, 4]" or "text", for use within one expression.
typedef struct {
    char text[sizeof(ShapeText) + 16];
} FormText;
const char *form_text(const Form *form, FormText *room);
#define FORM_TEXT(form) form_text(form, &(FormText){{0}})

// Little-endian elements that lie in the file one after another.
typedef struct {
    int64_t offset;
    uint8_t element_bytes; // 0 if they do not lie so; fewer than the dtype's for narrow integers
    uint8_t is_signed;
} Extent;

static inline bool is_narrow(size_t integer_bytes) {
    return integer_bytes == 1 || integer_bytes == 2 || integer_bytes == 4;
}

// The flags are bytes, not bools, since they may come from another process.
typedef struct Item {
    char *name;
    char kind[32];     // of a checkpoint's entry, or ""
    char problem[192]; // why it cannot be read, or ""
    uint8_t is_group, checksummed;
    Form form;
    Extent extent;
    int64_t slab_rows;          // how many rows HDF5 best reads at once
    uint64_t identity;          // equal for the names of one value; 0 if it has one name
    const struct Item *same_as; // the first of those names, or NULL if this is it
} Item;

typedef VECTOR(Item) Listing;

// Appends a copy of `item` under a copy of `name`.
reel_status listing_add(Listing *listing, const char *name, const Item *item);

// Sorts by name, refuses a name that comes twice, and sets `same_as`.
reel_status listing_finish(Listing *listing);

// In a finished listing; NULL if there is none.
const Item *listing_find(const Listing *listing, const char *name);

void listing_free(Listing *listing);

// Raises the item's problem, if it has one.
reel_status check_readable(const Item *item);

// What follows `outer` and `separator` at the start of `name`, or NULL.
const char *name_within(const char *name, const char *outer, char separator);

// Puts a value's name before the message of the latest failure.
reel_status fail_at(const char *name);

#endif
