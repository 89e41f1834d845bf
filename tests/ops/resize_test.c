// Flipping, padding, upsampling and pixel shuffling.
#include "ops/cases.h"

#include <reel/resize.h>

CASE(flip) {
    return reel_flip(tape, in[0], variant ? REEL_ALL_AXES : REEL_AXES(1));
}

CASE(pad) {
    return reel_pad(tape, in[0],
                    &(reel_pad_config){.pad_lo = {2, -1},
                                       .pad_hi = {1, 3},
                                       .value = variant ? 0 : 1.5,
                                       .mode = (reel_pad_mode)variant});
}

CASE(upsample) {
    static const reel_upsample_config configs[] = {
        {.scale = {2, 0.7}},
        {.size = {2, 9}, .mode = REEL_UPSAMPLE_LINEAR},
        {.size = {3, 1, 5}, .mode = REEL_UPSAMPLE_LINEAR, .align_corners = true}};
    return reel_upsample(tape, in[0], &configs[variant]);
}

CASE(shuffle) {
    return (variant ? reel_pixel_unshuffle : reel_pixel_shuffle)(tape, in[0], 2);
}

static const OperationCase cases[] = {
    ROW(flip, 0, 1, S(2, 3, 4)),           ROW(flip, 1, 1, S(2, 3, 4)),
    ROW(pad, 0, 1, S(2, 2, 3, 4)),         ROW(pad, 1, 1, S(2, 2, 3, 4)),
    ROW(pad, 2, 1, S(2, 2, 3, 4)),         ROW(pad, 3, 1, S(2, 2, 3, 4)),
    ROW(upsample, 0, 1, S(2, 2, 3, 4)),    ROW(upsample, 1, 1, S(1, 8, 3, 4)),
    ROW(upsample, 2, 1, S(2, 2, 1, 3, 2)), ROW(shuffle, 0, 1, S(2, 8, 2, 3)),
    ROW(shuffle, 1, 1, S(1, 2, 2, 4, 2)),
};

#include "support/modules.h"
#include "support/shared_tape.h"
#include "tensor/tensor.h"

#include <math.h>

// Each has the layer's output shape for [2, 4, 2, 6].
static reel_module layer_number(int number, reel_shape *shape) {
    const reel_shape shapes[] = {REEL_SHAPE(2, 4, 4, 6), REEL_SHAPE(2, 4, 4, 9),
                                 REEL_SHAPE(2, 1, 4, 12), REEL_SHAPE(2, 16, 1, 3)};
    *shape = shapes[number];
    switch (number) {
    case 0: return reel_pad_new(&(reel_pad_config){.pad = {1}, .mode = REEL_PAD_REFLECT});
    case 1:
        return reel_upsample_new(
            &(reel_upsample_config){.scale = {2, 1.5}, .mode = REEL_UPSAMPLE_LINEAR});
    case 2: return reel_pixel_shuffle_new(2);
    default: return reel_pixel_unshuffle_new(2);
    }
}

START_TEST(layers_keep_channels_last) {
    reel_shape shape;
    const reel_module layer = layer_number(_i, &shape);
    const reel_tensor x =
        reel_permute(tape, noise(tape, REEL_SHAPE(2, 2, 6, 4), 1), REEL_AXES(0, 3, 1, 2));
    const reel_tensor y = reel_forward(tape, layer, x);
    ASSERT_SHAPE(y, shape);
    Tensor *tensor = tensor_acquire(y, "y");
    ck_assert(array_is_dense(&tensor->array, layout_channels_last(4)));
    object_release(tensor);
    ck_assert_double_lt(distance_between(y, reel_forward(tape, layer, reel_copy(tape, x))), 1e-6);
    ASSERT_OK(reel_module_free(layer));
}
END_TEST

