// Groups of one, which need no launcher. Given a stand-in for MPI, such a group does all its work,
// so on a GPU this is what runs NCCL.
#include "dist/group.h"
#include "dist/launch.h"
#include "interface_hash.h"
#include "support/modules.h"
#include "support/sweep.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char *solo_open(MpiLink *link, const void *communicator, Placement *placement) {
    (void)link, (void)communicator;
    *placement = (Placement){.ranks = 1};
    return NULL;
}

static const char *solo_close(MpiLink *link) {
    (void)link;
    return NULL;
}

static const char *solo_gather(MpiLink *link, const void *mine, void *all, size_t bytes) {
    memcpy(all, mine, bytes);
    return solo_close(link);
}

static const char *solo_merge(MpiLink *link, void *bits, size_t bytes) {
    (void)bits, (void)bytes;
    return solo_close(link);
}

static const char *solo_broadcast(MpiLink *link, void *data, size_t bytes, int from) {
    (void)from;
    return solo_merge(link, data, bytes);
}

static const char *solo_scatter(MpiLink *link, const void *from, void *to, int bytes,
                                MpiTransfer *transfer) {
    (void)transfer;
    return solo_gather(link, from, to, (size_t)bytes);
}

static const char *solo_collect(MpiLink *link, void *slices, int bytes, MpiTransfer *transfer) {
    (void)transfer;
    return solo_merge(link, slices, (size_t)bytes);
}

static const char *solo_test(MpiTransfer *transfer, bool *done) {
    (void)transfer;
    *done = true;
    return NULL;
}

static const MpiModule solo = {INTERFACE_HASH, solo_open,  solo_close,     NULL,
                               solo_gather,    solo_merge, solo_broadcast, solo_scatter,
                               solo_collect,   solo_test};

static reel_module network(void) {
    return placed(reel_chain(reel_flatten_new(), reel_dense_new(12, 7, NULL),
                             reel_batch_norm_new(7, NULL), reel_dropout_new(0.1),
                             reel_dense_new(7, 10, NULL)),
                  0, test_device());
}

static reel_status train(reel_group group, reel_module model, reel_loader loader) {
    reel_status status = reel_distribute(group, model, loader);
    if (status) return status;
    const reel_optimizer sgd = reel_sgd_new(model, 0.1, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    for (reel_batch batch; !status && reel_loader_next(loader, tape, &batch);
         reel_tape_reset(tape)) {
        status =
            reel_backward(tape, reel_cross_entropy(tape, reel_forward(tape, model, batch.input),
                                                   batch.target, NULL));
        if (!status) status = reel_optimizer_step(sgd, tape);
    }
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
    return status;
}

static uint64_t hash_after_training(reel_group group) {
    const reel_module model = network();
    const reel_loader loader = pictures(16, 2, 4, test_device());
    ASSERT_OK(train(group, model, loader));
    const uint64_t hash = module_hash(model);
    reel_loader_free(loader);
    reel_module_free(model);
    return hash;
}

START_TEST(summing_over_one_rank_changes_no_bit) {
    const reel_group alone = reel_group_new(NULL);
    Group *made = group_new(
        &solo, &(reel_group_config){.bucket_bytes = 1, .sync_batch_norm = true, .no_nccl = _i});
    const reel_group group = {object_publish(made)};
    ck_assert_uint_eq(hash_after_training(group), hash_after_training(alone));
    ck_assert_int_gt(reel_group_bytes(group), 0);
    ck_assert_int_eq(reel_group_bytes(alone), 0);
    ck_assert(!made->nccl_link == (test_device() == REEL_CPU || _i || !nccl_is_built()));
    ASSERT_OK(reel_group_free(group));
    ASSERT_OK(reel_group_free(alone));
}
END_TEST

START_TEST(a_program_with_no_launcher_loads_no_mpi) {
    const reel_group group = reel_group_new(NULL);
    ck_assert_int_eq(reel_group_rank(group), 0);
    ck_assert_int_eq(reel_group_size(group), 1);
    ASSERT_OK(reel_group_wait(group));
    reel_group_abort(group, "there is nobody to tell");
    // The emulator's NCCL is made of MPI.
    if (test_device() == REEL_CPU)
        ck_assert_ptr_null(dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD));
    ASSERT_OK(reel_group_free(group));
}
END_TEST

// The address of a function of libm stands for a table that starts with another hash.
START_TEST(a_module_from_another_build_is_refused) {
    setenv("REEL_STALE_MODULE", "libm.so.6", 1);
    ck_assert_ptr_null(transport_load("REEL_STALE_MODULE", "libreel_mpi.so", "cbrt"));
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_UNSUPPORTED, "another build of Reel");
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    ASSERT_BAD_ARGUMENT(reel_group_new(&(reel_group_config){.bucket_bytes = -1}), "bucket_bytes");
    const reel_group group = reel_group_new(NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    ASSERT_FAILS(reel_distribute_tape(group, tape, 3, 2), REEL_ERROR_ARGUMENT, "3 samples of 2");
    ASSERT_FAILS(reel_group_device(group, NULL), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_distribute_loader(group, (reel_loader){0}), REEL_ERROR_HANDLE, "the loader");
    ASSERT_OK(reel_group_free(group));
    ck_assert_int_eq(reel_group_rank(group), -1);
    ASSERT_FAILS(reel_group_free(group), REEL_ERROR_HANDLE, "reel_group_free");
    reel_tape_free(tape);
}
END_TEST

START_TEST(any_allocation_may_fail) {
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        const reel_module model = network();
        const reel_loader loader = pictures(8, 2, 4, test_device());
        sweep_arm(&sweep);
        Group *made =
            group_new(&solo, &(reel_group_config){.sync_batch_norm = true, .no_nccl = true});
        const reel_group group = {object_publish(made)};
        const reel_status status = train(group, model, loader);
        sweep_failed(&sweep, status);
        reel_group_free(group);
        reel_loader_free(loader);
        reel_module_free(model);
    }
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, summing_over_one_rank_changes_no_bit, 0, 2);
    tcase_add_test(tests, a_program_with_no_launcher_loads_no_mpi);
    tcase_add_test(tests, a_module_from_another_build_is_refused);
    tcase_add_test(tests, bad_arguments_are_refused);
    if (test_device() == REEL_CPU) tcase_add_test(tests, any_allocation_may_fail);
}
