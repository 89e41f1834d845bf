// Losses.
#include "tensors.h"

static reel_reduction a_reduction(void) {
    return (reel_reduction)an_enum(3);
}

static const reel_loss_config *a_loss_config(void) {
    reel_loss_config *config = scratch(sizeof *config);
    config->reduction = a_reduction();
    return CONFIG(*config);
}

// A loss of a prediction, a target of its shape, and then these arguments.
#define LOSS(function, ...)                                                                        \
    FUZZ(function) {                                                                               \
        const reel_tape tape = a_tape();                                                           \
        const reel_tensor prediction = a_tensor(ANY_RANK);                                         \
        KEEP(function(tape, prediction, twin_of(prediction), __VA_ARGS__));                        \
    }

static const reel_poisson_config *a_poisson_config(void) {
    reel_poisson_config *config = scratch(sizeof *config);
    *config = (reel_poisson_config){a_reduction(), a_flag(), a_flag(), a_real(0)};
    return CONFIG(*config);
}

static const reel_kl_config *a_kl_config(void) {
    reel_kl_config *config = scratch(sizeof *config);
    *config = (reel_kl_config){a_reduction(), a_flag(), a_flag()};
    return CONFIG(*config);
}

LOSS(reel_mse, a_loss_config())
LOSS(reel_l1_loss, a_loss_config())
LOSS(reel_huber_loss, a_factor(1), a_loss_config())
LOSS(reel_poisson_loss, a_poisson_config())
LOSS(reel_bce_with_logits, a_loss_config())
LOSS(reel_weighted_bce_with_logits, partner_of(prediction), a_loss_config())
LOSS(reel_bce, a_loss_config())
LOSS(reel_binary_focal_loss, a_real(-1), a_factor(2), a_loss_config())
LOSS(reel_hinge_loss, a_loss_config())
LOSS(reel_squared_hinge_loss, a_loss_config())
LOSS(reel_contrastive_loss, a_factor(1), a_loss_config())
LOSS(reel_dice_loss, a_factor(1), a_loss_config())
LOSS(reel_kl_div, a_kl_config())
LOSS(reel_soft_cross_entropy, a_loss_config())

static reel_tensor labels_for(reel_tensor logits) {
    return indices_of(without_axis(shape_of(logits), 1), size_along(shape_of(logits), 1));
}

static const reel_cross_entropy_config *a_class_config(reel_tensor logits, bool smoothed) {
    reel_cross_entropy_config *config = scratch(sizeof *config);
    *config = (reel_cross_entropy_config){a_reduction(), a_flag()};
    config->ignore_index = config->ignore ? an_index(3) : just(0);
    if (smoothed || is_wild()) config->label_smoothing = a_real(0);
    if (a_flag())
        config->class_weight = operand_for(logits, REEL_SHAPE(size_along(shape_of(logits), 1)));
    return CONFIG(*config);
}

#define CLASS_LOSS(function, ...)                                                                  \
    FUZZ(function) {                                                                               \
        const reel_tape tape = a_tape();                                                           \
        const reel_tensor logits = a_tensor(ANY_RANK);                                             \
        KEEP(function(tape, logits, labels_for(logits), __VA_ARGS__));                             \
    }

CLASS_LOSS(reel_cross_entropy, a_class_config(logits, true))
CLASS_LOSS(reel_nll_loss, a_class_config(logits, false))
CLASS_LOSS(reel_focal_loss, a_factor(2), a_class_config(logits, false))

FUZZ(reel_ctc_loss) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(3);
    const reel_shape shape = shape_of(x), batch = REEL_SHAPE(size_along(shape, 0));
    const int64_t blank = size_along(shape, 2) - 1, longest = a_size(2);
    reel_ctc_config config = {a_reduction(), a_flag(), just(blank)};
    if (a_flag()) config.input_lengths = indices_of(batch, size_along(shape, 1) + 1);
    if (a_flag()) config.label_lengths = indices_of(batch, longest + 1);
    KEEP(reel_ctc_loss(tape, x, indices_of(joined(batch, REEL_SHAPE(longest)), blank),
                       CONFIG(config)));
}
