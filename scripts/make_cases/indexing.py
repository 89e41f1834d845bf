"""Indexing, statistics, padding and resizing."""

from collections.abc import Iterator
from math import inf, nan

import torch
import torch.nn.functional as F
from case import Case, Draw, Option
from torch import Tensor


def embedding(w: Tensor, index: Tensor, padding: int) -> Case:
    def run(w: Tensor, index: Tensor) -> Tensor:
        return F.embedding(index, w, padding)

    return Case("embedding", {"w": w, "index": index}, run, {"padding_idx": padding}, order=2)


def top_k(x: Tensor, axis: int, k: int, *, smallest: bool, indices: bool) -> Case:
    # torch.topk leaves the order of ties open, and a stable sort does not.
    def run(x: Tensor) -> Tensor:
        found = x.sort(dim=axis, descending=not smallest, stable=True)
        return (found.indices if indices else found.values).narrow(axis, 0, k)

    options = {"axis": axis, "k": k, "smallest": smallest, "indices": indices}
    return Case("top_k", {"x": x}, run, options, order=0 if indices else 1)


def by_position(draw: Draw) -> Iterator[Case]:
    yield embedding(draw.normal(3, 2), draw.integers(3, 2, 4), -1)
    x, index = draw.normal(3, 4, 2), draw.integers(4, 2, 5, 2)
    one = {"axis": 1}
    yield Case("gather", {"x": x, "index": index}, lambda x, index: x.gather(1, index), one, 2)
    inputs = {"x": x, "index": index, "source": draw.normal(2, 5, 2)}
    yield Case("scatter_add", inputs, lambda x, index, source: x.scatter_add(1, index, source), one)
    yield Case("scatter_add", {**inputs, "index": index - 4}, None, one)
    inputs = {"x": x, "index": draw.integers(4, 2, 3)}
    yield Case("index_select", inputs, lambda x, index: x[:, index], one)
    inputs = {"x": x, "index": draw.integers(4, 6), "source": draw.normal(3, 6, 2)}
    yield Case("index_add", inputs, lambda x, index, source: x.index_add(1, index, source), one)
    yield Case("one_hot", {"index": index}, lambda index: F.one_hot(index, 5), {"classes": 5})
    yield Case("flip", {"x": x}, lambda x: x.flip(0, -1), {"axes": [0, -1]})
    yield Case("cumsum", {"x": x}, lambda x: x.cumsum(1), one, order=2)
    awkward = torch.tensor([[1, nan, 0.0, -inf, 1, -0.0, inf, -nan]], dtype=draw.dtype)
    yield top_k(awkward, 1, 8, smallest=False, indices=True)
    yield top_k(awkward, 1, 2, smallest=False, indices=True)
    yield top_k(awkward, 1, 2, smallest=True, indices=True)
    yield top_k(awkward, 1, 7, smallest=True, indices=True)
    yield top_k(x, -2, 2, smallest=False, indices=False)


def statistic(op: str, x: Tensor, axes: list[int], number: float = 0, order: int = 2) -> Case:
    def run(x: Tensor) -> Tensor:
        match op:
            case "variance":
                return x.var(axes, correction=number)
            case "std":
                return x.std(axes, correction=number)
            case "min":
                return x.amin(axes)
            case "logsumexp":
                return x.logsumexp(axes)
        norm: Tensor = torch.linalg.vector_norm(x, number, axes)
        return norm

    options: dict[str, Option] = {"axes": axes, "keepdim": 0}
    if op not in ("min", "logsumexp"):
        options["p" if op == "vector_norm" else "correction"] = number
    return Case(op, {"x": x}, run, options, order)


def statistics(draw: Draw) -> Iterator[Case]:
    x = draw.normal(2, 3, 4)
    yield statistic("min", x.round(), [0, 2], order=1)
    yield statistic("variance", x, [0, 2], 0.5)
    yield statistic("variance", x.float() + 1e6, [1, 2], 1)
    yield statistic("std", x, [1], 1)
    yield statistic("logsumexp", 30 * x, [-1])
    extremes = [[-inf, -inf], [inf, 1], [-inf, 2], [1000, 1000], [nan, 0]]
    yield statistic("logsumexp", torch.tensor(extremes, dtype=draw.dtype), [1], order=1)
    zeros = torch.tensor([[0, 0, 0], [0, -2, 2], [3, -1, 0.5]], dtype=draw.dtype)
    yield statistic("std", zeros, [1], order=1)
    for p in (0, 0.5, 1, 2, 3, inf, -inf, -1):
        yield statistic("vector_norm", zeros, [1], p, order=int(p not in (0, -1)))
    yield statistic("vector_norm", x, [2], 2)
    # An element near zero would swamp a negative power, whose curvature then cancels in float32.
    yield statistic("vector_norm", x + x.sign(), [2], -1.5)


