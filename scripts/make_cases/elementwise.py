"""Activations, powers and bounds."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from case import Case, Draw
from torch.nn import functional

Function = Callable[..., torch.Tensor]

ACTIVATIONS: dict[str, Function] = {
    **{
        name: getattr(functional, name)
        for name in (
            *("relu6", "selu", "celu", "mish", "softsign", "logsigmoid"),
            *("hardtanh", "hardsigmoid", "hardswish", "softshrink"),
        )
    },
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "logcosh": lambda x: torch.log(torch.cosh(x)),
    "trelu": lambda x: functional.threshold(x, 1, 0),
    "lisht": lambda x: x * torch.tanh(x),
    "sin": torch.sin,
    "cos": torch.cos,
}
WITH_PARAMETER: dict[str, Function] = {
    "celu": lambda x: functional.celu(x, 0.25),
    "hardtanh": lambda x: functional.hardtanh(x, -0.25, 0.25),
    "softshrink": lambda x: functional.softshrink(x, 0.25),
}
BENDS = [0, 0.5, -0.5, 1, -1, 3, -3, 6, 200, -200]


def of_x(function: Function, *arguments: float) -> Function:
    return lambda x: function(x, *arguments)


def of_pair(function: Function) -> Function:
    return lambda a, b: function(a, b)


def activations(draw: Draw) -> Iterator[Case]:
    for name, function in ACTIVATIONS.items():
        # PyTorch has no second derivative of hardsigmoid, and its first has a float32 sixth.
        coarse = name == "hardsigmoid"
        draw.dtype = torch.float32
        x = torch.cat([3 * draw.normal(30), torch.tensor(BENDS)])
        yield Case(name, {"x": x}, of_x(function))
        draw.dtype = torch.float64
        yield Case(name, {"x": 3 * draw.normal(4, 9)}, of_x(function), order=0 if coarse else 2)
    for name, function in WITH_PARAMETER.items():
        yield Case(name, {"x": draw.normal(20)}, function, {"parameter": 0.25}, order=2)
    for name in ("expm1", "log1p", "rsqrt"):
        yield Case(name, {"x": draw.uniform(20)}, of_x(getattr(torch, name)), order=2)
    yield Case("softshrink", {"x": draw.normal(2)}, None, {"parameter": -1.0})
    yield Case("glu", {"x": draw.normal(2, 4, 3)}, of_x(functional.glu, 1), {"axis": 1}, order=2)
    yield Case("glu", {"x": draw.normal(2, 3)}, None, {"axis": 1})


def arithmetic(draw: Draw) -> Iterator[Case]:
    whole = torch.arange(-2.0, 3)
    grid = {"a": whole[:, None], "b": whole}
    drawn = {"a": draw.uniform(3, 1, 4) + 0.1, "b": draw.normal(2, 4)}
    for name in ("pow", "minimum", "maximum"):
        function = of_pair(getattr(torch, name))
        yield Case(name, drawn, function, order=2)
        yield Case(name, {"a": whole[2:, None], "b": whole[2:]}, function)
        yield Case(name, {**grid, "b": torch.tensor([math.nan, 0, 3, -1])}, function, order=0)
    for exponent in (0.0, 1.0, 2.0, 3.0, 0.5, -1.5):
        x = whole if exponent.is_integer() else draw.uniform(9)
        yield Case("pow_scalar", {"x": x}, of_x(torch.pow, exponent), {"exponent": exponent}, 2)
    yield Case("scalar_pow", {"x": draw.normal(9)}, lambda x: 2.5**x, {"base": 2.5}, order=2)
    # No input is on a bound, where versions of PyTorch differ.
    for low, high in ((-1.5, 1.5), (0.5, math.inf), (-math.inf, 0.5)):
        yield Case(
            "clamp", {"x": whole}, of_x(torch.clamp, low, high), {"min": low, "max": high}, 2
        )
    yield Case("clamp", {"x": whole}, None, {"min": 1.0, "max": 0.0})
    choice = {"condition": draw.normal(3, 2, 1) > 0, **drawn}
    yield Case("where", choice, lambda condition, a, b: torch.where(condition, a, b), order=2)


def cases(draw: Draw) -> Iterator[Case]:
    yield from activations(draw)
    yield from arithmetic(draw)
