#include "deploy/c/program.h"
#include "deploy/c_graphs.h"
#include "deploy/trace.h"
#include "support/modules.h"
#include "support/shared_tape.h"

static CProgram program;
static int64_t live_bytes;

static void teardown(void) {
    c_program_free(&program);
    close_tape();
}

// Frees the module.
static void plan(reel_module module, reel_shape shape) {
    const reel_tensor x = ones(shape);
    Graph graph;
    c_program_free(&program);
    ASSERT_OK(graph_trace("tracing", prepared(module, 1), &x, 1, 0, &graph));
    ASSERT_OK(c_program_lower(&graph, LOWER_FLOAT, &program));
    ASSERT_OK(c_program_plan(&program));
    ASSERT_OK(c_program_verify(&program, &live_bytes));
    graph_free(&graph);
    reel_module_free(module);
}

#define ASSERT_REJECTED(words)                                                                     \
    ASSERT_FAILS(c_program_verify(&program, &live_bytes), REEL_ERROR_STATE, words)

static reel_module conv(void) {
    return reel_conv_new(4, 4, &(reel_conv_config){.kernel = {3}, .same = true});
}

enum { TO_CHANNELS_LAST, STEM, FIRST_CONV, SECOND_CONV, POOL, TANH, TO_OUTPUT, STEPS };
enum { BUFFER_BYTES = 4 * 9 * sizeof(float), SCRATCH_BYTES = TILE_ROWS * 3 * 4 * sizeof(float) };

static Step *plan_block(void) {
    const reel_module body = reel_chain(conv(), reel_activation_new((reel_activation){REEL_RELU}),
                                        conv(), reel_batch_norm_new(4, NULL));
    plan(
        reel_chain(conv(), reel_skip_new(body, NULL),
                   reel_max_pool_new(&(reel_pool_config){.kernel = {3}, .stride = {1}, .pad = {1}}),
                   reel_activation_new((reel_activation){REEL_TANH})),
        REEL_SHAPE(1, 4, 9));
    return program.steps.items;
}

// Moves a buffer, in all the steps that touch it, to where another place is.
static void move_buffer(const Step *of, int operand, int32_t offset) {
    const int32_t id = of->buffers[operand];
    for (size_t i = 0; i < program.steps.count; i++) {
        Step *step = &program.steps.items[i];
        for (int k = 0; k < SWEEP_PLACES; k++) {
            if (step->places[k].space == IN_ARENA && step->buffers[k] == id)
                step->places[k].offset = offset;
        }
    }
}

START_TEST(a_residual_block_is_fused_and_works_in_place) {
    const Step *steps = plan_block();
    ck_assert_uint_eq(program.steps.count, STEPS);
    ck_assert(steps[FIRST_CONV].geometry.sweep.activation);
    ck_assert_int_eq(steps[SECOND_CONV].places[SWEEP_RESIDUAL].space, IN_ARENA);
    ck_assert_int_eq(steps[SECOND_CONV].places[SWEEP_RESIDUAL].offset,
                     steps[SECOND_CONV].places[SWEEP_Y].offset);
    ck_assert_int_eq(steps[TANH].places[NEST_A].offset, steps[TANH].places[NEST_Y].offset);
    ck_assert_int_eq(live_bytes, 2 * BUFFER_BYTES + SCRATCH_BYTES);
    ck_assert_int_eq(program.arena_bytes, live_bytes);
}
END_TEST

START_TEST(an_access_outside_its_space_is_rejected) {
    Step *steps = plan_block();
    switch (_i) {
    case 0: program.arena_bytes--; break;
    case 1: move_buffer(&steps[POOL], SWEEP_Y, -1); break;
    case 2: steps[FIRST_CONV].geometry.sweep.kernel[2] = 40; break;
    case 3: program.weights.count -= sizeof(float); break;
    case 4: program.output_count--; break;
    case 5: steps[TO_CHANNELS_LAST].geometry.nest.stride[NEST_A][0] *= -1; break;
    default: steps[TO_OUTPUT].places[NEST_Y].space = IN_INPUT;
    }
    ASSERT_REJECTED("outside its space");
}
END_TEST

// The arena is enlarged, so that only the overlap is at fault.
START_TEST(live_buffers_that_overlap_are_rejected) {
    Step *steps = plan_block();
    program.arena_bytes *= 10;
    const int32_t far = 1000, count = BUFFER_BYTES / sizeof(float);
    const int32_t skip = steps[SECOND_CONV].places[SWEEP_RESIDUAL].offset;
    move_buffer(&steps[FIRST_CONV], SWEEP_Y, far);
    move_buffer(&steps[SECOND_CONV], SWEEP_SCRATCH, far + count);
    ASSERT_OK(c_program_verify(&program, &live_bytes));
    switch (_i) {
    case 0: move_buffer(&steps[SECOND_CONV], SWEEP_SCRATCH, far + count - 1); break;
    case 1: move_buffer(&steps[FIRST_CONV], SWEEP_SCRATCH, skip); break;
    case 2: move_buffer(&steps[SECOND_CONV], SWEEP_Y, far); break; // over its own input
    case 3: move_buffer(&steps[SECOND_CONV], SWEEP_Y, skip + 1); break;
    case 4: move_buffer(&steps[POOL], SWEEP_Y, skip); break;
    case 5: steps[TANH].geometry.nest.stride[NEST_A][0] = 0; break;
    case 6: steps[TO_OUTPUT].buffers[NEST_A] = steps[TANH].buffers[NEST_A]; break; // read again
    default: steps[FIRST_CONV].geometry.sweep.out[2]++; // past what the planner gave it
    }
    ASSERT_REJECTED("overlap, and both are live");
}
END_TEST

START_TEST(a_read_of_what_was_never_written_is_rejected) {
    Step *steps = plan_block();
    program.arena_bytes *= 10;
    if (_i)
        steps[POOL].geometry.sweep.in[2]++;
    else
        steps[FIRST_CONV].buffers[SWEEP_X] = steps[POOL].buffers[SWEEP_Y];
    ASSERT_REJECTED("never given");
}
END_TEST

START_TEST(plans_of_many_graphs_are_within_a_tenth_of_the_peak) {
    for (uint64_t seed = 1000000; seed < 1000100; seed++) {
        GraphRecipe recipe = {seed};
        plan(random_graph(&recipe), random_graph_input(&recipe));
        ck_assert_int_ge(program.arena_bytes, live_bytes);
        ck_assert_int_le(program.arena_bytes * 10, live_bytes * 11);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, teardown);
    tcase_add_test(tests, a_residual_block_is_fused_and_works_in_place);
    tcase_add_loop_test(tests, an_access_outside_its_space_is_rejected, 0, 7);
    tcase_add_loop_test(tests, live_buffers_that_overlap_are_rejected, 0, 8);
    tcase_add_loop_test(tests, a_read_of_what_was_never_written_is_rejected, 0, 2);
    tcase_add_test(tests, plans_of_many_graphs_are_within_a_tenth_of_the_peak);
}
