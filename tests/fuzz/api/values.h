// Plain arguments, each made from the line's next choices. A mild choice varies the usual value
// within reason, and a wild one gives anything but a bad pointer.
#ifndef FUZZ_API_VALUES_H
#define FUZZ_API_VALUES_H

#include "program.h"

// Small, so that whatever fits is quick.
enum { PROGRAM_MEMORY = 12 << 20 };
void limit_memory(int64_t bytes);

bool a_flag(void);
bool rarely(void);  // one mild choice in eight
bool is_wild(void); // takes a choice too
int one_of(int count);

int64_t a_size(int64_t usual);   // positive, when mild
int64_t an_amount(void);         // usually 0, and up to 3
int64_t an_index(int64_t count); // from 0 to count - 1
int64_t just(int64_t right);     // unless wild
int32_t as_int32(int64_t value); // clamped
size_t counted(size_t count);    // for an array of that length; or a negative number
int an_axis(reel_shape shape);
int an_enum(int count);
uint64_t a_seed(void);
double a_real(double usual);   // from 0 to 1, when mild
double a_factor(double usual); // positive, when mild

reel_dtype a_float_dtype(void);
reel_dtype a_dtype(void);
reel_device home_device(void); // REEL_TEST_DEVICE, or the CPU
reel_device a_device(void);
reel_activation an_activation(void);

enum { USUAL_SIZE = 4, USUAL_BATCH = 2, ANY_RANK = -1 };
#define USUAL_SHAPE REEL_SHAPE(USUAL_BATCH, USUAL_SIZE, USUAL_SIZE, USUAL_SIZE)

reel_shape a_shape(int rank);
reel_shape just_shape(reel_shape right);
reel_axes some_axes(reel_shape shape);

// These take any shape, however wrong.
int rank_of(reel_shape shape);
int64_t size_along(reel_shape shape, int axis); // 1 if there is no such axis
int64_t element_count(reel_shape shape);        // -1 if there is none
reel_shape with_size(reel_shape shape, int axis, int64_t size);
reel_shape without_axis(reel_shape shape, int axis);
reel_shape last_axes(reel_shape shape, int count);
reel_shape joined(reel_shape first, reel_shape second);

const char *a_text(const char *usual);
const char *const *some_texts(size_t count); // followed by NULL
FILE *a_stream(void);

// Zeroed memory of exactly that size, which lasts until the program ends.
void *scratch(size_t bytes);
void free_scratch(void);

#define OR_NULL(pointer) (is_wild() ? NULL : (pointer))

// A pointer to a config; or NULL, or one whose reserved part is not zero.
#define CONFIG(config) a_config(&(config), (uint8_t *)(config).reserved, sizeof(config).reserved)
const void *a_config(const void *config, uint8_t *reserved, size_t reserved_bytes);

// Whether the latest was given as it is. Nothing in a spoilt one is acted on, not even a release.
bool config_is_sound(void);

#endif
