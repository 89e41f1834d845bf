"""What scripts/gpu-check reports, above all that nothing passes unless it has."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Awaitable, Callable
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
sys.path.insert(0, str(SCRIPTS / "gpu_check"))

from benchmark import judge  # noqa: E402
from runner import Log, Stage, Verdict  # noqa: E402


def shell(line: str) -> Callable[[Log], Awaitable[str]]:
    return lambda log: log.run("sh", "-c", line)


def bench_lines(**times: float) -> str:
    run = {"workload": "mlp", "batch": 64, "precision": "float32"}
    return "\n".join(json.dumps(run | {"mode": m, "step_ms": ms}) for m, ms in times.items())


class Stages(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def ran(self, work: Callable[[Log], Awaitable[str]], limit: float, left: float) -> Stage:
        stage = Stage("stage", work, Log(self.folder / "log"), limit)
        asyncio.run(stage.run(time.monotonic() + left))
        return stage

    def test_a_command_decides_the_outcome_and_is_logged(self) -> None:
        self.assertEqual(self.ran(shell("true"), 60, 60).outcome, "passed")
        self.assertEqual(self.ran(shell("expr 6 + 1 >&2; exit 3"), 60, 60).outcome, "FAILED")
        self.assertIn("7\n[status 3 ", (self.folder / "log").read_text())

    def test_a_missing_program_fails(self) -> None:
        self.assertEqual(self.ran(lambda log: log.run("/nowhere"), 60, 60).outcome, "FAILED")

    def test_either_limit_ends_a_stage(self) -> None:
        for limit, left in (0.2, 600), (600, 0.2):
            self.assertEqual(self.ran(shell("sleep 60"), limit, left).outcome, "TIMED OUT")
        self.assertEqual((self.folder / "log").read_text().count("[killed "), 2)

    def test_a_stage_past_the_deadline_is_skipped(self) -> None:
        stage = self.ran(shell("true"), 60, -1)
        self.assertEqual((stage.outcome, stage.reached), ("skipped", False))

    def test_without_a_bundle_nothing_passes(self) -> None:
        flags = ["--bundle", self.folder / "none", "--out", self.folder]
        ended = subprocess.run([SCRIPTS / "gpu-check", *flags], capture_output=True, check=False)
        summary = (self.folder / "summary.md").read_text()
        self.assertEqual(ended.returncode, 1)
        self.assertIn("No GPU was used.", summary)
        self.assertNotIn("| passed", summary)


class SpeedUps(unittest.TestCase):
    def test_the_fastest_mode_counts(self) -> None:
        note = judge(bench_lines(reel=1, eager=9, compile=3), ["eager", "compile"], 3)
        self.assertRegex(note, r"^3.00x, target 3x.*\(compile\)")

    def test_a_near_miss_is_a_miss(self) -> None:
        with self.assertRaises(Verdict) as raised:
            judge(bench_lines(reel=1, eager=2.999), ["eager"], 3)
        self.assertEqual(raised.exception.outcome, "MISSED")

    def test_a_missing_mode_allows_no_speed_up(self) -> None:
        with self.assertRaisesRegex(Verdict, "no result from compile") as raised:
            judge(bench_lines(reel=1, eager=9), ["eager", "compile"], 3)
        self.assertEqual(raised.exception.outcome, "FAILED")
