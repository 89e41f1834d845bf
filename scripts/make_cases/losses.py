"""The losses. Those that PyTorch lacks are written out from their formulas."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle

import torch
from case import Case, Draw, Option
from torch import Tensor
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

Loss = Callable[..., Tensor]

# One has a second derivative of zero, and to the other's PyTorch adds an epsilon.
FIRST_ORDER = {"l1", "bce"}


def reduced(each: Loss) -> Loss:
    def loss(*inputs: Tensor, reduction: str, **options: float) -> Tensor:
        y = each(*inputs, **options)
        return {"mean": y.mean(), "sum": y.sum(), "none": y}[reduction]

    return loss


def hinge(x: Tensor, target: Tensor, power: int) -> Tensor:
    return (1 - x * target).relu() ** power


def contrastive(x: Tensor, target: Tensor, margin: float) -> Tensor:
    return (1 - target) * x**2 + target * (margin - x).relu() ** 2


def dice(x: Tensor, target: Tensor, smooth: float) -> Tensor:
    x, target = x.flatten(1), target.flatten(1)
    return 1 - (2 * (x * target).sum(1) + smooth) / ((x**2 + target**2).sum(1) + smooth)


def focal(
    x: Tensor, target: Tensor, gamma: float, weight: Tensor, reduction: str, ignore_index: int
) -> Tensor:
    terms = (1 - x.softmax(1)) ** gamma * x.log_softmax(1)
    return functional.nll_loss(
        terms, target, weight, ignore_index=ignore_index, reduction=reduction
    )


def ctc(
    x: Tensor,
    target: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Tensor:
    """From logits, since PyTorch's gradient is right only through log_softmax."""
    steps_first = x.log_softmax(2).transpose(0, 1)
    return functional.ctc_loss(
        steps_first, target, input_lengths, label_lengths, blank, reduction, zero_infinity
    )


def case(
    op: str, loss: Loss, inputs: dict[str, Tensor], options: dict[str, Option], order: int = 2
) -> Case:
    def function(x: Tensor, target: Tensor, **others: Tensor) -> Tensor:
        return loss(x, target, **others, **options)

    return Case(op, inputs, function, options, order, ["weight", "pos_weight"])


def pairs(draw: Draw) -> Iterator[tuple[str, Loss, dict[str, Tensor], dict[str, Option]]]:
    reals = {"x": draw.normal(3, 4), "target": draw.normal(3, 4)}
    logits = reals | {"target": draw.uniform(3, 4)}
    chances = logits | {"x": draw.uniform(3, 4)}
    signs = reals | {"target": draw.normal(3, 4).sign()}
    counts = chances | {"target": draw.uniform(3, 4) * 4}
    labels = {"x": draw.normal(2, 3, 3), "target": torch.tensor([[0, 2, 1], [1, 2, 2]])}
    labels["weight"] = draw.uniform(3)
    yield "l1", functional.l1_loss, reals, {}
    yield "huber", functional.huber_loss, reals, {"delta": 0.7}
    yield "poisson", functional.poisson_nll_loss, counts, {"log_input": True, "full": False}
    yield "poisson", functional.poisson_nll_loss, counts, {"log_input": False, "full": True}
    weighted = logits | {"pos_weight": draw.uniform(4) * 3}
    yield "weighted_bce_with_logits", functional.binary_cross_entropy_with_logits, weighted, {}
    yield "bce", functional.binary_cross_entropy, chances, {}
    yield "binary_focal", sigmoid_focal_loss, logits, {"alpha": 0.25, "gamma": 2}
    yield "binary_focal", sigmoid_focal_loss, logits, {"alpha": -1, "gamma": 0.5}
    yield "hinge", partial(reduced(hinge), power=1), signs, {}
    yield "squared_hinge", partial(reduced(hinge), power=2), signs, {}
    yield "contrastive", reduced(contrastive), chances, {"margin": 0.6}
    yield "dice", reduced(dice), chances, {"smooth": 0.5}
    yield "kl", functional.kl_div, logits, {"log_target": False}
    yield "kl", functional.kl_div, reals, {"log_target": True}
    yield "nll", functional.nll_loss, labels, {"ignore_index": 1}
    yield "focal", focal, labels, {"ignore_index": 0, "gamma": 1.5}


def cases(draw: Draw) -> Iterator[Case]:
    reductions = cycle(["mean", "sum", "none"])
    for draw.dtype in [torch.float64, torch.float32]:
        for op, loss, inputs, options in pairs(draw):
            order = 2 if draw.dtype == torch.float64 and op not in FIRST_ORDER else 1
            yield case(op, loss, inputs, options | {"reduction": next(reductions)}, order)

    inputs = {"x": draw.normal(3, 4), "target": draw.uniform(3, 4)}
    yield case("kl", functional.kl_div, inputs, {"reduction": "batchmean", "log_target": False})
    ends = {"x": torch.tensor([0.0, 0, 1, 1, 1e-30]), "target": torch.tensor([0.0, 1, 0, 1, 1])}
    bounded = case("bce", functional.binary_cross_entropy, ends, {"reduction": "none"}, 1)
    bounded.constants = ["target"]
    yield bounded
    yield Case("bce", inputs, None, {"reduction": "mean"})

    # Repeats, no labels, no steps, a path with no room to spare, and a sample with too few steps.
    spelled = {
        "target": torch.tensor([[1, 1, 3], [3, 0, 0], [0, 0, 0], [0, 0, 0], [1, 3, 3], [1, 1, 0]]),
        "input_lengths": torch.tensor([7, 5, 3, 0, 4, 2]),
        "label_lengths": torch.tensor([3, 1, 0, 0, 3, 2]),
    }
    for draw.dtype, blank, reduction, samples in [
        (torch.float64, 0, "none", 6),
        (torch.float32, 2, "mean", 6),
        (torch.float64, 4, "sum", 5),
    ]:
        inputs = {"x": draw.normal(samples, 7, 5)} | {k: x[:samples] for k, x in spelled.items()}
        options = {"blank": blank, "reduction": reduction, "zero_infinity": samples == 6}
        yield case("ctc", ctc, inputs, options, 1)
