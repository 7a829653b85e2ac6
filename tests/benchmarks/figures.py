#!/usr/bin/env python3
"""Measures the tables of docs/figures.md beside their peers, and writes them and the README's plot anew.

Each table is written as soon as it is measured. One that this machine cannot measure stays as it is.
"""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent
sys.path[1:1] = [str(TESTS / folder) for folder in ("", "peers", "data", "report")]

import page  # noqa: E402
from running import Runner  # noqa: E402

# Each block is made by the function of its name in this module. A module is imported only when it is needed.
ON_GPU = {
    **dict.fromkeys(["resunet", "vit", "published_vit", "tft", "mamba2", "liquid", "other_settings"], "tuned"),
    **dict.fromkeys(["stock_grids", "tuned_grids"], "grids"),
    **dict.fromkeys(["eager_pytorch", "run_to_run", "gates", "whole_commands"], "stock"),
    **dict.fromkeys(["lightning", "answers_hold"], "batch_search"),
    "stores": "storage",
    "verifying": "verify_speed",
}
ON_CPU = {"store_memory": "storage", "density_readers": "readers", "ten_times": "scaling"}
MODULES = ON_GPU | ON_CPU


def conditions(machine: dict[str, Any], on_gpu: bool) -> str:
    (cpu,) = (each for each in machine["devices"] if each["id"] == "cpu")
    parts = [f"{cpu['cores']} cores of {cpu['name']}", f"torch {machine['torch']}"]
    if on_gpu:
        cards = [each["name"] for each in machine["devices"] if each is not cpu]
        if not cards:
            raise page.Unavailable("needs a GPU")
        parts[:0] = [cards[0], f"driver {machine['driver']}"]
    return ", ".join(parts) + "."


def find_machine(program: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        tiny = "model = {type = 'liquid', units = 2, length = 1}\ntiming = {warmup = 0, steps = 2}\nsweep.batch = 1"
        return Runner(program, Path(folder))(tiny).result["machine"]


def measure(name: str, program: Path, machine: dict[str, Any]) -> str:
    measured_on = conditions(machine, name in ON_GPU)
    make = getattr(importlib.import_module(MODULES[name]), name)
    with tempfile.TemporaryDirectory() as folder:
        return f"{make(Runner(program, Path(folder)))}\n\n{measured_on}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runner", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=MODULES, default=list(MODULES), metavar="TABLE", help="%(choices)s"
    )
    parser.add_argument("--page", type=Path, default=page.PAGE, help="a copy of the page, to write to instead")
    options = parser.parse_args()
    program = options.runner.resolve()
    machine, written, failed = find_machine(program), False, []
    for name in options.only:
        started = time.perf_counter()
        try:
            body = measure(name, program, machine)
        except page.Unavailable as reason:
            print(f"{name}: not measured: {reason}", flush=True)
        except Exception:  # an hour's other tables are still worth having
            traceback.print_exc()
            failed.append(name)
        else:
            print(f"{name}, in {time.perf_counter() - started:.0f} s:\n{body}\n", flush=True)
            options.page.write_text(page.with_block(options.page.read_text("utf-8"), name, body), "utf-8")
            written = True
    picture = options.page.with_name("speed.svg")
    if written or not picture.exists():
        importlib.import_module("plot").draw(page.headlines(options.page.read_text("utf-8")), picture)
    if failed:
        print("Failed, and left as they were:", *failed, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
