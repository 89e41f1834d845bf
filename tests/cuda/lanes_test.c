#include "cuda/twin.h"

// Short and long, narrow and wide, in and out of whole packs, within one block and over several.
static const Lanes shapes[] = {{1, 1, 1},     {300, 3, 1},  {5, 37, 1},  {3, 1100, 1},
                               {1, 20011, 1}, {2, 9, 3},    {7, 5, 16},  {1, 64, 264},
                               {1, 2100, 24}, {2, 700, 37}, {1, 9000, 2}};

enum { SHAPES = REEL_COUNT(shapes) };

static int64_t count_of(const Lanes *lanes) {
    return lanes->outer * lanes->length * lanes->inner;
}

START_TEST(reductions_match) {
    for (Twin twin = {.cases = 4 * SHAPES}; twin_next(&twin);) {
        const Lanes *lanes = &shapes[twin.number / 4];
        Datum x = twin_normal(&twin, count_of(lanes));
        Datum out = twin_typed(&twin, twin_wide(&twin), lanes->outer * lanes->inner);
        twin.roundings = 8 * sqrt((double)lanes->length);
        for (ReduceKind kind = REDUCE_SUM; kind <= REDUCE_SUM_OF_SQUARES; kind++)
            BOTH(reduce, lanes, twin.dtype, kind, AT(out), AT(x));
        twin.roundings = 0;
        if (DRAW(0, 1)) twin_sprinkle(&twin, x);
        BOTH(reduce, lanes, twin.dtype, REDUCE_MAX, AT(out), AT(x));
    }
}
END_TEST

START_TEST(argmax_takes_the_first_nan_or_else_the_first_maximum) {
    for (Twin twin = {.cases = 7 * SHAPES}; twin_next(&twin);) {
        const reel_dtype dtype = (reel_dtype)(twin.number % 7);
        const Lanes *lanes = &shapes[twin.number / 7];
        Datum x = twin_typed(&twin, dtype, count_of(lanes));
        Datum out = twin_typed(&twin, REEL_INT64, lanes->outer * lanes->inner);
        for (int64_t i = 0; i < x->count; i++) datum_set(x, i, (double)DRAW(-200, 3));
        if (DRAW(0, 1)) twin_sprinkle(&twin, x);
        BOTH(reduce, lanes, dtype, REDUCE_ARGMAX, AT(out), AT(x));
    }
}
END_TEST

// Added one by one in float32, these would be out by a part in a hundred.
START_TEST(a_long_sum_keeps_its_accuracy) {
    for (Twin twin = {.cases = 1, .roundings = 4}; twin_next(&twin);) {
        const Lanes lanes = {1, 1 << 20, 1};
        Datum x = twin_output(&twin, lanes.length), mean = twin_output(&twin, 1);
        for (int64_t i = 0; i < x->count; i++) datum_set(x, i, 0.1);
        BOTH(reduce, &lanes, twin.dtype, REDUCE_MEAN, AT(mean), AT(x));
    }
}
END_TEST

START_TEST(softmax_and_its_gradient_match) {
    for (Twin twin = {.cases = 8 * SHAPES}; twin_next(&twin);) {
        const Lanes *lanes = &shapes[twin.number / 8];
        const bool logarithm = twin.number / 4 % 2;
        Datum x = twin_normal(&twin, count_of(lanes)), y = twin_output(&twin, x->count);
        Datum gradient = twin_normal(&twin, x->count);
        datum_set(x, 0, 1000);
        if (DRAW(0, 2) == 0) twin_sprinkle(&twin, x);
        twin.roundings = 8 * sqrt((double)lanes->length);
        BOTH(softmax, lanes, twin.dtype, logarithm, AT(y), AT(x));
        BOTH(softmax_gradient, lanes, twin.dtype, logarithm, AT(x), AT(gradient), AT(y));
    }
}
END_TEST

typedef struct {
    CrossEntropyArguments arguments;
    Datum logits, labels, weights, loss, divisor;
} Loss;

static const CrossEntropyArguments *placed(const Twin *twin, Loss *loss) {
    CrossEntropyArguments *arguments = &loss->arguments;
    arguments->dtype = twin->dtype;
    arguments->logits = twin_buffer(twin, loss->logits);
    arguments->labels = twin_buffer(twin, loss->labels);
    arguments->class_weight = twin_buffer(twin, loss->weights);
    arguments->loss = twin_buffer(twin, loss->loss);
    arguments->divisor = twin_buffer(twin, loss->divisor);
    return arguments;
}

START_TEST(cross_entropy_and_its_gradient_match) {
    for (Twin twin = {.cases = 96, .roundings = 32}; twin_next(&twin);) {
        const int64_t rows = twin.number % 25 == 0 ? 9000 : PICK(1, 5, 70);
        const int64_t classes = rows > 70 ? 3 : PICK(1, 10, 300);
        Loss loss = {{.rows = rows,
                      .classes = classes,
                      .reduction = (reel_reduction)(twin.number % 3),
                      .ignore_index = -100}};
        loss.arguments.ignore = DRAW(0, 1);
        loss.arguments.smoothing = (double)DRAW(0, 1) / 8;
        loss.logits = twin_normal(&twin, rows * classes);
        loss.labels = twin_typed(&twin, REEL_INT64, rows);
        loss.weights = DRAW(0, 1) ? twin_typed(&twin, twin_wide(&twin), classes) : NULL;
        loss.loss = twin_output(&twin, loss.arguments.reduction == REEL_REDUCE_NONE ? rows : 1);
        loss.divisor = twin_typed(&twin, twin_wide(&twin), 1);
        for (int64_t i = 0; i < rows; i++)
            datum_set(loss.labels, i,
                      loss.arguments.ignore && DRAW(0, 3) == 0 ? -100
                                                               : (double)DRAW(0, classes - 1));
        for (int64_t c = 0; loss.weights && c < classes; c++)
            datum_set(loss.weights, c, (double)DRAW(1, 8) / 4);
        if (classes > 1 && DRAW(0, 3) == 0) datum_set(loss.logits, 1, -INFINITY);
        BOTH(cross_entropy, placed(&twin, &loss));
        loss.loss = twin_normal(&twin, loss.loss->count);
        Datum out = twin_output(&twin, rows * classes);
        BOTH(cross_entropy_gradient, placed(&twin, &loss), AT(out));
    }
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, reductions_match);
    tcase_add_test(tests, argmax_takes_the_first_nan_or_else_the_first_maximum);
    tcase_add_test(tests, a_long_sum_keeps_its_accuracy);
    tcase_add_test(tests, softmax_and_its_gradient_match);
    tcase_add_test(tests, cross_entropy_and_its_gradient_match);
}
