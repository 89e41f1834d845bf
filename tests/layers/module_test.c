// Ownership, paths, and the calls that change a whole module.
#include "support/modules.h"

#include "layers/tree.h"

#include <string.h>

static reel_module small_net(void) {
    return reel_chain(
        reel_dense_new(3, 4, NULL),
        reel_named("body", reel_chain(reel_batch_norm_new(4, NULL), reel_dense_new(4, 4, NULL))),
        reel_dense_new(4, 2, &(reel_dense_config){.no_bias = true}));
}

static reel_status list_path(const char *path, reel_tensor tensor, reel_role role, void *user) {
    char *text = user;
    snprintf(text + strlen(text), 64, "%s%s ", path, role == REEL_BUFFER ? "*" : "");
    return reel_check(tensor);
}

START_TEST(tensors_are_visited_in_pytorchs_order) {
    const reel_module model = small_net();
    ASSERT_OK(reel_module_add_buffer(model, "mask", REEL_SCALAR, NULL));
    ASSERT_OK(reel_module_add_parameter(model, "scale", REEL_SCALAR, NULL));
    char paths[512] = "";
    ASSERT_OK(reel_module_visit(model, list_path, paths));
    ck_assert_str_eq(paths, "scale mask* 0.weight 0.bias body.0.weight body.0.bias "
                            "body.0.running_mean* body.0.running_var* body.0.num_batches_tracked* "
                            "body.1.weight body.1.bias 2.weight ");
    ck_assert_int_eq(reel_module_parameter_count(model), 1 + 16 + 8 + 20 + 8);
    reel_module_free(model);
}
END_TEST

static reel_status refuse(const char *path, reel_tensor tensor, reel_role role, void *visits) {
    (void)tensor, (void)role;
    ++*(int *)visits;
    return reel_fail(REEL_ERROR_USER, "no to %s", path);
}

static reel_status refuse_silently(const char *path, reel_tensor tensor, reel_role role,
                                   void *user) {
    (void)path, (void)tensor, (void)role, (void)user;
    return REEL_ERROR_IO;
}

START_TEST(a_visit_stops_at_the_first_failure) {
    const reel_module model = small_net();
    int visits = 0;
    ASSERT_FAILS(reel_module_visit(model, refuse, &visits), REEL_ERROR_USER, "no to 0.weight");
    ck_assert_int_eq(visits, 1);
    ASSERT_FAILS(reel_module_visit(model, refuse_silently, NULL), REEL_ERROR_IO, "to 0.weight");
    ASSERT_FAILS(reel_module_visit(model, NULL, NULL), REEL_ERROR_ARGUMENT, "NULL");
    reel_module_free(model);
}
END_TEST

START_TEST(a_wrong_path_says_what_is_there) {
    const reel_module model = small_net();
    ASSERT_SHAPE(reel_module_tensor(model, "body.1.weight"), REEL_SHAPE(4, 4));
    ASSERT_FAILS(reel_check(reel_module_child(model, "body.2")), REEL_ERROR_NOT_FOUND,
                 "nothing at \"body.2\": body (Chain) has 0, 1");
    ASSERT_FAILS(reel_check(reel_module_tensor(model, "head.weight")), REEL_ERROR_NOT_FOUND,
                 "the module (Chain) has 0, body, 2");
    ASSERT_FAILS(reel_check(reel_module_tensor(model, "body")), REEL_ERROR_NOT_FOUND, "a module");
    ASSERT_FAILS(reel_check(reel_module_child(model, "0.bias")), REEL_ERROR_NOT_FOUND, "a tensor");
    const char *odd[] = {"", ".", "body.", ".body", "body..0", "0.weight.0", "bod", "bodyy"};
    for (size_t i = 0; i < REEL_COUNT(odd); i++)
        ASSERT_FAILS(reel_module_freeze(model, odd[i]), REEL_ERROR_NOT_FOUND, "nothing at");
    ASSERT_FAILS(reel_check(reel_module_child(model, NULL)), REEL_ERROR_ARGUMENT, "NULL");
    for (char name[] = "a_long_name_a"; name[12] <= 'z'; name[12]++)
        ASSERT_OK(reel_module_add_buffer(model, name, REEL_SCALAR, NULL));
    ASSERT_FAILS(reel_check(reel_module_child(model, "x")), REEL_ERROR_NOT_FOUND, "...");
    reel_module_free(model);
}
END_TEST

