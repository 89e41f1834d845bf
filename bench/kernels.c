// Times each distinct convolution and product of the benchmark's workloads, and of some other
// networks, against the processor's multiply-add peak.
#include "core/random.h"
#include "cpu/convolution.h"
#include "cpu/variants.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char USAGE[] =
    "Usage: reel-bench-kernels [OPTION]... [TEXT]\n"
    "Times the layers whose names contain TEXT. Rates count the multiplications of the\n"
    "definition, so an algorithm that needs fewer can exceed the peak.\n\n"
    "  --threads N  default: every core\n"
    "  --seconds S  for each pass, of which the quickest run counts (default 0.1)\n"
    "  --batch N    in place of each network's own\n"
    "  --infer      the forward pass alone, with weights that are not being trained\n"
    "  --all        every algorithm that supports a layer, not just the chosen one\n";

// With no axes, a dense layer. `size` is that of x, which a transposed layer writes.
typedef struct {
    const char *network;
    int axes;
    int64_t batch, inputs, outputs, size, kernel, stride, groups;
} Layer;

static const Layer layers[] = {
    {"mlp", 0, 64, 784, 256},
    {"mlp", 0, 64, 256, 128},
    {"mlp", 0, 64, 128, 10},
    {"convnet", 2, 128, 1, 32, 28, 3, 1, 1},
    {"convnet", 2, 128, 32, 64, 14, 3, 1, 1},
    {"convnet", 0, 128, 3136, 128},
    {"convnet", 0, 128, 128, 10},
    {"autoencoder", 2, 128, 1, 32, 28, 4, 2, 1},
    {"autoencoder", 2, 128, 32, 64, 14, 4, 2, 1},
    {"resnet20", 2, 128, 3, 16, 32, 3, 1, 1},
    {"resnet20", 2, 128, 16, 16, 32, 3, 1, 1},
    {"resnet20", 2, 128, 16, 32, 32, 3, 2, 1},
    {"resnet20", 2, 128, 16, 32, 32, 1, 2, 1},
    {"resnet20", 2, 128, 32, 32, 16, 3, 1, 1},
    {"resnet20", 2, 128, 32, 64, 16, 3, 2, 1},
    {"resnet20", 2, 128, 32, 64, 16, 1, 2, 1},
    {"resnet20", 2, 128, 64, 64, 8, 3, 1, 1},
    {"resnet20", 0, 128, 64, 10},
    {"resnet18", 2, 16, 3, 64, 224, 7, 2, 1},
    {"resnet18", 2, 16, 64, 64, 56, 3, 1, 1},
    {"resnet18", 2, 16, 64, 128, 56, 3, 2, 1},
    {"resnet18", 2, 16, 64, 128, 56, 1, 2, 1},
    {"resnet18", 2, 16, 128, 128, 28, 3, 1, 1},
    {"resnet18", 2, 16, 128, 256, 28, 3, 2, 1},
    {"resnet18", 2, 16, 128, 256, 28, 1, 2, 1},
    {"resnet18", 2, 16, 256, 256, 14, 3, 1, 1},
    {"resnet18", 2, 16, 256, 512, 14, 3, 2, 1},
    {"resnet18", 2, 16, 256, 512, 14, 1, 2, 1},
    {"resnet18", 2, 16, 512, 512, 7, 3, 1, 1},
    {"resnet18", 0, 16, 512, 1000},
    {"gpt", 0, 2048, 256, 256},
    {"gpt", 0, 2048, 256, 1024},
    {"gpt", 0, 2048, 1024, 256},
    {"resnet50", 2, 16, 64, 256, 56, 1, 1, 1},
    {"resnet50", 2, 16, 512, 128, 28, 1, 1, 1},
    {"resnet50", 2, 16, 512, 2048, 7, 1, 1, 1},
    {"separable", 2, 16, 32, 32, 112, 3, 1, 32},
    {"separable", 2, 16, 144, 144, 56, 3, 2, 144},
    {"separable", 2, 16, 512, 512, 14, 3, 1, 512},
    {"separable", 2, 16, 144, 24, 56, 1, 1, 1},
    {"grouped", 2, 16, 128, 128, 28, 3, 1, 32},
    {"signal", 1, 32, 1, 32, 4096, 9, 4, 1},
    {"signal", 1, 32, 64, 64, 1024, 5, 1, 1},
    {"odd", 2, 7, 20, 50, 37, 3, 1, 1},
    {"odd", 2, 7, 48, 96, 37, 3, 1, 1},
    {"odd", 2, 7, 6, 16, 29, 5, 1, 1},
};

