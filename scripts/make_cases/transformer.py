"""The norms within a sample, attention, the multi-head layer and the GPT."""

from collections.abc import Iterator
from typing import Any

import torch
from case import Case, Draw
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Options = dict[str, Any]


def norm(op: str, inputs: dict[str, Tensor], options: Options, order: int = 2) -> Case:
    def function(x: Tensor, w: Tensor | None = None, b: Tensor | None = None) -> Tensor:
        shape, eps = options.get("shape", x.shape[-1:]), options.get("eps", 1e-5)
        if op == "layer_norm":
            return functional.layer_norm(x, shape, w, b, eps)
        if op == "rms_norm":
            usual = torch.finfo(inputs["x"].dtype).eps
            return functional.rms_norm(x, shape, w, options.get("eps", usual))
        if op == "group_norm":
            return functional.group_norm(x, options["groups"], w, b, eps)
        return functional.instance_norm(x, weight=w, bias=b, eps=eps)

    return Case(op, inputs, function, options, order)


def norms(draw: Draw) -> Iterator[Case]:
    n = draw.normal
    yield norm("layer_norm", {"x": n(2, 3, 5), "w": n(3, 5), "b": n(3, 5)}, {"shape": [3, 5]})
    yield norm("layer_norm", {"x": n(2, 37)}, {"eps": 0.1}, order=1)
    yield norm("rms_norm", {"x": n(3, 19), "w": n(19)}, {"eps": 1e-3})
    yield norm("rms_norm", {"x": 1e-4 * n(2, 2, 3)}, {"shape": [2, 3]}, order=1)
    yield norm("group_norm", {"x": n(2, 6, 2, 3), "w": n(6), "b": n(6)}, {"groups": 2})
    yield norm("group_norm", {"x": n(3, 12), "w": n(12), "b": n(12)}, {"groups": 3}, order=1)
    yield norm("instance_norm", {"x": n(2, 3, 7), "w": n(3), "b": n(3)}, {})
    yield norm("instance_norm", {"x": n(1, 2, 2, 3, 2)}, {}, order=1)


def additive(
    queries: Tensor, keys: Tensor, causal: bool, mask: Tensor | None, bias: Tensor | None
) -> Tensor:
    """Everything but the padding as one floating mask."""
    total = torch.zeros(queries.shape[-2], keys.shape[-2], dtype=torch.float64)
    if causal:
        total = total.masked_fill(torch.ones_like(total).triu(1).bool(), -torch.inf)
    if bias is not None:
        total = total + bias
    return total if mask is None else torch.where(mask, total, -torch.inf)


def attention(
    inputs: dict[str, Tensor], options: Options, order: int = 2, constants: tuple[str, ...] = ()
) -> Case:
    def function(q: Tensor, k: Tensor, v: Tensor, **masks: Tensor) -> Tensor:
        total = additive(q, k, options.get("causal", False), masks.get("mask"), masks.get("bias"))
        if "padding" in masks:
            total = torch.where(masks["padding"][:, None, None], -torch.inf, total)
        with sdpa_kernel(SDPBackend.MATH):
            scale = options.get("scale")
            return functional.scaled_dot_product_attention(q, k, v, total, scale=scale)

    return Case("attention", inputs, function, options, order, constants)


def attentions(draw: Draw) -> Iterator[Case]:
    n = draw.normal

    def sequences(queries: int, keys: int, *leading: int) -> dict[str, Tensor]:
        return {"q": n(*leading, queries, 3), "k": n(*leading, keys, 3), "v": n(*leading, keys, 2)}

    left_padding = torch.tensor([[1, 1, 0, 0], [0, 0, 0, 1]]).bool()
    mask = draw.uniform(3, 5) < 0.6
    mask[1] = False
    bias = n(2, 3, 4)
    bias[0, 1] = bias[1, :, 2] = -torch.inf
    yield attention(sequences(3, 5, 2), {"causal": True, "scale": 0.7})
    yield attention(sequences(5, 2), {"causal": True}, order=1)
    yield attention({**sequences(4, 4, 2, 2), "padding": left_padding}, {"causal": True})
    yield attention({**sequences(3, 5, 2), "mask": mask}, {}, order=1)
    yield attention({**sequences(3, 4, 2, 2), "bias": n(2, 1, 4)}, {})
    yield attention({**sequences(3, 4, 2), "bias": bias}, {}, order=1, constants=("bias",))
    yield attention({**sequences(3, 4, 2, 1), "q": n(2, 3, 3, 3)}, {}, order=1)


