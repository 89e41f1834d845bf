#!/usr/bin/env python3
"""The PyTorch twin of reel-bench: the same models, the same step and the same line of JSON."""

import argparse
import json
import re
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

WARM_UP_STEPS = 3
MIN_TIMED_STEPS = 3
# The modes that compile, with torch.compile's own names for them. The second adds CUDA graphs.
COMPILED = {"compile": "default", "reduce-overhead": "reduce-overhead"}


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def mlp(size: int, classes: int) -> nn.Module:
    hidden = [nn.Linear(size * size, 256), relu(), nn.Linear(256, 128), relu()]
    return nn.Sequential(*hidden, nn.Linear(128, classes))


def convnet(size: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in (1, 32), (32, 64):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), relu(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(64 * (size // 4) ** 2, 128), relu()]
    return nn.Sequential(*layers, nn.Linear(128, classes))


def autoencoder(size: int, _classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 32, 4, stride=2, padding=1),
        relu(),
        nn.Conv2d(32, 64, 4, stride=2, padding=1),
        relu(),
        nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1, output_padding=size // 2 % 2),
        relu(),
        nn.ConvTranspose2d(32, 1, 4, stride=2, padding=1, output_padding=size % 2),
        nn.Tanh(),
    )


def conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def image_head(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            narrow = outputs // 4
            body = [*conv_norm(inputs, narrow, 1), relu()]
            body += [*conv_norm(narrow, narrow, 3, stride), relu(), *conv_norm(narrow, outputs, 1)]
        else:
            body = [*conv_norm(inputs, outputs, 3, stride), relu(), *conv_norm(outputs, outputs, 3)]
        reshapes = stride > 1 or inputs != outputs
        self.body = nn.Sequential(*body)
        self.shortcut = nn.Sequential(*(conv_norm(inputs, outputs, 1, stride) if reshapes else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.body(x).add_(self.shortcut(x)))


def residual_stages(
    width: int, stages: list[tuple[int, int]], classes: int, bottleneck: bool = False
) -> list[nn.Module]:
    """Each stage is its width and its number of blocks; all but the first halve the image."""
    blocks: list[nn.Module] = []
    for outputs, count in stages:
        for stride in [2 if blocks else 1] + [1] * (count - 1):
            blocks.append(Residual(width, outputs, stride, bottleneck))
            width = outputs
    return blocks + image_head(width, classes)


def imagenet_stem() -> list[nn.Module]:
    return [*conv_norm(3, 64, 7, stride=2), relu(), nn.MaxPool2d(3, stride=2, padding=1)]


def resnet20(_size: int, classes: int) -> nn.Module:
    stages = [(16, 3), (32, 3), (64, 3)]
    return nn.Sequential(*conv_norm(3, 16, 3), relu(), *residual_stages(16, stages, classes))


def resnet18(_size: int, classes: int) -> nn.Module:
    stages = [(64, 2), (128, 2), (256, 2), (512, 2)]
    return nn.Sequential(*imagenet_stem(), *residual_stages(64, stages, classes))


def resnet50(_size: int, classes: int) -> nn.Module:
    stages = [(256, 3), (512, 4), (1024, 6), (2048, 3)]
    return nn.Sequential(*imagenet_stem(), *residual_stages(64, stages, classes, bottleneck=True))


def mobilenet(_size: int, classes: int) -> nn.Module:
    plan = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)]
    plan += [(512, 1)] * 5 + [(1024, 2), (1024, 1)]
    width = 32
    layers = [*conv_norm(3, width, 3, stride=2), relu()]
    for outputs, stride in plan:
        layers += [*conv_norm(width, width, 3, stride, groups=width), relu()]
        layers += [*conv_norm(width, outputs, 1), relu()]
        width = outputs
    return nn.Sequential(*layers, *image_head(width, classes))


def conv1d(_size: int, classes: int) -> nn.Module:
    wide = nn.Conv1d(1, 64, 80, stride=4, padding=38, bias=False)
    layers = [wide, nn.BatchNorm1d(64), relu()]
    for inputs, outputs in (64, 64), (64, 128), (128, 256):
        narrow = nn.Conv1d(inputs, outputs, 3, padding=1, bias=False)
        layers += [nn.MaxPool1d(4), narrow, nn.BatchNorm1d(outputs), relu()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(256, classes))


class Block(nn.Module):
    """Lighter than nn.TransformerEncoderLayer, whose attention copies to put time first."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.join = nn.Linear(width, width)
        hidden = [nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)]
        self.perceptron = nn.Sequential(nn.LayerNorm(width), *hidden)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.project(x).chunk(3, dim=2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.join(y.transpose(1, 2).flatten(2))
        return x.add(self.perceptron(x))


class Gpt(nn.Module):
    def __init__(self, size: int, classes: int, width: int = 256) -> None:
        super().__init__()
        self.tokens = nn.Embedding(classes, width)
        self.positions = nn.Parameter(torch.empty(size, width))
        self.body = nn.Sequential(*(Block(width, heads=4) for _ in range(4)), nn.LayerNorm(width))
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.body(self.tokens(x) + self.positions)
        return functional.linear(x, self.tokens.weight).flatten(0, 1)


class Lstm(nn.Module):
    """Time comes first, which is nn.LSTM's own order."""

    def __init__(self, _size: int, classes: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(classes, 128)
        self.body = nn.LSTM(128, 256, num_layers=2)
        self.head = nn.Linear(256, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        states, _ = self.body(self.tokens(x.T))
        return torch.flatten(self.head(states), 0, 1)


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)


def sgd(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4, fused=True)


@dataclass(frozen=True)
class Workload:
    """As in workloads.h."""

    new_model: Callable[[int, int], nn.Module]
    new_optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    batch: int
    channels: int
    spatial_axes: int
    size: int
    classes: int

    def draw_input(self) -> torch.Tensor:
        if self.channels == 0:
            return torch.randint(self.classes, (self.batch, self.size))
        if self.spatial_axes == 0:
            return torch.randn(self.batch, self.size * self.size)
        return torch.randn(self.batch, self.channels, *[self.size] * self.spatial_axes)


WORKLOADS = {
    "mlp": Workload(mlp, adam, 64, 1, 0, 28, 10),
    "convnet": Workload(convnet, adam, 128, 1, 2, 28, 10),
    "autoencoder": Workload(autoencoder, adam, 128, 1, 2, 28, 0),
    "resnet20": Workload(resnet20, sgd, 128, 3, 2, 32, 10),
    "resnet18": Workload(resnet18, sgd, 16, 3, 2, 224, 1000),
    "resnet50": Workload(resnet50, sgd, 8, 3, 2, 224, 1000),
    "mobilenet": Workload(mobilenet, sgd, 16, 3, 2, 224, 1000),
    "conv1d": Workload(conv1d, adam, 32, 1, 1, 8000, 10),
    "gpt": Workload(Gpt, adamw, 16, 0, 1, 128, 96),
    "lstm": Workload(Lstm, adamw, 32, 0, 1, 128, 96),
}


def make_step(work: Workload, model: nn.Module, args: argparse.Namespace) -> Callable[[], None]:
    x = work.draw_input().to(args.device)
    model.to(args.device).train(not args.eval)
    if args.mode != "eager" and work.spatial_axes == 2:
        x = x.contiguous(memory_format=torch.channels_last)
        model.to(memory_format=torch.channels_last)
    forward = torch.compile(model, mode=COMPILED[args.mode]) if args.mode in COMPILED else model
    # A switched-off autocast would still cost time to enter.
    precision = torch.autocast(x.device.type, torch.bfloat16) if args.bf16 else nullcontext()

    def infer() -> None:
        with torch.inference_mode(), precision:
            forward(x)

    if args.eval:
        return infer

    optimizer = work.new_optimizer(model)
    loss = nn.CrossEntropyLoss() if work.classes else nn.MSELoss()
    labels = work.batch if work.channels else x.numel()
    target = torch.randint(work.classes, (labels,), device=x.device) if work.classes else x

    def train() -> None:
        optimizer.zero_grad()
        with precision:
            value = loss(forward(x), target)
        value.backward()
        optimizer.step()

    return train


def median_step(step: Callable[[], None], device: torch.device, seconds: float) -> float:
    def timed() -> float:
        start = time.perf_counter()
        step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    for _ in range(WARM_UP_STEPS):
        timed()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_TIMED_STEPS or time.perf_counter() < deadline:
        times.append(timed())
    return statistics.median(times)


def peak_resident_mib() -> int:
    """Not from getrusage(), whose peak includes that of the process that started this one."""
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument(
        "--mode", choices=["eager", "channels_last", *COMPILED], default="channels_last"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="how long to time steps for")
    parser.add_argument("--batch", type=int, help="samples in a step")
    parser.add_argument("--size", type=int, help="the input's side or length")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--eval", action="store_true", help="time the forward pass alone")
    precision = parser.add_mutually_exclusive_group()
    precision.add_argument("--bf16", action="store_true", help="mixed precision, by autocast")
    precision.add_argument("--tf32", action="store_true", help="for products and convolutions")
    args = parser.parse_args()
    if args.device.type != "cuda" and (args.tf32 or args.mode == "reduce-overhead"):
        parser.error("--tf32 and --mode reduce-overhead need a GPU: give --device cuda")

    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    # Left alone, PyTorch uses TF32 for convolutions and not for products.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.tf32
    work = WORKLOADS[args.workload]
    work = replace(work, batch=args.batch or work.batch, size=args.size or work.size)
    model = work.new_model(work.size, work.classes)
    step_seconds = median_step(make_step(work, model, args), args.device, args.seconds)
    result = {
        "workload": args.workload,
        "mode": args.mode,
        "torch": torch.__version__,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "batch": work.batch,
        "step_ms": round(1e3 * step_seconds, 4),
        "peak_rss_mib": peak_resident_mib(),
        "precision": "bfloat16" if args.bf16 else "tf32" if args.tf32 else "float32",
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
