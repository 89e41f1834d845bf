// A thread runs until it ends or meets a barrier, and only then does it need a stack of its own.
// Every other launch takes blocks and threads in reverse, so that code which depends on their order
// gives itself away.
#include "threads.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <vector>

Coordinates threadIdx, blockIdx, blockDim, gridDim;
uint64_t block_serial;
uintptr_t running_tag;

// Saves the registers that a call must keep, and goes on from another such save. swapcontext()
// would add a system call, and under AddressSanitizer much more, to each of millions of switches.
extern "C" void switch_stacks(void **save, void *resume);
asm(".pushsection .text; .type switch_stacks, @function; switch_stacks:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret; .popsection");

namespace {

constexpr size_t STACK_BYTES = 256 << 10, SAVED_REGISTERS = 6;

struct Fiber {
    void *stack;
    unsigned thread;
};

struct Scheduler {
    const KernelCode *kernel;
    const void *argument;
    bool reversed;
    unsigned started;
    void *stack;
    std::vector<Fiber> idle, waiting, released;
} &scheduler = *new Scheduler();

unsigned in_order(unsigned index, unsigned count) {
    return scheduler.reversed ? count - 1 - index : index;
}

void park(std::vector<Fiber> &list) {
    list.push_back({nullptr, threadIdx.x});
    switch_stacks(&list.back().stack, scheduler.stack);
}

void resume(Fiber fiber) {
    threadIdx.x = fiber.thread;
    switch_stacks(&scheduler.stack, fiber.stack);
}

void fiber_main() {
    for (;;) {
        while (scheduler.started < blockDim.x) {
            threadIdx.x = in_order(scheduler.started++, blockDim.x);
            scheduler.kernel->function(scheduler.argument);
        }
        park(scheduler.idle);
    }
}

Fiber idle_fiber() {
    if (!scheduler.idle.empty()) {
        const Fiber fiber = scheduler.idle.back();
        scheduler.idle.pop_back();
        return fiber;
    }
    void *memory =
        mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "the host has room for a thread's stack");
    void **entry = static_cast<void **>(memory) + STACK_BYTES / sizeof(void *) - 2;
    *entry = reinterpret_cast<void *>(fiber_main);
    return {entry - SAVED_REGISTERS, 0};
}

void run_block() {
    block_serial++;
    scheduler.started = 0;
    while (scheduler.started < blockDim.x) resume(idle_fiber());
    while (!scheduler.waiting.empty()) {
        require(scheduler.waiting.size() == blockDim.x, "all of a block's threads reach a barrier");
        scheduler.released.swap(scheduler.waiting);
        scheduler.waiting.clear();
        for (const Fiber &fiber : scheduler.released) resume(fiber);
    }
}

} // namespace

void barrier() {
    park(scheduler.waiting);
}

void run_grid(const KernelCode &kernel, const void *argument, Coordinates grid, unsigned threads) {
    scheduler.kernel = &kernel;
    scheduler.argument = argument;
    scheduler.reversed = !scheduler.reversed;
    gridDim = grid;
    blockDim = {threads, 1};
    for (unsigned y = 0; y < grid.y; y++) {
        for (unsigned x = 0; x < grid.x; x++) {
            blockIdx = {in_order(x, grid.x), in_order(y, grid.y)};
            run_block();
        }
    }
}

const KernelCode *register_kernel(KernelCode code) {
    static std::mutex lock;
    static auto &kernels = *new std::map<void (*)(const void *), KernelCode>();
    const std::lock_guard<std::mutex> guard(lock);
    return &kernels.emplace(code.function, code).first->second;
}

void violation(const char *rule) {
    fprintf(stderr, "The CUDA emulator's rule was broken that %s.\n", rule);
    abort();
}
