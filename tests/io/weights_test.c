// Loading and saving a module's weights by name.
#include "io/foreign.h"
#include "support/modules.h"
#include "support/sweep.h"

#include <reel/archive.h>
#include <reel/weights.h>
#include <stdlib.h>
#include <string.h>

#define PATH "w.safetensors"
#define CONFIG(...) (&(reel_weights_config){__VA_ARGS__})

static const char *const paths[] = {PATH, "w.H5"};
static reel_module saved, model;

// A convolution's weight is not row-major in memory.
static reel_module network(int64_t classes) {
    const reel_module made =
        reel_chain(reel_named("conv", reel_conv_new(2, 3, &(reel_conv_config){.kernel = {2, 2}})),
                   reel_named("bn", reel_batch_norm_new(3, NULL)),
                   reel_named("fc", reel_dense_new(3, classes, NULL)));
    ASSERT_OK(reel_module_to(made, test_device()));
    return made;
}

static void setup(void) {
    scratch_enter();
    saved = prepared(network(4), 1);
    model = network(4);
}

static void teardown(void) {
    reel_module_free(saved);
    reel_module_free(model);
    scratch_leave();
}

static void use_model(reel_module other) {
    reel_module_free(model);
    model = other;
}

static bool same_at(const char *path) {
    return tensor_hash(reel_module_tensor(model, path)) ==
           tensor_hash(reel_module_tensor(saved, path));
}

static void assert_report(reel_weights_report report, int64_t loaded, int64_t missing,
                          int64_t unexpected, int64_t mismatched) {
    ck_assert_int_eq(report.loaded, loaded);
    ck_assert_int_eq(report.missing, missing);
    ck_assert_int_eq(report.unexpected, unexpected);
    ck_assert_int_eq(report.mismatched, mismatched);
}

START_TEST(weights_come_back_whatever_the_file_is_called) {
    ASSERT_OK(reel_weights_save(paths[_i], saved, NULL));
    ck_assert_int_eq(rename(paths[_i], "pytorch_model.bin"), 0);
    reel_weights_report report;
    ASSERT_OK(reel_weights_load("pytorch_model.bin", model, NULL, &report));
    assert_report(report, 9, 0, 0, 0);
    ck_assert(module_hash(model) == module_hash(saved));

    ASSERT_OK(reel_weights_convert("pytorch_model.bin", paths[!_i], NULL));
    ASSERT_OK(reel_weights_convert(paths[!_i], paths[_i], NULL));
    ck_assert(files_are_equal(paths[_i], "pytorch_model.bin"));
    ASSERT_FAILS(reel_weights_convert(paths[_i], paths[_i], NULL), REEL_ERROR_ARGUMENT, "itself");
}
END_TEST

START_TEST(half_precision_is_converted_both_ways) {
    const reel_dtype dtype = _i / 2 ? REEL_BFLOAT16 : REEL_FLOAT16;
    ASSERT_OK(reel_weights_save(paths[_i % 2], saved, CONFIG(.cast = true, .dtype = dtype)));
    ASSERT_OK(reel_weights_load(paths[_i % 2], model, NULL, NULL));
    ck_assert(!same_at("fc.weight"));
    ASSERT_OK(reel_module_cast(saved, dtype));
    ASSERT_OK(reel_module_cast(saved, REEL_FLOAT32));
    ck_assert(module_hash(model) == module_hash(saved));
}
END_TEST

START_TEST(a_value_that_would_overflow_is_refused) {
    ASSERT_OK(reel_write(reel_module_tensor(saved, "fc.bias"), (float[]){0, 0, 0, 1e5F}, 16));
    ASSERT_FAILS(reel_weights_save(PATH, saved, CONFIG(.cast = true, .dtype = REEL_FLOAT16)),
                 REEL_ERROR_MISMATCH,
                 "fc.bias: it holds 100000, which is beyond the range of float16");
    ASSERT_OK(reel_weights_save(PATH, saved, NULL));
    ASSERT_OK(reel_module_init(model, 2));
    ASSERT_OK(reel_module_cast(model, REEL_FLOAT16));
    const uint64_t before = module_hash(model);
    ASSERT_FAILS(reel_weights_load(PATH, model, NULL, NULL), REEL_ERROR_MISMATCH,
                 "beyond the range");
    ck_assert(module_hash(model) == before);
}
END_TEST

