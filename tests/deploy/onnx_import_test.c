// The files are from `scripts/check_onnx.py fixtures`.
#include "deploy/onnx/message.h"
#include "support/files.h"
#include "support/modules.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <math.h>
#include <reel/onnx.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILES TESTS_FOLDER "/deploy/onnx_files/"
enum { MOST_VALUES = 96, ROUNDS = 150 };

static reel_tape evaluating;

static void setup(void) {
    scratch_enter();
    open_tape();
    evaluating = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
}

static void teardown(void) {
    reel_tape_free(evaluating);
    close_tape();
    scratch_leave();
}

static reel_module import(const char *name, const char *ending) {
    char path[4096];
    snprintf(path, sizeof path, FILES "%s%s", name, ending);
    const reel_module module = reel_onnx_import(path, NULL);
    ASSERT_OK(reel_module_to(module, test_device()));
    return module;
}

// A model's inputs, and then the outputs that are right.
static void read_values(const char *name, reel_tensor values[MOST_VALUES]) {
    const reel_module holder = import(name, ".values.onnx");
    const size_t count = (size_t)reel_onnx_output_count(holder);
    ck_assert_uint_le(count, MOST_VALUES);
    ASSERT_OK(reel_module_call(evaluating, holder, NULL, 0, values, count));
    reel_module_free(holder);
}

static const char *const models[] = {"forms9",
                                     "forms11",
                                     "forms22",
                                     "unet_dynamo",
                                     "unet_torchscript",
                                     "mlp_dynamo",
                                     "line_convnet_torchscript"};

// The second time, it is a clone that has been cast.
START_TEST(models_give_what_their_makers_gave) {
    reel_tensor values[MOST_VALUES], got[MOST_VALUES];
    read_values(models[_i], values);
    reel_module model = import(models[_i], ".onnx");
    const size_t inputs = (size_t)reel_onnx_input_count(model),
                 outputs = (size_t)reel_onnx_output_count(model);
    for (reel_dtype dtype = REEL_FLOAT32; dtype <= REEL_FLOAT64; dtype++) {
        ASSERT_OK(reel_module_cast(model, dtype));
        for (size_t i = 0; i < inputs; i++) values[i] = reel_cast(evaluating, values[i], dtype);
        ASSERT_OK(reel_module_call(evaluating, model, values, inputs, got, outputs));
        for (size_t i = 0; i < outputs; i++) {
            reel_onnx_port port;
            ASSERT_OK(reel_onnx_output(model, (int64_t)i, &port));
            ck_assert_int_eq(reel_tensor_dtype(got[i]), dtype);
            ck_assert_msg(distance_between(got[i], values[inputs + i]) < 1e-5, "%s differs",
                          port.name);
        }
        const reel_module clone = reel_module_clone(model);
        reel_module_free(model);
        model = clone;
    }
    reel_module_free(model);
}
END_TEST

// ---- Training

typedef struct {
    reel_module model;
    reel_optimizer adam;
} Trainee;

static reel_status train(reel_tape own, const reel_tensor *inputs, reel_tensor *outputs,
                         void *user) {
    const Trainee *trainee = user;
    const reel_tensor y = reel_forward(own, trainee->model, inputs[0]);
    outputs[0] = reel_mean(own, reel_square(own, y), REEL_ALL_AXES, false);
    TRY(reel_backward(own, outputs[0]));
    return reel_optimizer_step(trainee->adam, own);
}

