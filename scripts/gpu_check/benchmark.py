"""The stages that time Reel beside PyTorch, and the one that gets torch.compile ready for them."""

import asyncio
import json
import sys
from dataclasses import dataclass

from host import BIN, CORES, ROOT, WORK, Host
from runner import Log, Verdict

CACHE = WORK / "inductor"
RUN_LIMIT = 60  # so that one mode that hangs leaves the others their figures
REHEARSAL_FLAGS = ["--batch", "2", "--size", "16", "--threads", "1"]


@dataclass(frozen=True)
class Target:
    speed_up: float
    batch: int
    bf16: bool = False


TARGETS = {
    "mlp": Target(3, 64),
    "convnet": Target(3, 128),
    "resnet20": Target(1.5, 128),
    "resnet18": Target(1.1, 256, bf16=True),
}


def workload_flags(name: str, host: Host) -> list[str]:
    target = TARGETS[name]
    flags = [name, "--device", host.device]
    flags += REHEARSAL_FLAGS if host.rehearsal else ["--batch", str(target.batch)]
    return [*flags, "--bf16"] if target.bf16 else flags


def compiled_modes(name: str, host: Host) -> list[str]:
    if host.rehearsal:
        return ["compile"] if name == "mlp" else []
    return ["compile", "reduce-overhead"]


def cache_variables() -> dict[str, str]:
    threads = max(1, CORES // len(TARGETS))
    return {"TORCHINDUCTOR_CACHE_DIR": str(CACHE), "TORCHINDUCTOR_COMPILE_THREADS": str(threads)}


async def warm_up(names: list[str], host: Host, log: Log) -> str:
    async def compiles(name: str) -> bool:
        command = ["nice", sys.executable, str(ROOT / "bench/torch_bench.py"), "--seconds", "0"]
        command += workload_flags(name, host)
        ends = [
            await log.attempt(*command, "--mode", mode, **cache_variables())
            for mode in compiled_modes(name, host)
        ]
        return not any(ended.status for ended in ends)

    names = [name for name in names if compiled_modes(name, host)]
    if not names:
        raise Verdict("no workload needs it", "skipped")
    try:
        done = await asyncio.gather(*map(compiles, names))
    finally:
        # These were chosen by timing on a busy GPU, and PyTorch is owed a choice on a quiet one.
        for choice in CACHE.rglob("*.best_config"):
            choice.unlink()
    if not all(done):
        raise Verdict(", ".join(name for name, ok in zip(names, done, strict=True) if not ok))
    return f"torch.compile's cache holds {', '.join(names)}"


def judge(output: str, modes: list[str], target: float | None) -> str:
    """Reads the lines of JSON that compare.py passes on. Without every mode there is no verdict."""
    runs = [json.loads(line) for line in output.splitlines() if line.startswith('{"workload"')]
    times = {run["mode"]: run["step_ms"] for run in runs}
    if missing := [mode for mode in ["reel", *modes] if mode not in times]:
        found = "".join(f"; {mode} {ms:.3f} ms" for mode, ms in times.items())
        raise Verdict(f"no result from {', '.join(missing)}{found}")
    if target is None:
        return f"{', '.join(times)} ran; too short to give a speed-up"
    best = min(modes, key=lambda mode: times[mode])
    speed_up = times[best] / times["reel"]
    note = (
        f"{speed_up:.2f}x, target {target}x:"
        f" Reel {times['reel']:.3f} ms, PyTorch {times[best]:.3f} ms ({best});"
        f" batch {runs[0]['batch']}, {runs[0]['precision']}"
    )
    if speed_up < target:
        raise Verdict(note, "MISSED")
    return note


async def compare(name: str, host: Host, log: Log) -> str:
    modes = ["eager", "channels_last", *compiled_modes(name, host)]
    command = [sys.executable, str(ROOT / "bench/compare.py"), *workload_flags(name, host)]
    command += ["--reel", str(BIN / "reel-bench"), "--rounds", "1", "--modes", *modes]
    command += ["--seconds", "0"] if host.rehearsal else ["--seconds=2", f"--limit={RUN_LIMIT}"]
    ended = await log.attempt(*command, **cache_variables())
    note = judge(ended.output, modes, None if host.rehearsal else TARGETS[name].speed_up)
    if ended.status:
        raise Verdict(f"compare.py ended with status {ended.status}")
    return note