typedef struct {
    Context context;
    const ConvAlgorithms *algorithms;
    double seconds, peak;
    int64_t batch;
    bool all;
} Bench;

static void require(reel_status status) {
    if (!status) return;
    fprintf(stderr, "reel-bench-kernels: %s\n", reel_last_error());
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// A convolution by `algorithm`, or else a product.
typedef struct {
    const ConvAlgorithm *algorithm;
    ConvPass pass;
    ConvArguments conv;
    MatmulArguments matmul;
} Call;

static double quickest(Bench *bench, const Call *call) {
    Context *context = &bench->context;
    double best = INFINITY;
    const double deadline = now() + bench->seconds;
    for (int runs = 0; runs < 3 || now() < deadline; runs++) {
        const double start = now();
        require(call->algorithm ? call->algorithm->run(context, call->pass, &call->conv)
                                : context->backend->matmul(context, &call->matmul));
        best = fmin(best, now() - start);
    }
    context->backend->end_step(context);
    return best;
}

static ConvGeometry geometry_of(const Layer *layer, int64_t batch) {
    ConvGeometry g = {layer->axes, batch, layer->inputs, layer->outputs, max64(layer->groups, 1)};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const bool used = i >= SPATIAL_AXES - layer->axes;
        g.input[i] = used ? layer->size : 1;
        g.kernel[i] = used ? layer->kernel : 1;
        g.stride[i] = used ? layer->stride : 1;
        g.dilation[i] = 1;
        g.pad[i] = (g.kernel[i] - 1) / 2;
        g.output[i] = (g.input[i] + 2 * g.pad[i] - g.kernel[i]) / g.stride[i] + 1;
    }
    return g;
}

static MatmulArguments dense_pass(ConvPass pass, const ConvArguments *c) {
    const int64_t batch = c->geometry.batch, in = c->geometry.in_channels;
    const int64_t out = c->geometry.out_channels;
    const MatmulArguments passes[] = {
        {REEL_FLOAT32, {1, batch, out, in, {0, in, 1}, {0, 1, in}}, c->x, c->w, c->y, c->w_version},
        {REEL_FLOAT32, {1, batch, in, out, {0, out, 1}, {0, in, 1}}, c->y, c->w, c->x},
        {REEL_FLOAT32, {1, out, in, batch, {0, 1, out}, {0, in, 1}}, c->y, c->x, c->w}};
    return passes[pass];
}

static void report(Bench *bench, const char *name, const Call *call, double multiplications) {
    const char *passes[] = {"forward", "data", "filter"};
    const double seconds = quickest(bench, call), rate = 2 * multiplications / seconds;
    printf("%-40s %-8s %-9s %9.3f %8.1f %6.0f%%\n", name, passes[call->pass],
           call->algorithm ? call->algorithm->name : "matmul", seconds * 1e3, rate * 1e-9,
           100 * rate / bench->peak);
}

static void time_layer(Bench *bench, const Layer *layer, const char *name) {
    const ConvGeometry g = geometry_of(layer, bench->batch ? bench->batch : layer->batch);
    const int64_t filter = volume(g.kernel) * g.in_channels / g.groups;
    const int64_t counts[] = {g.batch * volume(g.output) * g.out_channels,
                              g.batch * volume(g.input) * g.in_channels, g.out_channels * filter};
    Block *blocks[CONV_PASSES];
    Buffer buffers[CONV_PASSES];
    for (int i = 0; i < CONV_PASSES; i++) {
        require(scratch_allocate(&bench->context, (size_t)counts[i] * sizeof(float), &blocks[i],
                                 &buffers[i]));
        float *values = host(buffers[i]);
        for (int64_t j = 0; j < counts[i]; j++)
            values[j] = random_uniform_float((uint64_t)i, (uint64_t)j) - 0.5F;
    }
    Call call = {.conv = {REEL_FLOAT32, g, buffers[1], buffers[2], buffers[0], .w_version = 1}};
    const double multiplications = (double)counts[0] * (double)filter;
    for (; call.pass < (bench->context.reuse_weights ? 1 : CONV_PASSES); call.pass++) {
        if (!layer->axes) {
            call.matmul = dense_pass(call.pass, &call.conv);
            report(bench, name, &call, multiplications);
            continue;
        }
        const ConvAlgorithm *chosen = bench->algorithms->pick(call.pass, &call.conv);
        call.algorithm = chosen;
        report(bench, name, &call, multiplications);
        for (const ConvAlgorithm *const *each = bench->algorithms->all; bench->all && *each;
             each++) {
            call.algorithm = *each;
            if (*each != chosen && (*each)->supports(call.pass, &call.conv))
                report(bench, "", &call, multiplications);
        }
    }
    for (int i = 0; i < CONV_PASSES; i++) block_free(blocks[i]);
}

