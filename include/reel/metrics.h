// Accuracy, top-k accuracy and the confusion matrix of a classifier, counted batch by batch.
//
// Class names are written as text whatever they hold: a control character or a byte that is not
// UTF-8 appears as \xNN, and in CSV a name that would start a formula gets an apostrophe first.
#ifndef REEL_METRICS_H
#define REEL_METRICS_H

#include <reel/error.h>
#include <stdio.h>

typedef struct reel_metrics {
    uint64_t id;
} reel_metrics;

typedef struct reel_metrics_config {
    reel_dataset names_from;  // take the class names of this data set, if it has any...
    const char *const *names; // ...or copy these, one for each class
    int64_t ignore_index;     // as for reel_cross_entropy(); negative labels are always left out
    bool ignore;
    uint8_t reserved[39];
} reel_metrics_config;
REEL_FIXED_SIZE(reel_metrics_config, 64);

REEL_API reel_metrics reel_metrics_new(int64_t classes, const reel_metrics_config *config);
REEL_API reel_status reel_metrics_free(reel_metrics metrics);
REEL_API reel_status reel_metrics_reset(reel_metrics metrics);

// Counts a batch of scores [batch, classes, ...] against integer labels [batch, ...], or against
// probabilities in the scores' shape, whose largest is the label. The guess is reel_argmax()'s. It
// waits for a GPU. A failure counts nothing.
REEL_API REEL_MUST_CHECK reel_status reel_metrics_add(reel_metrics metrics, reel_tape tape,
                                                      reel_tensor scores, reel_tensor targets);

// The share of the labels that had the highest score, or one of the `k` highest. NaN on failure,
// and before any has been counted.
REEL_API double reel_metrics_accuracy(reel_metrics metrics);
REEL_API double reel_metrics_top_k(reel_metrics metrics, int64_t k);

// How often `label` was taken for `guess`; -1 on failure.
REEL_API int64_t reel_metrics_confusion(reel_metrics metrics, int64_t label, int64_t guess);

// Prints the accuracy, each class's recall and precision and, for up to 20 classes, the matrix.
REEL_API reel_status reel_metrics_print(reel_metrics metrics, FILE *stream);

// Write the matrix, for up to 4096 classes, with a row for each label and a column for each guess.
// The file is replaced whole or not at all.
REEL_API REEL_MUST_CHECK reel_status reel_metrics_write_csv(reel_metrics metrics, const char *path);
REEL_API REEL_MUST_CHECK reel_status reel_metrics_write_svg(reel_metrics metrics, const char *path);

#endif
