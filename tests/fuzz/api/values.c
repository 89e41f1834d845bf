#include "values.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PICK(table, choice) (table)[(choice) % REEL_COUNT(table)]
#define TWO_TO(power) (INT64_C(1) << (power))

void limit_memory(int64_t bytes) {
    FUZZ_REQUIRE(reel_memory_set_limit(home_device(), bytes) == REEL_OK);
    FUZZ_REQUIRE(reel_memory_set_limit(REEL_CPU, bytes) == REEL_OK);
}

bool a_flag(void) {
    return choose() % 2;
}

bool rarely(void) {
    return choose() % 8 == 7;
}

bool is_wild(void) {
    return choose() >= FIRST_WILD;
}

int one_of(int count) {
    return (int)choose() % count;
}

static int64_t wild_integer(unsigned choice, int64_t usual) {
    // clang-format off
    const int64_t table[256 - FIRST_WILD] = {
        0, 0, 0, 1, 2, -1, -1, -2, usual - 1, usual + 1, -usual, 2 * usual, 9, 100, -100,
        TWO_TO(24) + 1, TWO_TO(30), INT32_MAX, TWO_TO(31), INT32_MIN, TWO_TO(32), TWO_TO(32) + 1,
        TWO_TO(40), -TWO_TO(40), TWO_TO(60), TWO_TO(61), TWO_TO(62), -TWO_TO(62),
        INT64_MAX - 1, INT64_MAX, INT64_MIN, INT64_MIN + 1};
    // clang-format on
    return table[choice - FIRST_WILD];
}

int64_t a_size(int64_t usual) {
    // Around the widths of vectors and tiles.
    static const int64_t larger[] = {7, 8, 8, 9, 12, 15, 16, 16, 17, 24, 31, 32, 33, 48, 64, 65};
    const unsigned choice = choose();
    if (choice >= FIRST_WILD) return wild_integer(choice, usual);
    if (choice >= 176) return PICK(larger, choice);
    return choice ? 1 + choice % 6 : usual;
}

int64_t an_amount(void) {
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? wild_integer(choice, 4) : choice < 96 ? 0 : 1 + choice % 3;
}

int64_t an_index(int64_t count) {
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? wild_integer(choice, count + 1) : count > 0 ? choice % count : 0;
}

int64_t just(int64_t right) {
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? wild_integer(choice, right) : right;
}