// The adjoint is found apart from the map on a GPU, so many sizes are tried: <A x, g> = <x, A' g>.
START_TEST(gradients_are_the_adjoints_of_drawn_maps) {
    Draws draws = {.key = 5};
    for (int round = 0; round < 140; round++) {
        const int kind = round % 7;
        const int64_t size = draw_between(&draws, 1, 14), crop = -(size - 1) / 2;
        const reel_tensor x =
            watched(drawn_tensor(tape, &draws, REEL_FLOAT64, REEL_SHAPE(1, 1, size)));
        reel_pad_config padding = {.mode = (reel_pad_mode)(kind % 4)};
        padding.pad_lo[0] = draw_between(&draws, crop, size - 1);
        padding.pad_hi[0] = draw_between(&draws, crop, size - 1);
        if (kind == REEL_PAD_CIRCULAR && padding.pad_lo[0] * padding.pad_hi[0] < 0) {
            padding.pad_lo[0] /= 2;
            padding.pad_hi[0] /= 2;
        }
        const reel_upsample_config resizing = {.size = {draw_between(&draws, 1, 50)},
                                               .mode = kind > 4 ? REEL_UPSAMPLE_LINEAR
                                                                : REEL_UPSAMPLE_NEAREST,
                                               .align_corners = kind == 6};
        const reel_tensor y =
            kind < 4 ? reel_pad(tape, x, &padding) : reel_upsample(tape, x, &resizing);
        const reel_tensor product = total(
            reel_mul(tape, y, drawn_tensor(tape, &draws, REEL_FLOAT64, reel_tensor_shape(y))));
        ASSERT_OK(reel_backward(tape, product));
        ck_assert_double_eq_tol(value_of(total(reel_mul(tape, x, reel_gradient(tape, x)))),
                                value_of(product), 1e-12);
        reel_tape_reset(tape);
    }
}
END_TEST

START_TEST(labels_are_moved_too) {
    const reel_tensor x =
        TYPED(tape, _i ? REEL_UINT8 : REEL_INT64, REEL_SHAPE(1, 2, 2), 1, 2, 3, 4);
    ASSERT_VALUES(
        reel_pad(tape, x, &(reel_pad_config){.pad_lo = {1}, .value = 255, .axes = REEL_AXES(1)}),
        REEL_SHAPE(1, 3, 2), 255, 255, 1, 2, 3, 4);
    ASSERT_VALUES(reel_upsample(tape, x, &(reel_upsample_config){.size = {3}}), REEL_SHAPE(1, 2, 3),
                  1, 1, 2, 3, 3, 4);
    ASSERT_VALUES(reel_pixel_shuffle(tape, x, 2), REEL_SHAPE(1, 1, 4), 1, 3, 2, 4);
    ASSERT_VALUES(reel_flip(tape, x, REEL_AXES(-1)), REEL_SHAPE(1, 2, 2), 2, 1, 4, 3);
    ASSERT_REFUSED(reel_pad(tape, x, &(reel_pad_config){.value = 0.5}), REEL_ERROR_DTYPE,
                   "cannot hold 0.5");
    ASSERT_REFUSED(
        reel_upsample(tape, x, &(reel_upsample_config){.size = {3}, .mode = REEL_UPSAMPLE_LINEAR}),
        REEL_ERROR_DTYPE, "must be floating");
}
END_TEST

START_TEST(empty_tensors_are_resized) {
    const reel_tensor x = watched(ones(REEL_SHAPE(1, 1, 2)));
    const reel_tensor nothing = reel_pad(tape, x, &(reel_pad_config){.pad = {-1}});
    const reel_tensor y = reel_pad(tape, nothing, &(reel_pad_config){.pad = {1}, .value = 7});
    ASSERT_VALUES(y, REEL_SHAPE(1, 1, 2), 7, 7);
    ASSERT_OK(reel_backward(tape, total(y)));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(1, 1, 2), 0, 0);
    const reel_tensor no_batch = ones(REEL_SHAPE(0, 2, 3));
    ASSERT_SHAPE(reel_upsample(tape, no_batch, &(reel_upsample_config){.scale = {2}}),
                 REEL_SHAPE(0, 2, 6));
    ASSERT_SHAPE(reel_pixel_shuffle(tape, no_batch, 2), REEL_SHAPE(0, 1, 6));
    ASSERT_REFUSED(
        reel_pad(tape, nothing, &(reel_pad_config){.pad = {1}, .mode = REEL_PAD_REPLICATE}),
        REEL_ERROR_SHAPE, "by replication by at most 0");
}
END_TEST

