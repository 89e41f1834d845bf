#include "support/shared_tape.h"

#include <math.h>

static reel_tensor counting(void) {
    return VALUES(tape, REEL_SHAPE(2, 3), 0, 1, 2, 3, 4, 5);
}

START_TEST(views_share_storage) {
    const reel_tensor x = counting();
    const reel_tensor turned = reel_transpose(tape, x, 0, 1), flat = reel_flatten(tape, x, 0);
    const reel_tensor copied = reel_reshape(tape, turned, REEL_SHAPE(-1));
    ASSERT_VALUES(copied, REEL_SHAPE(6), 0, 3, 1, 4, 2, 5);
    ASSERT_OK(reel_write(reel_select(tape, turned, 0, 1), (float[]){7, 8}, 2 * sizeof(float)));
    ASSERT_VALUES(flat, REEL_SHAPE(6), 0, 7, 2, 3, 8, 5);
    ASSERT_VALUES(copied, REEL_SHAPE(6), 0, 3, 1, 4, 2, 5);
}
END_TEST

// However the elements lie, reshaping must read as if they had been copied out in order first.
START_TEST(reshaping_any_view_keeps_the_order) {
    Draws draws = {.key = 5};
    static const reel_shape targets[] = {{1, {24}},      {2, {4, 6}},          {2, {12, 2}},
                                         {3, {2, 3, 4}}, {5, {1, 3, 2, 1, 4}}, {4, {2, 2, 2, 3}}};
    for (int round = 0; round < 60; round++) {
        reel_tensor x = drawn_tensor(tape, &draws, REEL_FLOAT32, REEL_SHAPE(2, 1, 6, 4));
        const int64_t step = draw_between(&draws, 1, 2);
        x = reel_slice(tape, x, 2, 0, 3 * step, step);
        if (round % 3 == 0)
            x = reel_broadcast(tape, reel_select(tape, x, 0, 1), REEL_SHAPE(2, 1, 3, 4));
        x = reel_transpose(tape, x, (int)draw_between(&draws, 0, 3),
                           (int)draw_between(&draws, 0, 3));
        const reel_shape target = targets[draw_between(&draws, 0, REEL_COUNT(targets) - 1)];
        ck_assert(distance_between(reel_reshape(tape, x, target),
                                   reel_reshape(tape, reel_copy(tape, x), target)) == 0);
    }
}
END_TEST

START_TEST(slices_follow_python) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(5), 0, 1, 2, 3, 4);
    ASSERT_VALUES(reel_slice(tape, x, 0, -4, REEL_END, 2), REEL_SHAPE(2), 1, 3);
    ASSERT_VALUES(reel_slice(tape, x, -1, INT64_MIN, -3, 1), REEL_SHAPE(2), 0, 1);
    ASSERT_VALUES(reel_slice(tape, x, 0, 2, 99, INT64_MAX), REEL_SHAPE(1), 2);
    ASSERT_SHAPE(reel_slice(tape, x, 0, 4, 2, 1), REEL_SHAPE(0));
    ASSERT_VALUES(reel_select(tape, x, 0, -1), REEL_SCALAR, 4);
    ASSERT_REFUSED(reel_slice(tape, x, 0, 0, 5, 0), REEL_ERROR_ARGUMENT, "step must be positive");
    ASSERT_REFUSED(reel_select(tape, x, 0, 5), REEL_ERROR_ARGUMENT,
                   "reel_select: the input [5] has no position 5");
}
END_TEST

START_TEST(concat_joins_parts_that_fit) {
    const reel_tensor parts[] = {counting(), ones(REEL_SHAPE(2, 0)), ones(REEL_SHAPE(2, 1))};
    ASSERT_VALUES(reel_concat(tape, parts, 3, -1), REEL_SHAPE(2, 4), 0, 1, 2, 1, 3, 4, 5, 1);
    ASSERT_REFUSED(reel_concat(tape, parts, 3, 0), REEL_ERROR_SHAPE,
                   "part 0 is [2, 3] and part 1 is [2, 0]");
    ASSERT_REFUSED(reel_concat(tape, NULL, 3, 0), REEL_ERROR_ARGUMENT, "no tensors");
}
END_TEST

