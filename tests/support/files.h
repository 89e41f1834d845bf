// Files for tests. With `tcase_add_checked_fixture(tests, scratch_enter, scratch_leave)`, each test
// runs in an empty folder of its own.
#ifndef SUPPORT_FILES_H
#define SUPPORT_FILES_H

#include "support/test.h"

void scratch_enter(void);
void scratch_leave(void);

typedef struct {
    uint8_t *data; // the caller's to free()
    size_t size;
} Bytes;

Bytes read_bytes(const char *path);

// These make the folders on the path.
void write_bytes(const char *path, const void *data, size_t size);
void write_gzip(const char *path, const void *data, size_t size);

bool files_are_equal(const char *a, const char *b);

// Hidden files included.
int count_files(const char *folder);

#endif
