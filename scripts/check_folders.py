#!/usr/bin/env python3
"""Checks that each folder includes only headers that it may depend on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = "include/reel"

# A folder of the library may include itself and the rows above it, but not the rest of its row.
LIBRARY = [
    [PUBLIC],
    ["src/core"],
    ["src/tensor"],
    ["src/cpu", "src/cuda"],
    ["src/autograd"],
    ["src/ops"],
    ["src/layers"],
    ["src/optim"],
    ["src/io"],
    ["src/data"],
    ["src/train", "src/dist", "src/deploy"],
]
ROW = {folder: row for row, folders in enumerate(LIBRARY) for folder in folders}

# Programs see only the public headers, and share their command-line code in examples/.
PROGRAMS = ["examples", "tools", "bench"]
MAY_REACH_INSIDE = ["bench/kernels.c"]  # it times kernels one at a time

SOURCE_SUFFIXES = {".c", ".h", ".cu", ".cuh", ".inc"}
SEARCH_PATH = ["include", "src", "examples", "tests", "."]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path) -> str:
    parts = path.relative_to(ROOT).parts
    return "/".join(parts[:2]) if parts[0] in ("include", "src") else parts[0]


def find_header(name: str, includer: Path) -> Path | None:
    """None for a header that is not the project's."""
    for base in [includer.parent, *(ROOT / folder for folder in SEARCH_PATH)]:
        path = (base / name).resolve()
        if path.is_file() and path.is_relative_to(ROOT):
            return path
    return None


def may_include(folder: str, other: str) -> bool:
    if folder in PROGRAMS:
        return other in (folder, PUBLIC, "examples")
    return other == folder or (other in ROW and ROW[other] < ROW[folder])


def faults_in(path: Path) -> Iterator[str]:
    name, folder = path.relative_to(ROOT).as_posix(), folder_of(path)
    if name in MAY_REACH_INSIDE:
        return
    if folder not in ROW and folder not in PROGRAMS:
        yield f"{name}: {folder} is not in the table in {Path(__file__).name}"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        match = INCLUDE.match(line)
        header = find_header(match[1], path) if match else None
        if header and not may_include(folder, folder_of(header)):
            yield f"{name}:{number}: {folder} may not include {header.relative_to(ROOT)}"


def main() -> None:
    paths = [path for top in ["include", "src", *PROGRAMS] for path in (ROOT / top).rglob("*")]
    sources = sorted(path for path in paths if path.suffix in SOURCE_SUFFIXES)
    faults = [fault for path in sources for fault in faults_in(path)]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(sources)} files keep to the order of the folders.")


if __name__ == "__main__":
    main()
