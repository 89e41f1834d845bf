#!/usr/bin/env python3
"""Measures the C export, and prints Markdown tables.

`speed` exports torchvision's ResNet-18 from PyTorch, checks its output, and times it beside ONNX
Runtime on one thread. `int8` compares the two exports of the Fashion-MNIST convnet and ResNet-20,
which it trains unless the work folder has their checkpoints. Times are processor times, and the
contestants take turns. The Makefile's flags serve unless CFLAGS is set.
"""

import argparse
import gzip
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

BIN = Path(__file__).resolve().parent.parent / "build/bin"
FASHION = Path("/usr/share/datasets/fashion-mnist")
TRAINING = {
    "convnet": ["mnist", "--model", "convnet", "--epochs", "3"],
    "resnet20": ["resnet", "--epochs", "1"],
}
CALIBRATION_SAMPLES = 500


def call(*command: str | Path) -> float:
    """Returns the processor seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=sys.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def export(options: argparse.Namespace, model: Path, name: str, *flags: str | Path) -> Path:
    folder: Path = options.work / name
    call(options.bin / "reel", "export", model, "--out", folder, *flags)
    print(f"{name} compiled in {call('make', '-C', folder):.1f} s", file=sys.stderr)
    return folder / "run"


def make_resnet18(path: Path, image: Any) -> Any:  # noqa: ANN401
    """Returns PyTorch's output."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    with torch.no_grad():
        model(torch.randn(2, 3, 224, 224))  # so that BatchNorm has statistics to fold
        model.eval()
        torch.onnx.export(model, (torch.from_numpy(image),), path, dynamo=False)
        return model(torch.from_numpy(image)).numpy()


def measure_speed(options: argparse.Namespace) -> None:
    import onnxruntime

    work, count = options.work, 30
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    wanted = make_resnet18(work / "resnet18.onnx", image)
    run = export(options, work / "resnet18.onnx", "resnet18")
    image.repeat(count, axis=0).tofile(work / "in")

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(work / "resnet18.onnx", settings)
    feed = {session.get_inputs()[0].name: image}
    session.run(None, feed)
    ours, theirs = [], []
    for _ in range(options.rounds):
        ours.append(call(run, work / "in", work / "out") / count)
        start = time.process_time()
        for _ in range(count):
            session.run(None, feed)
        theirs.append((time.process_time() - start) / count)
    error = np.abs(np.fromfile(work / "out", np.float32).reshape(count, -1) - wanted).max()
    a, b = statistics.median(ours), statistics.median(theirs)
    print(f"| exported C | ONNX Runtime {onnxruntime.__version__} | ratio | off PyTorch by |")
    print(f"|---|---|---|---|\n| {a * 1e3:.1f} ms | {b * 1e3:.1f} ms | {a / b:.2f} | {error:.1e} |")


def read_idx(name: str, header: int) -> Any:  # noqa: ANN401
    return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)


def read_images(split: str) -> Any:  # noqa: ANN401
    pixels = read_idx(f"{split}-images-idx3-ubyte.gz", 16)
    return pixels.reshape(-1, 1, 28, 28).astype(np.float32) / 255


def measure_int8(options: argparse.Namespace) -> None:
    work, labels = options.work, read_idx("t10k-labels-idx1-ubyte.gz", 8)
    np.save(work / "samples.npy", read_images("train")[:CALIBRATION_SAMPLES])
    read_images("t10k").tofile(work / "in")
    rows = ["| model | export | accuracy | size of `run` | time a sample |\n|---|---|---|---|---|"]
    for name, (program, *flags) in TRAINING.items():
        checkpoint, model = work / f"{name}.h5", work / f"{name}.onnx"
        if not checkpoint.exists():
            call(options.bin / program, *flags, "--checkpoint", checkpoint)
        call(options.bin / "reel-bench-export", name, "--checkpoint", checkpoint, "--out", model)
        int8 = ["--int8", "--calibrate", work / "samples.npy"]
        runs = {
            "float32": export(options, model, name),
            "int8": export(options, model, f"{name}-int8", *int8),
        }
        seconds: dict[str, list[float]] = {kind: [] for kind in runs}
        for _ in range(options.rounds):
            for kind, run in runs.items():
                seconds[kind].append(call(run, work / "in", work / kind))
        for kind, run in runs.items():
            classes = np.fromfile(work / kind, np.float32).reshape(len(labels), -1).argmax(1)
            each = statistics.median(seconds[kind]) / len(labels)
            rows.append(
                f"| {name} | {kind} | {(classes == labels).mean():.2%} "
                f"| {run.stat().st_size:,} | {each * 1e3:.3f} ms |"
            )
    print("\n".join(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "int8"])
    parser.add_argument("--bin", type=Path, default=BIN, help="the folder of Reel's programs")
    parser.add_argument("--work", type=Path, default=BIN.parent / "bench-export")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    (measure_speed if options.what == "speed" else measure_int8)(options)


if __name__ == "__main__":
    main()
