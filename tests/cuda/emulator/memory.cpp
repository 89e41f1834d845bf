// Stands in for the CUDA runtime's memory. Each allocation is one of the host's, of the exact size,
// so that AddressSanitizer sees a kernel's overruns and its use of what has been freed.
#include "runtime.h"

#include <cstdlib>
#include <cstring>
#include <map>

namespace {

constexpr size_t DEFAULT_MIB = 16 << 10;
constexpr size_t MOST_POISONED = 16 << 20; // larger allocations stay untouched, and so cost nothing

struct Allocation {
    void *memory;
    size_t bytes;
};

// By address, tag included. Pinned memory is here without one.
auto &allocations = *new std::map<uintptr_t, Allocation>();
size_t used[PINNED_TAG];

uintptr_t current_tag() {
    return current_device() + 1;
}

void *allocate(size_t bytes, uintptr_t tag) {
    require_unsafe_call_allowed();
    void *memory = nullptr;
    require(bytes && posix_memalign(&memory, 256, bytes) == 0,
            "the host has room for the GPU's memory");
    if (bytes <= MOST_POISONED) memset(memory, 0xFF, bytes);
    const uintptr_t address = reinterpret_cast<uintptr_t>(memory) | tag << TAG_SHIFT;
    allocations[address] = {memory, bytes};
    used[tag] += bytes;
    return reinterpret_cast<void *>(address);
}

cudaError_t release(void *pointer, uintptr_t tag) {
    const Locked locked;
    require_unsafe_call_allowed();
    if (!pointer) return cudaSuccess;
    const auto found = allocations.find(reinterpret_cast<uintptr_t>(pointer));
    require(found != allocations.end() && found->first >> TAG_SHIFT == tag,
            "memory is freed once, in the way that it was allocated");
    used[tag] -= found->second.bytes;
    free(found->second.memory);
    allocations.erase(found);
    return cudaSuccess;
}

bool is_allocated(const void *pointer, size_t bytes, uintptr_t tag) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
    auto found = allocations.upper_bound(address);
    if (address >> TAG_SHIFT != tag || found == allocations.begin()) return false;
    --found;
    return address + bytes <= found->first + found->second.bytes;
}

} // namespace

void *device_range(const void *pointer, size_t bytes, size_t alignment) {
    require(is_allocated(pointer, bytes, current_tag()), "an operand lies in its own GPU's memory");
    require(reinterpret_cast<uintptr_t>(pointer) % alignment == 0, "an operand is aligned");
    return untagged(reinterpret_cast<uintptr_t>(pointer));
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    const Locked locked;
    *total = size_t(setting("REEL_EMULATOR_MIB", DEFAULT_MIB)) << 20;
    *available = *total - std::min(*total, used[current_tag()]);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
    const Locked locked;
    size_t available, total;
    cudaMemGetInfo(&available, &total);
    if (bytes > available) return cudaErrorMemoryAllocation;
    *pointer = allocate(bytes, current_tag());
    return cudaSuccess;
}

cudaError_t cudaFree(void *pointer) {
    return release(pointer, current_tag());
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned) {
    const Locked locked;
    *pointer = allocate(bytes, 0);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *pointer) {
    return release(pointer, 0);
}

cudaError_t cudaHostGetDevicePointer(void **mapped, void *pointer, unsigned flags) {
    const Locked locked;
    require(is_allocated(pointer, 1, 0) && flags == 0, "only pinned memory is mapped");
    *mapped =
        reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(pointer) | PINNED_TAG << TAG_SHIFT);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *pointer, int value, size_t bytes, cudaStream_t stream) {
    const Locked locked;
    void *memory = device_range(pointer, bytes, 1);
    enqueue(stream, [=] { memset(memory, value, bytes); });
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    const Locked locked;
    if (kind == cudaMemcpyHostToDevice) {
        require(is_allocated(from, bytes, 0),
                "an upload, which must not wait, is from pinned memory");
        to = device_range(to, bytes, 1);
    } else {
        require(kind == cudaMemcpyDeviceToHost, "a copy is to or from the host");
        from = device_range(from, bytes, 1);
    }
    enqueue(stream, [=] { memcpy(to, from, bytes); });
    return cudaSuccess;
}
