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

GOOD_ENDS = ["matched", "rounded", "refused"]

# These ask for more digits than their dtype's own arithmetic keeps: the logarithm of a sum that
# rounds to 1, or 16-bit results to 1e-3. They must still be within one rounding at the scale of 1.
FINER_THAN_ROUNDING = re.compile(r"logsoftmax_small_log_probability|attention_.*(bf|fp)16_expanded")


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
    """One of GOOD_ENDS, or what went wrong."""
    onnx.save(case.model, path)
    inputs, outputs = ([as_array(value) for value in part] for part in case.data_sets[0])
    try:
        results = run_reel(path, inputs, len(outputs))
    except ReelError as error:
        return "refused" if re.search(r"not supported|is supported", str(error)) else str(error)
    end = "matched"
    for got, wanted in zip(results, outputs, strict=True):
        if fault := difference(got, wanted, case.rtol, case.atol):
            if not FINER_THAN_ROUNDING.search(case.name):
                return fault
            rounding = 2**-7 if "bf16" in case.name else np.finfo(wanted.dtype).eps
            end = difference(got, wanted, 0, rounding) or "rounded"
    return end


def run(folder: Path) -> list[str]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    outcomes = {case.name: outcome(case, folder / "model.onnx") for case in cases}
    counts = Counter(outcomes.values())
    print(f"nodes: of {len(cases)},", ", ".join(f"{counts[end]} {end}" for end in GOOD_ENDS))
    return [f"{name}: {end}" for name, end in outcomes.items() if end not in GOOD_ENDS]
