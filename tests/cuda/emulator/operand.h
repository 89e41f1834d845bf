// An array of the GPU's, as the stand-ins for cuBLAS and cuDNN compute on it: in float64.
#ifndef EMULATOR_OPERAND_H
#define EMULATOR_OPERAND_H

#include "runtime.h"
#include "tensor/convert.h"

struct Operand {
    reel_dtype dtype;
    int64_t count;
    void *memory;

    Operand(const void *pointer, reel_dtype type, int64_t elements, size_t alignment)
        : dtype(type), count(elements) {
        const size_t bytes = dtype == REEL_FLOAT64 ? 8 : dtype == REEL_FLOAT32 ? 4 : 2;
        memory = device_range(pointer, size_t(count) * bytes, std::max(alignment, bytes));
    }

    // TF32 keeps ten bits of a float32's fraction.
    std::vector<double> read(bool tensor_cores) const {
        std::vector<double> values(count);
        for (int64_t i = 0; i < count; i++) values[i] = read_double(dtype, memory, i);
        if (tensor_cores && dtype == REEL_FLOAT32) {
            for (double &value : values)
                value = float_of_bits(bits_of_float(float(value)) >> 13 << 13);
        }
        return values;
    }
};

// The libraries may leave anything in a workspace.
inline std::function<void()> workspace_user(void *workspace, size_t bytes, size_t alignment) {
    if (!bytes) return [] {};
    char *memory = static_cast<char *>(device_range(workspace, bytes, alignment));
    return [=] { memset(memory, 0xFF, std::min<size_t>(bytes, 4096)); };
}

#endif
