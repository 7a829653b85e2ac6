"""Each command and reader at a usual size and at ten times that."""

import json
import random
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from density_writers import chgcar_text, number_lines, write_zarr
from made_results import recommendation
from page import table
from readers import built_reader
from running import ROOT, Runner
from safetensors.numpy import save_file

TINY = "device = 'cpu'\nmodel = {type = 'liquid', units = 2, length = 1}\ntiming = {warmup = 0, steps = 2}\n"
Words = list[str | Path]


def written(file: Path, text: str) -> Path:
    file.write_text(text)
    return file


def write_result(file: Path, count: int) -> Path:
    """Five batches in two precisions and two kinds of kernels, over as many model sizes as it takes."""
    rng = random.Random(file.name)
    result = json.loads((ROOT / "tests" / "report" / "format-1.json").read_text())
    stored, cases = result["cases"][0], []
    for i in range(count):
        case = stored | {"batch": 8 << i % 5, "options": stored["options"] | {"hidden": 8 + i // 20}}
        case |= {"precision": ["f32", "bf16-mixed"][i // 5 % 2], "kernels": ["stock", "tuned"][i // 10 % 2]}
        for name in ("step_ms", "forward_ms", "backward_ms", "optimizer_ms", "data_wait_ms"):
            median = stored[name]["median"] * case["batch"]
            case[name] = {"median": median, "samples": [median * rng.gauss(1, 0.01) for _ in range(20)], "repeats": []}
        cases.append(case)
    result |= {"cases": cases, "recommendations": [recommendation(case, 128) for case in cases[::5]]}
    return written(file, json.dumps(result, separators=(",", ":")))


def plan(folder: Path, count: int) -> Words:
    return [written(folder / "plan.toml", f"{TINY}seed = {list(range(count))}"), "--dry-run"]


def run(folder: Path, count: int) -> Words:
    return [written(folder / "run.toml", f"{TINY}sweep.batch = {list(range(1, count + 1))}"), "--out", folder / "out"]


def conv(folder: Path, count: int) -> Words:
    file = written(folder / "commands", "conv -n 1 -H 4 -W 4 -F 1 -i 1\n" * count)
    return ["conv", "--device", "cpu", "--commands-file", file, "--out", folder / "out"]


def data(folder: Path, count: int) -> Words:
    experiment = "model.type = 'vit'\ndata = {type = 'parquet', path = 'images.parquet'}"
    return ["data", written(folder / "data.toml", experiment), f"--count={count}"]


def report(folder: Path, count: int) -> Words:
    return ["report", write_result(folder / "base.json", count), "--format", "html"]


def compare(folder: Path, count: int) -> Words:
    results = (write_result(folder / name, count) for name in ("base.json", "other.json"))
    return ["compare", *results, "--format", "html", "--fail-if-slower", "5"]


def zarr(folder: Path, planes: int) -> Path:
    grid = np.random.default_rng(0).lognormal(size=(planes, 100, 100)).astype("f4")
    return write_zarr(folder / "grid.zarr", grid, chunks="auto")


def chgcar(folder: Path, planes: int) -> Path:
    plane = number_lines(np.random.default_rng(0).lognormal(size=100 * 100).tolist())
    return written(folder / "CHGCAR", f"{chgcar_text([])}  100  100{planes:5d}\n{plane * planes}")


def safetensors(folder: Path, count: int) -> Path:
    save_file({f"layer{each}.weight": np.ones(1, "f4") for each in range(count)}, folder / "weights")
    return folder / "weights"


# What makes a command's words or a reader's file, and its usual size.
TIMED: dict[str, tuple[Callable[[Path, int], Words | Path], int]] = {
    "`--dry-run`, cases": (plan, 1000),
    "A run, tiny cases": (run, 100),
    "`conv`, tiny lines": (conv, 100),
    "`data`, images": (data, 1000),
    "`report`, cases": (report, 10_000),
    "`compare`, cases": (compare, 10_000),
    "Zarr, planes of 100×100": (zarr, 100),
    "CHGCAR, planes of 100×100": (chgcar, 100),
    "safetensors, tensors": (safetensors, 1000),
}


def seconds(command: Words, request: str = "") -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, input=request, text=True, check=True, capture_output=True)
    assert not done.stdout.startswith('{"error"'), done.stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def ten_times(runner: Runner) -> str:
    reader, start_up = built_reader(runner), min(seconds([runner.program, "--help"]) for _ in range(3))

    def taken(make: Callable[[Path, int], Words | Path], size: int) -> str:
        with tempfile.TemporaryDirectory() as folder:
            made = make(Path(folder), size)
            if isinstance(made, Path):
                return f"{seconds([reader], json.dumps({'read': make.__name__, 'path': str(made)})):.2f}"
            return f"{seconds([runner.program, *made]):.2f}"

    rows = [[name, f"{usual:,}", taken(make, usual), taken(make, 10 * usual)] for name, (make, usual) in TIMED.items()]
    return table(
        ["Work", "Size", "Seconds", "At ten times"], [["The runner's start-up", "", f"{start_up:.2f}", ""], *rows]
    )
