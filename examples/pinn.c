// A physics-informed network. It is shown no values of the solution, only the equation of a damped
// oscillator, u'' + 2 * DAMPING * u' + FREQUENCY^2 * u = 0, and its start, u(0) = 1 and u'(0) = 0.
#include "common/checkpoint.h"

#include <math.h>
#include <stdio.h>

#define DAMPING 1.0
#define FREQUENCY 8.0
enum { WIDTH = 32, POINTS = 128, CHECKS = 101, REPORTS = 5 };

static double exact(double t) {
    const double turn = sqrt(FREQUENCY * FREQUENCY - DAMPING * DAMPING);
    return exp(-DAMPING * t) * (cos(turn * t) + DAMPING / turn * sin(turn * t));
}

// u = 1 + tanh(FREQUENCY * t)^2 * network, which starts rightly whatever the network gives.
static reel_tensor solution(reel_tape tape, reel_module network, reel_tensor t) {
    const reel_tensor phase = reel_mul_scalar(tape, t, FREQUENCY);
    const reel_tensor rise = reel_square(tape, reel_tanh(tape, phase));
    const reel_tensor rest =
        reel_forward(tape, network, reel_sub_scalar(tape, phase, FREQUENCY / 2));
    return reel_add_scalar(tape, reel_mul(tape, rise, rest), 1);
}

// Each row depends on its own time alone, so the gradient of their sum holds all their slopes.
static reel_tensor derivative(reel_tape tape, reel_tensor u, reel_tensor t) {
    return reel_grad(tape, reel_sum(tape, u, REEL_ALL_AXES, false), t,
                     &(reel_grad_config){.record = true});
}

static reel_tensor residual_loss(reel_tape tape, reel_module network, reel_device device) {
    const reel_tensor t =
        reel_random_uniform(tape, "t", REEL_SHAPE(POINTS, 1), REEL_FLOAT32, device);
    must(reel_watch(tape, t));
    const reel_tensor u = solution(tape, network, t);
    const reel_tensor speed = derivative(tape, u, t), acceleration = derivative(tape, speed, t);
    const reel_tensor force =
        reel_add(tape, acceleration, reel_mul_scalar(tape, speed, 2 * DAMPING));
    return reel_mse(tape, reel_div_scalar(tape, force, -FREQUENCY * FREQUENCY), u, NULL);
}

static void report(reel_tape tape, reel_module network, reel_device device) {
    float t[CHECKS], u[CHECKS];
    for (int i = 0; i < CHECKS; i++) t[i] = (float)i / (CHECKS - 1);
    const reel_tensor times =
        reel_constant(tape, t, sizeof t, REEL_SHAPE(CHECKS, 1), REEL_FLOAT32, device);
    must(reel_read(solution(tape, network, times), u, sizeof u));
    double worst = 0;
    printf("   t   network     exact\n");
    for (int i = 0; i < CHECKS; i++) {
        const double error = fabs(u[i] - exact(t[i]));
        if (isnan(error) || error > worst) worst = error;
        if (i % 10 == 0) printf("%4.1f %9.5f %9.5f\n", t[i], u[i], exact(t[i]));
    }
    printf("largest error %.2e\n", worst);
}

int main(int argc, char **argv) {
    int64_t steps = 5000, seed = 1;
    reel_device device = REEL_CPU;
    Saving saving = {0};
    const Flag flags[] = {
        {"steps", "N", "training steps", .integer = &steps, .min = 1, .max = INT32_MAX},
        {"seed", "N", "for the weights and the points", .integer = &seed, .max = INT64_MAX},
        {"device", "NAME", "cpu or cuda", .device = &device},
        SAVING_FLAGS(saving)};
    parse_command(argc, argv,
                  &(Command){"Solves a differential equation with a network.", NULL, flags,
                             REEL_COUNT(flags)});
    check_saving(&saving);

    const reel_dense_config hidden = {.activation = {REEL_TANH}};
    const reel_module network =
        reel_chain(reel_dense_new(1, WIDTH, &hidden), reel_dense_new(WIDTH, WIDTH, &hidden),
                   reel_dense_new(WIDTH, 1, NULL));
    must(reel_module_init(network, (uint64_t)seed));
    must(reel_module_to(network, device));
    const reel_optimizer adam = reel_adam_new(network, 1e-2, NULL);
    const reel_schedule schedule = reel_cosine_schedule_new(adam, steps, NULL);
    must(reel_schedule_allow_changes(schedule)); // so that a run can resume with more --steps
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.seed = (uint64_t)seed});

    int64_t step = 0;
    const reel_entry state[] = {reel_module_entry("model", network),
                                reel_optimizer_entry("optimizer", adam),
                                reel_schedule_entry("schedule", schedule),
                                reel_tape_entry("random", tape), reel_int_entry("step", &step)};
    const Checkpoint checkpoint = {saving, state, REEL_COUNT(state)};
    open_checkpoint(&checkpoint);
    while (step < steps) {
        const reel_tensor loss = residual_loss(tape, network, device);
        must(reel_backward(tape, loss));
        must(reel_optimizer_step(adam, tape));
        must(reel_schedule_step(schedule));
        if (++step * REPORTS % steps < REPORTS) {
            double value;
            must(reel_item(loss, &value));
            printf("step %d residual %.2e\n", (int)step, value);
            fflush(stdout);
        }
        reel_tape_reset(tape);
        checkpoint_step(&checkpoint, step);
    }
    close_checkpoint(&checkpoint, step);
    report(tape, network, device);

    reel_tape_free(tape);
    reel_schedule_free(schedule);
    reel_optimizer_free(adam);
    reel_module_free(network);
    return 0;
}
