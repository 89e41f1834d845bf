#include "core/error.h"

#include "core/plain_text.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A failed id is FAILED_TAG, the status and a serial number: 8, 8 and 48 bits. The status thus
// outlasts the record, of which only those used most recently are kept.
enum { FAILED_TAG = 0xFA, MESSAGE_BYTES = 1024, RECORDS = 256 };
#define SERIAL_MASK ((UINT64_C(1) << 48) - 1)

typedef struct {
    uint64_t id, last_use;
    char message[MESSAGE_BYTES];
} Record;

// Reporting must work when memory has run out, so only an unusually long message is on the heap.
typedef struct {
    reel_status status;
    bool located;
    uint64_t count;
    uint64_t id; // 0 until a handle needs it
    char *long_message;
    char message[MESSAGE_BYTES];
} Failure;

static _Thread_local Failure latest;
static _Thread_local int releases_running;

static Record records[RECORDS];
static uint64_t last_serial, uses;
static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;

static pthread_key_t long_message_key;
static bool have_key;

static void free_at_thread_exit(void *message) {
    latest.long_message = NULL;
    free(message);
}

static void create_key(void) {
    have_key = pthread_key_create(&long_message_key, free_at_thread_exit) == 0;
}

static void set_long_message(char *message) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!message && !latest.long_message) return;
    pthread_once(&once, create_key);
    free(latest.long_message);
    latest.long_message = message;
    if (have_key) pthread_setspecific(long_message_key, message);
}

const char *reel_last_error(void) {
    return latest.long_message ? latest.long_message : latest.message;
}

reel_status reel_last_status(void) {
    return latest.status;
}

reel_status reel_fail(reel_status status, const char *format, ...) {
    if (status <= REEL_OK || status > UINT8_MAX) status = REEL_ERROR_USER;
    if (!format) format = "a callback failed without a message";

    char message[MESSAGE_BYTES] = "";
    const locale_t before = enter_c_locale();
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    char *whole = length >= MESSAGE_BYTES ? malloc((size_t)length + 1) : NULL;
    if (whole) {
        va_start(arguments, format);
        vsnprintf(whole, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    uselocale(before);

    set_long_message(whole);
    memcpy(latest.message, message, sizeof message);
    latest.status = status;
    latest.located = false;
    latest.count++;
    latest.id = 0;
    return status;
}

reel_status error_locate(const char *format, ...) {
    if (latest.located) return latest.status;
    char place[MESSAGE_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    reel_fail(latest.status, "%s: %s", place, reel_last_error());
    latest.located = true;
    return latest.status;
}

uint64_t error_count(void) {
    return latest.count;
}

reel_status check_callback_status(reel_status status, uint64_t count_before) {
    if (!status || (status == latest.status && latest.count != count_before)) return status;
    return reel_fail(status, "failed with %s and no message: raise errors with reel_fail",
                     reel_status_name(status));
}

void call_release(reel_release_fn release, void *user) {
    if (!release) return;
    const Failure before = latest;
    latest.long_message = NULL;
    releases_running++;
    release(user);
    releases_running--;
    set_long_message(before.long_message);
    latest = before;
}

int release_depth(void) {
    return releases_running;
}

// These two need the lock.
static Record *use_record(uint64_t id) {
    for (Record *record = records; record < records + RECORDS; record++) {
        if (record->id != id) continue;
        record->last_use = ++uses;
        return record;
    }
    return NULL;
}

static Record *stalest_record(void) {
    Record *stalest = records;
    for (Record *record = records; record < records + RECORDS; record++) {
        if (record->last_use < stalest->last_use) stalest = record;
    }
    return stalest;
}

uint64_t error_id(void) {
    if (latest.id) return latest.id;
    pthread_mutex_lock(&records_lock);
    const uint64_t serial = ++last_serial & SERIAL_MASK;
    latest.id = (uint64_t)FAILED_TAG << 56 | (uint64_t)last_failure() << 48 | serial;
    Record *record = stalest_record();
    record->id = latest.id;
    record->last_use = ++uses;
    memcpy(record->message, latest.message, MESSAGE_BYTES);
    pthread_mutex_unlock(&records_lock);
    latest.located = true;
    return latest.id;
}

bool id_is_failed(uint64_t id) {
    return id >> 56 == FAILED_TAG;
}

reel_status error_raise(uint64_t id) {
    latest.count++;
    if (id == latest.id) return latest.status;
    pthread_mutex_lock(&records_lock);
    const Record *record = use_record(id);
    reel_fail((reel_status)(id >> 48 & UINT8_MAX), "%s",
              record ? record->message
                     : "this handle came from a call that failed, too many failures "
                       "ago for its message to be kept");
    pthread_mutex_unlock(&records_lock);
    latest.located = true;
    latest.id = id;
    return latest.status;
}

void error_renew(uint64_t id) {
    pthread_mutex_lock(&records_lock);
    use_record(id);
    pthread_mutex_unlock(&records_lock);
}

reel_status check_reserved(const void *tail, size_t bytes) {
    const unsigned char *byte = tail;
    for (size_t i = 0; i < bytes; i++) {
        if (byte[i])
            return fail(REEL_ERROR_ARGUMENT,
                        "the config's reserved fields are not zero: it is uninitialised, or uses "
                        "a field of a later release");
    }
    return REEL_OK;
}

const char *reel_status_name(reel_status status) {
#define NAMED(status) [status] = #status
    static const char *const names[] = {
        NAMED(REEL_OK),
        NAMED(REEL_ERROR_ARGUMENT),
        NAMED(REEL_ERROR_HANDLE),
        NAMED(REEL_ERROR_SHAPE),
        NAMED(REEL_ERROR_DTYPE),
        NAMED(REEL_ERROR_DEVICE),
        NAMED(REEL_ERROR_STATE),
        NAMED(REEL_ERROR_MEMORY),
        NAMED(REEL_ERROR_NOT_FOUND),
        NAMED(REEL_ERROR_IO),
        NAMED(REEL_ERROR_FORMAT),
        NAMED(REEL_ERROR_MISMATCH),
        NAMED(REEL_ERROR_UNSUPPORTED),
        NAMED(REEL_ERROR_USER),
        NAMED(REEL_ERROR_NOT_FINITE),
    };
    return (size_t)status < REEL_COUNT(names) ? names[status] : "unknown status";
}

reel_status check_list(const void *list, size_t count, const char *name) {
    if (count > INT32_MAX)
        return fail(REEL_ERROR_ARGUMENT, "the count of %s is %td, which is negative or absurd",
                    name, (ptrdiff_t)count);
    return count && !list ? fail(REEL_ERROR_ARGUMENT, "the array of %s is NULL", name) : REEL_OK;
}

void fill_with_failed(reel_tensor *tensors, size_t count) {
    for (size_t i = 0; tensors && count <= INT32_MAX && i < count; i++)
        tensors[i] = FAILED(reel_tensor);
}
