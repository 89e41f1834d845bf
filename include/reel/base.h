// What every other header needs: linkage, the version, and the rules for handles and configs.
//
// Handles. Every object is a one-field struct passed by value. The zero handle means "none". A
// call that fails returns a failed handle, and any call given one fails with the original
// message, so one check after a run of calls is enough. A freed, stale or forged handle is an
// error. Freeing a zero or failed handle does nothing.
//
// Configs. A config pointer may be NULL for all defaults. Unless its comment says otherwise, a
// zero field takes its default, so designated initialisers name only what differs. `reserved`
// must stay zero: later releases put new fields there. If it is not, the call fails and trusts no
// field, not even a release function.
//
// Callbacks. Each must return: leaving one by longjmp(), an exception or pthread_exit() leaves the
// library in no usable state.
#ifndef REEL_BASE_H
#define REEL_BASE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REEL_VERSION_MAJOR 0
#define REEL_VERSION_MINOR 1
#define REEL_VERSION_PATCH 0

#ifdef __cplusplus
#define REEL_LINKAGE extern "C"
#define REEL_LITERAL(type) type
#else
#define REEL_LINKAGE extern
#define REEL_LITERAL(type) (type)
#endif

#ifdef __GNUC__
#define REEL_API REEL_LINKAGE __attribute__((visibility("default")))
#define REEL_MUST_CHECK __attribute__((warn_unused_result))
#define REEL_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define REEL_API REEL_LINKAGE
#define REEL_MUST_CHECK
#define REEL_PRINTF(text, first)
#endif

#define REEL_FIXED_SIZE(type, bytes) static_assert(sizeof(type) == (bytes), #type " changed size")

// The number of elements in an array, for the calls that take an array and a count.
#define REEL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

// The number of arguments, up to 12, so that a list too long for its struct is seen as such.
#define REEL_ARGUMENT_COUNT(...)                                                                   \
    REEL_THIRTEENTH(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define REEL_THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, ...) m

typedef struct reel_tensor {
    uint64_t id;
} reel_tensor;
typedef struct reel_tape {
    uint64_t id;
} reel_tape;
typedef struct reel_module {
    uint64_t id;
} reel_module;
typedef struct reel_optimizer {
    uint64_t id;
} reel_optimizer;
typedef struct reel_schedule {
    uint64_t id;
} reel_schedule;
typedef struct reel_dataset {
    uint64_t id;
} reel_dataset;
typedef struct reel_loader {
    uint64_t id;
} reel_loader;
typedef struct reel_step {
    uint64_t id;
} reel_step;

// The zero tensor handle, for an optional operand that is absent.
#define REEL_NONE (REEL_LITERAL(reel_tensor){0})

// Called once when the library no longer needs something of the caller's, on any thread. It may
// free handles, but a tape whose call it has interrupted refuses it.
typedef void (*reel_release_fn)(void *user);

// The version of the library in use, as "major.minor.patch".
REEL_API const char *reel_version(void);

#endif
