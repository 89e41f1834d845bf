#include "progress.h"

#include "command.h"

#include <inttypes.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, LINES_PER_EPOCH = 10, REDRAWS_PER_SECOND = 10 };

Progress start_progress(int64_t first_step, int64_t last_step, int64_t epoch_steps,
                        int64_t epochs) {
    fflush(stdout);
    return (Progress){first_step,
                      last_step,
                      epoch_steps,
                      epochs,
                      .start_time = seconds_now(),
                      .terminal = isatty(STDOUT_FILENO)};
}

static bool is_due(const Progress *p, int64_t steps_into_epoch, double now) {
    if (p->terminal) return now - p->shown_time >= 1.0 / REDRAWS_PER_SECOND;
    return steps_into_epoch * LINES_PER_EPOCH % p->epoch_steps < LINES_PER_EPOCH;
}

void show_progress(Progress *p, int64_t step, reel_tensor loss) {
    const int64_t epoch = (step - 1) / p->epoch_steps + 1;
    const int64_t steps_into_epoch = (step - 1) % p->epoch_steps + 1;
    const bool ends_line = steps_into_epoch == p->epoch_steps || step == p->last_step;
    if (!ends_line && !is_due(p, steps_into_epoch, seconds_now())) return;

    double value;
    must(reel_item(loss, &value));
    p->shown_time = seconds_now();
    const double step_time = (p->shown_time - p->start_time) / (double)(step - p->first_step);

    printf("%sepoch %" PRId64 "/%" PRId64 "  ", p->terminal ? "\r" : "", epoch, p->epochs);
    if (p->terminal) {
        const int64_t filled = steps_into_epoch * BAR_WIDTH / p->epoch_steps;
        putchar('[');
        for (int i = 0; i < BAR_WIDTH; i++) putchar(i < filled ? '#' : '.');
        printf("]  ");
    }
    printf("step %" PRId64 "  loss %.4f  %.1f ms/step", step, value, 1e3 * step_time);
    if (p->terminal) printf("\033[K"); // erases what is left of a longer line
    if (ends_line || !p->terminal) putchar('\n');
    fflush(stdout);
}
