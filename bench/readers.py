#!/usr/bin/env python3
"""Shows how each reader's cost grows with its file, as a Markdown table.

Each file is written at two sizes, a factor of ten apart, and read in new processes. The time is
the least processor time of three reads, and the memory is how far a read raises the peak.
"""

import argparse
import ctypes
import json
import multiprocessing
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

LIBRARY = Path(__file__).resolve().parent.parent / "build/lib/libreel.so"
TRAIN_SPLIT = 1


def write_idx(path: Path, count: int) -> None:
    path.write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + b"\7" * (count * 28 * 28))


def write_npy(path: Path, count: int) -> None:
    header = f"{{'descr': '>f4', 'fortran_order': True, 'shape': ({count}, 100), }}".ljust(117)
    path.write_bytes(b"\x93NUMPY\1\0\x76\0" + header.encode() + b"\n" + b"\1" * (count * 400))


def write_rows(path: Path, count: int) -> None:
    path.write_text("label,a,b\n" + "".join(f"{i % 10},{i / 7},{-i}\n" for i in range(count)))


def write_classes(path: Path, count: int) -> None:
    path.write_text("label,a\n" + "".join(f"c{i * 7919 % count},{i}\n" for i in range(count)))


def write_cifar(path: Path, count: int) -> None:
    path.mkdir()
    (path / "train.bin").write_bytes(b"\1" * (count * (2 + 3 * 32 * 32)))


def write_safetensors(path: Path, count: int) -> None:
    header = json.dumps(
        {
            f"layer{i}.bias": {"dtype": "F32", "shape": [1], "data_offsets": [4 * i, 4 * i + 4]}
            for i in range(count)
        }
    ).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(4 * count))


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    """One field of a Protocol Buffers message."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def write_onnx(path: Path, count: int) -> None:
    row_of_floats = field(2, field(1, field(1, 1) + field(2, field(1, field(1, 4)))))
    nodes = b"".join(
        field(1, field(1, b"v%d" % i) + field(2, b"v%d" % (i + 1)) + field(4, b"Tanh"))
        for i in range(count)
    )
    first = field(11, field(1, b"v0") + row_of_floats)
    last = field(12, field(1, b"v%d" % count) + row_of_floats)
    path.write_bytes(field(1, 8) + field(8, field(2, 17)) + field(7, nodes + first + last))


class Case(NamedTuple):
    title: str
    size: int
    name: str
    write: Callable[[Path, int], None]
    function: str
    arguments: tuple[int | None, ...] = (None,)


CASES = [
    Case("IDX, pictures", 60_000, "a.idx", write_idx, "reel_idx_read", ()),
    Case("npy in Fortran order, rows", 100_000, "a.npy", write_npy, "reel_npy_read", ()),
    Case("CSV, rows", 200_000, "a.csv", write_rows, "reel_csv_dataset_read"),
    Case("CSV, named classes", 100_000, "a.csv", write_classes, "reel_csv_dataset_read"),
    Case("CIFAR, records", 20_000, "a", write_cifar, "reel_dataset_read", (TRAIN_SPLIT, None)),
    Case("safetensors, tensors", 20_000, "a.safetensors", write_safetensors, "reel_archive_open"),
    Case("ONNX, nodes", 20_000, "a.onnx", write_onnx, "reel_onnx_import"),
]


def peak_mib() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def read(library: Path, case: Case, path: Path) -> tuple[float, float]:
    """Returns milliseconds and MiB."""
    reel = ctypes.CDLL(str(library))
    function = reel[case.function]
    function.restype = ctypes.c_uint64
    reel.reel_last_error.restype = ctypes.c_char_p
    before, start = peak_mib(), time.process_time()
    if reel.reel_handle_status(ctypes.c_uint64(function(bytes(path), *case.arguments))):
        raise OSError(reel.reel_last_error().decode())
    return 1e3 * (time.process_time() - start), peak_mib() - before


def measure(library: Path, case: Case, count: int) -> tuple[float, float]:
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, processes:
        path = Path(folder) / case.name
        case.write(path, count)
        return min(processes.apply(read, (library, case, path)) for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=LIBRARY, help="the path of libreel.so")
    library = parser.parse_args().library.resolve()
    print("| reader | count | ms | ms for ten times as many | ratio | MiB | MiB for ten times |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for case in CASES:
        try:
            small, small_mib = measure(library, case, case.size)
            large, large_mib = measure(library, case, 10 * case.size)
        except OSError as error:
            sys.exit(str(error))
        print(
            f"| {case.title} | {case.size:,} | {small:.0f} | {large:.0f} | {large / small:.1f} "
            f"| {small_mib:.0f} | {large_mib:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
