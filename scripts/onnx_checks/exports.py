"""The modules that the test suite exports, which it leaves with their inputs and outputs."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx

from .common import PROGRAMS, differences, run_onnxruntime


def check(model: Path) -> list[str]:
    inputs = [np.load(path) for path in sorted(model.parent.glob(f"{model.stem}.input*.npy"))]
    outputs = sorted(model.parent.glob(f"{model.stem}.output*.npy"))
    try:
        onnx.checker.check_model(model, full_check=True)
        got = run_onnxruntime(model, inputs)
    except Exception as error:  # neither library has a base class for its own
        return [f"{model.stem}: {error}"]
    return differences([path.stem for path in outputs], got, [np.load(path) for path in outputs])


def run(folder: Path) -> list[str]:
    environment = {**os.environ, "REEL_TEST_EXPORTS": str(folder)}
    subprocess.run([PROGRAMS / "reel-tests", "deploy/onnx_export"], env=environment, check=True)
    found = [check(model) for model in sorted(folder.glob("*.onnx"))]
    print(f"exports: {found.count([])} of {len(found)} pass the checker and match ONNX Runtime")
    return [fault for faults in found for fault in faults] if found else ["nothing was exported"]
