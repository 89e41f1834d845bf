// The counts and names are torchvision's.
#include "support/modules.h"
#include "support/shared_tape.h"

static void assert_has(reel_module model, int64_t parameters, const char *path, reel_shape shape) {
    ck_assert_int_eq(reel_module_parameter_count(model), parameters);
    const reel_shape found = reel_tensor_shape(reel_module_tensor(model, path));
    ck_assert_int_eq(found.rank, shape.rank);
    ck_assert_mem_eq(found.size, shape.size, (size_t)shape.rank * sizeof *shape.size);
    reel_module_free(model);
}

START_TEST(vgg_has_torchvisions_parameters) {
    const reel_vgg_config norm = {.batch_norm = true};
    assert_has(reel_vgg_new(11, 1000, NULL), 132863336, "features.18.bias", REEL_SHAPE(512));
    assert_has(reel_vgg_new(13, 1000, &norm), 133053736, "features.8.running_var", REEL_SHAPE(128));
    assert_has(reel_vgg_new(16, 1000, NULL), 138357544, "classifier.3.weight",
               REEL_SHAPE(4096, 4096));
    assert_has(reel_vgg_new(19, 1000, &norm), 143678248, "features.49.weight",
               REEL_SHAPE(512, 512, 3, 3));
}
END_TEST

START_TEST(mobilenet_has_torchvisions_parameters) {
    assert_has(reel_mobilenet_v2_new(1000, NULL), 3504872, "features.17.conv.1.0.weight",
               REEL_SHAPE(960, 1, 3, 3));
    assert_has(reel_mobilenet_v2_new(1000, &(reel_mobilenet_config){.width = 0.35}), 1677128,
               "features.1.conv.1.weight", REEL_SHAPE(8, 16, 1, 1));
    assert_has(reel_mobilenet_v2_new(1000, &(reel_mobilenet_config){.width = 1.4}), 6108776,
               "classifier.1.weight", REEL_SHAPE(1000, 1792));
}
END_TEST

static reel_status has_gradient(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)user;
    if (role == REEL_PARAMETER) ck_assert_msg(reel_gradient(tape, tensor).id, "%s", path);
    return REEL_OK;
}

static void assert_trains(reel_module model, reel_shape input, reel_shape output) {
    const reel_tensor y = reel_forward(tape, prepared(model, 0), noise(tape, input, 0));
    ASSERT_SHAPE(y, output);
    ASSERT_OK(reel_backward(tape, total(reel_square(tape, y))));
    ASSERT_OK(reel_module_visit(model, has_gradient, NULL));
    reel_module_free(model);
}

START_TEST(every_parameter_of_a_mobilenet_gets_a_gradient) {
    const reel_mobilenet_config config = {.channels = 1, .width = 0.05};
    assert_trains(reel_mobilenet_v2_new(3, &config), REEL_SHAPE(2, 1, 9, 7), REEL_SHAPE(2, 3));
}
END_TEST

START_TEST(a_unet_keeps_any_size) {
    const reel_shape inputs[] = {REEL_SHAPE(2, 2, 1), REEL_SHAPE(2, 2, 13, 8),
                                 REEL_SHAPE(2, 2, 3, 4, 5)};
    const reel_unet_config config = {2, 3, _i + 1, .no_batch_norm = _i == 2};
    reel_shape output = inputs[_i];
    output.size[1] = 3;
    assert_trains(reel_unet_new(2, 3, &config), inputs[_i], output);
}
END_TEST

START_TEST(bad_models_are_refused) {
    ASSERT_BAD_ARGUMENT(reel_vgg_new(12, 10, NULL), "reel_vgg_new: there is no VGG-12");
    ASSERT_BAD_ARGUMENT(reel_mobilenet_v2_new(0, NULL), "classes");
    ASSERT_BAD_ARGUMENT(reel_mobilenet_v2_new(1, &(reel_mobilenet_config){.width = -1}), "width");
    ASSERT_BAD_ARGUMENT(reel_mobilenet_v2_new(1, &(reel_mobilenet_config){.dropout = 2}), "rate");
    ASSERT_BAD_ARGUMENT(reel_unet_new(1, 0, NULL), "channels");
    ASSERT_BAD_ARGUMENT(reel_unet_new(1, 1, &(reel_unet_config){.axes = 4}), "spatial axes");
    ASSERT_BAD_ARGUMENT(reel_unet_new(1, 1, &(reel_unet_config){.depth = 64}), "depth");
    ASSERT_BAD_ARGUMENT(reel_unet_new(1, 1, &(reel_unet_config){.width = INT64_MAX}), "double");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, vgg_has_torchvisions_parameters);
    tcase_add_test(tests, mobilenet_has_torchvisions_parameters);
    tcase_add_test(tests, every_parameter_of_a_mobilenet_gets_a_gradient);
    tcase_add_loop_test(tests, a_unet_keeps_any_size, 0, 3);
    tcase_add_test(tests, bad_models_are_refused);
}