enum { LOG_BYTES = 512 };

static void log_misfit(reel_misfit misfit, const char *name, const char *line, void *log) {
    ck_assert_ptr_nonnull(strstr(line, name));
    const size_t used = strlen(log);
    snprintf((char *)log + used, LOG_BYTES - used, "%d %s;", misfit, name);
    reel_fail(REEL_ERROR_USER, "a failure in the callback");
}

START_TEST(misfits_are_reported_and_stop_all_but_a_partial_load) {
    ASSERT_OK(reel_module_add_buffer(saved, "old", REEL_SHAPE(1), NULL));
    ASSERT_OK(reel_module_init(saved, 1));
    ASSERT_OK(reel_weights_save(PATH, saved, NULL));
    use_model(network(5));
    ASSERT_OK(reel_module_add_buffer(model, "new", REEL_SHAPE(1), NULL));
    ASSERT_OK(reel_module_init(model, 2));
    const uint64_t before = module_hash(model), head = module_hash(reel_module_child(model, "fc"));

    char log[LOG_BYTES] = "";
    reel_weights_report report;
    ASSERT_FAILS(
        reel_weights_load(PATH, model, CONFIG(.on_misfit = log_misfit, .user = log), &report),
        REEL_ERROR_MISMATCH,
        "  mismatched: fc.bias is float32 [4] in the file, but float32 [5] here\n"
        "  missing: new\n  unexpected: old\n");
    ck_assert_str_eq(log, "3 fc.weight;3 fc.bias;1 new;2 old;");
    assert_report(report, 0, 1, 1, 2);
    ck_assert(module_hash(model) == before);

    ASSERT_OK(reel_weights_load(PATH, model, CONFIG(.partial = true), &report));
    assert_report(report, 7, 1, 1, 2);
    ck_assert(same_at("conv.weight") && module_hash(reel_module_child(model, "fc")) == head);
}
END_TEST

START_TEST(a_skipped_head_is_left_without_a_value) {
    ASSERT_OK(reel_weights_save(PATH, saved, NULL));
    ASSERT_FAILS(reel_weights_load(PATH, model, CONFIG(.skip = "f"), NULL), REEL_ERROR_NOT_FOUND,
                 "\"f\" to skip");
    reel_weights_report report;
    ASSERT_OK(reel_weights_load(PATH, model, CONFIG(.skip = "fc"), &report));
    assert_report(report, 7, 0, 0, 0);
    ASSERT_FAILS(reel_weights_save(PATH, model, NULL), REEL_ERROR_STATE, "fc.bias has no value");
    ASSERT_OK(reel_module_init_missing(model, 2));
    ck_assert(same_at("conv.weight") && !same_at("fc.weight"));
}
END_TEST

START_TEST(prefixes_are_stripped_added_and_suggested) {
    ASSERT_OK(reel_weights_save(PATH, saved, CONFIG(.add_prefix = "module.")));
    ASSERT_FAILS(reel_weights_load(PATH, model, CONFIG(.partial = true), NULL), REEL_ERROR_MISMATCH,
                 "`strip_prefix` set to \"module.\"");
    ASSERT_OK(reel_weights_load(PATH, model, CONFIG(.strip_prefix = "module."), NULL));
    ck_assert(module_hash(model) == module_hash(saved));

    use_model(reel_chain(reel_named("body", network(4))));
    ASSERT_FAILS(reel_weights_load(PATH, model, CONFIG(.strip_prefix = "module."), NULL),
                 REEL_ERROR_MISMATCH, "`add_prefix` set to \"body.\"");
    ASSERT_OK(reel_weights_load(PATH, model,
                                CONFIG(.strip_prefix = "module.", .add_prefix = "body."), NULL));
    ck_assert(module_hash(model) == module_hash(saved));
}
END_TEST

