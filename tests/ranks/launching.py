"""Starts runners as launchers do, and finds what they start."""

import contextlib
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from processes import children, wait_for


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def started(command: list[str], **variables: object) -> Iterator[subprocess.Popen[str]]:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdout=pipes, stderr=pipes, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def srun(*commands: list[str], **variables: str) -> Iterator[list[subprocess.Popen[str]]]:
    """A task for each command, with the variables that srun sets. `{rank}` in a further one is the task's."""
    step = {"SLURM_STEP_NUM_TASKS": len(commands), "SLURM_STEP_NUM_NODES": 1, "SLURM_STEP_NODELIST": "localhost"}
    step |= {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0, "MASTER_PORT": free_port()}
    with contextlib.ExitStack() as stack:
        tasks = []
        for rank, command in enumerate(commands):
            own = {name: value.format(rank=rank) for name, value in variables.items()}
            tasks.append(stack.enter_context(started(command, SLURM_PROCID=rank, SLURM_LOCALID=rank, **step, **own)))
        yield tasks


def cases_of(command: list[str]) -> list[dict[str, Any]]:
    return json.loads((Path(command[-1]) / "result.json").read_text())["cases"]


def connections(pid: int) -> list[list[str]]:
    """The rows of the kernel's TCP tables that are this process's."""
    links = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            links.add(os.readlink(descriptor))
    tables = [table for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if table.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row for row in rows if f"socket:[{row[9]}]" in links]


def connected_children(pid: int, count: int) -> list[int]:
    """Waits until `count` children of the runner have met other ranks."""

    def find() -> list[int]:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            met = [child for child in children(pid) if len(connections(child)) > 1]
            return met if len(met) == count else []
        return []

    return wait_for(find)