// A captured step allows no upload and no read, so the shape arithmetic must stay on the host.
START_TEST(a_model_is_fine_tuned_in_a_captured_step_and_checkpointed) {
    reel_tensor values[MOST_VALUES], loss;
    read_values(models[_i], values);
    const reel_module model = import(models[_i], ".onnx"), fresh = import(models[_i], ".onnx");
    Trainee trainee = {model, reel_adam_new(model, 0.02, NULL)};
    const reel_step step = reel_step_new(train, &trainee, 1, 1, NULL);
    double losses[5];
    for (size_t i = 0; i < REEL_COUNT(losses); i++) {
        ASSERT_OK(reel_step_run(step, tape, values, 1, &loss, 1));
        losses[i] = value_of(loss);
        reel_tape_reset(tape);
    }
    ck_assert_double_lt(losses[4], 0.7 * losses[0]);
    ASSERT_OK(reel_checkpoint_save("run.h5", (reel_entry[]){reel_module_entry("model", model)}, 1));
    ASSERT_OK(
        reel_checkpoint_load("run.h5", (reel_entry[]){reel_module_entry("model", fresh)}, 1, NULL));
    ck_assert_uint_eq(tensor_hash(reel_forward(evaluating, fresh, values[0])),
                      tensor_hash(reel_forward(evaluating, model, values[0])));
    reel_step_free(step);
    reel_optimizer_free(trainee.adam);
    reel_module_free(fresh);
    reel_module_free(model);
}
END_TEST

static reel_status list_tensor(const char *path, reel_tensor tensor, reel_role role, void *text) {
    (void)tensor;
    sprintf((char *)text + strlen(text), "%s%s ", path, role == REEL_BUFFER ? "*" : "");
    return REEL_OK;
}

START_TEST(batch_norm_and_dropout_follow_the_tape) {
    const reel_module model = import("trainable", ".onnx");
    char names[512] = "";
    ASSERT_OK(reel_module_visit(model, list_tensor, names));
    ck_assert_str_eq(names, "head_bias:0 norm_5 norm_running_mean_13* norm_running_var_14* "
                            "norm.weight norm.bias norm.running_mean* norm.running_var* ");

    const reel_tensor x = VALUES(tape, REEL_SHAPE(2, 2), 1, 2, 3, 6),
                      mean = reel_module_tensor(model, "norm.running_mean");
    ASSERT_VALUES(reel_forward(evaluating, model, x), REEL_SHAPE(2, 2), 7, 23, 13, 55);
    ASSERT_OK(reel_module_freeze_statistics(model, NULL));
    ASSERT_OK(reel_check(reel_forward(tape, model, x)));
    ASSERT_VALUES(mean, REEL_SHAPE(2), 0, 0);
    ASSERT_OK(reel_module_unfreeze_statistics(model, NULL));
    double *y = values_of(reel_forward(tape, model, x));
    const double kept[] = {-4, -10, 8, 6};
    for (size_t i = 0; i < REEL_COUNT(kept); i++)
        ck_assert(y[i] == 0 || fabs(y[i] - kept[i]) < 1e-5);
    ASSERT_VALUES(mean, REEL_SHAPE(2), 0.1, 0.2);
    free(y);
    reel_module_free(model);
}
END_TEST

START_TEST(inputs_are_checked_against_the_file) {
    const reel_module model = import("trainable", ".onnx");
    const reel_module lenient =
        reel_onnx_import(FILES "trainable.onnx", &(reel_onnx_import_config){.any_batch = true});
    ASSERT_OK(reel_module_to(lenient, test_device()));
    ASSERT_SHAPE(reel_forward(tape, lenient, ones(REEL_SHAPE(3, 2))), REEL_SHAPE(3, 2));
    ASSERT_REFUSED(reel_forward(tape, model, ones(REEL_SHAPE(3, 2))), REEL_ERROR_SHAPE,
                   "\"x\" is [3, 2], but the model takes [2, 2]: export");
    ASSERT_REFUSED(reel_forward(tape, lenient, ones(REEL_SHAPE(2))), REEL_ERROR_SHAPE,
                   "takes [2, 2]");
    ASSERT_REFUSED(reel_forward(tape, model, reel_cast(tape, ones(REEL_SHAPE(2, 2)), REEL_INT64)),
                   REEL_ERROR_DTYPE, "takes float32");
    ASSERT_REFUSED(reel_forward(tape, model, reel_cast(tape, ones(REEL_SHAPE(2, 2)), REEL_FLOAT64)),
                   REEL_ERROR_DTYPE, "model (ONNX): BatchNormalization that makes \"a\"");
    ASSERT_FAILS(reel_onnx_input(model, 1, &(reel_onnx_port){0}), REEL_ERROR_ARGUMENT, "none at 1");
    ck_assert_int_eq(reel_onnx_input_count(reel_module_child(model, "norm")), -1);
    reel_module_free(lenient);
    reel_module_free(model);
}
END_TEST

