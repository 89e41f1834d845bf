// How failures are reported. The library never aborts, exits or prints unasked.
#ifndef REEL_ERROR_H
#define REEL_ERROR_H

#include <reel/base.h>

// Zero is success. The numbers never change; later releases may add more.
typedef enum reel_status {
    REEL_OK = 0,
    REEL_ERROR_ARGUMENT = 1,     // a value out of range, or a null pointer
    REEL_ERROR_HANDLE = 2,       // a handle that is none, freed, stale, forged or not the caller's
    REEL_ERROR_SHAPE = 3,        // shapes that do not fit together
    REEL_ERROR_DTYPE = 4,        // a dtype that the call does not take
    REEL_ERROR_DEVICE = 5,       // operands on different devices, or a missing or failed device
    REEL_ERROR_STATE = 6,        // a call that makes no sense at this point
    REEL_ERROR_MEMORY = 7,       // memory ran out; the call changed nothing
    REEL_ERROR_NOT_FOUND = 8,    // no such file, or no such name
    REEL_ERROR_IO = 9,           // the system refused a read or a write
    REEL_ERROR_FORMAT = 10,      // a file that is damaged or of another kind
    REEL_ERROR_MISMATCH = 11,    // a sound file that does not fit what it is loaded into
    REEL_ERROR_UNSUPPORTED = 12, // not possible in this build
    REEL_ERROR_USER = 13,        // for callbacks' own failures
    REEL_ERROR_NOT_FINITE = 14   // a NaN or an infinity, on a tape that looks for them
} reel_status;

// The message of this thread's latest failure, or "" if there has been none. Success does not
// clear it. The text stands until the thread's next failure.
REEL_API const char *reel_last_error(void);

// The status of this thread's latest failure.
REEL_API reel_status reel_last_status(void);

// A status's name, such as "REEL_ERROR_SHAPE".
REEL_API const char *reel_status_name(reel_status status);

// Raises a failure from a callback: `return reel_fail(REEL_ERROR_USER, "...", ...);`.
REEL_API reel_status reel_fail(reel_status status, const char *format, ...) REEL_PRINTF(2, 3);

// REEL_OK if the handle, of any kind, is usable. Otherwise the reason, with its message in
// reel_last_error().
#define reel_check(handle) reel_handle_status((handle).id)
REEL_API REEL_MUST_CHECK reel_status reel_handle_status(uint64_t id);

// Whether the handle, of any kind, is the zero handle.
#define reel_is_none(handle) ((handle).id == 0)

#endif
