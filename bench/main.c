// reel-bench times one step of a workload on a fixed batch, and prints a line of JSON.
#include "common/command.h"
#include "workloads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_STEPS = 3, MIN_TIMED_STEPS = 3 };

typedef struct {
    Workload workload;
    reel_device device;
    int64_t threads;
    double seconds;
    bool eval;
} Options;

typedef struct {
    reel_tape tape;
    reel_module model;
    reel_optimizer optimizer; // none for inference
    reel_tensor input;
    reel_tensor labels; // none if the target is the input
} Bench;

static Options parse_options(int argc, char **argv) {
    Options o = {.threads = 2, .seconds = 5};
    int64_t batch = 0, size = 0;
    const Flag flags[] = {
        {"threads", "N", "default 2", .integer = &o.threads, .min = 1, .max = INT32_MAX},
        {"seconds", "S", "how long to time steps for (default 5)", .real = &o.seconds,
         .max = 86400},
        {"batch", "N", "samples in a step (default: the workload's own)", .integer = &batch,
         .min = 1, .max = INT32_MAX},
        {"size", "N", "the input's side or length (default: the workload's own)", .integer = &size,
         .min = 1, .max = 1 << 24},
        {"device", "DEVICE", "cpu, cuda or cuda:N (default cpu)", .device = &o.device},
        {"eval", NULL, "time inference: the forward pass alone", .on = &o.eval},
    };
    char about[512] = "Times a training step, and prints the median in a line of JSON.\nWorkloads:";
    for (const Workload *w = workloads; w->name; w++) {
        const size_t length = strlen(about);
        snprintf(about + length, sizeof about - length, " %s", w->name);
    }
    const char *name =
        parse_command(argc, argv, &(Command){about, "WORKLOAD", flags, REEL_COUNT(flags)});

    const Workload *w = workloads;
    while (w->name && strcmp(w->name, name) != 0) w++;
    if (!w->name) die("there is no workload \"%s\"; see --help", name);
    o.workload = *w;
    if (batch) o.workload.batch = batch;
    if (size) o.workload.size = size;
    return o;
}

// Images are laid out channels-last beforehand, as they are for PyTorch.
static reel_tensor draw_input(reel_tape tape, const Workload *w, reel_device device) {
    const reel_shape shapes[] = {REEL_SHAPE(w->batch, w->size * w->size),
                                 REEL_SHAPE(w->batch, w->channels, w->size),
                                 REEL_SHAPE(w->batch, w->size, w->size, w->channels)};
    reel_tensor x = reel_random_normal(tape, "x", shapes[w->spatial_axes], REEL_FLOAT32, device);
    return w->spatial_axes == 2 ? reel_permute(tape, x, REEL_AXES(0, 3, 1, 2)) : x;
}

static Bench new_bench(const Options *o) {
    const Workload *w = &o->workload;
    const reel_tape_config config = {.threads = (int32_t)o->threads};
    Bench bench = {.tape = reel_tape_new(o->eval ? REEL_EVAL : REEL_TRAIN, &config),
                   .model = w->new_model(w->size, w->classes)};
    must(reel_module_init(bench.model, 0));
    must(reel_module_to(bench.model, o->device));
    if (!o->eval) bench.optimizer = w->new_optimizer(bench.model);

    bench.input = reel_keep(draw_input(bench.tape, w, o->device));
    if (w->classes)
        bench.labels = reel_keep(
            reel_random_integers(bench.tape, "y", REEL_SHAPE(w->batch), w->classes, o->device));
    must(reel_tape_status(bench.tape));
    return bench;
}

static void free_bench(const Bench *bench) {
    reel_tensor_free(bench->labels);
    reel_tensor_free(bench->input);
    reel_optimizer_free(bench->optimizer);
    reel_module_free(bench->model);
    reel_tape_free(bench->tape);
}

static double time_step(const Bench *bench) {
    const double start = seconds_now();
    reel_tape tape = bench->tape;
    must(reel_tape_reset(tape));
    reel_tensor output = reel_forward(tape, bench->model, bench->input);
    if (!reel_is_none(bench->optimizer)) {
        reel_tensor loss = reel_is_none(bench->labels)
                               ? reel_mse(tape, output, bench->input, NULL)
                               : reel_cross_entropy(tape, output, bench->labels, NULL);
        must(reel_backward(tape, loss));
        must(reel_optimizer_step(bench->optimizer, tape));
    }
    must(reel_tape_status(tape)); // waits for a GPU
    return seconds_now() - start;
}

static int compare_times(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static double median_step(const Bench *bench, double seconds) {
    for (int i = 0; i < WARM_UP_STEPS; i++) time_step(bench);
    double *times = NULL;
    size_t count = 0, capacity = 0;
    const double deadline = seconds_now() + seconds;
    while (count < MIN_TIMED_STEPS || seconds_now() < deadline) {
        if (count == capacity) {
            capacity = 2 * capacity + 1024;
            times = reallocarray(times, capacity, sizeof *times);
            if (!times) die("out of memory");
        }
        times[count++] = time_step(bench);
    }
    qsort(times, count, sizeof *times, compare_times);
    const double median = (times[(count - 1) / 2] + times[count / 2]) / 2;
    free(times);
    return median;
}

// Not from getrusage(), whose peak includes that of the process that started this one.
static long peak_resident_mib(void) {
    static const char label[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) die("cannot read /proc/self/status");
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, status))
        found = strncmp(line, label, strlen(label)) == 0;
    fclose(status);
    if (!found) die("/proc/self/status does not give the peak resident memory");
    return strtol(line + strlen(label), NULL, 10) / 1024;
}

int main(int argc, char **argv) {
    const Options options = parse_options(argc, argv);
    const Bench bench = new_bench(&options);
    const double step = median_step(&bench, options.seconds);
    printf("{\"workload\": \"%s\", \"mode\": \"reel\", \"reel\": \"%s\", \"parameters\": %" PRId64
           ", \"batch\": %" PRId64 ", \"step_ms\": %.3f, \"peak_rss_mib\": %ld}\n",
           options.workload.name, reel_version(), reel_module_parameter_count(bench.model),
           options.workload.batch, 1e3 * step, peak_resident_mib());
    free_bench(&bench);
    return EXIT_SUCCESS;
}
