// reel export: an ONNX model as standalone C.
#include "tool.h"

#include <errno.h>
#include <inttypes.h>
#include <reel/export.h>
#include <reel/formats.h>
#include <reel/onnx.h>
#include <stdlib.h>

static const char *folder;
static TextList sample_paths, shapes;
static reel_export_config config;

static reel_shape parse_shape(const char *text) {
    reel_shape shape = {0};
    for (const char *next = text; shape.rank < REEL_MAX_RANK;) {
        char *end;
        errno = 0;
        const int64_t size = shape.size[shape.rank++] = strtoll(next, &end, 10);
        if (errno || size < 1 || (*end && *end != ',')) break;
        if (!*end) return shape;
        next = end + 1;
    }
    usage_error("--shape takes sizes such as 1,3,224,224, not \"%s\"", text);
}

// A symbolic batch becomes 1.
static reel_tensor example_input(reel_tape tape, reel_module model, size_t index) {
    reel_onnx_port port;
    if (reel_onnx_input(model, (int64_t)index, &port)) return REEL_NONE;
    reel_shape shape = shapes.count ? parse_shape(shapes.items[index]) : port.shape;
    bool known = shapes.count || port.has_shape;
    for (int axis = 1; axis < shape.rank; axis++) known &= shape.size[axis] >= 0;
    if (!known) {
        reel_fail(REEL_ERROR_ARGUMENT, "the model leaves sizes of input \"%s\" open: give --shape",
                  port.name);
        return REEL_NONE;
    }
    if (shape.size[0] < 0) shape.size[0] = 1;
    return reel_full(tape, shape, 0, port.dtype, REEL_CPU);
}

static reel_status check_count(const char *option, const TextList *list, int64_t inputs) {
    if (!list->count || list->count == (size_t)inputs) return REEL_OK;
    return reel_fail(REEL_ERROR_ARGUMENT, "--%s is given %zu times, but the model takes %" PRId64,
                     option, list->count, inputs);
}

static void print_report(const reel_export_report *r) {
    printf("sample   %" PRId64 " floats in, %" PRId64 " out, in %" PRId64 " steps\n",
           r->input_count, r->output_count, r->steps);
    printf("weights  %" PRId64 " bytes", r->weight_bytes);
    if (config.int8)
        printf(", %.3f of float32's %" PRId64,
               (double)r->weight_bytes / (double)r->float_weight_bytes, r->float_weight_bytes);
    printf("\narena    %" PRId64 " bytes, for a peak of %" PRId64 " live", r->arena_bytes,
           r->live_bytes);
    if (config.int8)
        printf("; float32's is %" PRId64
               "\nint8     top-1 agreement with float32 %.2f%% over %" PRId64
               " samples; relative error %.3g, largest %.3g",
               r->float_arena_bytes, 100 * r->agreement, r->samples, r->relative_error,
               r->largest_error);
    putchar('\n');
}

static reel_status export_model(reel_tape tape, reel_module model) {
    const int64_t count = reel_onnx_input_count(model);
    if (count < 0 || check_count("shape", &shapes, count) ||
        check_count("calibrate", &sample_paths, count))
        return reel_last_status();
    reel_tensor *inputs = calloc(2 * (size_t)count + 1, sizeof *inputs);
    if (!inputs) return reel_fail(REEL_ERROR_MEMORY, "out of memory");
    reel_tensor *samples = inputs + count;
    reel_status status = REEL_OK;
    for (size_t i = 0; i < (size_t)count && !status; i++) {
        inputs[i] = example_input(tape, model, i);
        status = inputs[i].id ? reel_check(inputs[i]) : reel_last_status();
        if (!status && config.int8)
            status = reel_check(samples[i] = reel_npy_read(sample_paths.items[i]));
    }
    config.samples = config.int8 ? samples : NULL;
    config.outputs = (int32_t)reel_onnx_output_count(model);
    reel_export_report report;
    if (!status) status = reel_export_c(folder, model, inputs, (size_t)count, &config, &report);
    if (!status) print_report(&report);
    for (int64_t i = 0; i < count; i++) reel_tensor_free(samples[i]);
    free(inputs);
    return status;
}

static int run(char **operands) {
    if (!folder) usage_error("export needs --out; see reel export --help");
    if (config.int8 != (sample_paths.count > 0))
        usage_error("--int8 and --calibrate go together; see reel export --help");
    for (size_t i = 0; i < shapes.count; i++) parse_shape(shapes.items[i]);
    const reel_module model =
        reel_onnx_import(operands[0], &(reel_onnx_import_config){.any_batch = shapes.count > 0});
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const int status = export_model(tape, model) ? complain(reel_last_error()) : EXIT_SUCCESS;
    reel_tape_free(tape);
    reel_module_free(model);
    return status;
}

const Subcommand export_command = {
    .name = "export",
    .operands = "MODEL.onnx",
    .operand_count = 1,
    .summary = "write an ONNX model as standalone C",
    .about =
        "Writes C99 that needs only libm, and a Makefile that builds `run IN OUT`. A symbolic\n"
        "batch size becomes 1.",
    .options = {{"out", "DIR", "the folder to write into", .text = &folder},
                {"name", "NAME", "of the files, function and macros (default model)",
                 .text = &config.name},
                {"shape", "1,3,224,224", "once for each input, in place of the model's own",
                 .list = &shapes},
                {"int8", NULL, "quantise weights and activations", &config.int8},
                {"calibrate", "FILE.npy", "for --int8: typical samples, once for each input",
                 .list = &sample_paths}},
    .run = run};
