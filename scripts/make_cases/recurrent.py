"""Recurrent operations, cells and layers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from case import Case, Draw
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LAYERS: dict[str, Callable[..., nn.Module]] = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
CELLS: dict[str, Callable[..., nn.Module]] = {
    "rnn": nn.RNNCell,
    "lstm": nn.LSTMCell,
    "gru": nn.GRUCell,
}
STATES = ("hidden", "cell")


def parameters(draw: Draw, module: nn.Module) -> dict[str, Tensor]:
    return {name: draw.normal(*p.shape) / 2 for name, p in module.named_parameters()}


def states(draw: Draw, kind: str, *shape: int) -> dict[str, Tensor]:
    return {name: draw.normal(*shape) for name in STATES[: 2 if kind == "lstm" else 1]}


def call(module: nn.Module, x: object, inputs: dict[str, Tensor]) -> list[Tensor]:
    """Every output of `module`, whose initial state and parameters are among the inputs."""
    start = tuple(inputs.pop(name) for name in STATES if name in inputs)
    outputs = functional_call(module, inputs, (x, start[0] if len(start) == 1 else start or None))
    if isinstance(outputs, Tensor):
        return [outputs]
    return [outputs[0], *(outputs[1] if isinstance(outputs[1], tuple) else outputs[1:])]


def outputs_of(layer: nn.Module, x: Tensor, **inputs: Tensor) -> list[Tensor]:
    if "lengths" not in inputs:
        return call(layer, x, inputs)
    packed = pack_padded_sequence(x, inputs.pop("lengths"), batch_first=True, enforce_sorted=False)
    y, *finals = call(layer, packed, inputs)
    padded = pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])
    return [padded[0], *finals]


def all_outputs(layer: nn.Module, /, **inputs: Tensor) -> Tensor:
    return torch.cat([output.flatten() for output in outputs_of(layer, **inputs)])


def sequence(layer: nn.Module, /, **inputs: Tensor) -> Tensor:
    named = {f"{k}_l0" if k.endswith("h") else k: x for k, x in inputs.items() if k != "lengths"}
    named |= {k: inputs[k][None] for k in STATES if k in inputs}
    named |= {k: inputs[k] for k in ["lengths"] if k in inputs}
    return outputs_of(layer, **named)[0]


def step(cell: nn.Module, /, x: Tensor, **inputs: Tensor) -> Tensor:
    return call(cell, x, inputs)[0]


def cases(draw: Draw) -> Iterator[Case]:
    lengths = {"lengths": torch.tensor([2, 4, 1])}
    for kind, relu in [("rnn", False), ("rnn", True), ("lstm", False), ("gru", False)]:
        extra = {"nonlinearity": "relu"} if relu else {}
        new_layer = partial(LAYERS[kind], 3, 2, batch_first=True, dtype=torch.float64, **extra)
        for draw.dtype, bias in [(torch.float64, True), (torch.float32, False)]:
            cell = CELLS[kind](3, 2, bias=bias, **extra)
            inputs = parameters(draw, cell) | (states(draw, kind, 3, 2) if bias else {})
            if bias:
                one = {"x": draw.normal(3, 3), **inputs}
                yield Case(f"{kind}_cell", one, partial(step, cell), {"relu": relu})
            inputs |= {"x": draw.normal(3, 4, 3), **(lengths if bias else {})}
            yield Case(kind, inputs, partial(sequence, new_layer(bias=bias)), {"relu": relu}, 2)

        for draw.dtype, layers, ways, padded in [
            (torch.float64, 2, 2, True),
            (torch.float32, 2, 1, False),
        ]:
            if relu and not padded:
                continue
            layer = new_layer(num_layers=layers, bidirectional=ways == 2)
            weights = parameters(draw, layer)
            inputs = {"x": draw.normal(3, 5, 3), **weights, **(lengths if padded else {})}
            inputs |= states(draw, kind, layers * ways, 3, 2)
            sizes = {"input_size": 3, "hidden_size": 2, "layers": layers}
            options = {**sizes, "bidirectional": ways == 2, "relu": relu}
            yield Case(
                f"{kind}_layer", inputs, partial(all_outputs, layer), options, 2, list(weights)
            )

    good = {"x": draw.normal(3, 4, 3), **parameters(draw, nn.GRUCell(3, 2))}
    yield Case("lstm", good, None)
    yield Case("gru", good | {"lengths": torch.tensor([2, 5, 1])}, None)
