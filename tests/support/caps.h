// Caps on memory and processor time, for tests that a hostile file costs little.
#ifndef SUPPORT_CAPS_H
#define SUPPORT_CAPS_H

#include "support/test.h"

#include <sys/resource.h>

#define MIB (INT64_C(1) << 20)

// Until caps_lift(), `bytes` is the library's memory limit. The address space may grow by little
// more, except under a sanitizer. Twenty seconds of processor time end the test with SIGXCPU: that
// is for telling linear from quadratic, and leaves room for any machine.
void caps_impose(int64_t bytes);
void caps_lift(void);

// The bytes that the process has mapped.
rlim_t address_space(void);

// A gzip file that unpacks to `start`, and then to 4 GiB of `text` over and over.
void write_bomb(const char *path, const void *start, size_t start_bytes, const char *text);

#endif