int32_t as_int32(int64_t value) {
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

size_t counted(size_t count) {
    const unsigned choice = choose();
    return choice < 248 ? count : choice % 2 ? SIZE_MAX : (size_t)INT64_MIN + 1;
}

int an_axis(reel_shape shape) {
    const int64_t axis = an_index(2 * rank_of(shape));
    return as_int32(axis >= rank_of(shape) ? axis - 2 * rank_of(shape) : axis);
}

int an_enum(int count) {
    return as_int32(an_index(count));
}

uint64_t a_seed(void) {
    return (uint64_t)an_index(16);
}

static double wild_real(unsigned choice) {
    // clang-format off
    static const double table[256 - FIRST_WILD] = {
        0, -0.0, 1, -1, 2, -0.5, 1 - DBL_EPSILON, 1 + DBL_EPSILON, 255.5, 256, 65520, 1e9, 0x1p31,
        0x1p53, 0x1p63, -0x1p63, 0x1p64, FLT_MAX, 1e39, 1e300, DBL_MAX, -DBL_MAX, 1e-9, 1e-40,
        1e-300, DBL_MIN, DBL_TRUE_MIN, INFINITY, INFINITY, -INFINITY, NAN, NAN};
    // clang-format on
    return table[choice - FIRST_WILD];
}

double a_real(double usual) {
    static const double mild[] = {1e-3, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.999};
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? wild_real(choice) : choice < 64 ? usual : PICK(mild, choice);
}

double a_factor(double usual) {
    static const double mild[] = {0.3, 0.5, 1, 1, 1.5, 2, 2, 3};
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? wild_real(choice) : choice ? PICK(mild, choice) : usual;
}

reel_dtype a_float_dtype(void) {
    static const reel_dtype others[] = {REEL_FLOAT64, REEL_FLOAT64, REEL_BFLOAT16, REEL_FLOAT16};
    const unsigned choice = choose();
    if (choice >= FIRST_WILD) return (reel_dtype)((int)choice % 9 - 1);
    return choice < 160 ? REEL_FLOAT32 : PICK(others, choice);
}

reel_dtype a_dtype(void) {
    return (reel_dtype)an_enum(REEL_FLOAT16 + 1);
}

reel_device home_device(void) {
    const char *name = getenv("REEL_TEST_DEVICE");
    reel_device device = REEL_CPU;
    FUZZ_REQUIRE(!name || reel_device_parse(name, &device) == REEL_OK);
    return device;
}

reel_device a_device(void) {
    static const int wild[] = {REEL_CPU,           -1,      1,      REEL_CUDA - 1, REEL_CUDA_LAST,
                               REEL_CUDA_LAST + 1, INT_MAX, INT_MIN};
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? (reel_device)PICK(wild, choice) : home_device();
}

reel_activation an_activation(void) {
    const int kind = one_of(3);
    if (kind < 2) return (reel_activation){kind ? REEL_RELU : REEL_IDENTITY};
    return (reel_activation){(reel_activation_kind)an_enum(REEL_RSQRT + 1), a_real(0)};
}

// ---- Shapes

int rank_of(reel_shape shape) {
    return shape.rank < 0 ? 0 : shape.rank > REEL_MAX_RANK ? REEL_MAX_RANK : shape.rank;
}

static int place_of(reel_shape shape, int axis) {
    const int rank = rank_of(shape);
    return axis >= rank || axis < -rank ? -1 : axis < 0 ? axis + rank : axis;
}

int64_t size_along(reel_shape shape, int axis) {
    const int place = place_of(shape, axis);
    return place < 0 ? 1 : shape.size[place];
}

int64_t element_count(reel_shape shape) {
    int64_t count = 1;
    bool overflowed = false, empty = false;
    for (int i = 0; i < rank_of(shape); i++) {
        if (shape.size[i] < 0) return -1;
        empty |= shape.size[i] == 0;
        overflowed |= __builtin_mul_overflow(count, shape.size[i], &count);
    }
    return shape.rank != rank_of(shape) ? -1 : empty ? 0 : overflowed ? -1 : count;
}

reel_shape with_size(reel_shape shape, int axis, int64_t size) {
    const int place = place_of(shape, axis);
    if (place >= 0) shape.size[place] = size;
    return shape;
}

reel_shape joined(reel_shape first, reel_shape second) {
    first.rank = rank_of(first);
    for (int i = 0; i < rank_of(second) && first.rank < REEL_MAX_RANK; i++)
        first.size[first.rank++] = second.size[i];
    return first;
}

reel_shape last_axes(reel_shape shape, int count) {
    reel_shape last = REEL_SCALAR;
    for (int i = count < rank_of(shape) ? rank_of(shape) - count : 0; i < rank_of(shape); i++)
        last.size[last.rank++] = shape.size[i];
    return last;
}

reel_shape without_axis(reel_shape shape, int axis) {
    const int place = place_of(shape, axis);
    if (place < 0) return shape;
    const reel_shape after = last_axes(shape, rank_of(shape) - place - 1);
    shape.rank = place;
    return joined(shape, after);
}

reel_shape a_shape(int rank) {
    static const int ranks[] = {4, 2, 3, 1, 0, 2, 3, 4, 5, 1, 2, 3, 4, 6, 7, 8};
    const unsigned choice = choose();
    reel_shape shape = {rank == ANY_RANK || choice >= FIRST_WILD ? PICK(ranks, choice) : rank};
    for (int i = 0; i < shape.rank; i++) shape.size[i] = a_size(i ? USUAL_SIZE : USUAL_BATCH);
    if (choice >= 248)
        shape.rank = (int[]){-1, 9, INT_MAX, INT_MIN}[choice % 4];
    else if (choice >= 236)
        shape = with_size(shape, one_of(4), 0); // the rest may then be vast
    return shape;
}

reel_shape just_shape(reel_shape right) {
    const unsigned choice = choose();
    if (choice < FIRST_WILD) return right;
    if (choice >= 248) return a_shape(ANY_RANK);
    if (choice >= 244) return joined(right, REEL_SHAPE(1));
    if (choice >= 240) return without_axis(right, 0);
    const int axis = (int)choice % (rank_of(right) + !rank_of(right));
    return with_size(right, axis,
                     wild_integer(FIRST_WILD + choose() % 32, size_along(right, axis)));
}

reel_axes some_axes(reel_shape shape) {
    const unsigned choice = choose();
    if (choice == 0) return REEL_ALL_AXES;
    reel_axes axes = {0};
    if (choice >= FIRST_WILD) {
        for (int i = 0; i < REEL_MAX_RANK; i++) axes.axis[i] = an_axis(shape);
        axes.count = as_int32(a_size(2));
        return axes;
    }
    for (int i = 0; i < rank_of(shape); i++) {
        if (choice >> i & 1) axes.axis[axes.count++] = choice > 128 ? i - rank_of(shape) : i;
    }
    return axes;
}

// ---- Text, memory and configs

const char *a_text(const char *usual) {
    static char lengthy[5000];
    static const char *const wild[] = {NULL,  NULL,     "",      "*",    ".",    "a..b",
                                       "a/b", "0",      "[",     "\\",   "%s%n", "\xff\xc0",
                                       "é",   "a\nb\"", "=1,<&", lengthy};
    if (!lengthy[0]) memset(lengthy, 'n', sizeof lengthy - 1);
    const unsigned choice = choose();
    return choice >= FIRST_WILD ? PICK(wild, choice) : usual;
}

const char *const *some_texts(size_t count) {
    static const char *const usual[] = {"step", "loss", "validation_loss", "b", "c", "d", "e", "f"};
    const char **texts = scratch((count + 1) * sizeof *texts);
    for (size_t i = 0; i < count; i++) texts[i] = a_text(PICK(usual, i));
    return texts;
}

FILE *a_stream(void) {
    static FILE *sink, *unwritable;
    if (!sink) sink = fopen("/dev/null", "w"), unwritable = fopen("/dev/null", "r");
    const unsigned choice = choose();
    return choice < FIRST_WILD ? sink : choice % 2 ? unwritable : NULL;
}

static struct {
    void **items;
    size_t count;
} blocks;

void *scratch(size_t bytes) {
    if (blocks.count % 256 == 0) {
        void **more = realloc(blocks.items, (blocks.count + 256) * sizeof(void *));
        FUZZ_REQUIRE(more);
        blocks.items = more;
    }
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): no byte of it may then be touched
    return blocks.items[blocks.count++] = calloc(1, bytes);
}

void free_scratch(void) {
    while (blocks.count) free(blocks.items[--blocks.count]);
}

static bool sound;

bool config_is_sound(void) {
    return sound;
}

const void *a_config(const void *config, uint8_t *reserved, size_t reserved_bytes) {
    const unsigned choice = choose();
    sound = choice < FIRST_WILD;
    if (sound) return config;
    if (choice % 4 == 0) {
        reserved[choose() % reserved_bytes] = 1;
        return config;
    }
    pardon_call(); // the handles in it are not given after all
    return NULL;
}
