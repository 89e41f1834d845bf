// What every libFuzzer target uses. Before the first input, the library's memory is limited and an
// empty scratch folder is made, which goes when the run ends.
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <reel/reel.h>

enum { FUZZ_MEMORY_LIMIT = 64 << 20 };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// The path of a name in the scratch folder. It stands until 64 more have been asked for.
const char *fuzz_path(const char *name);

// Writes a file there, and returns its path.
const char *fuzz_file(const char *name, const void *data, size_t size);

void fuzz_empty_folder(void);

// Ends the run as a finding unless `condition` holds.
#define FUZZ_REQUIRE(condition)                                                                    \
    ((condition) ? (void)0 : fuzz_report(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_report(const char *file, int line, const char *claim);

// A finding if any object or tensor memory is alive. LeakSanitizer cannot see those, since the
// table of handles refers to them.
void fuzz_require_no_leaks(void);

#endif