START_TEST(a_tied_weight_is_saved_under_every_name_and_loaded_from_any) {
    const reel_dense_config bare = {.no_bias = true};
    use_model(reel_chain(reel_dense_new(1, 1, &bare), reel_dense_new(1, 1, &bare)));
    const reel_tensor weight = reel_module_tensor(model, "0.weight");
    ASSERT_OK(reel_module_tie(model, "1.weight", weight));
    put_array("in.h5", "1/weight", H5T_IEEE_F64BE, REEL_SHAPE(1, 1), (double[]){3}, false);
    ASSERT_OK(reel_weights_load("in.h5", model, NULL, NULL));
    put_array("in.h5", "0.weight", H5T_IEEE_F32LE, REEL_SHAPE(1, 1), (double[]){4}, false);
    ASSERT_FAILS(reel_weights_load("in.h5", model, NULL, NULL), REEL_ERROR_MISMATCH,
                 "1.weight is tied to 0.weight here, but they differ");
    ck_assert(value_of(weight) == 3);

    ASSERT_OK(reel_weights_save(paths[_i], model, NULL));
    ASSERT_OK(reel_weights_load(paths[_i], model, NULL, NULL));
    use_model(reel_chain(reel_dense_new(1, 1, &bare), reel_dense_new(1, 1, &bare)));
    ASSERT_OK(reel_weights_load(paths[_i], model, NULL, NULL));
    ck_assert(value_of(reel_module_tensor(model, "0.weight")) == 3);
    ck_assert(value_of(reel_module_tensor(model, "1.weight")) == 3);

    put_array("in.h5", "1.weight", H5T_IEEE_F32LE, REEL_SHAPE(1, 1), (double[]){4}, false);
    ASSERT_FAILS(reel_weights_load("in.h5", model, NULL, NULL), REEL_ERROR_MISMATCH,
                 "both be named 1.weight");
}
END_TEST

START_TEST(batch_norms_counter_may_be_absent_or_floating) {
    use_model(reel_batch_norm_new(1, NULL));
    const char *const names[] = {"weight", "bias", "running_mean", "running_var"};
    for (size_t i = 0; i < REEL_COUNT(names); i++)
        put_array("in.h5", names[i], H5T_IEEE_F32LE, REEL_SHAPE(1), (double[]){1}, false);
    ASSERT_OK(reel_weights_load("in.h5", model, NULL, NULL));
    ck_assert(value_of(reel_module_tensor(model, "num_batches_tracked")) == 0);
    put_array("in.h5", "num_batches_tracked", H5T_IEEE_F32LE, REEL_SCALAR, (double[]){9}, false);
    ASSERT_OK(reel_weights_load("in.h5", model, NULL, NULL));
    ck_assert(value_of(reel_module_tensor(model, "num_batches_tracked")) == 9);
    put_array("in.h5", "bias", H5T_STD_I32LE, REEL_SHAPE(1), (double[]){1}, false);
    ASSERT_FAILS(reel_weights_load("in.h5", model, NULL, NULL), REEL_ERROR_MISMATCH,
                 "bias is int64 [1] in the file");
}
END_TEST

START_TEST(a_checkpoint_gives_the_module_that_is_meant) {
    int64_t step = 0;
    const reel_entry entries[] = {reel_int_entry("step", &step),
                                  reel_module_entry("generator", saved),
                                  reel_module_entry("critic", reel_module_child(saved, "fc"))};
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 2));
    ASSERT_OK(reel_weights_load("run.h5", model, NULL, NULL));
    ck_assert(module_hash(model) == module_hash(saved));
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 3));
    ASSERT_FAILS(reel_weights_load("run.h5", model, NULL, NULL), REEL_ERROR_MISMATCH,
                 "it has critic, generator");
    use_model(reel_dense_new(3, 4, NULL));
    ASSERT_OK(reel_weights_load("run.h5", model, CONFIG(.entry = "critic"), NULL));
    ck_assert(module_hash(model) == module_hash(reel_module_child(saved, "fc")));
}
END_TEST

