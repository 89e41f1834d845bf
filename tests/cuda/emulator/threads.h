// Running a kernel's threads on the host, one at a time.
#ifndef EMULATOR_THREADS_H
#define EMULATOR_THREADS_H

#include <cstddef>
#include <cstdint>

struct Coordinates {
    unsigned x, y;
};

extern Coordinates threadIdx, blockIdx, blockDim, gridDim;
extern uint64_t block_serial; // differs for every block that is run

struct KernelCode {
    void (*function)(const void *argument);
    size_t argument_bytes;
};

const KernelCode *register_kernel(KernelCode code);

void run_grid(const KernelCode &kernel, const void *argument, Coordinates grid, unsigned threads);
void barrier();

// Ends the program: the code under test has broken one of CUDA's rules.
[[noreturn]] void violation(const char *rule);

inline void require(bool kept, const char *rule) {
    if (!kept) violation(rule);
}

// A device address is a host address with a tag in its top bits, which no host code can read
// through. The tag says whose memory it is.
constexpr int TAG_SHIFT = 60;
constexpr uintptr_t PINNED_TAG = 7;
extern uintptr_t running_tag; // of the device whose work is being done

inline void *untagged(uintptr_t address) {
    return reinterpret_cast<void *>(address & ((uintptr_t(1) << TAG_SHIFT) - 1));
}

#endif
