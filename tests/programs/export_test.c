#include "programs/program.h"
#include "support/files.h"
#include "support/modules.h"

#include <reel/formats.h>
#include <reel/onnx.h>

static void setup(void) {
    scratch_enter();
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_module model = prepared(reel_conv_new(2, 3, &(reel_conv_config){.kernel = {3}}), 1);
    const reel_tensor x = noise(tape, REEL_SHAPE(5, 2, 8), 1);
    ASSERT_OK(reel_onnx_export("m.onnx", model, &x, 1, NULL));
    ASSERT_OK(reel_npy_write("x.npy", reel_cast(tape, x, REEL_FLOAT64)));
    reel_module_free(model);
    reel_tape_free(tape);
}

START_TEST(a_symbolic_batch_becomes_one_unless_a_shape_is_given) {
    assert_says(run_program("reel export m.onnx --out c"), "16 floats in, 18 out");
    assert_says(run_program("reel export m.onnx --out c --shape 2,2,8"), "32 floats in, 36 out");
}
END_TEST

START_TEST(int8_is_compared_with_float32) {
    assert_says(run_program("reel export m.onnx --out c --int8 --calibrate x.npy"),
                "over 5 samples");
}
END_TEST

START_TEST(mistakes_are_named) {
    assert_refuses(run_program("reel export absent.onnx --out c"), "absent.onnx");
    assert_refuses(run_program("reel export m.onnx --out c --int8 --calibrate absent.npy"),
                   "absent.npy");
    assert_refuses(run_program("reel export m.onnx --out c --shape 1 --shape 1"), "given 2 times");
    assert_refuses(run_program("reel export m.onnx --out c --name 1st"), "the name must be");
    ck_assert_int_eq(run_program("reel export m.onnx").status, 2);
    ck_assert_int_eq(run_program("reel export m.onnx --out c --int8").status, 2);
    ck_assert_int_eq(run_program("reel export m.onnx --out c --shape 1,x").status, 2);
    ck_assert_int_eq(count_files("."), 2);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, scratch_leave);
    tcase_add_test(tests, a_symbolic_batch_becomes_one_unless_a_shape_is_given);
    tcase_add_test(tests, int8_is_compared_with_float32);
    tcase_add_test(tests, mistakes_are_named);
}
