"""Running a model in Reel and in ONNX Runtime, and comparing what comes out."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Array = Any
ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / os.environ.get("REEL_BUILD", "build") / "bin"


class ReelError(Exception):
    """`reel run` ended in good order, with this message."""


def run_reel(model: Path, inputs: Sequence[Array], outputs: int) -> list[Array]:
    command: list[str | Path] = [PROGRAMS / "reel", "run", model]
    for index, array in enumerate(inputs):
        np.save(path := model.with_name(f"in{index}.npy"), array)
        command += ["--input", path]
    paths = [model.with_name(f"out{index}.npy") for index in range(outputs)]
    for path in paths:
        command += ["--output", path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 1 and result.stderr.startswith("reel: "):
        raise ReelError(result.stderr.strip())
    if result.returncode:
        raise RuntimeError(f"{command} ended with {result.returncode}:\n{result.stderr}")
    return [np.load(path) for path in paths]


def run_onnxruntime(model: Path, inputs: Sequence[Array]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return list(session.run(None, dict(zip(names, inputs, strict=True))))


def difference(got: Array, wanted: Array, rtol: float = 1e-4, atol: float = 1e-5) -> str | None:
    """What is wrong with `got`, if anything. Reel gives int32 as int64."""
    dtype = np.int64 if wanted.dtype == np.int32 else wanted.dtype
    if got.shape != wanted.shape or got.dtype != dtype:
        return f"{got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
    if wanted.dtype.kind == "f":
        close = np.isclose(got, wanted, rtol, atol, equal_nan=True)
    else:
        close = got == wanted
    return None if close.all() else f"{got[~close][:3]}, not {wanted[~close][:3]}"


def differences(names: Sequence[str], got: Sequence[Array], wanted: Sequence[Array]) -> list[str]:
    found = zip(names, map(difference, got, wanted), strict=True)
    return [f"{name}: {fault}" for name, fault in found if fault]
