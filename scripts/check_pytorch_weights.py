#!/usr/bin/env python3
"""Checks that weights pass between Reel and PyTorch in both directions.

It loads timm's ResNet-18 into Reel and compares the logits, trains it there for a few steps, and
loads the result into PyTorch. Run it by hand, with a Python that has timm, safetensors and h5py.
"""

import argparse
import ctypes
import sys
import tempfile
from ctypes import c_double, c_int, c_int32, c_int64, c_size_t, c_uint64
from pathlib import Path
from typing import ClassVar

import h5py
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
CLASSES = 1000
TRAINING_STEPS = 3

# From the public headers.
TRAIN, EVAL = 1, 2
CPU = 0
DTYPES = {torch.float32: 0, torch.int64: 2}


class Shape(ctypes.Structure):
    _fields_: ClassVar = [("rank", c_int32), ("size", c_int64 * 8)]


class Reel:
    """A ResNet-18 in the library, with each call checked."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.reel_last_error.restype = ctypes.c_char_p
        self.model = self.make("resnet_new", c_int(18), c_int64(CLASSES), None)

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, f"reel_{name}")(*arguments):
            sys.exit(self.library.reel_last_error().decode())

    def make(self, name: str, *arguments: object) -> c_uint64:
        function = getattr(self.library, f"reel_{name}")
        function.restype = c_uint64
        handle = c_uint64(function(*arguments))
        self.call("handle_status", handle)
        return handle

    def tensor(self, value: torch.Tensor) -> c_uint64:
        shape = Shape(value.dim(), (c_int64 * 8)(*value.shape))
        return self.make("tensor_from", *buffer_of(value), shape, DTYPES[value.dtype], CPU)

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        tape = self.make("tape_new", EVAL, None)
        logits = torch.empty(len(images), CLASSES)
        result = self.make("forward", tape, self.model, self.tensor(images))
        self.call("read", result, *buffer_of(logits))
        self.call("tape_free", tape)
        return logits

    def train(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        tape = self.make("tape_new", TRAIN, None)
        optimizer = self.make("sgd_new", self.model, c_double(0.01), None)
        for _ in range(TRAINING_STEPS):
            logits = self.make("forward", tape, self.model, self.tensor(images))
            loss = self.make("cross_entropy", tape, logits, self.tensor(labels), None)
            self.call("backward", tape, loss)
            self.call("optimizer_step", optimizer, tape)
            self.call("tape_reset", tape)


def buffer_of(value: torch.Tensor) -> tuple[ctypes.c_void_p, c_size_t]:
    return ctypes.c_void_p(value.data_ptr()), c_size_t(value.nbytes)


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix == ".safetensors":
        return dict(load_file(path))
    with h5py.File(path) as file:
        return {name: torch.as_tensor(value[()]) for name, value in file.items()}


def pytorch_logits(path: Path, images: torch.Tensor) -> torch.Tensor:
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(read_weights(path), strict=True)
    with torch.no_grad():
        return model(images)


def difference(label: str, a: torch.Tensor, b: torch.Tensor) -> float:
    largest = float((a - b).abs().max())
    print(f"{label}: logits differ by at most {largest:.1e}")
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=ROOT / "build/lib/libreel.so")
    parser.add_argument("--weights", type=Path, help="default: download timm/resnet18.a1_in1k")
    arguments = parser.parse_args()
    weights = arguments.weights or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    pretrained = Path(weights)

    torch.manual_seed(0)
    images, labels = torch.randn(4, 3, 224, 224), torch.randint(CLASSES, (4,))
    reel = Reel(arguments.library)
    reel.call("weights_load", bytes(pretrained), reel.model, None, None)
    before = reel.logits(images)
    errors = [difference("PyTorch to Reel", before, pytorch_logits(pretrained, images))]

    reel.train(images, labels)
    after = reel.logits(images)
    if difference("before and after training", before, after) < 100 * TOLERANCE:
        sys.exit("training changed too little to show anything")
    with tempfile.TemporaryDirectory() as folder:
        for name in ["trained.safetensors", "trained.h5"]:
            path = Path(folder, name)
            reel.call("weights_save", bytes(path), reel.model, None)
            loaded = pytorch_logits(path, images)
            errors.append(difference(f"Reel to PyTorch, {name}", after, loaded))
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"the limit is {TOLERANCE}")


if __name__ == "__main__":
    main()
