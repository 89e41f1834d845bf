"""The optimisers that take more than SGD's and Adam's options."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from case import Case, Draw
from timm.optim.lion import Lion

STEPS = 12  # enough for RAdam to start rectifying
BETAS = {"beta1": 0.7, "beta2": 0.9}
ADAM = {**BETAS, "eps": 0.01, "weight_decay": 0.1}
DECOUPLED = {**ADAM, "decoupled_weight_decay": True}

METHODS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
    "adadelta": torch.optim.Adadelta,
    "amsgrad": partial(torch.optim.Adam, amsgrad=True),
    "adamax": torch.optim.Adamax,
    "nadam": torch.optim.NAdam,
    "radam": torch.optim.RAdam,
    "lion": Lion,
    "muon": torch.optim.Muon,
}

OPTIONS: dict[str, list[dict[str, Any]]] = {
    "rmsprop": [
        {"momentum": 0.8, "weight_decay": 0.1},
        {"centered": True, "alpha": 0.8, "eps": 0.01},
        {"centered": True, "momentum": 0.5},
        {"alpha": 0.0, "eps": 0.0},
    ],
    "adagrad": [{"lr_decay": 0.2, "initial_accumulator_value": 3.0, "eps": 0.1}],
    "adadelta": [{"rho": 0.5, "eps": 0.1, "weight_decay": 0.2}, {"rho": 1.0}],
    "amsgrad": [ADAM, DECOUPLED],
    "adamax": [ADAM],
    "nadam": [{**ADAM, "momentum_decay": 0.5}, DECOUPLED],
    "radam": [ADAM, DECOUPLED, {"beta1": 0.0, "beta2": 0.5}],
    "lion": [{**BETAS, "weight_decay": 0.3}],
    "muon": [
        {"nesterov": False, "momentum": 0.6, "adjust_lr_fn": "match_rms_adamw"},
        {"ns_steps": 2, "weight_decay": 0.0, "adjust_lr_fn": "spectral_unclamped"},
        {"ns_steps": 0, "eps": 100.0},
    ],
}

REFUSED: list[tuple[str, dict[str, Any]]] = [
    ("rmsprop", {"alpha": -0.1}),
    ("rmsprop", {"momentum": -0.1}),
    ("adagrad", {"lr_decay": -1.0}),
    ("adadelta", {"rho": 1.5}),
    ("nadam", {"momentum_decay": -1.0}),
    ("lion", {"beta1": 1.0, "beta2": 0.9}),
    ("muon", {"ns_steps": 100}),
]


def optimise(
    op: str, options: dict[str, Any], w0: torch.Tensor, gradients: torch.Tensor
) -> torch.Tensor:
    settings = {name: value for name, value in options.items() if name not in BETAS}
    if "beta1" in options:
        settings["betas"] = (options["beta1"], options["beta2"])
    w = w0.flatten(1).clone()  # Muon takes only matrices
    # Left alone, NAdam keeps a product in float32, and Muon iterates in bfloat16.
    torch.set_default_dtype(torch.float64)
    optimizer = METHODS[op]([w], **settings)
    for gradient in gradients:
        w.grad = gradient.flatten(1).clone()
        with mock.patch.object(torch, "bfloat16", torch.float64):
            optimizer.step()
    torch.set_default_dtype(torch.float32)
    return w.reshape(w0.shape)


def case(draw: Draw, op: str, given: dict[str, Any], shape: tuple[int, ...], valid: bool) -> Case:
    options = {"lr": 0.05, **given}
    inputs = {"w0": draw.normal(*shape), "gradients": draw.normal(STEPS, *shape)}
    return Case(op, inputs, partial(optimise, op, options) if valid else None, options, order=0)


def cases(draw: Draw) -> Iterator[Case]:
    for draw.dtype in (torch.float64, torch.float32):
        for op, variants in OPTIONS.items():
            for options in ({}, *variants):
                yield case(draw, op, options, (3, 7), valid=True)
        for shape in ((9, 4), (4, 2, 2, 3), (1, 5), (6, 6)):
            yield case(draw, "muon", {}, shape, valid=True)
    for op, options in REFUSED:
        yield case(draw, op, options, (1, 1), valid=False)
