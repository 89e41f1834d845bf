// reel-bench times one step of a workload on a fixed batch, and prints a line of JSON.
#include "common/command.h"
#include "workloads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A GPU calls the step, then records it, then replays it.
enum { WARM_UP_STEPS = 3, MIN_TIMED_STEPS = 3 };

typedef struct {
    Workload workload;
    reel_device device;
    int64_t threads;
    double seconds;
    bool eval, bf16, tf32;
    reel_group group;
} Options;

typedef struct {
    reel_group group;
    reel_tape tape;
    reel_step step;
    reel_module model;
    reel_optimizer optimizer; // none for inference
    reel_tensor batch[2];     // the input, then the labels if the step needs any
    size_t batch_count;
} Bench;

static Options parse_options(int argc, char **argv) {
    Options o = {.threads = 2, .seconds = 5};
    int64_t batch = 0, size = 0;
    reel_group_config job = {0};
    const Flag flags[] = {
        {"threads", "N", "default 2", .integer = &o.threads, .min = 1, .max = INT32_MAX},
        {"seconds", "S", "how long to time steps for (default 5)", .real = &o.seconds,
         .max = 86400},
        {"batch", "N", "samples in a step, over all processes (default: the workload's own)",
         .integer = &batch, .min = 1, .max = INT32_MAX},
        {"size", "N", "the input's side or length (default: the workload's own)", .integer = &size,
         .min = 1, .max = 1 << 24},
        {"device", "DEVICE", "cpu, cuda or cuda:N (default cpu)", .device = &o.device},
        {"eval", NULL, "time inference: the forward pass alone", .on = &o.eval},
        {"bf16", NULL, "mixed precision: products and convolutions in bfloat16", .on = &o.bf16},
        {"tf32", NULL, "on a GPU, float32 products and convolutions in TF32", .on = &o.tf32},
        {"sync-bn", NULL, "under mpirun, BatchNorm sees the whole batch",
         .on = &job.sync_batch_norm},
    };
    char about[512] = "Times a training step, and prints the median in a line of JSON.\nWorkloads:";
    for (const Workload *w = workloads; w->name; w++) {
        const size_t length = strlen(about);
        snprintf(about + length, sizeof about - length, " %s", w->name);
    }
    const char *name =
        parse_command(argc, argv, &(Command){about, "WORKLOAD", flags, REEL_COUNT(flags)});
    if (o.bf16 && o.tf32) die("give --bf16 or --tf32, not both");
    if (o.tf32 && o.device == REEL_CPU) die("--tf32 needs a GPU: give --device cuda");

    const Workload *w = workloads;
    while (w->name && strcmp(w->name, name) != 0) w++;
    if (!w->name) die("there is no workload \"%s\"; see --help", name);
    o.workload = *w;
    if (batch) o.workload.batch = batch;
    if (size) o.workload.size = size;
    o.group = join_job(&job, &o.device);
    if (o.workload.batch < reel_group_size(o.group)) die("there are more processes than samples");
    return o;
}

// Images are laid out channels-last beforehand, as they are for PyTorch.
static reel_tensor draw_input(reel_tape tape, const Workload *w, reel_device device) {
    if (!w->channels)
        return reel_random_integers(tape, "x", REEL_SHAPE(w->batch, w->size), w->classes, device);
    const reel_shape shapes[] = {REEL_SHAPE(w->batch, w->size * w->size),
                                 REEL_SHAPE(w->batch, w->channels, w->size),
                                 REEL_SHAPE(w->batch, w->size, w->size, w->channels)};
    reel_tensor x = reel_random_normal(tape, "x", shapes[w->spatial_axes], REEL_FLOAT32, device);
    return w->spatial_axes == 2 ? reel_permute(tape, x, REEL_AXES(0, 3, 1, 2)) : x;
}

static reel_status infer(reel_tape tape, const reel_tensor *batch, reel_tensor *output,
                         void *user) {
    const Bench *bench = user;
    *output = reel_forward(tape, bench->model, batch[0]);
    return reel_check(*output);
}

static reel_status learn(reel_tape tape, const reel_tensor *batch, reel_tensor *loss, void *user) {
    const Bench *bench = user;
    reel_tensor output = reel_forward(tape, bench->model, batch[0]);
    if (reel_tensor_dtype(batch[0]) == REEL_INT64) // a row of logits for each token
        output = reel_reshape(tape, output, REEL_SHAPE(reel_tensor_count(batch[0]), -1));
    *loss = bench->batch_count == 2 ? reel_cross_entropy(tape, output, batch[1], NULL)
                                    : reel_mse(tape, output, batch[0], NULL);
    const reel_status status = reel_backward(tape, *loss);
    return status ? status : reel_optimizer_step(bench->optimizer, tape);
}

