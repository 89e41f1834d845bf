// reel run: an ONNX model on arrays from NumPy files.
#include "tool.h"

#include <inttypes.h>
#include <reel/formats.h>
#include <reel/onnx.h>
#include <stdlib.h>

static TextList input_paths, output_paths;
static const char *device_name = "cpu";
static reel_onnx_import_config config;

static bool is_float(reel_dtype dtype) {
    return dtype != REEL_INT64 && dtype != REEL_UINT8 && dtype != REEL_BOOL;
}

// NumPy makes float64 unless it is told otherwise, so floats become the model's.
static reel_tensor read_input(reel_tape tape, reel_module model, size_t index, reel_device device) {
    reel_onnx_port port;
    if (reel_onnx_input(model, (int64_t)index, &port)) return REEL_NONE;
    const reel_tensor read = reel_npy_read(input_paths.items[index]);
    reel_tensor input = reel_to(tape, read, device);
    if (is_float(port.dtype) && is_float(reel_tensor_dtype(read)))
        input = reel_cast(tape, input, port.dtype);
    reel_tensor_free(read);
    return input;
}

static reel_status check_counts(reel_module model) {
    const int64_t inputs = reel_onnx_input_count(model), outputs = reel_onnx_output_count(model);
    if (output_paths.count > (size_t)outputs)
        return reel_fail(REEL_ERROR_ARGUMENT,
                         "--output is given %zu times, but the model gives %" PRId64,
                         output_paths.count, outputs);
    if (input_paths.count == (size_t)inputs) return REEL_OK;
    reel_fail(REEL_ERROR_ARGUMENT, "--input is given %zu times, but the model takes %" PRId64,
              input_paths.count, inputs);
    reel_onnx_port port;
    for (int64_t i = 0; i < inputs && !reel_onnx_input(model, i, &port); i++)
        reel_fail(REEL_ERROR_ARGUMENT, "%s%s \"%s\"", reel_last_error(), i ? "," : ":", port.name);
    return REEL_ERROR_ARGUMENT;
}

static reel_status evaluate(reel_tape tape, reel_module model, reel_device device) {
    const size_t inputs = input_paths.count, outputs = (size_t)reel_onnx_output_count(model);
    reel_tensor *tensors = calloc(inputs + outputs, sizeof *tensors);
    if (!tensors) return reel_fail(REEL_ERROR_MEMORY, "out of memory");
    reel_status status = REEL_OK;
    for (size_t i = 0; i < inputs && !status; i++)
        status = reel_check(tensors[i] = read_input(tape, model, i, device));
    if (!status) status = reel_module_call(tape, model, tensors, inputs, tensors + inputs, outputs);
    if (!status) status = reel_tape_status(tape);
    for (size_t i = 0; i < output_paths.count && !status; i++)
        status = reel_npy_write(output_paths.items[i], tensors[inputs + i]);
    free(tensors);
    return status;
}

static int run(char **operands) {
    reel_device device;
    if (!output_paths.count) usage_error("run needs --output; see reel run --help");
    if (reel_device_parse(device_name, &device)) usage_error("%s", reel_last_error());
    const reel_module model = reel_onnx_import(operands[0], &config);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const bool failed =
        reel_module_to(model, device) || check_counts(model) || evaluate(tape, model, device);
    const int status = failed ? complain(reel_last_error()) : EXIT_SUCCESS;
    reel_tape_free(tape);
    reel_module_free(model);
    return status;
}

const Subcommand run_command = {
    .name = "run",
    .operands = "MODEL.onnx",
    .operand_count = 1,
    .summary = "evaluate an ONNX model on NumPy arrays",
    .about = "Evaluates the model once. Inputs and outputs are in the graph's order, and outputs "
             "beyond\n"
             "those named are not written. Floating inputs are converted to the model's dtype.",
    .options = {{"input", "FILE.npy", "once for each input that has no initialiser",
                 .list = &input_paths},
                {"output", "FILE.npy", "once for each output to write", .list = &output_paths},
                {"device", "DEVICE", "cpu (the default), cuda or cuda:N", .text = &device_name},
                {"any-batch", NULL, "take any batch size, even if the model fixes one",
                 &config.any_batch}},
    .run = run};
