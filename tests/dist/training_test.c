// Several ranks end with the weights of one process, which rank 0 also works out alone.
#include "dist/launch.h"
#include "support/modules.h"

#include <math.h>
#include <reel/autograd.h>
#include <stdlib.h>

enum { STEPS = 20 };

typedef struct {
    reel_module (*make)(void);
    int64_t samples, side, batch;
    reel_dtype dtype;
    double rate, tolerance;
    bool sync, clip;
    int accumulate;
} Recipe;

static reel_module convnet(void) {
    const reel_conv_config conv = {.kernel = {3, 3}, .same = true, .activation = {REEL_RELU}};
    const reel_pool_config halve = {.kernel = {2, 2}};
    return reel_chain(reel_conv_new(3, 32, &conv), reel_max_pool_new(&halve),
                      reel_conv_new(32, 64, &conv), reel_max_pool_new(&halve), reel_flatten_new(),
                      reel_dense_new(256, 128, &(reel_dense_config){.activation = {REEL_RELU}}),
                      reel_dense_new(128, 10, NULL));
}

static reel_module resnet(void) {
    return reel_resnet_new(20, 10, NULL);
}

static reel_module smooth_layer(int64_t inputs) {
    return reel_chain(
        reel_conv_new(inputs, 16, &(reel_conv_config){.kernel = {3, 3}, .same = true}),
        reel_batch_norm_new(16, &(reel_batch_norm_config){.activation = {REEL_SILU}}));
}

static reel_module smooth_block(void) {
    return reel_skip_new(reel_chain(smooth_layer(16), smooth_layer(16)), NULL);
}

static reel_module smooth_resnet(void) {
    return reel_chain(smooth_layer(3), smooth_block(), smooth_block(), smooth_block(),
                      reel_global_mean_pool_new(), reel_flatten_new(),
                      reel_dense_new(16, 10, NULL));
}

static reel_module normed(void) {
    const reel_module block =
        reel_chain(reel_dense_new(12, 9, NULL),
                   reel_batch_norm_new(9, &(reel_batch_norm_config){.activation = {REEL_TANH}}));
    const reel_module model =
        reel_chain(reel_flatten_new(), reel_batch_norm_new(12, NULL), block,
                   reel_dense_new(9, 10, NULL), reel_batch_norm_new(10, NULL));
    ASSERT_OK(reel_module_recompute(model, "2", true));
    return model;
}

// Each last batch leaves some rank one sample, or none. In float32, any change of rounding now and
// then puts one of ResNet-20's ReLUs on the other side of zero, which moves the weights by 1e-4. So
// that is run in float64, and float32 has a ResNet with no kink.
static const Recipe recipes[] = {
    {normed, 16, 2, 7, REEL_FLOAT64, 0.05, 1e-11, .sync = true, .clip = true, .accumulate = 2},
    {convnet, 33, 8, 16, REEL_FLOAT32, 0.05, 1e-5},
    {resnet, 10, 8, 8, REEL_FLOAT64, 1e-3, 1e-11, .sync = true},
    {smooth_resnet, 34, 8, 16, REEL_FLOAT32, 0.05, 1e-5, .sync = true},
};

static void train(reel_module model, reel_loader loader, const Recipe *recipe) {
    const reel_optimizer sgd =
        reel_sgd_new(model, recipe->rate, &(reel_sgd_config){.momentum = 0.5});
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    for (int step = 0, passes = 0; step < STEPS;) {
        reel_batch batch;
        if (!reel_loader_next(loader, tape, &batch)) continue;
        const reel_tensor logits =
            reel_forward(tape, model, reel_cast(tape, batch.input, recipe->dtype));
        ASSERT_OK(reel_backward(tape, reel_cross_entropy(tape, logits, batch.target, NULL)));
        ASSERT_OK(reel_tape_reset_keeping_gradients(tape));
        if (++passes < recipe->accumulate) continue;
        if (recipe->clip) ASSERT_OK(reel_check(reel_clip_gradient_norm(tape, model, 0.5)));
        ASSERT_OK(reel_optimizer_step(sgd, tape));
        ASSERT_OK(reel_tape_reset(tape));
        passes = 0;
        step++;
    }
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
}

START_TEST(ranks_give_the_weights_of_one_process) {
    const Recipe *recipe = &recipes[_i];
    const Place place = join((reel_group_config){
        .sync_batch_norm = recipe->sync, .bucket_bytes = recipe->make == normed ? 1 : 1 << 17});
    enum { FIRST, ALONE, SHARED };
    reel_module models[3];
    for (int i = FIRST; i <= SHARED; i++) {
        models[i] = placed(recipe->make(), i == SHARED ? (uint64_t)place.rank : 0, place.device);
        ASSERT_OK(reel_module_cast(models[i], recipe->dtype));
        const reel_loader loader =
            pictures(recipe->samples, recipe->side, recipe->batch, place.device);
        if (i == SHARED) ASSERT_OK(reel_distribute(place.group, models[i], loader));
        if (i == SHARED || (i == ALONE && place.rank == 0)) train(models[i], loader, recipe);
        reel_loader_free(loader);
    }
    assert_ranks_agree(place, module_hash(models[SHARED]));
    if (place.rank == 0) {
        const double apart = modules_apart(models[SHARED], models[ALONE]);
        printf("recipe %d on %d ranks: %.2g from one process\n", _i, place.ranks, apart);
        ck_assert_double_le(apart, recipe->tolerance);
        ck_assert_double_gt(modules_apart(models[FIRST], models[ALONE]), 1e-2);
    }
    for (int i = FIRST; i <= SHARED; i++) reel_module_free(models[i]);
    leave(place);
}
END_TEST

START_TEST(on_several_ranks) {
    launch_suite(_i, "dist/training");
}
END_TEST

TESTS {
    // The emulator would take minutes over the convolutions.
    const int count = getenv("REEL_CUDA_MODULE") ? 1 : (int)REEL_COUNT(recipes);
    if (is_a_rank())
        tcase_add_loop_test(tests, ranks_give_the_weights_of_one_process, 0, count);
    else
        tcase_add_loop_test(tests, on_several_ranks, 2, 4);
}
