// Raising failures, and carrying them inside failed handles.
#ifndef CORE_ERROR_H
#define CORE_ERROR_H

#include <reel/error.h>

// Makes this the thread's latest failure, and evaluates to `status`. The arguments may include
// reel_last_error(). A macro, so that static analysis sees that the result is not REEL_OK.
#define fail(status, ...) ((void)reel_fail(status, __VA_ARGS__), (status))

// For an optional part's missing.c: fail_missing_part("REEL_IMAGES", "reading pictures").
#define fail_missing_part(option, action)                                                          \
    fail(REEL_ERROR_UNSUPPORTED, "%s is not in this build of Reel: configure it with -D%s=ON",     \
         action, option)

// Returns from the calling function if `call` fails. Only where there is nothing to clean up.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const reel_status try_status = (call);                                                     \
        if (try_status) return try_status;                                                         \
    } while (0)

// The status of the failure just raised, by a function that returned NULL, say.
static inline reel_status last_failure(void) {
    const reel_status status = reel_last_status();
    return status ? status : REEL_ERROR_STATE;
}

// Says where the latest failure happened, as "place: message", unless it already says so. The
// innermost place therefore wins, and a failure that has travelled keeps its original message.
reel_status error_locate(const char *format, ...) REEL_PRINTF(1, 2);

// A number that grows with each failure that this thread raises.
uint64_t error_count(void);

// Passes on what a callback returned, with a message of its own if the callback raised none.
// `count_before` is error_count() from before the call.
reel_status check_callback_status(reel_status status, uint64_t count_before);

// Runs a caller's release function, if there is one. It can come in the middle of any call, so the
// latest failure stays as it was.
void call_release(reel_release_fn release, void *user);

// How many of those this thread is inside.
int release_depth(void);

// The id of a failed handle that carries the latest failure.
uint64_t error_id(void);

// A failed handle of the given type: `return FAILED(reel_tensor);`.
#define FAILED(type) ((type){error_id()})

bool id_is_failed(uint64_t id);

// Checks a caller's array of handles or names, which is called `name`. A negative number that was
// passed as its count is refused, and such an array is never touched.
reel_status check_list(const void *list, size_t count, const char *name);

// Fills a caller's array with failed handles, unless check_list() refuses it.
void fill_with_failed(reel_tensor *tensors, size_t count);

// Makes the failure that a failed handle carries the thread's latest again.
reel_status error_raise(uint64_t id);

// Keeps a failed handle's message as if the failure were new, and raises nothing.
void error_renew(uint64_t id);

// Fails unless the reserved tail of a config is all zero.
#define CHECK_RESERVED(config) check_reserved((config)->reserved, sizeof((config)->reserved))
reel_status check_reserved(const void *tail, size_t bytes);

#endif
