#!/usr/bin/env python3
"""Checks ONNX import and export against onnx, ONNX Runtime and PyTorch.

The parts:
  forms     random attributes of the operators, in each opset's form, against ONNX Runtime
  exports   the test suite's exported modules, by onnx's checker and ONNX Runtime
  nodes     onnx's own node tests: each must match, or be refused by name
  pytorch   models from both of PyTorch's exporters, against PyTorch
  fixtures  no check: writes the files in tests/deploy/onnx_files
  seeds     no check: writes the fuzzer's seeds in tests/fuzz/inputs/onnx

The first two are the default. They are quick, and need only numpy, onnx and onnxruntime. `pytorch`
and `fixtures` need torch, torchvision and onnxscript. REEL_BUILD names the build folder.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

PARTS = ["forms", "exports", "nodes", "pytorch", "fixtures", "seeds"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parts = parser.parse_args().parts or PARTS[:2]
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    faults: list[str] = []
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            faults += importlib.import_module(f"onnx_checks.{part}").run(Path(folder))
    if faults:
        sys.exit("\n".join([*faults, f"{len(faults)} checks failed."]))


if __name__ == "__main__":
    main()
