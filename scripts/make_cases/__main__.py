"""Makes tests/cases/FAMILY.h5 from PyTorch, for each family named or else for all.

A family is a file in this folder with a function `cases(draw)`. Run: python scripts/make_cases
"""

import argparse
import importlib
import zlib
from pathlib import Path

import h5py
from case import Draw, write

HERE = Path(__file__).resolve().parent


def main() -> None:
    known = sorted({path.stem for path in HERE.glob("*.py")} - {"__main__", "case"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(known))
    for family in parser.parse_args().families or known:
        if family not in known:
            parser.error(f"there is no family {family}")
        path = HERE.parent.parent / "tests/cases" / f"{family}.h5"
        path.parent.mkdir(exist_ok=True)
        cases = list(importlib.import_module(family).cases(Draw(zlib.crc32(family.encode()))))
        with h5py.File(path, "w", libver="v110") as file:
            for number, case in enumerate(cases):
                write(file.create_group(f"{number:03}_{case.op}"), case)
        print(f"{path.name}: {len(cases)} cases, {path.stat().st_size // 1024} KiB")


if __name__ == "__main__":
    main()
