#!/usr/bin/env python3
"""Times Reel and PyTorch side by side, and prints a Markdown table.

Each run is a process of its own, and the contestants take turns, so that a change in the
machine's load falls on all of them. Run this with a Python that has PyTorch.
"""

# PyTorch must not be imported here: getrusage() in a child reports this process's memory as the
# child's own peak if that is smaller.
import argparse
import json
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
STANDARD_WORKLOADS = ["mlp", "convnet", "autoencoder", "resnet20", "resnet18", "gpt", "lstm"]
CPU_MODES = ["eager", "channels_last", "compile"]
GPU_MODES = [*CPU_MODES, "reduce-overhead"]


@dataclass(frozen=True)
class Result:
    version: str
    parameters: int
    batch: int
    step_ms: float
    peak_mib: int


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        default=STANDARD_WORKLOADS,
        metavar="WORKLOAD",
        help=f"any that reel-bench --help lists (default: {' '.join(STANDARD_WORKLOADS)})",
    )
    parser.add_argument(
        "--modes",
        nargs="+",
        choices=GPU_MODES,
        help="of PyTorch (default: all that the device has)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default 3)")
    parser.add_argument("--seconds", default="5", help="timed in each run (default 5)")
    parser.add_argument("--threads", default="2", help="default 2")
    parser.add_argument("--device", default="cpu", help="default cpu")
    parser.add_argument("--batch", help="in place of each workload's own")
    parser.add_argument("--size", help="the input's side or length, likewise")
    parser.add_argument("--eval", action="store_true", help="time inference")
    precision = parser.add_mutually_exclusive_group()
    precision.add_argument("--bf16", action="store_true", help="mixed precision on both sides")
    precision.add_argument("--tf32", action="store_true", help="TF32 on both sides")
    parser.add_argument("--limit", type=float, metavar="S", help="fail a run that takes longer")
    parser.add_argument("--reel", default=HERE.parent / "build/bin/reel-bench", metavar="PATH")
    parser.add_argument(
        "--peer",
        default=HERE / "torch_bench.py",
        metavar="PATH",
        help="another script with torch_bench.py's command line",
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    args.modes = args.modes or (CPU_MODES if args.device == "cpu" else GPU_MODES)
    return args


def make_command(args: argparse.Namespace, workload: str, mode: str) -> list[str]:
    if mode == "reel":
        command = [str(args.reel), workload]
    else:
        command = [sys.executable, str(args.peer), workload, "--mode", mode]
    for flag in "seconds", "threads", "device", "batch", "size":
        if getattr(args, flag) is not None:
            command += [f"--{flag}", getattr(args, flag)]
    return command + [f"--{switch}" for switch in ("eval", "bf16", "tf32") if getattr(args, switch)]


def run(command: list[str], limit: float | None) -> Result | None:
    """None, after saying why, if the run fails."""
    try:
        output = subprocess.check_output(command, text=True, timeout=limit)
        line = output.splitlines()[-1]
        print(line, file=sys.stderr)
        fields = json.loads(line)
        version = f"Reel {fields['reel']}" if "reel" in fields else f"PyTorch {fields['torch']}"
        figures = (fields[name] for name in ("parameters", "batch", "step_ms", "peak_rss_mib"))
        return Result(version, *figures)
    except subprocess.CalledProcessError as error:
        reason = f"exit status {error.returncode}"
    except subprocess.TimeoutExpired:
        reason = f"it took more than {limit} s"
    except (OSError, ValueError, LookupError) as error:
        reason = f"{type(error).__name__}: {error}"
    print(f"no result from `{shlex.join(command)}`: {reason}", file=sys.stderr)
    return None


def measure(args: argparse.Namespace, workload: str) -> dict[str, Result]:
    """The medians for "reel" and each mode, leaving out any that fails."""
    runs: dict[str, list[Result]] = {mode: [] for mode in ["reel", *args.modes]}
    for _ in range(args.rounds):
        for mode in list(runs):
            if result := run(make_command(args, workload, mode), args.limit):
                runs[mode].append(result)
            else:
                del runs[mode]
    models = {(result.parameters, result.batch) for each in runs.values() for result in each}
    if len(models) > 1:
        sys.exit(f"{workload}: the (parameters, batch) of the runs differ: {sorted(models)}")
    return {
        mode: Result(
            each[0].version,
            each[0].parameters,
            each[0].batch,
            statistics.median(result.step_ms for result in each),
            statistics.median_low(result.peak_mib for result in each),
        )
        for mode, each in runs.items()
    }


def make_row(workload: str, results: dict[str, Result], modes: list[str]) -> list[str]:
    times = [f"{results[m].step_ms:.3f}" if m in results else "failed" for m in ["reel", *modes]]
    peers = [results[mode] for mode in modes if mode in results]
    if "reel" not in results or not peers:
        return [workload, "", *times, "", "", "", ""]
    reel = results["reel"]
    least_mib = min(peer.peak_mib for peer in peers)
    speed_up = min(peer.step_ms for peer in peers) / reel.step_ms
    memory = [str(reel.peak_mib), str(least_mib), f"{reel.peak_mib / least_mib:.2f}x"]
    return [workload, str(reel.batch), *times, f"{speed_up:.2f}x", *memory]


def describe_precision(args: argparse.Namespace) -> str:
    if args.bf16:
        return "mixed bfloat16"
    if args.device == "cpu":
        return "float32"
    return f"float32 with TF32 {'on' if args.tf32 else 'off'} for products and convolutions"


def main() -> None:
    args = parse_arguments()
    measured = {workload: measure(args, workload) for workload in args.workloads}

    header = ["workload", "batch", *(f"{mode} ms" for mode in ["Reel", *args.modes]), "speed-up"]
    header += ["Reel MiB", "PyTorch MiB", "memory"]
    rows = [make_row(workload, results, args.modes) for workload, results in measured.items()]
    for row in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print("|", " | ".join(row), "|")

    versions = sorted({result.version for each in measured.values() for result in each.values()})
    print(
        f"\n{'Inference' if args.eval else 'Training'} steps"
        f"{f' at size {args.size}' if args.size else ''} on {args.device}"
        f" with {args.threads} threads; medians of {args.rounds} runs; {', '.join(versions)}."
        f"\nBoth sides compute in {describe_precision(args)}."
        "\nThe speed-up is over PyTorch's fastest mode; its host memory is that of its smallest."
    )
    if any("failed" in row for row in rows):
        sys.exit(1)


if __name__ == "__main__":
    main()
