#include "support/files.h"
#include "support/shared_tape.h"
#include "support/sweep.h"
#include "train/text.h"

#include <math.h>
#include <reel/metrics.h>
#include <stdlib.h>
#include <string.h>

static char *printed(reel_metrics metrics) {
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    ASSERT_OK(reel_metrics_print(metrics, stream));
    fclose(stream);
    return text;
}

// Guesses 0, 2, 0 (a tie), 1 (a NaN); and a row to leave out.
static reel_status add_five(reel_metrics metrics) {
    return reel_metrics_add(
        metrics, tape,
        VALUES(tape, REEL_SHAPE(5, 3), 3, 2, 1, 1, 2, 3, 5, 5, 0, 9, NAN, 0, 1, 0, 0),
        TYPED(tape, REEL_INT64, REEL_SHAPE(5), 0, 0, 1, 1, -100));
}

START_TEST(it_counts_hits_ranks_and_confusions) {
    const reel_metrics metrics = reel_metrics_new(
        3, &(reel_metrics_config){.names = (const char *[]){"cat", "犬", "b\x1b"}});
    ck_assert(isnan(reel_metrics_accuracy(metrics)));
    ASSERT_OK(add_five(metrics));
    ASSERT_OK(reel_metrics_reset(metrics));
    ASSERT_OK(add_five(metrics));
    ASSERT_OK(add_five(metrics));
    ck_assert(reel_metrics_accuracy(metrics) == 0.5 && reel_metrics_top_k(metrics, 2) == 0.75);
    ck_assert(reel_metrics_top_k(metrics, INT64_MAX) == 1 && isnan(reel_metrics_top_k(metrics, 0)));
    ck_assert(reel_metrics_confusion(metrics, 0, 2) == 2 &&
              reel_metrics_confusion(metrics, 2, 0) == 0);
    ck_assert_int_eq(reel_metrics_confusion(metrics, 0, 3), -1);
    char *table = printed(metrics);
    ck_assert_str_eq(table, "accuracy 0.5000  of 8 samples\n"
                            "         samples  recall  precision  taken for 0 1 2\n"
                            "0 cat          4  0.5000     0.5000            2 0 2\n"
                            "1 犬           4  0.5000     1.0000            2 2 0\n"
                            "2 b\\x1b        0       -     0.0000            0 0 0\n");
    free(table);
    reel_metrics_free(metrics);
}
END_TEST

START_TEST(it_takes_masks_and_probabilities) {
    const reel_metrics metrics =
        reel_metrics_new(2, &(reel_metrics_config){.ignore = true, .ignore_index = 255});
    const reel_tensor scores = watched(VALUES(tape, REEL_SHAPE(2, 2, 2), 1, 0, 0, 1, 0, 0, 1, 1));
    ASSERT_OK(reel_metrics_add(metrics, tape, scores,
                               TYPED(tape, REEL_UINT8, REEL_SHAPE(2, 2), 0, 1, 0, 255)));
    ck_assert(reel_metrics_accuracy(metrics) == 2.0 / 3 &&
              reel_metrics_confusion(metrics, 0, 1) == 1);
    ASSERT_OK(reel_metrics_add(metrics, tape, scores, scores));
    ck_assert(reel_metrics_accuracy(metrics) == 6.0 / 7);
    ASSERT_OK(reel_backward(tape, total(scores)));
    reel_metrics_free(metrics);
}
END_TEST

// More scores than are read at once.
START_TEST(a_vocabulary_is_counted_but_not_written) {
    enum { WORDS = 600000 };
    const reel_metrics metrics = reel_metrics_new(WORDS, NULL);
    const reel_tensor scores = reel_broadcast(tape, ones(REEL_SHAPE(1, 1)), REEL_SHAPE(3, WORDS));
    ASSERT_OK(
        reel_metrics_add(metrics, tape, scores, TYPED(tape, REEL_INT64, REEL_SHAPE(3), 0, 4, 5)));
    ck_assert(reel_metrics_top_k(metrics, 5) == 2.0 / 3 &&
              reel_metrics_confusion(metrics, 5, 0) == 1);
    ASSERT_FAILS(reel_metrics_write_csv(metrics, "matrix.csv"), REEL_ERROR_ARGUMENT,
                 "the limit is 4096");
    reel_metrics_free(metrics);
}
END_TEST