enum { PEAK_ROUNDS = 1 << 19 };

static void spin(const void *job, int64_t chunk, int worker) {
    (void)chunk;
    (void)worker;
    ((const ConvAlgorithms *)job)->multiply_adds(PEAK_ROUNDS);
}

static double measure_peak(const Bench *bench) {
    const int threads = thread_pool_size(bench->context.threads);
    double best = INFINITY;
    for (int run = 0; run < 50; run++) {
        const double start = now();
        thread_pool_run(bench->context.threads, threads, spin, bench->algorithms);
        best = fmin(best, now() - start);
    }
    return 2.0 * threads * PEAK_ROUNDS * (double)bench->algorithms->multiply_adds(1) / best;
}

static double number(const char *text, double low, double high) {
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= low && value <= high))
        require(fail(REEL_ERROR_ARGUMENT, "\"%s\" is not a number from %g to %g", text, low, high));
    return value;
}

// Returns the number of threads.
static int parse_options(int argc, char **argv, Bench *bench) {
    const struct option options[] = {{"threads", required_argument, NULL, 't'},
                                     {"seconds", required_argument, NULL, 's'},
                                     {"batch", required_argument, NULL, 'b'},
                                     {"infer", no_argument, NULL, 'i'},
                                     {"all", no_argument, NULL, 'a'},
                                     {"help", no_argument, NULL, 'h'},
                                     {0}};
    int threads = threads_available();
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 't': threads = (int)number(optarg, 1, MAX_THREADS); break;
        case 's': bench->seconds = number(optarg, 0, 3600); break;
        case 'b': bench->batch = (int64_t)number(optarg, 1, 1e6); break;
        case 'i': bench->context.reuse_weights = true; break;
        case 'a': bench->all = true; break;
        default: fputs(USAGE, option == 'h' ? stdout : stderr); exit(option != 'h');
        }
    }
    return threads;
}

int main(int argc, char **argv) {
    Bench bench = {.seconds = 0.1};
    require(context_open(&bench.context, REEL_CPU));
    const int threads = parse_options(argc, argv, &bench);
    ThreadPool *pool = bench.context.threads = thread_pool_new(threads);
    if (!pool) require(last_failure());
    CpuVariant variants[MAX_CPU_VARIANTS], *variant = variants;
    cpu_variants(variants);
    while (variant->backend != bench.context.backend) variant++;
    bench.algorithms = variant->convolutions;
    bench.peak = measure_peak(&bench);
    printf("%s, %d threads, peak %.1f GFLOP/s\n", variant->name, threads, bench.peak * 1e-9);
    printf("%-40s %-8s %-9s %9s %8s %7s\n", "layer", "pass", "algorithm", "ms", "GFLOP/s",
           "of peak");
    for (const Layer *layer = layers; layer < layers + sizeof layers / sizeof *layers; layer++) {
        char name[160];
        const int length = snprintf(name, sizeof name, "%s %ld>%ld", layer->network,
                                    (long)layer->inputs, (long)layer->outputs);
        if (layer->axes)
            snprintf(name + length, sizeof name - (size_t)length, " k%ld s%ld g%ld on %ld",
                     (long)layer->kernel, (long)layer->stride, (long)layer->groups,
                     (long)layer->size);
        if (optind == argc || strstr(name, argv[optind])) time_layer(&bench, layer, name);
    }
    context_close(&bench.context);
    thread_pool_free(pool);
    return 0;
}
