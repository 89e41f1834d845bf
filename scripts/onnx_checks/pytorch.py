"""Models from both of PyTorch's exporters, run at a batch size other than the example's."""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from .common import ReelError, difference, run_reel


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class UNet(nn.Module):  # type: ignore[misc]
    """Goes up in each of the usual ways, and pads or resizes to meet odd sizes."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([block(3, 4), block(4, 4), block(4, 4), block(4, 4)])
        self.widen = nn.ConvTranspose2d(4, 4, 2, stride=2)
        self.up = nn.ModuleList([block(8, 4), block(8, 4), block(8, 2)])

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = skips.pop()
        for level, up in enumerate(self.up):
            skip = skips.pop()
            if level == 0:
                x = functional.interpolate(x, size=skip.shape[2:], mode="bilinear")
            elif level == 1:
                x = self.widen(x)
            else:
                x = functional.interpolate(x, scale_factor=2.0)
            rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = functional.pad(x, [columns // 2, columns - columns // 2, 0, rows])
            x = up(torch.cat([skip, x], 1))
        return x


class Rows(nn.Module):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return x.view(x.size(0), -1)


def mlp() -> nn.Module:
    return nn.Sequential(
        *[Rows(), nn.Linear(12, 8), nn.GELU(), nn.BatchNorm1d(8), nn.Dropout(0.3)],
        *[nn.Linear(8, 8), nn.LayerNorm(8), nn.SiLU(), nn.Linear(8, 3), nn.LogSoftmax(1)],
    )


def line_convnet() -> nn.Module:
    return nn.Sequential(
        *[nn.Conv1d(2, 4, 4, padding="same"), nn.PReLU(4), nn.MaxPool1d(3, 2, ceil_mode=True)],
        *[nn.Conv1d(4, 4, 3, padding=2, dilation=2, padding_mode="reflect"), nn.GroupNorm(2, 4)],
        *[nn.Hardswish(), nn.AvgPool1d(3, 2, 1), nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), nn.ELU()],
        *[nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular"), nn.InstanceNorm1d(2)],
        *[nn.Upsample(scale_factor=2, mode="linear", align_corners=True), nn.LeakyReLU()],
        *[nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(2, 3), nn.Softmax(1)],
    )


def vgg() -> nn.Module:
    model = torchvision.models.VGG(torchvision.models.vgg.make_layers([8, "M", 8, "M"], True), 10)
    model.classifier = nn.Sequential(
        nn.Linear(8 * 49, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, 10)
    )
    return model


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "resnet18": (torchvision.models.resnet18, (3, 64, 64)),
    "vgg": (vgg, (3, 56, 56)),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, (3, 64, 64)),
    "unet": (UNet, (3, 19, 22)),
    "mlp": (mlp, (3, 4)),
    "line_convnet": (line_convnet, (2, 30)),
}


def prepare(name: str) -> tuple[nn.Module, Tensor]:
    """A model whose statistics are those of its input, and a batch of three."""
    torch.manual_seed(0)
    make, shape = MODELS[name]
    model = make()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(8, *shape))
    return model.eval(), torch.randn(3, *shape)


def export(model: nn.Module, x: Tensor, path: Path, opset: int | None) -> None:
    """With an opset, by TorchScript; without, by dynamo, which puts weights in a second file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if opset:
            options = {"opset_version": opset, "dynamic_axes": {"x": {0: "batch"}}}
            torch.onnx.export(model, (x[:2],), path, input_names=["x"], dynamo=False, **options)
        else:
            torch.onnx.export(model, (x[:2],), path, dynamic_shapes=[{0: "batch"}], verbose=False)


def run(folder: Path) -> list[str]:
    faults = []
    for name in MODELS:
        model, x = prepare(name)
        wanted = model(x).detach().numpy()
        for opset in [None, 11 if name in ("unet", "line_convnet") else 9, 13, 20]:
            label = f"{name}, " + (f"TorchScript at opset {opset}" if opset else "dynamo")
            export(model, x, path := folder / f"{name}.onnx", opset)
            try:
                [got] = run_reel(path, [x.numpy()], 1)
            except ReelError as error:
                faults.append(f"{label}: {error}")
                continue
            if fault := difference(got, wanted, rtol=0, atol=1e-4):
                faults.append(f"{label}: {fault}")
            else:
                print(f"pytorch: {label}: within {abs(got - wanted).max():.1e}", flush=True)
    return faults
