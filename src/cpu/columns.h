// Sweeping dense matrices [outer, length, inner] whose columns each have their own coefficients or
// totals. A kernel sees lines of a comfortable width whatever `inner` is: several narrow rows are
// joined into one line, and a wide row is split into panels.
#ifndef CPU_COLUMNS_H
#define CPU_COLUMNS_H

#include "cpu/cpu.h"

enum { MAX_LINE = 512, MAX_TOTALS = 2 };

// Element i of each line belongs to column (column + i) % inner.
typedef struct {
    int64_t offset, stride; // of the first line, and between lines, in elements
    int64_t count, width;
    int64_t column;
} Lines;

// The bound on `column + i`, and so how far coefficients per column must be repeated.
int64_t columns_extent(const Lanes *lanes);

void columns_sweep(Context *context, const Lanes *lanes,
                   void (*visit)(const void *job, Lines lines), const void *job);

typedef double Totals[MAX_TOTALS][MAX_LINE];

typedef struct {
    int totals;   // per column
    bool maximum; // in place of sums
    // Gathers element i of every line into totals[...][i].
    void (*gather)(const void *job, Lines lines, Totals totals);
    // Takes the totals of `count` columns, the first being number `first` of [outer, inner].
    void (*finish)(const void *job, int64_t first, int64_t count, Totals totals);
    const void *job;
} ColumnReduction;

reel_status columns_reduce(Context *context, const Lanes *lanes, const ColumnReduction *reduction);

// Gathering this many lines at once spares loads and stores of the totals. They are taken from as
// many parts of the run, since the processor fetches ahead well only along steady streams.
enum { LINES_AT_ONCE = 4 };

// Runs the statement once for each Lines `group`, whose count is LINES_AT_ONCE or, for those left
// over, 1. The count is a constant to the compiler.
#define FOR_LINE_GROUPS(lines, statement)                                                          \
    do {                                                                                           \
        const int64_t part = (lines).count / LINES_AT_ONCE;                                        \
        for (int64_t line = 0; line < part; line++) {                                              \
            const Lines group = {(lines).offset + line * (lines).stride, part * (lines).stride,    \
                                 LINES_AT_ONCE, (lines).width, (lines).column};                    \
            statement;                                                                             \
        }                                                                                          \
        for (int64_t line = part * LINES_AT_ONCE; line < (lines).count; line++) {                  \
            const Lines group = {(lines).offset + line * (lines).stride, 0, 1, (lines).width,      \
                                 (lines).column};                                                  \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

// NaN wins.
static inline double larger(double a, double b) {
    return b > a || b != b ? b : a;
}

#endif
