#include "autograd/profile.h"

#include "autograd/record.h"
#include "core/plain_text.h"
#include "core/random.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
    const char *place, *operation;
    bool backward;
    int64_t calls;
    double seconds;
    size_t bytes;
} Row;

struct Profile {
    VECTOR(Row) rows;
    Map row_numbers;
    double charged_seconds; // the totals of the rows
    size_t charged_bytes;
    int64_t steps, calls_at_last_step, calls;
    size_t peak_bytes;
    bool incomplete;
};

reel_status profile_new(Profile **profile) {
    const char *wanted = getenv("REEL_PROFILE");
    if (!wanted || strcmp(wanted, "1") != 0) return REEL_OK;
    *profile = ALLOCATE(Profile, 1);
    return *profile ? REEL_OK : REEL_ERROR_MEMORY;
}

void profile_count_step(Profile *profile) {
    if (!profile || profile->calls == profile->calls_at_last_step) return;
    profile->steps++;
    profile->calls_at_last_step = profile->calls;
}

// The time, once the tape's devices have caught up, and all that their allocators have handed out.
static Stretch now(Tape *tape) {
    Profile *profile = tape->profile;
    Stretch stretch = {.inner_seconds = profile->charged_seconds,
                       .inner_bytes = profile->charged_bytes};
    tape_check_faults(tape, true); // a fault stays on the tape
    for (int i = 0; i < DEVICE_COUNT; i++) {
        if (!tape->contexts[i]) continue;
        const CacheUsage usage = block_cache_usage(tape->contexts[i]->cache);
        stretch.bytes += usage.handed_out;
        if (usage.peak > profile->peak_bytes) profile->peak_bytes = usage.peak;
    }
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    stretch.seconds = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    return stretch;
}

Stretch profile_begin(Tape *tape) {
    return tape->profile ? now(tape) : (Stretch){0};
}

static Row *find_row(Profile *profile, const char *place, const char *operation, bool backward) {
    const uint64_t key = random_derive_text((uintptr_t)place + backward, operation);
    const int64_t *known = map_find(&profile->row_numbers, key);
    if (known) return &profile->rows.items[*known];
    if (VECTOR_RESERVE(profile->rows, 1) ||
        map_put(&profile->row_numbers, key, (int64_t)profile->rows.count))
        return NULL;
    VECTOR_PUSH(profile->rows, ((Row){place, operation, backward}));
    return &profile->rows.items[profile->rows.count - 1];
}

void profile_end(Tape *tape, const Stretch *stretch, const char *operation) {
    Profile *profile = tape->profile;
    if (!profile) return;
    const Stretch end = now(tape);
    const char *place = NULL;
    Row *row =
        tape_place(tape, &place) ? NULL : find_row(profile, place, operation, tape->in_backward);
    profile->incomplete |= !row;
    if (!row) return;
    const double seconds =
        end.seconds - stretch->seconds - (end.inner_seconds - stretch->inner_seconds);
    const size_t bytes = end.bytes - stretch->bytes - (end.inner_bytes - stretch->inner_bytes);
    row->calls++;
    row->seconds += seconds;
    row->bytes += bytes;
    profile->calls++;
    profile->charged_seconds += seconds;
    profile->charged_bytes += bytes;
}

static int by_operation(const void *first, const void *second) {
    const Row *a = first, *b = second;
    return a->backward != b->backward ? a->backward - b->backward
                                      : strcmp(a->operation, b->operation);
}

static int slowest_first(const void *first, const void *second) {
    const Row *a = first, *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

// Rows under a thousandth of the time are left out.
static void print_rows(Profile *profile, const char *title) {
    const double steps = (double)profile->steps;
    qsort(profile->rows.items, profile->rows.count, sizeof(Row), slowest_first);
    fprintf(stderr, "\n%9s %6s %9s %7s  %-8s  %-18s %s\n", "ms", "share", "MiB", "calls", "pass",
            "operation", title);
    for (size_t i = 0; i < profile->rows.count; i++) {
        const Row *row = &profile->rows.items[i];
        const double share = row->seconds / profile->charged_seconds;
        if (share < 0.001) break;
        fprintf(stderr, "%9.3f %5.1f%% %9.2f %7.1f  %-8s  %-18s %s\n", 1e3 * row->seconds / steps,
                100 * share, 0x1p-20 * (double)row->bytes / steps, (double)row->calls / steps,
                row->backward ? "backward" : "forward", row->operation,
                row->place ? row->place : "");
    }
}

static void merge_layers(Profile *profile) {
    Row *rows = profile->rows.items;
    qsort(rows, profile->rows.count, sizeof *rows, by_operation);
    size_t count = 0;
    for (size_t i = 0; i < profile->rows.count; i++) {
        const Row row = rows[i];
        if (!count || by_operation(&rows[count - 1], &row))
            rows[count++] = (Row){NULL, row.operation, row.backward};
        rows[count - 1].calls += row.calls;
        rows[count - 1].seconds += row.seconds;
        rows[count - 1].bytes += row.bytes;
    }
    profile->rows.count = count;
}

void profile_finish(Profile *profile) {
    if (!profile) return;
    profile_count_step(profile);
    if (profile->steps) {
        const locale_t before = enter_c_locale();
        fprintf(stderr,
                "Reel profile, per step over %" PRId64 " steps: %.3f ms. MiB is memory allocated; "
                "the most in use at once was %.1f MiB.%s\n",
                profile->steps, 1e3 * profile->charged_seconds / (double)profile->steps,
                0x1p-20 * (double)profile->peak_bytes,
                profile->incomplete ? " Memory ran out, so some calls are missing." : "");
        print_rows(profile, "layer");
        merge_layers(profile);
        print_rows(profile, "(all layers)");
        uselocale(before);
    }
    memory_free(profile->rows.items);
    map_free(&profile->row_numbers);
    memory_free(profile);
}
