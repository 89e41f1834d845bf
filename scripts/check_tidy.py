#!/usr/bin/env python3
"""Runs clang-tidy, in parallel, on every C file of a build, or on the files named.

The build is build/, or $REEL_BUILD. Configure it with -DREEL_TESTS=ON to include the tests.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATABASE = "compile_commands.json"
# How many states the static analyser may visit in a function. Its own default takes much longer.
QUICK_STATES, DEEP_STATES = 20_000, 225_000


def one_command_per_file(build: Path) -> dict[Path, dict[str, str]]:
    """clang-tidy runs every command that it finds, and a kernel has one per instruction set."""
    commands: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build / DATABASE).read_text(encoding="utf-8")):
        path = Path(entry["file"]).resolve()
        if path.suffix == ".c" and not path.is_relative_to(build.resolve()):
            commands.setdefault(path, entry)
    return commands


def is_clean(path: Path, database_folder: str, states: int) -> bool:
    depth = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={states}"]
    command = ["clang-tidy", "--quiet", "-p", database_folder, str(path)]
    command += [f"--extra-arg={word}" for word in depth]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(f"{path}:\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--deep", action="store_true", help="follow ten times as many paths")
    arguments = parser.parse_args()
    files, states = arguments.files, DEEP_STATES if arguments.deep else QUICK_STATES
    build = ROOT / os.environ.get("REEL_BUILD", "build")
    if not (build / DATABASE).is_file():
        sys.exit(f"{build} has no {DATABASE}: run scripts/test first")
    subprocess.run([ROOT / "scripts/install-packages", "clang-tidy"], check=True)

    commands = one_command_per_file(build)
    # The largest go first, so that no core is left alone with a long file at the end.
    paths = sorted(files or commands, key=lambda path: -path.stat().st_size)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, DATABASE).write_text(json.dumps(list(commands.values())), encoding="utf-8")
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = sum(pool.map(lambda path: is_clean(path, folder, states), paths))
    print(f"{clean} of {len(paths)} files are clean.")
    if clean < len(paths):
        sys.exit(1)


if __name__ == "__main__":
    main()