START_TEST(lent_handles_last_as_long_as_their_owner) {
    const reel_module model = small_net(), child = reel_module_child(model, "body");
    const reel_tensor weight = reel_module_tensor(child, "1.weight");
    ASSERT_FAILS(reel_module_free(child), REEL_ERROR_HANDLE, "belongs to a container");
    ASSERT_FAILS(reel_tensor_free(weight), REEL_ERROR_HANDLE, "belongs to");
    ASSERT_FAILS(reel_check(reel_chain(child)), REEL_ERROR_HANDLE, "reel_module_share");
    const reel_module shared = reel_module_share(child);
    ASSERT_OK(reel_module_free(model));
    ASSERT_FAILS(reel_module_free(model), REEL_ERROR_HANDLE, "freed");
    ASSERT_OK(reel_check(weight));
    ASSERT_OK(reel_module_free(shared));
    ASSERT_FAILS(reel_check(weight), REEL_ERROR_HANDLE, "stale");
}
END_TEST

START_TEST(a_container_that_fails_still_takes_its_children) {
    const reel_module before = reel_flatten_new(), after = reel_flatten_new();
    const reel_module chain = reel_chain(before, reel_dense_new(0, 1, NULL), after);
    ASSERT_FAILS(reel_module_init(chain, 0), REEL_ERROR_ARGUMENT, "reel_dense_new: the number of");
    ASSERT_FAILS(reel_check(before), REEL_ERROR_HANDLE, "freed");
    ASSERT_FAILS(reel_check(after), REEL_ERROR_HANDLE, "freed");

    const reel_module twice = reel_flatten_new();
    ASSERT_FAILS(reel_check(reel_chain(twice, twice)), REEL_ERROR_HANDLE, "reel_module_share");
    ASSERT_FAILS(reel_check(reel_chain(reel_named("1", reel_flatten_new()), reel_flatten_new())),
                 REEL_ERROR_ARGUMENT, "\"1\" is already taken");
    ASSERT_FAILS(reel_check(reel_named("a.b", reel_flatten_new())), REEL_ERROR_ARGUMENT, "dot");
    ASSERT_FAILS(reel_check(reel_chain_new(NULL, 2)), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_module_add_child(chain, "x", reel_flatten_new()), REEL_ERROR_ARGUMENT,
                 "reel_dense_new");
    const reel_skip_config config = {.shortcut = reel_flatten_new(), .merge = (reel_merge)7};
    ASSERT_FAILS(reel_check(reel_skip_new(reel_flatten_new(), &config)), REEL_ERROR_ARGUMENT,
                 "no kind of merge");
}
END_TEST

START_TEST(a_failure_to_add_stays_until_the_first_init) {
    const reel_module model = small_net();
    reel_module_add_parameter(reel_module_child(model, "body"), "w", REEL_SHAPE(-2), NULL);
    ASSERT_FAILS(reel_module_init(model, 0), REEL_ERROR_SHAPE, "reel_module_add_parameter(\"w\")");
    ASSERT_FAILS(reel_check(reel_module_clone(model)), REEL_ERROR_SHAPE, "[-2]");
    ASSERT_FAILS(reel_check(reel_sgd_new(model, 1, NULL)), REEL_ERROR_SHAPE, "[-2]");
    ASSERT_FAILS(reel_check(reel_module_child(model, "body.0")), REEL_ERROR_SHAPE, "[-2]");
    ck_assert_int_eq(reel_module_parameter_count(model), -1);
    ASSERT_OK(reel_module_free(model));

    const reel_module ready = prepared(small_net(), 0);
    const reel_tensor_config integers = {.dtype = REEL_INT64},
                             random = {REEL_INIT_NORMAL, REEL_INT64, 1},
                             negative = {REEL_INIT_UNIFORM, .value = -1};
    ASSERT_FAILS(reel_module_add_parameter(ready, "body", REEL_SCALAR, NULL), REEL_ERROR_ARGUMENT,
                 "already taken");
    ASSERT_FAILS(reel_module_add_parameter(ready, "n", REEL_SCALAR, &integers), REEL_ERROR_DTYPE,
                 "floating");
    ASSERT_FAILS(reel_module_add_buffer(ready, "n", REEL_SCALAR, &random), REEL_ERROR_DTYPE,
                 "random");
    ASSERT_FAILS(reel_module_add_buffer(ready, "n", REEL_SCALAR, &negative), REEL_ERROR_ARGUMENT,
                 "negative");
    ASSERT_FAILS(reel_module_add_buffer(ready, NULL, REEL_SCALAR, NULL), REEL_ERROR_ARGUMENT,
                 "NULL");
    ASSERT_FAILS(
        reel_module_add_value(ready, "n", (reel_role)0, reel_module_tensor(ready, "0.bias")),
        REEL_ERROR_ARGUMENT, "no role");
    ASSERT_OK(reel_module_init(ready, 0));
    reel_module_free(ready);
}
END_TEST