// ---- Bad files

START_TEST(everything_unsupported_is_listed) {
    const reel_module model = reel_onnx_import(FILES "unsupported.onnx", NULL);
    static const char *const words[] = {"9 things are not supported",
                                        "input small: the data type int8",
                                        "Det \"first\"",
                                        "Det \"second\"",
                                        "acme.Relu \"foreign\"",
                                        "auto_pad \"SIDEWAYS\"",
                                        "\"extra\": the attribute slope",
                                        "\"pool\": the use of its output 1",
                                        "\"narrow\": the data type int8",
                                        "If that makes \"y\""};
    for (size_t i = 0; i < REEL_COUNT(words); i++)
        ASSERT_REFUSED(model, REEL_ERROR_UNSUPPORTED, words[i]);
    ck_assert_ptr_null(strstr(reel_last_error(), "fine"));
}
END_TEST

// The trainable model, with its first weight in another file.
static reel_status import_with_weight_at(const char *location, const char *offset) {
    Onnx__Model *model;
    ASSERT_OK(onnx_read(FILES "trainable.onnx", &model));
    Onnx__Entry entries[] = {ONNX__ENTRY__INIT, ONNX__ENTRY__INIT};
    entries[0].key = (char[]){"location"};
    entries[0].value = strdup(location);
    entries[1].key = (char[]){"offset"};
    entries[1].value = strdup(offset);
    Onnx__Tensor *weight = model->graph->initialisers[0], original = *weight;
    weight->n_float_data = 0;
    weight->has_data_location = weight->data_location = ONNX_EXTERNAL;
    weight->n_external_data = 2;
    weight->external_data = (Onnx__Entry *[]){&entries[0], &entries[1]};
    uint8_t packed[8192];
    write_bytes("model/m.onnx", packed, onnx__model__pack(model, packed));
    *weight = original;
    onnx_free(model);
    free(entries[0].value);
    free(entries[1].value);

    const reel_module module = reel_onnx_import("model/m.onnx", NULL);
    TRY(reel_check(module));
    ASSERT_VALUES(reel_module_tensor(module, "norm.weight"), REEL_SHAPE(2), 8, 9);
    return reel_module_free(module);
}

START_TEST(weights_come_only_from_the_models_folder) {
    const float numbers[] = {7, 8, 9};
    char absolute[4096];
    write_bytes("model/below/w..bin", numbers, sizeof numbers);
    write_bytes("model2/w.bin", numbers, sizeof numbers);
    ck_assert_ptr_nonnull(realpath("model/below/w..bin", absolute));
    ck_assert(!symlink("below/w..bin", "model/inside") &&
              !symlink("../model2/w.bin", "model/outside") && !symlink("../model2", "model/away") &&
              !mkfifo("model/pipe", 0600));
    ASSERT_OK(import_with_weight_at("below/w..bin", "4"));
    ASSERT_OK(import_with_weight_at("./inside", "4"));
    const char *const outside[] = {absolute,  "../model2/w.bin", "below/../../absent",
                                   "outside", "away/w.bin",      "."};
    for (size_t i = 0; i < REEL_COUNT(outside); i++)
        ASSERT_FAILS(import_with_weight_at(outside[i], "4"), REEL_ERROR_FORMAT,
                     "only from within the model's folder");
    ASSERT_FAILS(import_with_weight_at("absent", "4"), REEL_ERROR_NOT_FOUND,
                 "\"norm.weight\": in \"absent\"");
    ASSERT_FAILS(import_with_weight_at("pipe", "4"), REEL_ERROR_IO, "not a regular file");
    ASSERT_FAILS(import_with_weight_at("inside", "8"), REEL_ERROR_FORMAT, "cut short");
    ASSERT_FAILS(import_with_weight_at("inside", "-4"), REEL_ERROR_FORMAT, "not a number of bytes");
}
END_TEST

