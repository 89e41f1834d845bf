// Each allocation of each call fails in turn: the call then fails, and changes and leaks nothing.
#include "support/modules.h"
#include "support/sweep.h"

#include <reel/average.h>

static reel_module model;
static reel_optimizer adam;

static reel_status call_nested(const reel_call *call) {
    call->outputs[0] =
        reel_forward(call->tape, reel_module_child(call->self, "list.0"), call->inputs[0]);
    return REEL_OK;
}

static reel_module build(void) {
    const reel_module head = reel_module_new("Head", &(reel_module_config){call_nested});
    reel_module_add_child(head, "list", reel_chain(reel_dense_new(2, 3, NULL)));
    reel_module_add_buffer(head, "spare", REEL_SHAPE(2), NULL);
    const reel_conv_config same = {.kernel = {3, 3}, .same = true};
    return reel_chain(reel_conv_new(2, 2, &same), reel_batch_norm_new(2, NULL),
                      reel_skip_new(reel_dropout_new(0.5), NULL), reel_global_max_pool_new(),
                      reel_named("head", head));
}

static void set_up(void) {
    model = prepared(build(), 0);
    adam = reel_adam_new(model, 0.1, NULL);
}

static void tear_down(void) {
    reel_optimizer_free(adam);
    reel_module_free(model);
}

static reel_status check_and_free(reel_module module) {
    const reel_status status = reel_check(module);
    reel_module_free(module);
    return status;
}

static reel_status build_layers(void) {
    return check_and_free(build());
}

static reel_status build_resnet(void) {
    return check_and_free(reel_resnet_new(20, 10, NULL));
}

static reel_status clone(void) {
    return check_and_free(reel_module_clone(model));
}

static reel_status initialise(void) {
    return reel_module_init(model, 1);
}

static reel_status cast(void) {
    return reel_module_cast(model, REEL_BFLOAT16);
}

static reel_status summarise(void) {
    char text[2048];
    FILE *stream = fmemopen(text, sizeof text, "w");
    const reel_status status = reel_module_summary(model, REEL_SHAPE(2, 2, 3, 3), stream);
    fclose(stream);
    return status;
}

static reel_status schedule(void) {
    const reel_optimizer sgd = reel_sgd_new(model, 1, NULL);
    const reel_schedule warmup = reel_warmup_schedule_new(sgd, 2);
    const reel_status status = reel_schedule_step(warmup);
    reel_schedule_free(warmup);
    reel_optimizer_free(sgd);
    return status;
}

static reel_tensor forward_on(reel_tape tape) {
    const reel_tensor x =
        reel_random_normal(tape, "x", REEL_SHAPE(2, 2, 3, 3), REEL_FLOAT32, test_device());
    return reel_forward(tape, model, x);
}

static reel_status forward(reel_mode mode) {
    const reel_tape tape = reel_tape_new(mode, &(reel_tape_config){.threads = 1});
    const reel_status status = reel_check(forward_on(tape));
    reel_tape_free(tape);
    return status;
}

static reel_status evaluate(void) {
    return forward(REEL_EVAL);
}

static reel_status update_statistics(void) {
    return forward(REEL_TRAIN);
}

// Only the step's status is looked at.
static reel_status step_with(reel_optimizer optimizer) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    const reel_tensor loss = reel_sum(tape, forward_on(tape), REEL_ALL_AXES, false);
    if (!reel_backward(tape, loss)) reel_clip_gradient_norm(tape, model, 0.1);
    const reel_status status = reel_optimizer_step(optimizer, tape);
    reel_tape_free(tape);
    return status;
}

static reel_status step(void) {
    return step_with(adam);
}

static reel_status step_muon(void) {
    const reel_optimizer muon = reel_muon_new(model, 0.1, NULL);
    reel_status status = reel_muon_use_adamw(muon, "head.*");
    if (!status) status = step_with(muon);
    reel_optimizer_free(muon);
    return status;
}

static reel_status average(void) {
    const reel_average made = reel_average_new(model, 0.5, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    const reel_status status = reel_average_update(made, tape);
    reel_tape_free(tape);
    reel_average_free(made);
    return status;
}

static reel_status initialise_some(void) {
    const reel_status status =
        reel_module_set_init(model, "*", &(reel_tensor_config){REEL_INIT_ORTHOGONAL});
    return status ? status : reel_module_init_matching(model, "*weight", 1);
}

static reel_status build_branches(void) {
    const reel_module branches[] = {
        reel_weight_norm_new(reel_module_share(reel_module_child(model, "0"))),
        reel_scale_new(REEL_SHAPE(2), NULL), reel_unet_new(1, 1, &(reel_unet_config){1, 1})};
    return check_and_free(reel_parallel_new(branches, REEL_COUNT(branches), NULL));
}

static reel_status (*const calls[])(void) = {
    build_layers, build_resnet,      clone, initialise, cast,    summarise,       schedule,
    evaluate,     update_statistics, step,  step_muon,  average, initialise_some, build_branches};

START_TEST(any_allocation_may_fail) {
    set_up();
    ASSERT_OK(calls[_i]());
    const uint64_t after = module_hash(model);
    tear_down();

    // A new model each time, since a call that is tried again may need fewer allocations.
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        set_up();
        const uint64_t before = module_hash(model);
        sweep_arm(&sweep);
        if (sweep_failed(&sweep, calls[_i]())) {
            ck_assert_uint_eq(module_hash(model), before);
            if (calls[_i] != build_resnet) ASSERT_OK(calls[_i]());
        }
        ck_assert_uint_eq(module_hash(model), after);
        tear_down();
    }
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, REEL_COUNT(calls));
}