#define ASSERT_EXPLAINED(bytes, words)                                                             \
    write_bytes("other", bytes, sizeof(bytes) - 1);                                                \
    ASSERT_FAILS(reel_weights_load("other", model, NULL, NULL), REEL_ERROR_FORMAT, words)

START_TEST(other_frameworks_files_are_explained) {
    ASSERT_EXPLAINED("PK\3\4\0\0\10\10 ... model/data.pklFB", "PyTorch pickle");
    ASSERT_EXPLAINED("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20", "PyTorch pickle");
    ASSERT_EXPLAINED("PK\3\4 ... metadata.json{\"keras_version\"", "Keras file");
    ASSERT_EXPLAINED("{\n  \"weight_map\": {", "in several files");
    ASSERT_EXPLAINED("version https://git-lfs.example", "Git LFS pointer");
    const char *const keras[] = {"layers/dense/vars/0", "dense/dense/kernel:0"};
    for (size_t i = 0; i < REEL_COUNT(keras); i++) {
        remove("other");
        put_array("other", keras[i], H5T_IEEE_F32LE, REEL_SHAPE(1), (double[]){1}, false);
        ASSERT_FAILS(reel_weights_load("other", model, NULL, NULL), REEL_ERROR_FORMAT,
                     "Keras file");
    }
}
END_TEST

START_TEST(bad_arguments_write_nothing) {
    ASSERT_FAILS(reel_weights_save("w.pt", saved, NULL), REEL_ERROR_ARGUMENT, ".safetensors, .h5");
    ASSERT_FAILS(reel_weights_save(NULL, saved, NULL), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_weights_save(PATH, (reel_module){0}, NULL), REEL_ERROR_HANDLE, "the module");
    ASSERT_FAILS(reel_weights_save(PATH, saved, CONFIG(.dtype = REEL_FLOAT16)), REEL_ERROR_ARGUMENT,
                 "`cast`");
    ASSERT_FAILS(reel_weights_save(PATH, saved, CONFIG(.cast = true, .dtype = REEL_INT64)),
                 REEL_ERROR_DTYPE, "floating");
    ASSERT_FAILS(reel_weights_load(PATH, model, CONFIG(.reserved = {1}), NULL), REEL_ERROR_ARGUMENT,
                 "reserved");
    ASSERT_FAILS(reel_weights_load(PATH, model, NULL, NULL), REEL_ERROR_NOT_FOUND,
                 "reel_weights_load: " PATH ": ");
    ASSERT_FAILS(reel_weights_convert("absent", PATH, NULL), REEL_ERROR_NOT_FOUND, "absent: ");
    ck_assert_int_eq(count_files("."), 0);
}
END_TEST

START_TEST(running_out_of_memory_changes_nothing) {
    ASSERT_OK(reel_module_init(model, 2));
    const uint64_t before = module_hash(model);
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        if (sweep_failed(&sweep, reel_weights_save(PATH, saved, NULL)))
            ck_assert_int_eq(count_files("."), 0);
    }
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        if (sweep_failed(&sweep, reel_weights_load(PATH, model, NULL, NULL)))
            ck_assert_uint_eq(module_hash(model), before);
    }
    ck_assert(module_hash(model) == module_hash(saved));
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, weights_come_back_whatever_the_file_is_called, 0, 2);
    tcase_add_loop_test(tests, half_precision_is_converted_both_ways, 0, 4);
    tcase_add_test(tests, a_value_that_would_overflow_is_refused);
    tcase_add_test(tests, misfits_are_reported_and_stop_all_but_a_partial_load);
    tcase_add_test(tests, a_skipped_head_is_left_without_a_value);
    tcase_add_test(tests, prefixes_are_stripped_added_and_suggested);
    tcase_add_loop_test(tests, a_tied_weight_is_saved_under_every_name_and_loaded_from_any, 0, 2);
    tcase_add_test(tests, batch_norms_counter_may_be_absent_or_floating);
    tcase_add_test(tests, a_checkpoint_gives_the_module_that_is_meant);
    tcase_add_test(tests, other_frameworks_files_are_explained);
    tcase_add_test(tests, bad_arguments_write_nothing);
    tcase_add_test(tests, running_out_of_memory_changes_nothing);
}
