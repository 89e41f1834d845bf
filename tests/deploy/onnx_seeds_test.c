// The models that the ONNX fuzzer starts from.
#include "deploy/onnx/operators/operators.h"
#include "support/files.h"
#include "support/shared_tape.h"

#include <glob.h>
#include <stdlib.h>

static void setup(void) {
    scratch_enter();
    tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
}

static void teardown(void) {
    close_tape();
    scratch_leave();
}

static void run_seed(const char *path) {
    const reel_module model = reel_onnx_import(path, NULL);
    reel_tensor inputs[4], outputs[8];
    const int64_t input_count = reel_onnx_input_count(model), count = reel_onnx_output_count(model);
    ASSERT_OK(reel_check(model));
    ck_assert((size_t)input_count <= REEL_COUNT(inputs) && (size_t)count <= REEL_COUNT(outputs));
    for (int64_t i = 0; i < input_count; i++) {
        reel_onnx_port port;
        ASSERT_OK(reel_onnx_input(model, i, &port));
        if (port.shape.size[0] < 0) port.shape.size[0] = 2;
        inputs[i] = reel_full(tape, port.shape, 1, port.dtype, REEL_CPU);
    }
    ASSERT_OK(reel_module_call(tape, model, inputs, (size_t)input_count, outputs, (size_t)count));
    reel_module_free(model);
}

START_TEST(the_seeds_run_and_use_every_operator) {
    glob_t seeds;
    Map used = {0};
    ck_assert_int_eq(glob(TESTS_FOLDER "/fuzz/inputs/onnx/seed-*", 0, NULL, &seeds), 0);
    write_bytes("w.bin", (float[16]){0}, 16 * sizeof(float));
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        const Bytes file = read_bytes(seeds.gl_pathv[i]);
        write_bytes("m.onnx", file.data, file.size);
        free(file.data);
        run_seed("m.onnx");
        Onnx__Model *model;
        ASSERT_OK(onnx_read("m.onnx", &model));
        for (size_t k = 0; k < model->graph->n_nodes; k++)
            ASSERT_OK(map_put(&used, (uintptr_t)find_operator(model->graph->nodes[k]->op_type), 0));
        onnx_free(model);
    }
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        for (const Operator *op = operator_families[i]; op->name; op++)
            ck_assert_msg(map_find(&used, (uintptr_t)op), "no seed has %s", op->name);
    }
    map_free(&used);
    globfree(&seeds);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_test(tests, the_seeds_run_and_use_every_operator);
}
