#include "core/checked.h"
#include "core/object.h"
#include "train/document.h"

#include <inttypes.h>
#include <math.h>
#include <reel/progress.h>
#include <reel/tensor.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_BAR = 20,
    MIN_BAR = 5,
    LINES_PER_EPOCH = 10,
    REDRAWS_PER_SECOND = 10,
    USUAL_COLUMNS = 80
};

// Far enough from the end of an int64 to count on and to multiply by the numbers above.
#define MAX_STEPS (INT64_C(1) << 56)

typedef struct {
    Object object;
    FILE *stream;
    bool terminal, line_open;
    int64_t epochs, epoch_steps, first_step, last_step, step;
    double start_time, step_time, shown_time;
    // The time between epochs goes on validation and saving. It counts towards the time left, but
    // not towards the rate.
    double timed_seconds;
    int64_t timed_steps;
} Progress;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void destroy(Object *object) {
    const Progress *progress = (Progress *)object;
    if (progress->line_open) fputc('\n', progress->stream);
}

static reel_status set_up(Progress *p, const reel_progress_config *config) {
    TRY(CHECK_RESERVED(config));
    if (!p->stream) return fail(REEL_ERROR_ARGUMENT, "the stream is NULL");
    if (p->epochs < 1 || p->epoch_steps < 1 || p->epoch_steps > MAX_STEPS)
        return fail(REEL_ERROR_ARGUMENT, "there cannot be %" PRId64 " epochs of %" PRId64 " steps",
                    p->epochs, p->epoch_steps);
    if (config->first_step < 0 || config->first_step > MAX_STEPS || config->last_step < 0)
        return fail(REEL_ERROR_ARGUMENT, "first_step or last_step is out of range");
    if (!checked_multiply(p->epochs, p->epoch_steps, &p->last_step)) p->last_step = INT64_MAX;
    if (config->last_step) p->last_step = min64(p->last_step, config->last_step);
    p->step = p->first_step = config->first_step;
    p->terminal = isatty(fileno(p->stream));
    p->start_time = p->step_time = seconds_now();
    fflush(p->stream);
    return REEL_OK;
}

reel_progress reel_progress_new(FILE *stream, int64_t epochs, int64_t epoch_steps,
                                const reel_progress_config *config) {
    static const ObjectType type = {.kind = KIND_PROGRESS, .destroy = destroy};
    Progress *progress = object_new(&type, sizeof *progress);
    if (progress) {
        progress->stream = stream;
        progress->epochs = epochs;
        progress->epoch_steps = epoch_steps;
        if (!set_up(progress, config ? config : &(reel_progress_config){0}))
            return (reel_progress){object_publish(progress)};
    }
    object_release(progress);
    error_locate("%s", __func__);
    return FAILED(reel_progress);
}

reel_status reel_progress_free(reel_progress progress) {
    return object_free(progress.id, KIND_PROGRESS, __func__);
}

static void add_timing(Document *line, const Progress *p) {
    const double each = p->timed_seconds / (double)p->timed_steps;
    document_add(line, each < 10 ? "  %.1f ms/step" : "  %.1f s/step",
                 each < 10 ? 1e3 * each : each);
    if (p->step >= p->last_step) return;
    const double left = ceil((p->step_time - p->start_time) / (double)(p->step - p->first_step) *
                             (double)(p->last_step - p->step));
    const double hours = floor(left / 3600), minutes = floor(fmod(left, 3600) / 60);
    if (hours > 0)
        document_add(line, "  %.0f:%02.0f:%02.0f left", hours, minutes, fmod(left, 60));
    else
        document_add(line, "  %.0f:%02.0f left", minutes, fmod(left, 60));
}

// A line that wrapped could not be drawn over, so the bar gives way first, and then the text.
static void fit_to_terminal(Document *line, const Progress *p, int64_t into_epoch) {
    struct winsize size = {0};
    ioctl(fileno(p->stream), TIOCGWINSZ, &size);
    const int64_t room = (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1;
    const int64_t bar = min64(room - (int64_t)line->text.count - 3, MAX_BAR);
    Document fitted = {.status = line->status};
    document_add(&fitted, "\r");
    if (bar >= MIN_BAR) {
        const int64_t filled = into_epoch * bar / p->epoch_steps;
        document_add(&fitted, "[%.*s%.*s] ", (int)filled, "####################",
                     (int)(bar - filled), "....................");
    }
    document_add(&fitted, "%.*s\033[K", (int)room, line->text.items);
    memory_free(line->text.items);
    *line = fitted;
}

static reel_status step(Progress *p, reel_tensor loss) {
    const int64_t into_epoch = p->step % p->epoch_steps + 1;
    const bool ends_line = into_epoch == p->epoch_steps || p->step + 1 == p->last_step;
    const bool due =
        ends_line ||
        (p->terminal ? seconds_now() - p->shown_time >= 1.0 / REDRAWS_PER_SECOND
                     : into_epoch * LINES_PER_EPOCH % p->epoch_steps < LINES_PER_EPOCH);
    double value = 0;
    if (!reel_is_none(loss)) TRY(due ? reel_item(loss, &value) : reel_check(loss));
    const double now = seconds_now();
    if (into_epoch > 1 || p->epoch_steps == 1 || !p->timed_steps) {
        p->timed_seconds += now - p->step_time;
        p->timed_steps++;
    }
    p->step_time = now;
    p->step++;
    if (!due) return REEL_OK;

    Document line = {0};
    document_add(&line, "epoch %" PRId64 "/%" PRId64 "  step %" PRId64,
                 divide_up(p->step, p->epoch_steps), p->epochs, p->step);
    if (!reel_is_none(loss))
        document_add(&line, fabs(value) < 1e6 ? "  loss %.4f" : "  loss %.3g", value);
    add_timing(&line, p);
    if (p->terminal) fit_to_terminal(&line, p, into_epoch);
    p->line_open = p->terminal && !ends_line;
    if (!p->line_open) document_add(&line, "\n");
    p->shown_time = now;
    return document_show(&line, p->stream);
}

reel_status reel_progress_step(reel_progress handle, reel_tensor loss) {
    Progress *progress = object_lock(handle.id, KIND_PROGRESS, "the progress bar");
    const reel_status status = progress ? step(progress, loss) : last_failure();
    object_unlock(progress);
    return status ? error_locate("%s", __func__) : REEL_OK;
}
