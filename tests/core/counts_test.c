// A negative number passed as an array's count is refused, and the array is not touched.
#include "support/files.h"
#include "support/modules.h"
#include "support/shared_tape.h"

static const size_t counts[] = {SIZE_MAX, (size_t)-2, (size_t)INT32_MIN, (size_t)INT64_MIN + 1};

#define ASSERT_ERROR(status) ck_assert_int_ne(status, REEL_OK)

START_TEST(operations_refuse_it) {
    const size_t count = counts[_i];
    const reel_tensor x = ones(REEL_SHAPE(2));
    reel_tensor results[2] = {0};
    ASSERT_OK(reel_watch(tape, x));
    const reel_tensor loss = total(x);
    ASSERT_FAILS(reel_grads(tape, loss, &x, count, results, NULL), REEL_ERROR_ARGUMENT, "negative");
    ASSERT_ERROR(reel_hessian_product(tape, loss, &x, &x, count, results));
    ASSERT_ERROR(reel_split_along(tape, x, 0, NULL, results, count));
    ASSERT_ERROR(reel_check(reel_concat(tape, &x, count, 0)));
    ASSERT_ERROR(reel_check(reel_stack(tape, &x, count, 0)));
    ck_assert(reel_is_none(results[0]) && reel_is_none(results[1]));
}
END_TEST

START_TEST(modules_refuse_it) {
    const size_t count = counts[_i];
    const reel_module model = prepared(reel_dense_new(2, 2, NULL), 1);
    const reel_tensor x = ones(REEL_SHAPE(1, 2));
    reel_tensor y = REEL_NONE;
    ASSERT_FAILS(reel_module_call(tape, model, &x, 1, &y, count), REEL_ERROR_ARGUMENT, "negative");
    ck_assert(reel_is_none(y));
    ASSERT_ERROR(reel_module_call(tape, model, &x, count, &y, 1));
    ASSERT_ERROR(reel_module_summary_for(model, &x, count, 1, stdout));
    ASSERT_ERROR(reel_onnx_export("a.onnx", model, &x, count, NULL));
    ASSERT_ERROR(reel_export_c("a", model, &x, count, NULL, NULL));
    ASSERT_ERROR(reel_check(reel_chain_new(&model, count)));
    ASSERT_OK(reel_module_free(model));
}
END_TEST

START_TEST(files_refuse_it) {
    const size_t count = counts[_i];
    const char *name = "x";
    const reel_tensor x = ones(REEL_SHAPE(2));
    const reel_entry entry = reel_tensor_entry(name, x);
    ASSERT_FAILS(reel_checkpoint_save("a.h5", &entry, count), REEL_ERROR_ARGUMENT, "negative");
    ASSERT_FAILS(reel_checkpoint_load("a.h5", &entry, count, NULL), REEL_ERROR_ARGUMENT,
                 "negative");
    ASSERT_FAILS(reel_archive_save("a.h5", &name, &x, count), REEL_ERROR_ARGUMENT, "negative");
    ASSERT_ERROR(reel_check(reel_logger_new("a.csv", &name, count, NULL)));
    ck_assert_int_eq(count_files("."), 0);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, operations_refuse_it, 0, REEL_COUNT(counts));
    tcase_add_loop_test(tests, modules_refuse_it, 0, REEL_COUNT(counts));
    tcase_add_loop_test(tests, files_refuse_it, 0, REEL_COUNT(counts));
}
