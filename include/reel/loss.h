// Losses. They do not broadcast: a target of another shape is an error.
#ifndef REEL_LOSS_H
#define REEL_LOSS_H

#include <reel/types.h>

typedef enum reel_reduction {
    REEL_REDUCE_MEAN = 0,
    REEL_REDUCE_SUM = 1,
    REEL_REDUCE_NONE = 2 // one loss for each element of the target, unless a loss says otherwise
} reel_reduction;

typedef struct reel_loss_config {
    reel_reduction reduction;
    uint32_t reserved[15];
} reel_loss_config;
REEL_FIXED_SIZE(reel_loss_config, 64);

// ---- Regression

// The squared difference.
REEL_API reel_tensor reel_mse(reel_tape tape, reel_tensor prediction, reel_tensor target,
                              const reel_loss_config *config);

// The absolute difference.
REEL_API reel_tensor reel_l1_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                                  const reel_loss_config *config);

// For a difference d: d^2 / 2 up to |d| = delta, and delta * (|d| - delta / 2) beyond. `delta` is
// positive, and usually 1.
REEL_API reel_tensor reel_huber_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                                     double delta, const reel_loss_config *config);

typedef struct reel_poisson_config {
    reel_reduction reduction;
    bool rates; // the prediction is the rate itself, and not its logarithm
    bool full;  // add Stirling's approximation of log(target!) where the target is above 1
    double eps; // added to a rate before its logarithm; default 1e-8
    uint64_t reserved[6];
} reel_poisson_config;
REEL_FIXED_SIZE(reel_poisson_config, 64);

// rate - target * log(rate), for counts as the target.
REEL_API reel_tensor reel_poisson_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                                       const reel_poisson_config *config);

// ---- Two classes

// Binary cross-entropy of sigmoid(logits) against probabilities.
REEL_API reel_tensor reel_bce_with_logits(reel_tape tape, reel_tensor logits, reel_tensor target,
                                          const reel_loss_config *config);

// The same, with the term for the positive class multiplied by `positive_weight`, which broadcasts
// to the target's shape: one number, say, or one for each position along the last axis.
REEL_API reel_tensor reel_weighted_bce_with_logits(reel_tape tape, reel_tensor logits,
                                                   reel_tensor target, reel_tensor positive_weight,
                                                   const reel_loss_config *config);

// Binary cross-entropy of probabilities; one outside 0 to 1 is an error. As in PyTorch, logarithms
// are kept above -100, and the gradient's divisor p * (1 - p) above 1e-12. Logits are more exact.
REEL_API reel_tensor reel_bce(reel_tape tape, reel_tensor probabilities, reel_tensor target,
                              const reel_loss_config *config);

// reel_bce_with_logits() times (1 - q)^gamma, where q = t * p + (1 - t) * (1 - p) for the target t
// and p = sigmoid(logits); and times alpha * t + (1 - alpha) * (1 - t) unless `alpha` is negative.
// The usual values are 0.25 and 2.
REEL_API reel_tensor reel_binary_focal_loss(reel_tape tape, reel_tensor logits, reel_tensor target,
                                            double alpha, double gamma,
                                            const reel_loss_config *config);

// max(0, 1 - prediction * target) for targets of -1 and 1, and its square.
REEL_API reel_tensor reel_hinge_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                                     const reel_loss_config *config);
REEL_API reel_tensor reel_squared_hinge_loss(reel_tape tape, reel_tensor prediction,
                                             reel_tensor target, const reel_loss_config *config);

// (1 - t) * distance^2 + t * max(0, margin - distance)^2, where the target t is 0 for a pair that
// belongs together and 1 for one that does not. The margin is usually 1.
REEL_API reel_tensor reel_contrastive_loss(reel_tape tape, reel_tensor distance, reel_tensor target,
                                           double margin, const reel_loss_config *config);

// 1 - (2 * sum(p * t) + smooth) / (sum(p^2) + sum(t^2) + smooth), for probabilities p and a target
// t of shape [batch, ...]. There is one loss for each sample; for one over the whole batch, reshape
// both to [1, -1]. `smooth` is usually 1.
REEL_API reel_tensor reel_dice_loss(reel_tape tape, reel_tensor probabilities, reel_tensor target,
                                    double smooth, const reel_loss_config *config);

// ---- Many classes

typedef struct reel_kl_config {
    // As everywhere, the mean is over all elements, which for [batch, classes] is the divergence
    // divided by the number of classes...
    reel_reduction reduction;
    bool batch_mean; // ...so set this to divide by the size of axis 0 alone: PyTorch's "batchmean"
    bool log_target; // the target holds logarithms too
    uint8_t reserved[58];
} reel_kl_config;
REEL_FIXED_SIZE(reel_kl_config, 64);

// The terms of the Kullback-Leibler divergence: target * (log(target) - log_probabilities), which
// is zero where the target is.
REEL_API reel_tensor reel_kl_div(reel_tape tape, reel_tensor log_probabilities, reel_tensor target,
                                 const reel_kl_config *config);

// Cross-entropy of softmax(logits), with classes on axis 1, against probabilities. A class of
// probability zero adds nothing, even if its logit is minus infinity.
REEL_API reel_tensor reel_soft_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor target,
                                             const reel_loss_config *config);

typedef struct reel_cross_entropy_config {
    reel_reduction reduction; // the mean divides by the total class weight of the labels
    bool ignore;              // leave out the labels that equal `ignore_index`
    int64_t ignore_index;     // needs `ignore`, since 0 is a common choice
    double label_smoothing;   // from 0 to 1
    reel_tensor class_weight; // [classes]; it gets no gradient
    uint64_t reserved[4];
} reel_cross_entropy_config;
REEL_FIXED_SIZE(reel_cross_entropy_config, 64);

// Cross-entropy of softmax(logits), for logits [batch, classes, ...] and int64 labels
// [batch, ...]. A label that is no class is an error.
REEL_API reel_tensor reel_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor labels,
                                        const reel_cross_entropy_config *config);

// The same from log_softmax(logits), and without label smoothing.
REEL_API reel_tensor reel_nll_loss(reel_tape tape, reel_tensor log_probabilities,
                                   reel_tensor labels, const reel_cross_entropy_config *config);

// reel_cross_entropy() without label smoothing, with each label's loss multiplied by (1 - p)^gamma
// for its probability p. `gamma` is usually 2.
REEL_API reel_tensor reel_focal_loss(reel_tape tape, reel_tensor logits, reel_tensor labels,
                                     double gamma, const reel_cross_entropy_config *config);

// ---- Sequences

typedef struct reel_ctc_config {
    reel_reduction reduction;  // the mean divides each loss by its label length, or 1, first
    bool zero_infinity;        // an impossible sample has a loss and a gradient of zero
    int64_t blank;             // the class that stands for no label
    reel_tensor input_lengths; // int64 [batch]; default: every step counts
    reel_tensor label_lengths; // int64 [batch], which may hold 0; default: every label counts
    uint64_t reserved[4];
} reel_ctc_config;
REEL_FIXED_SIZE(reel_ctc_config, 64);

// Connectionist temporal classification: for each sample, minus the logarithm of the probability of
// all the paths that spell its labels once repeats and then blanks are removed. Log-probabilities
// are batch first, [batch, time, classes], and the int64 labels are padded, [batch, longest], with
// anything. A length or label out of range, or a label that is the blank, is an error. A sample too
// short for its labels has an infinite loss and a gradient of NaN. There is no second derivative.
REEL_API reel_tensor reel_ctc_loss(reel_tape tape, reel_tensor log_probabilities,
                                   reel_tensor labels, const reel_ctc_config *config);

#endif
