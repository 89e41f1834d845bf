#include "core/memory.h"

#include "core/budget.h"
#include "core/plain_text.h"
#include "core/sanitizer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Class c holds blocks of SMALLEST << c bytes. A sanitizer must see each block come and go.
enum { SMALLEST = 32, CLASSES = 12, UNCACHED = CLASSES };

// A block counts against the CPU's budget for as long as it is out of the system's hands, in use or
// waiting, so that reusing one costs no counting.
typedef struct Header {
    _Alignas(max_align_t) union {
        struct Header *next; // while it waits
        size_t bytes;        // if uncached
    };
    int size_class;
} Header;

static Header *waiting[CLASSES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t until_failure;

static reel_status out_of_memory(size_t bytes) {
    return fail(REEL_ERROR_MEMORY, "out of memory: %zu bytes could not be allocated", bytes);
}

int64_t memory_fail_after(int64_t n) {
    return atomic_exchange(&until_failure, n);
}

reel_status memory_admit(size_t bytes) {
    if (atomic_load_explicit(&until_failure, memory_order_relaxed) > 0 &&
        atomic_fetch_sub(&until_failure, 1) == 1)
        return out_of_memory(bytes);
    return REEL_OK;
}

static int class_of(size_t bytes) {
    if (SANITIZED) return UNCACHED;
    int size_class = 0;
    while (size_class < UNCACHED && (size_t)SMALLEST << size_class < bytes) size_class++;
    return size_class;
}

static Header *reuse(int size_class) {
    pthread_mutex_lock(&lock);
    Header *header = waiting[size_class];
    if (header) waiting[size_class] = header->next;
    pthread_mutex_unlock(&lock);
    return header;
}

static size_t whole_bytes(int size_class, size_t bytes) {
    return sizeof(Header) + (size_class == UNCACHED ? bytes : (size_t)SMALLEST << size_class);
}

static void return_to_system(Header *header) {
    budget_give_back(0, whole_bytes(header->size_class, header->bytes));
    free(header);
}

reel_status memory_take_budget(int budget, size_t bytes) {
    if (budget == 0 && bytes > budget_left(0)) memory_trim();
    return budget_take(budget, bytes);
}

void *memory_allocate(size_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > SIZE_MAX >> 24) {
        reel_fail(REEL_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, item_bytes);
        return NULL;
    }
    if (memory_admit(bytes)) return NULL;

    const int size_class = class_of(bytes);
    Header *header = size_class == UNCACHED ? NULL : reuse(size_class);
    if (header) return memset(header + 1, 0, bytes);

    const size_t whole = whole_bytes(size_class, bytes);
    if (memory_take_budget(0, whole)) return NULL;
    header = calloc(1, whole);
    if (!header) {
        budget_give_back(0, whole);
        out_of_memory(bytes);
        return NULL;
    }
    header->bytes = bytes;
    header->size_class = size_class;
    return header + 1;
}

void memory_free(void *block) {
    if (!block) return;
    Header *header = (Header *)block - 1;
    if (header->size_class == UNCACHED) {
        return_to_system(header);
        return;
    }
    pthread_mutex_lock(&lock);
    header->next = waiting[header->size_class];
    waiting[header->size_class] = header;
    pthread_mutex_unlock(&lock);
}

void memory_trim(void) {
    for (int size_class = 0; size_class < CLASSES; size_class++) {
        for (Header *header; (header = reuse(size_class));) return_to_system(header);
    }
}

char *memory_copy_text(const char *text) {
    const size_t bytes = strlen(text) + 1;
    char *copy = ALLOCATE(char, bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

char *memory_format_list(const char *format, va_list arguments) {
    const locale_t before = enter_c_locale();
    va_list measured;
    va_copy(measured, arguments);
    const int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    const size_t bytes = length < 0 ? SIZE_MAX : (size_t)length + 1;
    char *text = ALLOCATE(char, bytes);
    if (text) vsnprintf(text, bytes, format, arguments);
    uselocale(before);
    return text;
}

char *memory_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    return text;
}

reel_status vector_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes) {
    if (needed <= *capacity) return REEL_OK;
    size_t grown = *capacity ? 2 * *capacity : 8;
    if (grown < needed) grown = needed;
    void *larger = memory_allocate(grown, item_bytes);
    if (!larger) return REEL_ERROR_MEMORY;
    void *old;
    memcpy(&old, items, sizeof old);
    if (old) memcpy(larger, old, *capacity * item_bytes);
    memory_free(old);
    memcpy(items, &larger, sizeof larger);
    *capacity = grown;
    return REEL_OK;
}
