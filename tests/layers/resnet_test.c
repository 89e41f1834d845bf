#include "support/modules.h"

// The counts are those of the same networks in PyTorch.
static const struct {
    int depth;
    int64_t classes, parameters;
    const char *path;
    reel_shape shape;
} networks[] = {
    {18, 1000, 11689512, "layer4.0.downsample.0.weight", {4, {512, 256, 1, 1}}},
    {34, 1000, 21797672, "layer3.5.conv2.weight", {4, {256, 256, 3, 3}}},
    {50, 1000, 25557032, "layer1.0.downsample.1.running_var", {1, {256}}},
    {20, 10, 272474, "conv1.weight", {4, {16, 3, 3, 3}}},
    {32, 10, 466906, "layer2.0.conv1.weight", {4, {32, 16, 3, 3}}},
    {56, 10, 855770, "layer3.8.bn2.bias", {1, {64}}},
};

START_TEST(each_depth_has_pytorchs_parameters) {
    const reel_module model = reel_resnet_new(networks[_i].depth, networks[_i].classes, NULL);
    ck_assert_int_eq(reel_module_parameter_count(model), networks[_i].parameters);
    ASSERT_SHAPE(reel_module_tensor(model, networks[_i].path), networks[_i].shape);
    reel_module_free(model);
}
END_TEST

static reel_tensor part(reel_tape tape, reel_module block, const char *name, reel_tensor x) {
    return reel_forward(tape, reel_module_child(block, name), x);
}

START_TEST(a_bottleneck_strides_in_the_middle_and_adds_before_the_last_relu) {
    const reel_module model = reel_resnet_new(50, 2, NULL);
    const reel_module block = prepared(reel_module_child(model, "layer2.0"), 0);
    const reel_tape t = reel_tape_new(_i ? REEL_EVAL : REEL_TRAIN, NULL);
    const reel_tensor x = noise(t, REEL_SHAPE(2, 256, 4, 4), 0);
    reel_tensor y = part(t, block, "bn1", part(t, block, "conv1", x));
    ASSERT_SHAPE(y, REEL_SHAPE(2, 128, 4, 4));
    y = part(t, block, "conv3", part(t, block, "bn2", part(t, block, "conv2", y)));
    const reel_batch_norm_tensors statistics = {
        .running_mean = reel_module_tensor(block, "bn3.running_mean"),
        .running_var = reel_module_tensor(block, "bn3.running_var")};
    y = reel_relu(
        t, reel_add(t, reel_batch_norm(t, y, &statistics, NULL), part(t, block, "downsample", x)));
    ck_assert_double_le(largest_difference(reel_forward(t, block, x), y), 1e-4);
    reel_tape_free(t);
    reel_module_free(model);
}
END_TEST

START_TEST(evaluation_is_the_same_folded_or_not) {
    const reel_module model =
        prepared(reel_resnet_new(20, 7, &(reel_resnet_config){.channels = 1}), 0);
    const reel_tape tapes[] = {reel_tape_new(REEL_TRAIN, NULL), reel_tape_new(REEL_EVAL, NULL),
                               reel_tape_new(REEL_EVAL, &(reel_tape_config){.record = REEL_ON})};
    reel_tensor logits[3];
    for (int i = 0; i < 3; i++)
        logits[i] = reel_forward(tapes[i], model, noise(tapes[i], REEL_SHAPE(3, 1, 9, 9), 0));
    ASSERT_SHAPE(logits[0], REEL_SHAPE(3, 7));
    ck_assert_double_le(largest_difference(logits[1], logits[2]), 1e-4);

    const reel_conv_config strided = {.kernel = {1, 1}, .stride = {2, 2}};
    ASSERT_OK(
        reel_module_replace(model, "layer1.1.conv1", prepared(reel_conv_new(16, 16, &strided), 0)));
    for (int i = 0; i < 3; i++) {
        const reel_tensor x = noise(tapes[i], REEL_SHAPE(3, 1, 9, 9), 0);
        ASSERT_FAILS(reel_check(reel_forward(tapes[i], model, x)), REEL_ERROR_SHAPE,
                     "model.layer1.1.bn2 (BatchNorm): ");
        reel_tape_free(tapes[i]);
    }
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, each_depth_has_pytorchs_parameters, 0, REEL_COUNT(networks));
    tcase_add_loop_test(tests, a_bottleneck_strides_in_the_middle_and_adds_before_the_last_relu, 0,
                        2);
    tcase_add_test(tests, evaluation_is_the_same_folded_or_not);
}