START_TEST(a_module_cannot_contain_itself) {
    const reel_module model = prepared(small_net(), 0);
    ASSERT_FAILS(
        reel_module_add_child(reel_module_child(model, "body.1"), "loop", reel_module_share(model)),
        REEL_ERROR_ARGUMENT, "cannot contain itself");
    ASSERT_FAILS(reel_module_replace(model, "body.0", reel_chain(reel_module_share(model))),
                 REEL_ERROR_ARGUMENT, "cannot contain itself");
    ASSERT_OK(reel_module_free(model));
}
END_TEST

START_TEST(nesting_has_a_limit_from_either_end) {
    reel_module model = reel_flatten_new();
    for (int depth = 1; depth < MAX_DEPTH; depth++) model = reel_chain(model);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_OK(reel_check(reel_forward(tape, model, noise(tape, REEL_SHAPE(2, 2), 0))));
    ASSERT_FAILS(reel_check(reel_chain(model)), REEL_ERROR_ARGUMENT, "more than 128 deep");

    reel_module leaf = model = reel_chain_new(NULL, 0);
    for (int depth = 0; depth < 200000; depth++) {
        const reel_module child = reel_chain_new(NULL, 0);
        ASSERT_OK(reel_module_add_child(leaf, "0", child));
        leaf = child;
    }
    ASSERT_FAILS(reel_module_init(model, 0), REEL_ERROR_ARGUMENT, "more than 128 deep");
    ASSERT_OK(reel_module_free(model));
    reel_tape_free(tape);
}
END_TEST

START_TEST(sharing_cannot_make_a_walk_endless) {
    reel_module model = reel_flatten_new();
    for (int i = 0; i < 60; i++) model = reel_chain(reel_module_share(model), model);
    ASSERT_FAILS(reel_check(model), REEL_ERROR_ARGUMENT, "more than 1048576 modules");
}
END_TEST

START_TEST(a_child_can_be_replaced_or_wrapped) {
    const reel_module model = prepared(small_net(), 0), old = reel_module_child(model, "2");
    ASSERT_OK(reel_module_replace(model, "2", reel_dense_new(4, 7, NULL)));
    ASSERT_FAILS(reel_check(old), REEL_ERROR_HANDLE, "freed");
    const reel_tensor weight = reel_module_tensor(model, "2.weight");
    const reel_module head = reel_module_share(reel_module_child(model, "2"));
    ASSERT_OK(reel_module_replace(model, "2", reel_chain(reel_dropout_new(0.5), head)));
    ck_assert_uint_eq(reel_module_tensor(model, "2.1.weight").id, weight.id);
    ASSERT_FAILS(reel_module_replace(model, "3", reel_flatten_new()), REEL_ERROR_NOT_FOUND, "3");
    reel_module_free(model);
}
END_TEST

START_TEST(a_clone_has_its_own_tensors_and_the_same_sharing) {
    const reel_module layer = reel_dense_new(4, 4, NULL);
    const reel_module model =
        reel_chain(layer, reel_module_share(layer), reel_dense_new(4, 4, NULL));
    ASSERT_OK(reel_module_tie(model, "2.weight", reel_module_tensor(layer, "weight")));
    const reel_module blank = reel_module_clone(model);
    ck_assert_int_eq(reel_module_parameter_count(blank), 16 + 4 + 4);
    const reel_module clone = reel_module_clone(prepared(model, 1));
    ck_assert_uint_eq(reel_module_child(clone, "0").id, reel_module_child(clone, "1").id);
    ck_assert_uint_eq(reel_module_tensor(clone, "0.weight").id,
                      reel_module_tensor(clone, "2.weight").id);
    const uint64_t hash = module_hash(model);
    ck_assert_uint_eq(module_hash(clone), hash);
    ASSERT_OK(reel_module_init(clone, 2));
    ck_assert_uint_ne(module_hash(clone), hash);
    ck_assert_uint_eq(module_hash(model), hash);
    float bias[4];
    ASSERT_FAILS(reel_read(reel_module_tensor(blank, "0.bias"), bias, sizeof bias),
                 REEL_ERROR_STATE, "no value yet");
    ck_assert_uint_eq(module_hash(prepared(blank, 1)), hash);
    reel_module_free(model);
    reel_module_free(blank);
    reel_module_free(clone);
}
END_TEST

START_TEST(ties_are_checked) {
    const reel_module model = small_net();
    const reel_tensor plain = reel_tensor_new(REEL_SHAPE(4), REEL_FLOAT32, REEL_CPU);
    const reel_tensor bias = reel_module_tensor(model, "0.bias");
    ASSERT_FAILS(reel_module_tie(model, "0.bias", plain), REEL_ERROR_ARGUMENT, "no module's");
    ASSERT_FAILS(reel_module_tie(model, "body.0.running_var", bias), REEL_ERROR_ARGUMENT, "buffer");
    ASSERT_FAILS(reel_module_tie(model, "0.weight", bias), REEL_ERROR_SHAPE, "[4, 3], but");
    reel_tensor_free(plain);
    reel_module_free(model);
}
END_TEST

