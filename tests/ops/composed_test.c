#include "ops/cases.h"

CASE(prelu) {
    (void)variant;
    return reel_prelu(tape, in[0], in[1]);
}

CASE(bilinear) {
    return reel_bilinear(tape, in[0], in[1], in[2], variant ? in[3] : REEL_NONE, NULL);
}

CASE(weight_norm) {
    (void)variant;
    return reel_weight_norm(tape, in[0], in[1]);
}

CASE(channel_dropout) {
    (void)variant;
    return reel_channel_dropout(tape, NULL, in[0], 0.5);
}

static const OperationCase cases[] = {ROW(prelu, 0, 2, S(2, 3, 2), S(3)),
                                      ROW(prelu, 0, 2, S(5), S(1)),
                                      ROW(bilinear, 0, 3, S(2, 2, 3), S(2, 2, 2), S(2, 3, 2)),
                                      ROW(bilinear, 1, 4, S(3), S(2), S(4, 3, 2), S(4)),
                                      ROW(weight_norm, 0, 2, S(2, 3, 2), S(2, 1, 1)),
                                      ROW(channel_dropout, 0, 1, S(3, 4, 2))};

TESTS {
    add_operation_checks(tests, cases, REEL_COUNT(cases));
}
