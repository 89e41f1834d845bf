"""Takes an offline GPU host through the build, the tests and the benchmark, and prints a table."""

import argparse
import asyncio
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import benchmark
import checks
from host import ROOT, WORK, Host, build, set_environment, set_up
from runner import Log, Stage, make_table

DEFAULT_MINUTES = 9.5
SHARING = ["tests", "replay", "memcheck", "racecheck", "training", "checkpoint", "nccl"]
ALONE = ["exhaustion", *benchmark.TARGETS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    names = ["build", *SHARING, *ALONE]
    add("stages", nargs="*", metavar="STAGE", help=f"{', '.join(names)} (default: all)")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a short rehearsal")
    add("--bundle", type=Path, default=ROOT / "gpu-bundle.tar.xz", metavar="FILE")
    add("--out", type=Path, default=WORK / "logs", metavar="FOLDER", help="for the table and logs")
    add("--minutes", type=float, default=DEFAULT_MINUTES, help="in all; every limit scales with it")
    args = parser.parse_args()
    if unknown := [name for name in args.stages if name not in names]:
        parser.error(f"there is no stage {unknown[0]}: choose from {', '.join(names)}")
    if not args.minutes > 0:
        parser.error("--minutes must be more than 0")
    args.stages = args.stages or names
    return args


def make_stages(args: argparse.Namespace, host: Host) -> dict[str, Stage]:
    workloads = [name for name in benchmark.TARGETS if name in args.stages]
    # Each has a name, its work, its log and its limit in seconds.
    plan: list[tuple[str, Callable[[Host, Log], Awaitable[str]], str, int]] = [
        ("set-up", set_up, "build", 60),
        ("build", build, "build", 200),
        ("warm-up", partial(benchmark.warm_up, workloads), "benchmark", 240),
        ("tests", checks.tests, "tests", 180),
        ("replay", checks.replay, "replay", 180),
        ("memcheck", partial(checks.sanitize, "memcheck"), "sanitizer", 180),
        ("racecheck", partial(checks.sanitize, "racecheck"), "sanitizer", 180),
        ("training", checks.training, "training", 180),
        ("checkpoint", checks.checkpoint, "training", 180),
        ("nccl", checks.nccl, "tests", 180),
        ("exhaustion", checks.exhaustion, "tests", 40),
        *((name, partial(benchmark.compare, name), "benchmark", 120) for name in benchmark.TARGETS),
    ]
    scale = args.minutes / DEFAULT_MINUTES
    return {
        name: Stage(name, partial(work, host), Log(args.out / f"{log}.log"), limit * scale)
        for name, work, log, limit in plan
    }


async def run_stages(stages: dict[str, Stage], chosen: set[str], deadline: float) -> None:
    async def run(*names: str) -> bool:
        await asyncio.gather(*(stages[name].run(deadline) for name in names if name in chosen))
        return all(stages[name].outcome == "passed" for name in names)

    if not await run("set-up"):
        return
    warming = asyncio.create_task(run("warm-up"))
    if not await run("build"):
        return
    await asyncio.gather(warming, run(*SHARING))
    for name in ALONE:
        await run(name)


def describe(host: Host) -> str:
    if host.rehearsal:
        return "CPU REHEARSAL with short settings: nothing ran on a GPU, and no target is judged."
    return f"GPU: {host.gpu}" if host.gpu else "No GPU was used."


def main() -> None:
    start = time.monotonic()
    args = parse_arguments()
    host = Host(args.device, args.bundle)
    stages = make_stages(args, host)
    chosen = {"set-up", "build", *args.stages}
    if chosen & set(benchmark.TARGETS):
        chosen.add("warm-up")
    for name in stages.keys() - chosen:
        stages[name].note = "not selected"
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        for stage in stages.values():
            stage.log.path.write_text("")
    except OSError as error:
        sys.exit(f"gpu-check: cannot write the logs: {error}")

    set_environment()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with suppress(KeyboardInterrupt):
        asyncio.run(run_stages(stages, chosen, start + 60 * args.minutes))

    passed = [name for name in chosen if stages[name].outcome == "passed"]
    summary = (
        f"{describe(host)}\n\n{make_table(list(stages.values()))}\n\n"
        f"{len(passed)} of {len(stages)} stages passed, in {time.monotonic() - start:.0f} s."
        " Speed-ups are over PyTorch's fastest mode; float32 has TF32 off on both sides.\n"
    )
    print(f"\n{summary}The logs are in {args.out}.")
    (args.out / "summary.md").write_text(summary, encoding="utf-8")
    # A rehearsal is bound to skip some.
    fine = ["passed", "skipped"] if host.rehearsal else ["passed"]
    reached = all(stages[name].reached for name in chosen)
    sys.exit(0 if reached and all(stages[name].outcome in fine for name in chosen) else 1)


if __name__ == "__main__":
    main()
