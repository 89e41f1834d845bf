// The losses that take a `reduction`, which is the mean if it is absent.
#include "operations.h"

#include <string.h>

static bool reduction_is(Case *c, const char *name) {
    return strcmp(case_find_option(c, "reduction") ? case_text(c, "reduction") : "mean", name) == 0;
}

static reel_reduction read_reduction(Case *c) {
    if (reduction_is(c, "sum")) return REEL_REDUCE_SUM;
    if (reduction_is(c, "none")) return REEL_REDUCE_NONE;
    if (!reduction_is(c, "mean")) case_fail(c, "unknown reduction %s", case_text(c, "reduction"));
    return REEL_REDUCE_MEAN;
}

#define OPERANDS c->tape, case_input(c, "x"), case_input(c, "target")
#define PLAIN (&(reel_loss_config){read_reduction(c)})
#define LOSS(name, call)                                                                           \
    static reel_tensor name(Case *c) {                                                             \
        return call;                                                                               \
    }

LOSS(l1, reel_l1_loss(OPERANDS, PLAIN))
LOSS(huber, reel_huber_loss(OPERANDS, case_real(c, "delta"), PLAIN))
LOSS(bce, reel_bce(OPERANDS, PLAIN))
LOSS(weighted_bce, reel_weighted_bce_with_logits(OPERANDS, case_input(c, "pos_weight"), PLAIN))
LOSS(binary_focal,
     reel_binary_focal_loss(OPERANDS, case_real(c, "alpha"), case_real(c, "gamma"), PLAIN))
LOSS(hinge, reel_hinge_loss(OPERANDS, PLAIN))
LOSS(squared_hinge, reel_squared_hinge_loss(OPERANDS, PLAIN))
LOSS(contrastive, reel_contrastive_loss(OPERANDS, case_real(c, "margin"), PLAIN))
LOSS(dice, reel_dice_loss(OPERANDS, case_real(c, "smooth"), PLAIN))

static reel_tensor poisson(Case *c) {
    const reel_poisson_config config = {read_reduction(c), .rates = !case_integer(c, "log_input"),
                                        .full = case_integer(c, "full") != 0};
    return reel_poisson_loss(OPERANDS, &config);
}

static reel_tensor kl(Case *c) {
    const bool batch_mean = reduction_is(c, "batchmean");
    const reel_kl_config config = {batch_mean ? REEL_REDUCE_MEAN : read_reduction(c), batch_mean,
                                   case_integer(c, "log_target") != 0};
    return reel_kl_div(OPERANDS, &config);
}

static reel_tensor by_label(Case *c, bool focal) {
    const reel_cross_entropy_config config = {read_reduction(c), true,
                                              case_integer(c, "ignore_index"),
                                              .class_weight = case_optional_input(c, "weight")};
    return focal ? reel_focal_loss(OPERANDS, case_real(c, "gamma"), &config)
                 : reel_nll_loss(OPERANDS, &config);
}

LOSS(nll, by_label(c, false))
LOSS(focal, by_label(c, true))

// x holds logits [batch, time, classes].
static reel_tensor ctc(Case *c) {
    const reel_ctc_config config = {
        read_reduction(c), case_integer(c, "zero_infinity") != 0, case_integer(c, "blank"),
        case_optional_input(c, "input_lengths"), case_optional_input(c, "label_lengths")};
    return reel_ctc_loss(c->tape, reel_log_softmax(c->tape, case_input(c, "x"), 2),
                         case_input(c, "target"), &config);
}

const Operation losses_operations[] = {
    {"l1", .other = l1},
    {"huber", .other = huber},
    {"poisson", .other = poisson},
    {"bce", .other = bce},
    {"weighted_bce_with_logits", .other = weighted_bce},
    {"binary_focal", .other = binary_focal},
    {"hinge", .other = hinge},
    {"squared_hinge", .other = squared_hinge},
    {"contrastive", .other = contrastive},
    {"dice", .other = dice},
    {"kl", .other = kl},
    {"nll", .other = nll},
    {"focal", .other = focal},
    {"ctc", .other = ctc},
    {NULL},
};
