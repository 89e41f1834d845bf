// One reference case, held in memory. The format is in docs/programs.md.
#ifndef REPLAY_CASE_H
#define REPLAY_CASE_H

#include <reel/reel.h>

enum { CASE_NAME_SIZE = 128, CASE_MAX_ITEMS = 128 };

// An attribute or a dataset.
typedef struct {
    char name[CASE_NAME_SIZE]; // "stride", or a path such as "in/x"
    bool is_option;
    bool is_text;
    reel_dtype dtype; // of numbers: float32, float64 or int64
    reel_shape shape;
    int64_t count;
    void *data;         // the numbers in row-major order, or the text with a NUL
    reel_tensor tensor; // a copy on the device, once one is asked for
} Item;

typedef struct {
    char name[CASE_NAME_SIZE];
    Item items[CASE_MAX_ITEMS];
    int item_count;
    reel_tape tape;
    reel_device device;
    char failure[1024]; // the first reason why the case fails, or ""
} Case;

// Frees the items and forgets the failure.
void case_clear(Case *c);

// Fails the case, unless it has failed already. Returns false.
bool case_fail(Case *c, const char *format, ...) REEL_PRINTF(2, 3);
bool case_failed(const Case *c);

// The dataset at `folder` + `name`, or the attribute; NULL if there is none.
Item *case_find(Case *c, const char *folder, const char *name);
Item *case_find_option(Case *c, const char *name);

// What follows `folder` in a dataset's path; NULL if the item is not in that folder.
const char *item_name_in(const Item *item, const char *folder);
double item_value(const Item *item, int64_t index);

// The getters below fail the case if what they want is missing or of another kind, and then give
// a harmless value. So an operation can be called without checks, and is not credited with an
// error that is the file's.

reel_tensor case_tensor(Case *c, const char *folder, const char *name);
reel_tensor case_input(Case *c, const char *name);
reel_tensor case_optional_input(Case *c, const char *name); // none if it is absent

const char *case_text(Case *c, const char *name);
double case_real(Case *c, const char *name);
int64_t case_integer(Case *c, const char *name);

// Returns how many integers there are.
int case_integers(Case *c, const char *name, int64_t *values, int capacity);

#endif