START_TEST(bad_shapes_are_named) {
    const reel_tensor x = counting();
    ASSERT_REFUSED(reel_reshape(tape, x, REEL_SHAPE(4, -1)), REEL_ERROR_SHAPE,
                   "[2, 3] cannot take the shape [4, -1]");
    ASSERT_REFUSED(reel_reshape(tape, x, REEL_SHAPE(-1, -1)), REEL_ERROR_SHAPE, "negative size");
    ASSERT_REFUSED(reel_reshape(tape, ones(REEL_SHAPE(0)), REEL_SHAPE(0, -1)), REEL_ERROR_SHAPE,
                   "could be any size");
    ASSERT_SHAPE(reel_flatten(tape, ones(REEL_SHAPE(0, 2, 3)), 1), REEL_SHAPE(0, 6));
    ASSERT_REFUSED(reel_permute(tape, x, REEL_AXES(1, -1)), REEL_ERROR_ARGUMENT, "listed twice");
    ASSERT_REFUSED(reel_permute(tape, x, REEL_AXES(0)), REEL_ERROR_ARGUMENT, "lists 1 axes");
    ASSERT_REFUSED(reel_transpose(tape, x, 0, 2), REEL_ERROR_ARGUMENT, "has no axis 2");
    ASSERT_REFUSED(reel_broadcast(tape, x, REEL_SHAPE(3)), REEL_ERROR_SHAPE, "does not broadcast");
    ASSERT_REFUSED(reel_broadcast(tape, x, REEL_SHAPE(INT64_MAX / 2, 2, 3)), REEL_ERROR_SHAPE,
                   "too many elements");
    ASSERT_REFUSED(reel_copy(tape, reel_broadcast(tape, x, REEL_SHAPE(1LL << 50, 2, 3))),
                   REEL_ERROR_MEMORY, "out of memory");
}
END_TEST

START_TEST(casts_clamp) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(5), -2.7, 2.7, 300, NAN, INFINITY);
    ASSERT_VALUES(reel_cast(tape, x, REEL_UINT8), REEL_SHAPE(5), 0, 2, 255, 0, 255);
    ASSERT_VALUES(reel_cast(tape, x, REEL_INT64), REEL_SHAPE(5), -2, 2, 300, 0, 0x1p63);
    ASSERT_VALUES(reel_cast(tape, x, REEL_BOOL), REEL_SHAPE(5), 1, 1, 1, 1, 1);
    ASSERT_REFUSED(reel_cast(tape, x, (reel_dtype)77), REEL_ERROR_DTYPE, "77 is not a dtype");
}
END_TEST

START_TEST(reductions_have_their_values) {
    const reel_tensor x = counting();
    ASSERT_VALUES(reel_sum(tape, x, REEL_AXES(0), false), REEL_SHAPE(3), 3, 5, 7);
    ASSERT_VALUES(reel_mean(tape, x, REEL_AXES(-1), true), REEL_SHAPE(2, 1), 1, 4);
    ASSERT_VALUES(reel_max(tape, x, REEL_ALL_AXES, false), REEL_SCALAR, 5);
    ASSERT_VALUES(reel_sum(tape, x, (reel_axes){0}, false), REEL_SHAPE(2, 3), 0, 1, 2, 3, 4, 5);
    ASSERT_VALUES(reel_argmax(tape, VALUES(tape, REEL_SHAPE(2, 3), 1, 7, 7, 9, NAN, NAN), 1, false),
                  REEL_SHAPE(2), 1, 1);
    ASSERT_REFUSED(reel_sum(tape, x, REEL_AXES(1, -1), false), REEL_ERROR_ARGUMENT, "listed twice");

    const reel_tensor empty = ones(REEL_SHAPE(2, 0));
    ASSERT_VALUES(reel_sum(tape, empty, REEL_AXES(1), false), REEL_SHAPE(2), 0, 0);
    ASSERT_VALUES(reel_mean(tape, empty, REEL_ALL_AXES, false), REEL_SCALAR, NAN);
    ASSERT_SHAPE(reel_max(tape, empty, REEL_AXES(0), false), REEL_SHAPE(0));
    ASSERT_REFUSED(reel_max(tape, empty, REEL_AXES(1), false), REEL_ERROR_SHAPE, "no elements");

    const reel_tensor tied = watched(VALUES(tape, REEL_SHAPE(3), 2, 1, 2));
    ASSERT_OK(reel_backward(tape, reel_max(tape, tied, REEL_ALL_AXES, false)));
    ASSERT_VALUES(reel_gradient(tape, tied), REEL_SHAPE(3), 0.5, 0, 0.5);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, views_share_storage);
    tcase_add_test(tests, reshaping_any_view_keeps_the_order);
    tcase_add_test(tests, slices_follow_python);
    tcase_add_test(tests, concat_joins_parts_that_fit);
    tcase_add_test(tests, bad_shapes_are_named);
    tcase_add_test(tests, casts_clamp);
    tcase_add_test(tests, reductions_have_their_values);
}
