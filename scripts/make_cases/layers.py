"""PReLU, bilinear forms and weight normalisation."""

from collections.abc import Iterator

import torch
from case import Case, Draw
from torch.nn import functional


def prelu(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return functional.prelu(x, w)


def bilinear(
    x1: torch.Tensor, x2: torch.Tensor, w: torch.Tensor, b: torch.Tensor | None = None
) -> torch.Tensor:
    return functional.bilinear(x1, x2, w, b)


def bilinear_tanh(**inputs: torch.Tensor) -> torch.Tensor:
    return bilinear(**inputs).tanh()


def weight_norm(v: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    return v * g / torch.norm_except_dim(v, 2, 0)


def drawn(draw: Draw, **shapes: tuple[int, ...]) -> dict[str, torch.Tensor]:
    return {name: draw.normal(*shape) for name, shape in shapes.items()}


def cases(draw: Draw) -> Iterator[Case]:
    for draw.dtype in (torch.float64, torch.float32):
        for x, slopes in (((2, 3, 4, 2), 3), ((4, 3), 3), ((2, 3, 4), 1), ((5,), 1), ((), 1)):
            yield Case("prelu", drawn(draw, x=x, w=(slopes,)), prelu, order=2)
        yield Case("prelu", {"x": draw.normal(4, 2).round(), "w": draw.normal(2)}, prelu)
        for lead in ((4,), (2, 3), ()):
            inputs = drawn(draw, x1=(*lead, 3), x2=(*lead, 5), w=(2, 3, 5))
            yield Case("bilinear", inputs, bilinear, order=2)
        inputs = drawn(draw, x1=(3, 2), x2=(3, 1), w=(4, 2, 1), b=(4,))
        yield Case("bilinear", inputs, bilinear_tanh, {"activation": "tanh"}, order=2)
        for v in ((3, 4), (2, 3, 2, 2), (1, 2, 5)):
            g = (v[0], *[1] * (len(v) - 1))
            yield Case("weight_norm", drawn(draw, v=v, g=g), weight_norm, order=2)
    yield Case("prelu", drawn(draw, x=(2, 3), w=(2,)), None)
    yield Case("prelu", drawn(draw, x=(3,), w=(3,)), None)
    yield Case("bilinear", drawn(draw, x1=(1, 3), x2=(4, 5), w=(2, 3, 5)), None)
    yield Case("bilinear", drawn(draw, x1=(4, 5), x2=(4, 3), w=(2, 3, 5)), None)
    yield Case("bilinear", drawn(draw, x1=(4, 3), x2=(4, 5), w=(2, 3, 5), b=(1,)), None)
    yield Case("weight_norm", drawn(draw, v=(3, 3), g=(3,)), None)