START_TEST(other_files_are_named_for_what_they_are) {
    write_bytes("m.onnx", "version https://git-lfs.github.com/spec/v1\n", 43);
    ASSERT_REFUSED(reel_onnx_import("m.onnx", NULL), REEL_ERROR_FORMAT, "Git LFS");
    ASSERT_REFUSED(reel_onnx_import("absent.onnx", NULL), REEL_ERROR_NOT_FOUND,
                   "reel_onnx_import: absent.onnx");
    ASSERT_REFUSED(reel_onnx_import(NULL, NULL), REEL_ERROR_ARGUMENT, "NULL");
    const Bytes file = read_bytes(FILES "trainable.onnx");
    for (size_t size = 0; size < file.size; size++) {
        write_bytes("m.onnx", file.data, size);
        ck_assert_int_ne(reel_check(reel_onnx_import("m.onnx", NULL)), REEL_OK);
    }
    free(file.data);
}
END_TEST

// Damage may go unseen, in a weight say, but a failure has a message and leaves nothing behind.
START_TEST(damaged_models_fail_in_good_order) {
    reel_tensor values[MOST_VALUES], got[MOST_VALUES];
    char path[4096];
    read_values(models[_i], values);
    snprintf(path, sizeof path, FILES "%s.onnx", models[_i]);
    for (size_t i = 0; i < 3; i++) values[i] = reel_to(evaluating, values[i], REEL_CPU);
    const Bytes file = read_bytes(path);
    const reel_tape own = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    Draws draws = {(uint64_t)_i};
    int refused = 0, failed = 0;
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 8 << 20)); // a flipped size may be huge
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t *byte = &file.data[draw_between(&draws, 0, (int64_t)file.size - 1)],
                original = *byte;
        *byte ^= (uint8_t)(1 << draw_between(&draws, 0, 7));
        write_bytes("m.onnx", file.data, file.size);
        *byte = original;
        const reel_module model = reel_onnx_import("m.onnx", NULL);
        if (reel_check(model))
            refused++;
        else
            failed += reel_module_call(own, model, values, 3, got,
                                       (size_t)reel_onnx_output_count(model)) != REEL_OK;
        reel_module_free(model);
        reel_tape_reset(own);
    }
    ck_assert(refused && failed);
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 0));
    reel_tape_free(own);
    free(file.data);
}
END_TEST

START_TEST(running_out_of_memory_is_an_error) {
    reel_tensor values[MOST_VALUES], got[MOST_VALUES];
    read_values("forms11", values);
    const reel_module model = import("forms11", ".onnx");
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        const reel_tape own = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
        sweep_arm(&sweep);
        const reel_module small = reel_onnx_import(FILES "trainable.onnx", NULL);
        reel_status status = reel_check(small);
        if (!status)
            status =
                reel_module_call(own, model, values, 3, got, (size_t)reel_onnx_output_count(model));
        sweep_failed(&sweep, status);
        reel_module_free(small);
        reel_tape_free(own);
    }
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, models_give_what_their_makers_gave, 0, REEL_COUNT(models));
    tcase_add_loop_test(tests, a_model_is_fine_tuned_in_a_captured_step_and_checkpointed, 3, 5);
    tcase_add_test(tests, batch_norm_and_dropout_follow_the_tape);
    tcase_add_test(tests, inputs_are_checked_against_the_file);
    tcase_add_test(tests, everything_unsupported_is_listed);
    tcase_add_test(tests, weights_come_only_from_the_models_folder);
    tcase_add_test(tests, other_files_are_named_for_what_they_are);
    tcase_add_loop_test(tests, damaged_models_fail_in_good_order, 0, 3);
    tcase_add_test(tests, running_out_of_memory_is_an_error);
}
