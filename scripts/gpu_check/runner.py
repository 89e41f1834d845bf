"""Runs stages within time limits, keeps their logs, and tells what became of each."""

import asyncio
import os
import shlex
import signal
import subprocess
import tempfile
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Outcome = Literal["passed", "FAILED", "MISSED", "TIMED OUT", "STOPPED", "skipped"]


class Verdict(Exception):
    """Ends a stage that has not passed."""

    def __init__(self, note: str, outcome: Outcome = "FAILED") -> None:
        super().__init__(note)
        self.outcome = outcome


@dataclass(frozen=True)
class Ended:
    status: int
    output: str


@dataclass(frozen=True)
class Log:
    """Commands may share one at the same time: each is written whole, when it ends."""

    path: Path

    def write(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            print(text, file=file)

    async def attempt(self, *command: str | Path, **variables: str) -> Ended:
        """If this is cancelled, the command and its children are killed."""
        line = shlex.join([*(f"{k}={v}" for k, v in variables.items()), *map(str, command)])
        start = time.monotonic()
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as file:
            process = subprocess.Popen(
                command,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
            try:
                while process.poll() is None:
                    await asyncio.sleep(0.05)
            finally:
                ending = "killed" if process.poll() is None else f"status {process.returncode}"
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                file.seek(0)
                output = file.read()
                self.write(f"$ {line}\n{output}[{ending} after {time.monotonic() - start:.1f} s]\n")
        return Ended(process.returncode, output)

    async def run(self, *command: str | Path, **variables: str) -> str:
        """The output of a command that must succeed."""
        ended = await self.attempt(*command, **variables)
        if ended.status:
            raise Verdict(f"{Path(command[0]).name} ended with status {ended.status}")
        return ended.output


@dataclass
class Stage:
    """It passes only by its work returning, with a note for the table."""

    name: str
    work: Callable[[Log], Awaitable[str]]
    log: Log
    limit: float
    outcome: Outcome = "skipped"
    note: str = "not reached"
    reached: bool = False
    seconds: float = 0

    async def run(self, deadline: float) -> None:
        start = time.monotonic()
        limit = min(self.limit, deadline - start)
        if limit <= 0:
            self.note = "no time was left"
            return
        self.reached, self.outcome, self.note = True, "STOPPED", "before its end"
        try:
            self.note = await asyncio.wait_for(self.work(self.log), limit)
            self.outcome = "passed"
        except asyncio.TimeoutError:
            self.outcome, self.note = "TIMED OUT", f"the limit was {limit:.0f} s"
        except Verdict as verdict:
            self.outcome, self.note = verdict.outcome, str(verdict)
        except Exception as error:  # whatever it is, the other stages go on
            self.log.write(traceback.format_exc())
            self.outcome, self.note = "FAILED", f"{type(error).__name__}: {error}"
        finally:
            self.seconds = time.monotonic() - start
            if self.outcome in ("FAILED", "TIMED OUT"):
                self.note += f"; see {self.log.path.name}"
            print(f"{self.name}: {self.outcome} after {self.seconds:.0f} s", flush=True)


def make_table(stages: list[Stage]) -> str:
    rows = [f"| {s.name:<10} | {s.outcome:<9} | {s.seconds:7.0f} | {s.note} |" for s in stages]
    header = ["| stage      | outcome   | seconds | result |", "|---|---|---:|---|"]
    return "\n".join(header + rows)