START_TEST(bad_settings_are_refused) {
    const reel_tensor x = ones(REEL_SHAPE(1, 2, 3, 4));
    ASSERT_REFUSED(reel_pad(tape, x, &(reel_pad_config){.pad = {3}, .mode = REEL_PAD_REFLECT}),
                   REEL_ERROR_SHAPE,
                   "reel_pad: axis 2 of the input [1, 2, 3, 4] can be padded by reflection by at "
                   "most 2, not 3");
    ASSERT_REFUSED(reel_pad(tape, x, &(reel_pad_config){.pad = {-2}}), REEL_ERROR_SHAPE, "to crop");
    ASSERT_REFUSED(reel_pad(tape, x, &(reel_pad_config){.pad = {INT32_MAX, INT32_MAX}}),
                   REEL_ERROR_SHAPE, "too many elements");
    ASSERT_REFUSED(reel_pad(tape, ones(REEL_SHAPE(3)), NULL), REEL_ERROR_SHAPE, "list the axes");
    ASSERT_BAD_ARGUMENT(reel_pad(tape, x, &(reel_pad_config){.pad = {1, 1, 1}}),
                        "too many entries");
    ASSERT_BAD_ARGUMENT(reel_pad(tape, x, &(reel_pad_config){.axes = REEL_AXES(3, -1)}), "twice");
    ASSERT_BAD_ARGUMENT(reel_pad_new(&(reel_pad_config){.pad = {1}, .pad_hi = {1}}), "set either");
    ASSERT_BAD_ARGUMENT(reel_pad_new(&(reel_pad_config){.value = 1, .mode = REEL_PAD_CIRCULAR}),
                        "takes a value");
    ASSERT_BAD_ARGUMENT(reel_upsample_new(NULL), "needs a size or a scale");
    ASSERT_BAD_ARGUMENT(reel_upsample_new(&(reel_upsample_config){.scale = {NAN}}),
                        "positive entry");
    ASSERT_BAD_ARGUMENT(reel_upsample_new(&(reel_upsample_config){.size = {2}, .scale = {2}}),
                        "not both");
    ASSERT_BAD_ARGUMENT(
        reel_upsample_new(&(reel_upsample_config){.size = {2}, .align_corners = true}),
        "needs REEL_UPSAMPLE_LINEAR");
    ASSERT_BAD_ARGUMENT(reel_upsample(tape, x, &(reel_upsample_config){.scale = {2}}),
                        "each of 2 spatial axes");
    ASSERT_REFUSED(reel_upsample(tape, x, &(reel_upsample_config){.scale = {0.1, 1}}),
                   REEL_ERROR_SHAPE, "empty");
    ASSERT_REFUSED(reel_upsample(tape, x, &(reel_upsample_config){.scale = {1, 1e300}}),
                   REEL_ERROR_SHAPE, "too long");
    ASSERT_REFUSED(reel_pixel_shuffle(tape, x, 2), REEL_ERROR_SHAPE, "not a multiple of 2^2");
    ASSERT_REFUSED(reel_pixel_unshuffle(tape, x, 2), REEL_ERROR_SHAPE, "axis 2 of the input");
    ASSERT_BAD_ARGUMENT(reel_pixel_shuffle_new(0), "the factor");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, layers_keep_channels_last, 0, 4);
    tcase_add_test(tests, gradients_are_the_adjoints_of_drawn_maps);
    tcase_add_loop_test(tests, labels_are_moved_too, 0, 2);
    tcase_add_test(tests, empty_tensors_are_resized);
    tcase_add_test(tests, bad_settings_are_refused);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
}
