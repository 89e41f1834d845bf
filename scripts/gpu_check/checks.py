"""The stages that check results. All but `exhaustion` can share the GPU."""

import asyncio
import filecmp
import re
import shutil
import tempfile
from pathlib import Path

from host import BIN, BUNDLE, CORES, MODULE, NCCL_MODULE, ROOT, Host
from runner import Log, Verdict

FILLS_THE_GPU = "cuda/errors"
CPU_ONLY = ("core/", "cpu/", "host/", "programs/")
# racecheck watches shared memory, so it gets only the suites whose kernels use that.
SANITIZED = {
    "memcheck": ["elementwise", "lanes", "norm", "pool", "products", "update"],
    "racecheck": ["lanes", "norm"],
}
SANITIZER_SUMMARY = re.compile(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards")
TRAININGS = {
    "mlp": ["mnist", "--model", "mlp"],
    "convnet": ["mnist", "--model", "convnet"],
    "resnet20 in bfloat16": ["resnet", "--bf16"],
}
LEAST_ACCURACY = 0.8
# Devices round differently, which can change the guess for a few of the 10000 test images.
ACCURACY_TOLERANCE = 0.001


def require_gpu(host: Host) -> None:
    if host.rehearsal:
        raise Verdict("it needs a GPU", "skipped")


def suite_variables(device: str) -> dict[str, str]:
    # A process for each test would start CUDA hundreds of times.
    variables = {"REEL_TEST_DEVICE": device, "CK_FORK": "no"}
    return variables if device == "cpu" else variables | {"REEL_CUDA_MODULE": str(MODULE)}


async def run_suites(host: Host, log: Log, suites: list[str], **extra: str) -> str:
    turns = asyncio.Semaphore(CORES)

    async def count_tests(suite: str) -> int:
        """0 if the suite fails."""
        device = "cpu" if suite.startswith(CPU_ONLY) else host.device
        variables = suite_variables(device) | extra
        async with turns:
            ended = await log.attempt(BIN / "reel-tests", suite, **variables)
        summary = re.search(r"Checks: (\d+), Failures: 0, Errors: 0", ended.output)
        return int(summary[1]) if summary and not ended.status else 0

    counts = await asyncio.gather(*map(count_tests, suites))
    if failed := [suite for suite, count in zip(suites, counts, strict=True) if not count]:
        raise Verdict(", ".join(failed))
    return f"{sum(counts)} tests in {suites[0] if len(suites) == 1 else f'{len(suites)} suites'}"


async def tests(host: Host, log: Log) -> str:
    paths = sorted(ROOT.glob("tests/*/*_test.c"))
    suites = [f"{path.parent.name}/{path.name.removesuffix('_test.c')}" for path in paths]
    left_out = ("cuda/" if host.rehearsal else FILLS_THE_GPU, "dist/")
    return await run_suites(host, log, [s for s in suites if not s.startswith(left_out)])


async def nccl(host: Host, log: Log) -> str:
    if not host.rehearsal and not NCCL_MODULE.exists():
        raise Verdict("NCCL was not found, so its module was not built")
    if not host.has_mpi:
        note = await run_suites(host, log, ["dist/solo"])
        return f"{note}: one rank, since the host has no Open MPI"
    note = await run_suites(host, log, ["dist/solo", "dist/gradients", "dist/training", "dist/fit"])
    return f"{note}: up to three ranks, through host memory where they outnumber the GPUs"


async def exhaustion(host: Host, log: Log) -> str:
    require_gpu(host)
    # Its tests need a fresh process each, in which cuBLAS and cuDNN have yet to start.
    return await run_suites(host, log, [FILLS_THE_GPU], CK_FORK="yes")


async def replay(host: Host, log: Log) -> str:
    files = [*sorted(BUNDLE.glob("cases/*.h5")), *sorted(ROOT.glob("tests/cases/*.h5"))]
    flags = ["--device", host.device, "--threads", "2"]
    ends = await asyncio.gather(*(log.attempt(BIN / "reel-replay", f, *flags) for f in files))
    totals = [re.findall(r"\d+ passed, \d+ failed", ended.output) for ended in ends]
    note = "; ".join(
        f"{file.stem}: {total[-1] if total else 'no total'}"
        for file, total in zip(files, totals, strict=True)
    )
    if any(ended.status for ended in ends) or not all(totals):
        raise Verdict(note)
    return note


async def sanitize(tool: str, host: Host, log: Log) -> str:
    require_gpu(host)
    if not shutil.which("compute-sanitizer"):
        raise Verdict("compute-sanitizer is not installed", "skipped")

    async def is_clean(suite: str) -> bool:
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        if tool == "memcheck":  # some calls are meant to fail, and Reel checks them all itself
            command += ["--report-api-errors", "no"]
        variables = suite_variables(host.device)
        ended = await log.attempt(*command, BIN / "reel-tests", suite, **variables)
        return not ended.status and bool(SANITIZER_SUMMARY.search(ended.output))

    suites = [f"cuda/{name}" for name in SANITIZED[tool]]
    clean = await asyncio.gather(*map(is_clean, suites))
    if not all(clean):
        raise Verdict(", ".join(s for s, ok in zip(suites, clean, strict=True) if not ok))
    return f"clean: {', '.join(suites)}"


async def accuracy_after(log: Log, command: list[str], device: str, *flags: str | Path) -> float:
    common = ["--data", str(BUNDLE / "data"), "--epochs", "1", "--threads", "2", "--device", device]
    output = await log.run(BIN / command[0], *command[1:], *common, *flags)
    (accuracy,) = re.findall(r"^test accuracy (\S+)$", output, re.MULTILINE)
    return float(accuracy)


async def training(host: Host, log: Log) -> str:
    names = ["mlp"] if host.rehearsal else TRAININGS
    accuracies = {name: await accuracy_after(log, TRAININGS[name], host.device) for name in names}
    note = "accuracy after an epoch: " + ", ".join(f"{n} {a:.4f}" for n, a in accuracies.items())
    if min(accuracies.values()) < LEAST_ACCURACY:
        raise Verdict(f"{note}, where {LEAST_ACCURACY} is the least expected")
    return note


async def checkpoint(host: Host, log: Log) -> str:
    async def train(device: str, steps: int, file: Path) -> float:
        flags = ["--checkpoint", str(file), "--resume", "--max-steps", str(steps)]
        return await accuracy_after(log, TRAININGS["convnet"], device, *flags)

    with tempfile.TemporaryDirectory() as folder:
        run, copy, uncut = (Path(folder, name) for name in ("run.h5", "copy.h5", "uncut.h5"))
        await train(host.device, 40, uncut)
        await train(host.device, 15, run)
        for writer, reader, steps in (host.device, "cpu", 40), ("cpu", host.device, 50):
            written = await train(writer, steps, run)
            if steps == 40 and not filecmp.cmp(run, uncut, shallow=False):
                raise Verdict(f"a resumed run on {writer} differs from an uncut one")
            shutil.copy(run, copy)
            read = await train(reader, 0, copy)  # loads, saves and tests
            if not filecmp.cmp(run, copy, shallow=False):
                raise Verdict(f"a checkpoint from {writer} changes on its way through {reader}")
            if abs(read - written) > ACCURACY_TOLERANCE:
                raise Verdict(f"accuracy {written} on {writer} became {read} on {reader}")
    return f"{host.device} to cpu and back with the same bytes; a resumed run equals an uncut one"