START_TEST(a_failure_counts_nothing) {
    const reel_metrics metrics = reel_metrics_new(3, NULL);
    const reel_tensor scores = ones(REEL_SHAPE(2, 3)),
                      labels = TYPED(tape, REEL_INT64, REEL_SHAPE(2), 0, 2);
    ASSERT_FAILS(
        reel_metrics_add(metrics, tape, scores, TYPED(tape, REEL_INT64, REEL_SHAPE(2), 0, 3)),
        REEL_ERROR_ARGUMENT, "reel_metrics_add: a label is 3, but there are 3 classes");
    ASSERT_FAILS(reel_metrics_add(metrics, tape, ones(REEL_SHAPE(2, 4)), labels), REEL_ERROR_SHAPE,
                 "[2, 4]");
    ASSERT_FAILS(reel_metrics_add(metrics, tape, scores, ones(REEL_SHAPE(2))), REEL_ERROR_SHAPE,
                 "float32 [2]");
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        if (sweep_failed(&sweep, reel_metrics_add(metrics, tape, scores, labels)))
            ck_assert_int_eq(reel_metrics_confusion(metrics, 0, 0), 0);
    }
    ck_assert(reel_metrics_accuracy(metrics) == 0.5);
    ASSERT_FAILS(reel_metrics_write_svg(metrics, "nowhere/m.svg"), REEL_ERROR_NOT_FOUND,
                 "nowhere/m.svg");
    reel_metrics_free(metrics);
    ASSERT_REFUSED(reel_metrics_new(0, NULL), REEL_ERROR_ARGUMENT, "0 classes");
    ASSERT_REFUSED(reel_metrics_new(1, &(reel_metrics_config){.names = (const char *[]){NULL}}),
                   REEL_ERROR_ARGUMENT, "NULL");
}
END_TEST

START_TEST(class_names_stay_text) {
    static const struct {
        const char *name, *csv, *xml;
    } cases[] = {
        {"café", "café", "café"},
        {"=1+1", "'=1+1", "=1+1"},
        {" @a", "\"' @a\"", " @a"},
        {"a;-b", "\"a;'-b\"", "a;-b"},
        {"a,\"b\"", "\"a,\"\"b\"\"\"", "a,&#34;b&#34;"},
        {"<a>&'%s", "<a>&'%s", "&#60;a&#62;&#38;&#39;%s"},
        {"\t=a\r\n", "\\x09=a\\x0d\\x0a", "\\x09=a\\x0d\\x0a"},
        {"caf\xe9", "caf\\xe9", "caf\\xe9"},                    // Latin-1
        {"\xc2\x9b", "\\xc2\\x9b", "\\xc2\\x9b"},               // a terminal's CSI
        {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\\xed\\xa0\\x80"}, // a surrogate
        {"\xef\xbf\xbf", "\\xef\\xbf\\xbf", "\\xef\\xbf\\xbf"}, // not allowed in XML
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        const reel_metrics metrics =
            reel_metrics_new(1, &(reel_metrics_config){.names = &cases[i].name});
        ASSERT_OK(reel_metrics_add(metrics, tape, ones(REEL_SHAPE(7, 1)), ones(REEL_SHAPE(7, 1))));
        ASSERT_OK(reel_metrics_write_csv(metrics, "m.csv"));
        ASSERT_OK(reel_metrics_write_svg(metrics, "m.svg"));
        char wanted[100], *csv = read_text("m.csv"), *svg = read_text("m.svg");
        snprintf(wanted, sizeof wanted, "label,%s\n%s,7\n", cases[i].csv, cases[i].csv);
        ck_assert_str_eq(csv, wanted);
        snprintf(wanted, sizeof wanted, ">%s</text>", cases[i].xml);
        ck_assert(strstr(svg, wanted) && strstr(svg, ">7</text>"));
        free(csv);
        free(svg);
        reel_metrics_free(metrics);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, it_counts_hits_ranks_and_confusions);
    tcase_add_test(tests, it_takes_masks_and_probabilities);
    tcase_add_test(tests, a_vocabulary_is_counted_but_not_written);
    tcase_add_test(tests, a_failure_counts_nothing);
    tcase_add_test(tests, class_names_stay_text);
}
