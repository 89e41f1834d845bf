#include "core/error.h"

#include <reel/onnx.h>

static reel_status missing(const char *function) {
    const reel_status status = fail_missing_part("REEL_ONNX", "ONNX");
    error_locate("%s", function);
    return status;
}

reel_module reel_onnx_import(const char *path, const reel_onnx_import_config *config) {
    (void)path, (void)config;
    missing(__func__);
    return FAILED(reel_module);
}

int64_t reel_onnx_input_count(reel_module module) {
    (void)module;
    missing(__func__);
    return -1;
}

int64_t reel_onnx_output_count(reel_module module) {
    (void)module;
    missing(__func__);
    return -1;
}

reel_status reel_onnx_input(reel_module module, int64_t index, reel_onnx_port *port) {
    (void)module, (void)index, (void)port;
    return missing(__func__);
}

reel_status reel_onnx_output(reel_module module, int64_t index, reel_onnx_port *port) {
    (void)module, (void)index, (void)port;
    return missing(__func__);
}

reel_status reel_onnx_export(const char *path, reel_module module, const reel_tensor *inputs,
                             size_t input_count, const reel_onnx_export_config *config) {
    (void)path, (void)module, (void)inputs, (void)input_count, (void)config;
    return missing(__func__);
}
