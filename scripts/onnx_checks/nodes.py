"""The onnx package's own node tests."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from .common import Array, ReelError, difference, run_reel


def as_array(value: object) -> Array:
    """What .npy cannot hold becomes a number, since the model's own types are refused first."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return np.zeros(())
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 else np.zeros(())


def outcome(case: Any, path: Path) -> str:  # noqa: ANN401
    """ "matched", "refused", or what went wrong."""
    onnx.save(case.model, path)
    inputs, outputs = ([as_array(value) for value in part] for part in case.data_sets[0])
    try:
        results = run_reel(path, inputs, len(outputs))
    except ReelError as error:
        return "refused" if re.search(r"not supported|is supported", str(error)) else str(error)
    for got, wanted in zip(results, outputs, strict=True):
        if fault := difference(got, wanted, case.rtol, case.atol):
            return fault
    return "matched"


def run(folder: Path) -> list[str]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    outcomes = {case.name: outcome(case, folder / "model.onnx") for case in cases}
    counts = Counter(outcomes.values())
    print(f"nodes: of {len(cases)}, {counts['matched']} match and {counts['refused']} are refused")
    return [f"{name}: {end}" for name, end in outcomes.items() if end not in ("matched", "refused")]
