#include "programs/program.h"
#include "support/files.h"

#include <hdf5.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

// The file being written, and its one case.
static hid_t file, group;

static void set_option(const char *name, hid_t type, const void *value) {
    const hid_t space = H5Screate(H5S_SCALAR);
    if (H5Aexists(group, name) > 0) H5Adelete(group, name);
    const hid_t attribute = H5Acreate2(group, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    ck_assert_int_ge(H5Awrite(attribute, type, value), 0);
    H5Aclose(attribute);
    H5Sclose(space);
}

static void set_integer(const char *name, int64_t value) {
    set_option(name, H5T_NATIVE_INT64, &value);
}

static void set_real(const char *name, double value) {
    set_option(name, H5T_NATIVE_DOUBLE, &value);
}

static void set_op(const char *op) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, strlen(op));
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    set_option("op", type, op);
    H5Tclose(type);
}

// Without values, the dataset is declared but not written.
static void set_data(const char *path, reel_shape shape, const double *values) {
    hsize_t sizes[REEL_MAX_RANK];
    for (int i = 0; i < shape.rank; i++) sizes[i] = (hsize_t)shape.size[i];
    const hid_t space = H5Screate_simple(shape.rank, sizes, NULL);
    const hid_t links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    H5Ldelete(group, path, H5P_DEFAULT);
    const hid_t data =
        H5Dcreate2(group, path, H5T_NATIVE_DOUBLE, space, links, H5P_DEFAULT, H5P_DEFAULT);
    ck_assert_int_ge(data, 0);
    if (values) H5Dwrite(data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    H5Dclose(data);
    H5Pclose(links);
    H5Sclose(space);
}

static void set_pair(const char *path, double first, double second) {
    set_data(path, REEL_SHAPE(2), (double[]){first, second});
}

static void start_case(const char *op) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    file = H5Fcreate("cases.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    group = H5Gcreate2(file, "sample", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    set_op(op);
    set_real("tol", 1e-9);
}

static Outcome replay(void) {
    H5Gclose(group);
    ck_assert_int_ge(H5Fclose(file), 0);
    return run_program("reel-replay cases.h5 --threads 2");
}

static void assert_passes(void) {
    const Outcome outcome = replay();
    ck_assert_str_eq(outcome.out, "1 passed, 0 failed\n");
    ck_assert_int_eq(outcome.status, 0);
}

static void assert_fails(const char *words) {
    const Outcome outcome = replay();
    char start[256];
    snprintf(start, sizeof start, "FAIL sample: %s", words);
    ck_assert_msg(strstr(outcome.out, start), "expected \"%s\" in: %.1500s", start, outcome.out);
    ck_assert_ptr_nonnull(strstr(outcome.out, "\n0 passed, 1 failed\n"));
    ck_assert_int_eq(outcome.status, 1);
}

static void start_product(void) {
    start_case("mul");
    set_pair("in/a", 1, 2);
    set_pair("in/b", 3, 4);
    set_pair("out/y", 3, 8);
    set_pair("dy", 5, 6);
    set_pair("grad/a", 15, 24);
    set_pair("grad/b", 5, 12);
    set_pair("v/a", 1, -1);
    set_pair("v/b", 2, 3);
    set_pair("grad2/a", 10, 18);
    set_pair("grad2/b", 5, -6);
    set_pair("grad2/dy", 5, 2);
}

static const char *const expectations[] = {"out/y", "grad/a", "grad/b", "grad2/a", "grad2/dy"};

START_TEST(a_right_case_passes) {
    start_product();
    assert_passes();
}
END_TEST

START_TEST(each_wrong_value_is_caught) {
    start_product();
    set_pair(expectations[_i], 3, 7);
    assert_fails(expectations[_i]);
}
END_TEST

START_TEST(the_tolerance_is_that_of_the_format) {
    const double limit = 1e-9 * (5 + 0.05 * sqrt(2));
    for (int over = 0; over < 2; over++) {
        start_case("relu");
        set_pair("in/x", 3 + limit * (over ? 1.005 : 0.995), 4);
        set_pair("out/y", 3, 4);
        over ? assert_fails("out/y is off by") : assert_passes();
    }
}
END_TEST

START_TEST(shapes_and_special_values_must_match) {
    start_case("relu");
    set_pair("in/x", NAN, INFINITY);
    set_pair("out/y", NAN, INFINITY);
    assert_passes();

    start_product();
    set_pair("out/y", 3, NAN);
    assert_fails("out/y has 8 at element 1, not nan");

    start_product();
    set_data("out/y", REEL_SHAPE(1, 2), (double[]){3, 8});
    assert_fails("out/y has the shape [2], not [1, 2]");
}
END_TEST

START_TEST(an_unknown_op_fails_even_as_an_error_case) {
    start_product();
    set_op("levitate");
    set_integer("error", _i);
    assert_fails("unknown op \"levitate\"");
}
END_TEST

START_TEST(an_error_case_needs_the_call_itself_to_fail) {
    start_product();
    set_integer("error", 1);
    set_data("in/b", REEL_SHAPE(3), (double[]){1, 2, 3});
    assert_passes();

    start_product();
    set_integer("error", 1);
    assert_fails("the call succeeded");

    start_product();
    set_integer("error", 1);
    H5Ldelete(group, "in/b", H5P_DEFAULT);
    assert_fails("in/b is missing");
}
END_TEST

START_TEST(a_momentum_and_an_eps_of_zero_are_zero) {
    for (int wrong = 0; wrong < 2; wrong++) {
        start_case("batch_norm");
        set_integer("training", 1);
        set_real("momentum", 0);
        set_real("eps", 0);
        set_data("in/x", REEL_SHAPE(2, 2), (double[]){1, 2, 3, 6});
        set_data("out/y", REEL_SHAPE(2, 2), (double[]){-1, -1, 1, 1});
        set_pair("in/running_mean", 5, 6);
        set_pair("out/running_mean", 5, 6);
        set_pair("in/running_var", 7, 8);
        set_pair("out/running_var", 7, 8 + wrong);
        wrong ? assert_fails("out/running_var is off by") : assert_passes();
    }
}
END_TEST

START_TEST(a_size_of_zero_is_not_taken_for_the_default) {
    const char *const sizes[] = {"stride", "dilation", "groups"};
    for (size_t zero = 0; zero <= REEL_COUNT(sizes); zero++) {
        start_case("conv");
        set_integer("error", zero < REEL_COUNT(sizes));
        for (size_t i = 0; i < REEL_COUNT(sizes); i++) set_integer(sizes[i], i != zero);
        set_integer("pad_lo", 0);
        set_integer("pad_hi", 0);
        set_data("in/x", REEL_SHAPE(1, 1, 2), (double[]){1, 2});
        set_data("in/w", REEL_SHAPE(1, 1, 1), (double[]){3});
        set_data("out/y", REEL_SHAPE(1, 1, 2), (double[]){3, 6});
        assert_passes();
    }
}
END_TEST

START_TEST(a_malformed_case_fails_with_a_message) {
    start_product();
    H5Ldelete(group, "out/y", H5P_DEFAULT);
    assert_fails("out/y is missing");

    start_product();
    H5Adelete(group, "tol");
    assert_fails("the attribute tol is missing");

    start_product();
    set_integer("op", 7);
    assert_fails("the attribute op is missing, or is not text");

    start_product();
    set_data("in/a", REEL_SHAPE(1 << 20, 1 << 20), NULL);
    assert_fails("in/a has more than");
}
END_TEST

START_TEST(an_unusable_file_is_refused) {
    assert_refuses(run_program("reel-replay cases.h5"), "cannot read cases.h5");
    assert_refuses(run_program("reel-replay ."), "not a regular file");

    start_product();
    H5Ldelete(file, "sample", H5P_DEFAULT);
    assert_refuses(replay(), "cases.h5 has no cases");

    ck_assert_int_eq(truncate("cases.h5", 100), 0);
    assert_refuses(run_program("reel-replay cases.h5"), "not an HDF5 file, or is damaged");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, a_right_case_passes);
    tcase_add_loop_test(tests, each_wrong_value_is_caught, 0, REEL_COUNT(expectations));
    tcase_add_test(tests, the_tolerance_is_that_of_the_format);
    tcase_add_test(tests, shapes_and_special_values_must_match);
    tcase_add_loop_test(tests, an_unknown_op_fails_even_as_an_error_case, 0, 2);
    tcase_add_test(tests, an_error_case_needs_the_call_itself_to_fail);
    tcase_add_test(tests, a_momentum_and_an_eps_of_zero_are_zero);
    tcase_add_test(tests, a_size_of_zero_is_not_taken_for_the_default);
    tcase_add_test(tests, a_malformed_case_fails_with_a_message);
    tcase_add_test(tests, an_unusable_file_is_refused);
}
