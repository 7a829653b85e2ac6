"""Times each command and reader at a usual size and at ten times that, as processor time beyond start-up."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).resolve().parent.parent / name) for name in ("data", "report")]
from density_writers import chgcar_text, number_lines, write_zarr  # noqa: E402
from safetensors.numpy import save_file  # noqa: E402
from time_reports import write_result  # noqa: E402

TINY = "device = 'cpu'\nmodel = {type = 'liquid', units = 2, length = 1}\ntiming = {warmup = 0, steps = 2}\n"
Words = list[str | Path]


def written(file: Path, text: str) -> Path:
    file.write_text(text)
    return file


def plan(folder: Path, count: int) -> Words:
    return [written(folder / "plan.toml", f"{TINY}seed = {list(range(count))}"), "--dry-run"]


def run(folder: Path, count: int) -> Words:
    return [written(folder / "run.toml", f"{TINY}sweep.batch = {list(range(1, count + 1))}"), "--out", folder / "out"]


def conv(folder: Path, count: int) -> Words:
    file = written(folder / "commands", "conv -n 1 -H 4 -W 4 -F 1 -i 1\n" * count)
    return ["conv", "--device", "cpu", "--commands-file", file, "--out", folder / "out"]


def report(folder: Path, count: int) -> Words:
    write_result(folder / "result.json", count)
    return ["report", folder, "--format", "html"]


def compare(folder: Path, count: int) -> Words:
    return ["compare", folder, *report(folder, count)[1:]]


def zarr(folder: Path, planes: int) -> Path:
    grid = np.random.default_rng(0).lognormal(size=(planes, 100, 100)).astype("f4")
    return write_zarr(folder / "grid.zarr", grid, chunks="auto")


def chgcar(folder: Path, planes: int) -> Path:
    plane = number_lines(np.random.default_rng(0).lognormal(size=100 * 100).tolist())
    return written(folder / "CHGCAR", f"{chgcar_text([])}  100  100{planes:5d}\n{plane * planes}")


def safetensors(folder: Path, count: int) -> Path:
    save_file({f"layer{each}.weight": np.ones(1, "f4") for each in range(count)}, folder / "weights")
    return folder / "weights"


COMMANDS: dict[Callable[[Path, int], Words], int] = {plan: 1000, run: 100, conv: 100, report: 300, compare: 300}
READERS: dict[Callable[[Path, int], Path], int] = {zarr: 100, chgcar: 100, safetensors: 1000}


def seconds(command: Words, request: str = "") -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, input=request, text=True, check=True, capture_output=True)
    assert not done.stdout.startswith('{"error"'), done.stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner")
    parser.add_argument("reader", help="the target read_data_optimised")
    options = parser.parse_args()
    start_up = min(seconds([options.runner, "--help"]) for _ in range(3))
    print(f"start-up: {start_up:.2f} s")
    for make, usual in [*COMMANDS.items(), *READERS.items()]:
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                made = make(Path(folder), size)
                if isinstance(made, list):
                    taken = seconds([options.runner, *made]) - start_up
                else:
                    taken = seconds([options.reader], json.dumps({"read": make.__name__, "path": str(made)}))
                print(f"{make.__name__:12}{size:6}: {taken:.2f} s", flush=True)


if __name__ == "__main__":
    main()
