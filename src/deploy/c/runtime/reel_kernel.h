// What a step of an exported model tells its kernel. The files in this folder are strict C99: Reel
// compiles them to calibrate, and copies those that a model needs beside it.
#ifndef REEL_KERNEL_H
#define REEL_KERNEL_H

#include <stddef.h>
#include <stdint.h>

// Kernels work on blocks of elements, and products on a tile of so many blocks at once.
enum { BLOCK = 16, TILE_ROWS = 6 };

typedef enum { NOWHERE, IN_ARENA, IN_WEIGHTS, IN_INPUT, IN_OUTPUT, SPACES } Space;

typedef struct {
    const void *readable[SPACES];
    void *writable[SPACES];
} Spaces;

// Where an operand starts. With a scale it is int8, and q stands for (q - zero) * scale. Without
// one it is float.
typedef struct {
    Space space;
    int32_t offset; // in elements
    int32_t zero;
    float scale;
} Place;

// An elementwise function of up to three blocks and a parameter.
typedef void Formula(float *restrict y, const float *first, const float *second, const float *third,
                     float p);

#define FORMULA(name, value)                                                                       \
    static void name(float *restrict y, const float *first, const float *second,                   \
                     const float *third, float p) {                                                \
        for (int i = 0; i < BLOCK; i++) {                                                          \
            const float x = first[i], a = x, b = second[i], c = third[i];                          \
            (void)a, (void)b, (void)c, (void)p;                                                    \
            y[i] = (float)(value);                                                                 \
        }                                                                                          \
    }

// ---- Nests of loops over strided operands

enum { NEST_Y, NEST_A, NEST_B, NEST_C, NEST_PLACES };
enum { NEST_AXES = 8 };

typedef enum {
    FOLD_SUM,
    FOLD_MEAN,
    FOLD_CUMSUM,
    FOLD_MAX,
    FOLD_MIN,
    FOLD_ARGMAX,
    FOLD_ARGMIN,
    FOLD_SOFTMAX,
    FOLD_LOG_SOFTMAX
} FoldKind;

typedef struct {
    int32_t rank, size[NEST_AXES], stride[NEST_PLACES][NEST_AXES];
    int32_t length, along[NEST_PLACES]; // one more axis, which the kernel itself runs along
    FoldKind fold;
    Formula *formula, *activation; // either may be NULL
    float parameter;               // the activation's
} Nest;

// ---- Windows swept over dense [batch, depth, height, width, channels]

// The biases are followed, for int8 weights, by their scales. A block can be read from any weight,
// bias or scale, and two from an int8 weight.
enum { SWEEP_Y, SWEEP_X, SWEEP_RESIDUAL, SWEEP_WEIGHTS, SWEEP_BIASES, SWEEP_SCRATCH, SWEEP_PLACES };

typedef enum {
    SWEEP_CONV,
    SWEEP_CONV_TRANSPOSE,
    SWEEP_MAX,
    SWEEP_MEAN,
    SWEEP_MEAN_WITH_PADDING
} SweepKind;

typedef struct {
    SweepKind kind;
    int32_t batch, groups, inputs, outputs; // the channels are those of one group
    int32_t in[3], out[3], kernel[3], stride[3], dilation[3], pad_lo[3], pad_hi[3];
    Formula *activation; // may be NULL
    float parameter;
} Sweep;

// So many products of a weight, within 127, and an input, within 255, always fit in an int32.
#define MAX_INT8_TERMS 65536

// ---- Steps

// `geometry` is a Nest or a Sweep.
typedef void Kernel(const Spaces *spaces, const Place *places, const void *geometry);

typedef struct {
    Kernel *kernel;
    const Place *places;
    const void *geometry;
} KernelCall;

#endif
