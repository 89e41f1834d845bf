"""One reference case, and how PyTorch's answer to it is written. See docs/programs.md."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import h5py
import numpy as np
import torch

Option = float | str | Sequence[float]
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-10}


class Draw:
    """Seeded inputs in `dtype`, which a family may change between cases."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype = torch.float64

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=self.generator, dtype=self.dtype)

    def uniform(self, *shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=self.generator, dtype=self.dtype)

    def integers(self, limit: int, *shape: int) -> torch.Tensor:
        return torch.randint(limit, shape, generator=self.generator)


@dataclass
class Case:
    """`function` takes the inputs by name, in float64. Without one, Reel must refuse the case."""

    op: str
    inputs: Mapping[str, torch.Tensor]  # a bool is written as int64
    function: Callable[..., torch.Tensor] | None
    options: Mapping[str, Option] = field(default_factory=dict)
    order: int = 1  # of the derivatives to check: 0, 1 or 2
    constants: Sequence[str] = ()  # floating inputs that get no gradient


def gradients(
    total: torch.Tensor, variables: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    if not total.requires_grad:
        return {name: torch.zeros_like(value) for name, value in variables.items()}
    found = torch.autograd.grad(
        total, list(variables.values()), create_graph=True, materialize_grads=True
    )
    return dict(zip(variables, found, strict=True))


def answers(
    case: Case, function: Callable[..., torch.Tensor], dtype: torch.dtype
) -> dict[str, torch.Tensor]:
    draw = Draw(1)
    draw.dtype = dtype
    floats = {
        k: x.detach().double().clone() for k, x in case.inputs.items() if x.is_floating_point()
    }
    variables = {
        k: x.requires_grad_() for k, x in floats.items() if case.order and k not in case.constants
    }
    y = function(**{**case.inputs, **floats})
    found = {"out/y": y.to(dtype) if y.is_floating_point() else y}
    if not variables:
        return found
    dy = draw.normal(*y.shape).double().requires_grad_()
    first = gradients((y * dy).sum(), variables)
    wide = {"dy": dy, **{f"grad/{k}": x for k, x in first.items()}}
    if case.order > 1:
        v = {k: draw.normal(*x.shape).double() for k, x in variables.items()}
        total = torch.stack([(first[k] * v[k]).sum() for k in v]).sum()
        wide |= {f"v/{k}": x for k, x in v.items()}
        wide |= {f"grad2/{k}": x for k, x in gradients(total, {**variables, "dy": dy}).items()}
    return found | {path: x.to(dtype) for path, x in wide.items()}


def write(group: h5py.Group, case: Case) -> None:
    dtypes = [x.dtype for x in case.inputs.values() if x.is_floating_point()]
    dtype = dtypes[0] if dtypes else torch.float64
    data = {f"in/{name}": x for name, x in case.inputs.items()}
    options: dict[str, Option] = {"op": case.op, **case.options}
    if case.function:
        data |= answers(case, case.function, dtype)
        options["tol"] = TOLERANCE[dtype]
    else:
        options["error"] = 1
    for name, option in options.items():
        value = np.asarray(option.encode() if isinstance(option, str) else option)
        group.attrs[name] = value.astype(np.int64) if value.dtype == bool else value
    for path, x in data.items():
        group[path] = (x if x.is_floating_point() else x.long()).detach().numpy()