// The step refers to `bench`, which must therefore stay where it is.
static void start_bench(Bench *bench, const Options *o) {
    const int64_t total = o->workload.batch, ranks = reel_group_size(o->group);
    Workload share = o->workload;
    share.batch = total / ranks + (reel_group_rank(o->group) < total % ranks);
    const Workload *w = &share;
    const reel_tape_config config = {
        .threads = (int32_t)o->threads,
        .precision = o->bf16 ? REEL_MIXED_BFLOAT16 : REEL_FULL_PRECISION,
        .tf32 = o->tf32,
    };
    reel_tape tape = reel_tape_new(o->eval ? REEL_EVAL : REEL_TRAIN, &config);
    *bench = (Bench){.group = o->group, .tape = tape, .model = w->new_model(w->size, w->classes)};
    must(reel_module_init(bench->model, 0));
    must(reel_module_to(bench->model, o->device));
    must(reel_distribute_model(o->group, bench->model));
    must(reel_distribute_tape(o->group, tape, share.batch, total));
    if (!o->eval) bench->optimizer = w->new_optimizer(bench->model);

    bench->batch[bench->batch_count++] = reel_keep(draw_input(tape, w, o->device));
    const reel_shape labels = REEL_SHAPE(w->channels ? w->batch : w->batch * w->size);
    if (w->classes && !o->eval)
        bench->batch[bench->batch_count++] =
            reel_keep(reel_random_integers(tape, "y", labels, w->classes, o->device));
    must(reel_tape_status(tape));
    bench->step = reel_step_new(o->eval ? infer : learn, bench, bench->batch_count, 1, NULL);
}

static void free_bench(const Bench *bench) {
    reel_step_free(bench->step);
    for (size_t i = 0; i < bench->batch_count; i++) reel_tensor_free(bench->batch[i]);
    reel_optimizer_free(bench->optimizer);
    reel_module_free(bench->model);
    reel_tape_free(bench->tape);
    must(reel_group_free(bench->group));
}

static double time_step(const Bench *bench) {
    const double start = seconds_now();
    reel_tensor result;
    must(reel_tape_reset(bench->tape));
    must(reel_step_run(bench->step, bench->tape, bench->batch, bench->batch_count, &result, 1));
    must(reel_tape_status(bench->tape)); // waits for a GPU
    return seconds_now() - start;
}

static int compare_times(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

// All ranks stop at the same step.
static bool is_over(const Bench *bench, double deadline) {
    double late = seconds_now() >= deadline;
    if (reel_group_size(bench->group) == 1) return late > 0;
    const reel_tensor vote = reel_full(bench->tape, REEL_SCALAR, late, REEL_FLOAT32, REEL_CPU);
    must(reel_item(reel_sum_over_ranks(bench->tape, vote), &late));
    return late > 0;
}

static double median_step(const Bench *bench, double seconds) {
    for (int i = 0; i < WARM_UP_STEPS; i++) time_step(bench);
    double *times = NULL;
    size_t count = 0, capacity = 0;
    const double deadline = seconds_now() + seconds;
    while (count < MIN_TIMED_STEPS || !is_over(bench, deadline)) {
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

static const char *precision_of(reel_tape tape) {
    reel_tape_config settings;
    must(reel_tape_settings(tape, &settings));
    if (settings.precision == REEL_MIXED_BFLOAT16) return "bfloat16";
    return settings.tf32 ? "tf32" : "float32";
}

int main(int argc, char **argv) {
    const Options options = parse_options(argc, argv);
    Bench bench;
    start_bench(&bench, &options);
    const double step = median_step(&bench, options.seconds);
    printf("{\"workload\": \"%s\", \"mode\": \"reel\", \"reel\": \"%s\", \"parameters\": %" PRId64
           ", \"batch\": %" PRId64
           ", \"step_ms\": %.4f, \"peak_rss_mib\": %ld, \"precision\": \"%s\", \"ranks\": %d}\n",
           options.workload.name, reel_version(), reel_module_parameter_count(bench.model),
           options.workload.batch, 1e3 * step, peak_resident_mib(), precision_of(bench.tape),
           reel_group_size(options.group));
    free_bench(&bench);
    return EXIT_SUCCESS;
}
