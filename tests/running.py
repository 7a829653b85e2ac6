"""Runs the runner as a user does, for tests and benchmarks."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "tests" / "peers"


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    folder: Path
    seconds: float

    @property
    def output(self) -> str:
        return self.stderr + self.stdout

    @property
    def result(self) -> dict[str, Any]:
        return json.loads((self.folder / "result.json").read_text())

    @property
    def cases(self) -> list[dict[str, Any]]:
        return self.result["cases"]

    @property
    def statuses(self) -> list[str]:
        return [case["status"] for case in self.cases]

    @property
    def recommendation(self) -> dict[str, Any]:
        (only,) = self.result["recommendations"]
        return only


class Runner:
    def __init__(self, program: Path, folder: Path):
        self.program, self.folder, self.runs = program, folder, 0

    def command(self, experiment: str | Path, *settings: str) -> list[str]:
        """`experiment` is a file or its text. A setting is key=value or a flag. The result goes to the last word."""
        self.runs += 1
        self.folder.mkdir(parents=True, exist_ok=True)
        if isinstance(experiment, str):
            text, experiment = experiment, self.folder / f"experiment{self.runs}.toml"
            experiment.write_text(text)
        words = [word for each in settings for word in ([each] if each.startswith("--") else ["--set", each])]
        return [str(self.program), str(experiment), *words, "--out", str(self.folder / f"out{self.runs}")]

    def __call__(self, experiment: str | Path, *settings: str) -> Run:
        return finish(self.command(experiment, *settings))


def resuming(command: list[str], *words: str) -> list[str]:
    return [*command[:-2], "--resume", *words, *command[-2:]]


def finish(command: list[str]) -> Run:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    return Run(done.returncode, done.stdout, done.stderr, Path(command[-1]), time.perf_counter() - started)
