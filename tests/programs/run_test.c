// reel run.
#include "programs/program.h"
#include "support/files.h"
#include "support/shared_tape.h"

#include <reel/formats.h>
#include <reel/onnx.h>

static reel_status multiply(const reel_call *call) {
    call->outputs[0] = reel_dense(call->tape, call->inputs[0], call->inputs[1], REEL_NONE, NULL);
    call->outputs[1] = reel_argmax(call->tape, call->outputs[0], 1, false);
    return REEL_OK;
}

// The weight is an input, and the batch is saved as float64.
static void setup(void) {
    scratch_enter();
    open_tape();
    const reel_module model =
        reel_module_new("Product", &(reel_module_config){multiply, .inputs = 2, .outputs = 2});
    const reel_tensor inputs[] = {ones(REEL_SHAPE(1, 2)),
                                  VALUES(tape, REEL_SHAPE(3, 2), 1, 0, 0, 1, -1, -1)};
    ASSERT_OK(reel_onnx_export("m.onnx", model, inputs, 2,
                               &(reel_onnx_export_config){(const char *[]){"x", "w"}}));
    ASSERT_OK(reel_npy_write("x.npy", TYPED(tape, REEL_FLOAT64, REEL_SHAPE(2, 2), 1, 2, 4, 3)));
    ASSERT_OK(reel_npy_write("w.npy", inputs[1]));
    reel_module_free(model);
    close_tape();
}

START_TEST(inputs_and_outputs_go_in_the_graphs_order) {
    assert_says(
        run_program("reel run m.onnx --input x.npy --input w.npy --output y.npy --output i.npy"),
        "");
    const reel_tensor y = reel_npy_read("y.npy"), best = reel_npy_read("i.npy");
    ck_assert_int_eq(reel_tensor_dtype(y), REEL_FLOAT32);
    ASSERT_VALUES(y, REEL_SHAPE(2, 3), 1, 2, -3, 4, 3, -7);
    ASSERT_VALUES(best, REEL_SHAPE(2), 1, 0);
    reel_tensor_free(y);
    reel_tensor_free(best);
}
END_TEST

START_TEST(a_failure_names_its_cause_and_writes_nothing) {
    assert_refuses(run_program("reel run m.onnx --input x.npy --output y.npy"),
                   "takes 2: \"x\", \"w\"");
    assert_refuses(run_program("reel run m.onnx --input w.npy --input x.npy --output y.npy"),
                   "\"w\" is [2, 2]");
    assert_refuses(run_program("reel run m.onnx --input x.npy --input no.npy --output y.npy"),
                   "no.npy");
    assert_refuses(run_program("reel run x.npy --output y.npy"), "looks like a NumPy file");
    ck_assert_int_eq(run_program("reel run m.onnx --input x.npy").status, 2);
    ck_assert_int_eq(count_files("."), 3);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, scratch_leave);
    tcase_add_test(tests, inputs_and_outputs_go_in_the_graphs_order);
    tcase_add_test(tests, a_failure_names_its_cause_and_writes_nothing);
}
