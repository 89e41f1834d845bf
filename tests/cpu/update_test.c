#include "cpu/rig.h"

#include <float.h>
#include <string.h>

enum { ITEMS = 70, WEIGHT = 0, GRADIENT, FIRST, SECOND, ROLES };

static const UpdateRates rates = {0.125, 0.9};

// Each role holds all the parameters, end to end.
typedef struct {
    Data role[ROLES], steps, rates;
    UpdateItem items[ITEMS];
} Parameters;

static void draw_parameters(Rig *rig, int states, Parameters *drawn) {
    int64_t total = 0;
    for (int k = 0; k < ITEMS; k++) {
        drawn->items[k] = (UpdateItem){k % 30 == 5 ? 9001 : RIG_PICK(rig, 1, 10, 16, 77, 500)};
        total += drawn->items[k].count;
    }
    for (int role = 0; role < ROLES; role++) drawn->role[role] = rig_normal(rig, total);
    for (int64_t i = 0; i < total; i++)
        data_set(drawn->role[SECOND], i, 0.1 + fabs(data_get(drawn->role[SECOND], i)));
    drawn->steps = rig_output(rig, REEL_INT64, ITEMS);
    drawn->rates = rig_output(rig, REEL_FLOAT64, 2);
    memcpy(host(drawn->rates.buffer), &rates, sizeof rates);
    for (size_t k = 0, offset = 0; k < ITEMS; k++) {
        UpdateItem *item = &drawn->items[k];
        Buffer *buffers[] = {&item->weight, &item->gradient, &item->state[0], &item->state[1]};
        for (int role = 0; role < FIRST + states; role++)
            buffers[role]->address = drawn->role[role].buffer.address + offset;
        item->steps.address = drawn->steps.buffer.address + k * sizeof(int64_t);
        data_set(drawn->steps, (int64_t)k, (double)k);
        offset += (size_t)item->count * reel_dtype_size(rig->dtype);
    }
}

static void plain_update(UpdateRule rule, double step, double value[ROLES]) {
    double g = value[GRADIENT];
    if (rule.decoupled)
        value[WEIGHT] *= 1 - rates.rate * rule.decay;
    else
        g += rule.decay * value[WEIGHT];
    if (rule.kind == UPDATE_ADAM) {
        value[FIRST] = rates.momentum * value[FIRST] + (1 - rates.momentum) * g;
        value[SECOND] = rule.beta2 * value[SECOND] + (1 - rule.beta2) * g * g;
        g = value[FIRST] / (1 - pow(rates.momentum, step)) /
            (sqrt(value[SECOND] / (1 - pow(rule.beta2, step))) + rule.eps);
    } else if (rule.kind != UPDATE_SGD) {
        value[FIRST] = rates.momentum * value[FIRST] + g;
        g = rule.kind == UPDATE_NESTEROV ? g + rates.momentum * value[FIRST] : value[FIRST];
    }
    value[WEIGHT] -= rates.rate * g;
}

START_TEST(sgd_and_adam_match_a_plain_loop_over_many_parameters) {
    for (Rig rig = {.cases = 10}; rig_next(&rig);) {
        const UpdateRule rule = {(UpdateKind)min64(rig.number / 2, UPDATE_ADAM),
                                 0.1,
                                 0.99,
                                 1e-3,
                                 1,
                                 .decoupled = rig.number >= 8};
        Parameters drawn, before;
        const Draws start = rig.draws;
        draw_parameters(&rig, (int[]){0, 1, 1, 2}[rule.kind], &drawn);
        rig.draws = start;
        draw_parameters(&rig, 0, &before);
        RUN(&rig, update, rig.dtype, rule, drawn.rates.buffer, drawn.items, ITEMS, (Buffer){0});
        for (int64_t k = 0, at = 0; k < ITEMS; k++) {
            ASSERT_SAME(&rig, drawn.steps, k, (double)k + 1);
            for (int64_t i = 0; i < drawn.items[k].count; i++, at++) {
                double value[ROLES];
                for (int role = 0; role < ROLES; role++)
                    value[role] = data_get(before.role[role], at);
                plain_update(rule, (double)k + 1, value);
                for (int role = 0; role < ROLES; role++)
                    ASSERT_CLOSE(&rig, drawn.role[role], at, value[role], 4, 1 + fabs(value[role]));
            }
        }
    }
}
END_TEST

START_TEST(states_decay_to_zero_and_not_into_denormals) {
    for (Rig rig = {.cases = 4}; rig_next(&rig);) {
        const double least = rig.dtype == REEL_FLOAT32 ? FLT_MIN : DBL_MIN;
        const UpdateRule rule = {UPDATE_ADAM, 0, 0.5, rig.number < 2 ? 1e-8 : 0, 1};
        Parameters drawn;
        draw_parameters(&rig, 2, &drawn);
        for (int role = 0; role < ROLES; role++)
            data_set(drawn.role[role], 0, role < FIRST ? 0 : least);
        RUN(&rig, update, rig.dtype, rule, drawn.rates.buffer, drawn.items, 1, (Buffer){0});
        ASSERT_SAME(&rig, drawn.role[FIRST], 0, 0);
        ASSERT_SAME(&rig, drawn.role[SECOND], 0, rule.eps > 0 ? 0 : least / 2);
    }
}
END_TEST

START_TEST(a_skipped_update_changes_nothing) {
    for (Rig rig = {.cases = 4}; rig_next(&rig);) {
        const bool skipped = rig.number / 2;
        const Data weight = rig_values(&rig, (double[]){1}, 1),
                   gradient = rig_values(&rig, (double[]){2}, 1);
        const Data steps = rig_output(&rig, REEL_INT64, 1),
                   skip = rig_output(&rig, REEL_FLOAT32, 1);
        const Data rate = rig_output(&rig, REEL_FLOAT64, 2);
        memcpy(host(rate.buffer), &rates, sizeof rates);
        data_set(steps, 0, 7);
        data_set(skip, 0, skipped);
        const UpdateRule sgd = {UPDATE_SGD, .rate_factor = 1};
        const UpdateItem item = {1, weight.buffer, gradient.buffer, .steps = steps.buffer};
        RUN(&rig, update, rig.dtype, sgd, rate.buffer, &item, 1, skip.buffer);
        ASSERT_SAME(&rig, weight, 0, skipped ? 1 : 0.75);
        ASSERT_SAME(&rig, steps, 0, skipped ? 7 : 8);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, states_decay_to_zero_and_not_into_denormals);
    tcase_add_test(tests, a_skipped_update_changes_nothing);
    tcase_add_test(tests, sgd_and_adam_match_a_plain_loop_over_many_parameters);
}
