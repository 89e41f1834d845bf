// The allocator for everything but tensors' elements. Small blocks are reused, so that a steady
// step does not reach malloc.
#ifndef CORE_MEMORY_H
#define CORE_MEMORY_H

#include "core/error.h"

#include <stdarg.h>

// Zeroed memory for `count` items. On failure it raises an error and returns NULL.
void *memory_allocate(size_t count, size_t item_bytes);
#define ALLOCATE(type, count) ((type *)memory_allocate(count, sizeof(type)))

void memory_free(void *block);

char *memory_copy_text(const char *text);

// Formats into a new block.
char *memory_format(const char *format, ...) REEL_PRINTF(1, 2);
char *memory_format_list(const char *format, va_list arguments) REEL_PRINTF(1, 0);

// Frees the blocks that wait for reuse.
void memory_trim(void);

// Every allocation of the library, tensors' elements included, asks this first.
reel_status memory_admit(size_t bytes);

// As budget_take(), but the blocks that wait for reuse make way if need be.
reel_status memory_take_budget(int budget, size_t bytes);

// For tests: the n-th allocation from now fails, counting from 1; 0 cancels that. Returns how many
// were left of the previous count.
int64_t memory_fail_after(int64_t n);

// A growing array: `VECTOR(int) numbers = {0};`. Free it with memory_free(numbers.items).
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

// Makes room for `extra` more items, and returns a status. After it, pushing cannot fail.
#define VECTOR_RESERVE(vector, extra)                                                              \
    vector_reserve(&(vector).items, &(vector).capacity, (vector).count + (extra),                  \
                   sizeof(__typeof__(*(vector).items)))
#define VECTOR_PUSH(vector, item) ((vector).items[(vector).count++] = (item))
reel_status vector_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes);

#endif