def pad(x: Tensor, mode: str, low: list[int], high: list[int], value: float = 0) -> Case:
    amounts = [amount for pair in zip(low[::-1], high[::-1], strict=True) for amount in pair]
    options: dict[str, Option] = {"mode": mode, "pad_lo": low, "pad_hi": high, "value": value}
    return Case("pad", {"x": x}, lambda x: F.pad(x, amounts, mode, value), options)


def upsample(
    x: Tensor,
    mode: str,
    size: list[int] | None = None,
    scale: list[float] | None = None,
    corners: bool | None = None,
) -> Case:
    options: dict[str, Option] = {"mode": mode, "align_corners": bool(corners)}
    options["size" if size else "scale"] = size or scale or []
    return Case(
        "upsample", {"x": x}, lambda x: F.interpolate(x, size, scale, mode, corners), options
    )


def resizing(draw: Draw) -> Iterator[Case]:
    line, image, block = draw.normal(1, 2, 5), draw.normal(1, 2, 3, 4), draw.normal(1, 1, 2, 3, 2)
    yield pad(image, "constant", [1, -1, 0], [0, 2, -3], -2.5)
    yield pad(line, "reflect", [-2], [4])
    yield pad(block, "reflect", [1, 2, 0], [1, 2, 1])
    yield pad(image, "replicate", [5, -1], [-1, 2])
    yield pad(image, "circular", [3, -1], [3, 3])
    too_far: dict[str, Option] = {"mode": "reflect", "pad_lo": [5], "pad_hi": [0]}
    yield Case("pad", {"x": line}, None, too_far)
    # Here 23 * (14 / 46) is just short of 7 in float32.
    yield upsample(draw.normal(1, 1, 1, 14), "nearest", [1, 46])
    yield upsample(block, "nearest", scale=[1.5, 0.7, 3])
    yield upsample(line, "linear", scale=[2.7])
    yield upsample(line, "linear", [1], corners=True)
    yield upsample(image, "bilinear", scale=[1.2, 0.6])
    yield upsample(image, "bilinear", scale=[2.5, 0.8], corners=True)
    yield upsample(block, "trilinear", [3, 2, 5])
    two = {"factor": 2}
    deep, wide = draw.normal(1, 8, 1, 2), draw.normal(1, 2, 4, 2)
    yield Case("pixel_shuffle", {"x": deep}, lambda x: F.pixel_shuffle(x, 2), two)
    yield Case("pixel_unshuffle", {"x": wide}, lambda x: F.pixel_unshuffle(x, 2), two)


def adaptive_max_pool(x: Tensor, *size: int) -> Case:
    pool = getattr(F, f"adaptive_max_pool{len(size)}d")
    return Case("adaptive_max_pool", {"x": x}, lambda x: pool(x, size), {"size": size}, order=2)


def stack(a: Tensor, b: Tensor, axis: int) -> Case:
    return Case("stack", {"a": a, "b": b}, lambda a, b: torch.stack([a, b], axis), {"axis": axis})


def split(x: Tensor, axis: int, *sizes: int) -> Case:
    options: dict[str, Option] = {"axis": axis, "sizes": sizes}
    return Case("split", {"x": x}, lambda x: torch.cat(x.split(sizes, axis)[::-1], axis), options)


def parts(draw: Draw) -> Iterator[Case]:
    yield adaptive_max_pool(draw.normal(1, 2, 3), 5)
    yield adaptive_max_pool(draw.normal(1, 2, 5, 7).round(), 3, 4)  # with ties
    yield adaptive_max_pool(draw.normal(1, 1, 3, 4, 2), 2, 3, 1)
    yield stack(draw.normal(2, 3), draw.normal(2, 3), -2)
    yield stack(draw.normal(), draw.normal(), 0)
    yield split(draw.normal(2, 6), -1, 1, 0, 3, 2)
    yield Case("split", {"x": draw.normal(5)}, None, {"axis": 0, "sizes": [2, 2]})


def cases(draw: Draw) -> Iterator[Case]:
    for draw.dtype in (torch.float64, torch.float32):
        yield from by_position(draw)
        yield from statistics(draw)
        yield from resizing(draw)
        yield from parts(draw)