def module_case(
    op: str,
    module: nn.Module,
    draw: Draw,
    inputs: dict[str, Tensor],
    options: Options,
) -> Case:
    """As run_module() in tools/replay/transformer.c."""
    parameters = {name: 0.5 * draw.normal(*x.shape) for name, x in module.named_parameters()}

    def function(**given: Tensor) -> Tensor:
        values = {name: given.pop(name).requires_grad_() for name in parameters}
        y: Tensor = functional_call(module, values, (), given)
        if "parameter" not in options:
            return y
        return torch.autograd.grad(y.square().sum(), values[str(options["parameter"])])[0]

    order = 0 if "parameter" in options else 1
    return Case(op, inputs | parameters, function, options, order, list(parameters))


class Multihead(nn.MultiheadAttention):
    """Takes its inputs as Reel's layer does."""

    causal = False

    def forward(self, q: Tensor, **more: Tensor) -> Tensor:
        k = more.get("k", q)
        total = additive(q, k, self.causal, more.get("mask"), more.get("bias"))
        padding = more["padding"].logical_not().double().log() if "padding" in more else None
        return super().forward(q, k, more.get("v", k), padding, False, total)[0]


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.token_embedding, self.position_embedding = nn.Embedding(7, 4), nn.Embedding(6, 4)
        gelu = nn.GELU("tanh")
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(4, 2, 6, 0, gelu, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(4)

    def forward(self, x: Tensor) -> Tensor:
        x = self.token_embedding(x) + self.position_embedding(torch.arange(x.shape[1]))
        for layer in self.layers:
            x = layer(x, additive(x, x, True, None, None))
        return functional.linear(self.norm(x), self.token_embedding.weight)


def modules(draw: Draw) -> Iterator[Case]:
    n = draw.normal

    def multihead(inputs: dict[str, Tensor], layer: Options, options: Options) -> Case:
        module = Multihead(6, 2, batch_first=True, **layer)
        module.causal = options.get("causal", False)
        return module_case("multihead_attention", module, draw, inputs, {"heads": 2, **options})

    padding = torch.tensor([[0, 0, 0, 1], [0, 0, 1, 1]]).bool()
    cross = {"q": n(2, 3, 6), "k": n(2, 4, 5), "v": n(2, 4, 3), "bias": n(3, 4)}
    mask = torch.ones(3, 4).triu().bool()
    yield multihead({"q": n(2, 4, 6), "padding": padding}, {}, {"causal": True})
    yield multihead({"q": n(2, 3, 6), "k": n(2, 4, 6)}, {}, {"parameter": "in_proj_weight"})
    yield multihead({**cross, "mask": mask}, {"kdim": 5, "vdim": 3, "bias": False}, {})
    sizes: Options = {"layers": 2, "heads": 2, "hidden": 6, "context": 6}
    options = sizes | {"parameter": "token_embedding.weight"}
    yield module_case("gpt", Gpt(), draw, {"x": draw.integers(7, 2, 5)}, options)


def refusals(draw: Draw) -> Iterator[Case]:
    n = draw.normal
    yield Case("layer_norm", {"x": n(2, 3)}, None, {"shape": [2]})
    yield Case("group_norm", {"x": n(2, 5, 3)}, None, {"groups": 2})
    yield Case("instance_norm", {"x": n(2, 3, 1)}, None)
    yield Case("attention", {"q": n(2, 3), "k": n(4, 3), "v": n(5, 3)}, None)


def cases(draw: Draw) -> Iterator[Case]:
    for draw.dtype in torch.float32, torch.float64:
        yield from norms(draw)
        yield from attentions(draw)
    yield from modules(draw)
    yield from refusals(draw)