START_TEST(a_cast_keeps_handles_values_and_integers) {
    const reel_module model = prepared(small_net(), 0);
    const reel_tensor weight = reel_module_tensor(model, "0.weight");
    const uint64_t hash = module_hash(model);
    ASSERT_OK(reel_module_cast(model, REEL_FLOAT64));
    ck_assert_int_eq(reel_tensor_dtype(weight), REEL_FLOAT64);
    ck_assert_int_eq(reel_tensor_dtype(reel_module_tensor(model, "body.0.num_batches_tracked")),
                     REEL_INT64);
    ASSERT_OK(reel_module_to(model, REEL_CPU));
    ck_assert_uint_eq(module_hash(model), hash);
    ASSERT_FAILS(reel_module_cast(model, REEL_INT64), REEL_ERROR_DTYPE, "floating");
    ASSERT_FAILS(reel_module_to(model, REEL_CUDA_LAST), REEL_ERROR_DEVICE, "cuda:63");
    ck_assert_int_eq(reel_module_device(model), REEL_CPU);
    reel_module_free(model);
}
END_TEST

START_TEST(a_tensor_on_another_device_is_named) {
    const reel_module model = small_net();
    ASSERT_OK(reel_module_init(model, 0));
    Tensor *stray = tensor_acquire(reel_module_tensor(model, "body.1.bias"), "the bias");
    stray->array.storage->device = REEL_CUDA; // nothing gets as far as reading it
    ck_assert_int_eq(reel_module_device(model), REEL_DEVICE_INVALID);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = reel_full(tape, REEL_SHAPE(2, 3), 1, REEL_FLOAT32, REEL_CPU);
    ASSERT_FAILS(reel_check(reel_forward(tape, model, x)), REEL_ERROR_DEVICE,
                 "body.1.bias is on cuda:0, but 0.weight is on cpu");
    stray->array.storage->device = REEL_CPU;
    object_release(stray);
    reel_tape_free(tape);
    reel_module_free(model);
}
END_TEST

START_TEST(each_of_many_names_is_found_and_taken) {
    enum { COUNT = 100 };
    const reel_module original = reel_module_new("Wide", NULL);
    char name[16];
    for (int i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "n%d", i);
        ASSERT_OK(i % 2 ? reel_module_add_buffer(original, name, REEL_SHAPE(i), NULL)
                        : reel_module_add_child(original, name, reel_dense_new(1, i + 1, NULL)));
    }
    const reel_module model = prepared(reel_module_clone(original), 1);
    for (int i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "n%d", i);
        ASSERT_FAILS(reel_module_add_buffer(model, name, REEL_SCALAR, NULL), REEL_ERROR_ARGUMENT,
                     "already taken");
        snprintf(name, sizeof name, i % 2 ? "n%d" : "n%d.bias", i);
        ck_assert_int_eq(reel_tensor_size(reel_module_tensor(model, name), 0), i | 1);
    }
    ASSERT_FAILS(reel_check(reel_module_tensor(model, "n100")), REEL_ERROR_NOT_FOUND, "nothing at");
    reel_module_free(model);
    reel_module_free(original);
}
END_TEST

TESTS {
    tcase_add_test(tests, tensors_are_visited_in_pytorchs_order);
    tcase_add_test(tests, a_visit_stops_at_the_first_failure);
    tcase_add_test(tests, a_wrong_path_says_what_is_there);
    tcase_add_test(tests, each_of_many_names_is_found_and_taken);
    tcase_add_test(tests, lent_handles_last_as_long_as_their_owner);
    tcase_add_test(tests, a_container_that_fails_still_takes_its_children);
    tcase_add_test(tests, a_failure_to_add_stays_until_the_first_init);
    tcase_add_test(tests, a_module_cannot_contain_itself);
    tcase_add_test(tests, nesting_has_a_limit_from_either_end);
    tcase_add_test(tests, sharing_cannot_make_a_walk_endless);
    tcase_add_test(tests, a_child_can_be_replaced_or_wrapped);
    tcase_add_test(tests, a_clone_has_its_own_tensors_and_the_same_sharing);
    tcase_add_test(tests, ties_are_checked);
    tcase_add_test(tests, a_cast_keeps_handles_values_and_integers);
    tcase_add_test(tests, a_tensor_on_another_device_is_named);
}
