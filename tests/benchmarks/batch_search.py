"""The batch search: its speed beside Lightning's finder, and whether its answers hold in PyTorch."""

import importlib.util
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import peer
from card import leaving_free
from page import Unavailable, table
from running import PEERS, Runner, finish
from workload import toml_table

# Our type, the peer's class, and their options.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "ResUNet 32³": ("resunet", "ResUNet", {"grid": [32, 32, 32]}),
    "ViT-B/16": ("vit", "ViT", {"variant": "vit_b_16"}),
    "TFT": ("tft", "TFT", {}),
    "Mamba-2": ("mamba2", "Mamba2", {}),
    "Liquid": ("liquid", "Liquid", {}),
}
BUDGETS = (4, 8)  # GiB
RACES = {
    "TFT, 4 GiB": ("model.type = 'tft'\nmemory.budget = '4 GiB'", ["tft", "--budget-gib", "4"]),
    "ViT-L/16, whole card": ("model = {type = 'vit', variant = 'vit_l_16'}", ["vit", "--set", 'variant="vit_l_16"']),
}


def lightning(runner: Runner) -> str:
    if not importlib.util.find_spec("lightning"):
        raise Unavailable("needs lightning")
    rows = []
    for name, (experiment, words) in RACES.items():
        run = runner(experiment, "precision=bf16-mixed")
        ours = [run.recommendation[key] for key in ("safe", "probes", "search_s")]
        started = time.perf_counter()
        found = json.loads(subprocess.check_output([sys.executable, PEERS / "find_batch.py", *words]))
        theirs = [found["batch"], len(found["tried"]), found["search_s"], time.perf_counter() - started]
        for finder, (batch, probes, search, whole) in {"headroom": [*ours, run.seconds], "Lightning": theirs}.items():
            rows.append([f"{name}: {finder}", batch, probes, f"{search:.1f}", f"{whole:.1f}"])
    return table(["Search", "Recommended", "Probes", "Search, s", "Whole command, s"], rows)


def safe_sizes(runner: Runner) -> dict[tuple[int, str, bool], int]:
    """By budget, model, and whether it is the Python one. They run side by side, as only their memory is wanted."""
    searches, commands = list(product(BUDGETS, MODELS, (False, True))), []
    for budget, name, in_python in searches:
        kind, factory, options = MODELS[name]
        python = f"{{type = 'python', factory = '{PEERS}/models.py:{factory}', arguments = {toml_table(options)}}}"
        model = python if in_python else toml_table({"type": kind} | options)
        commands.append(runner.command(f"precision = 'bf16-mixed'\nmodel = {model}\nmemory.budget = '{budget} GiB'"))
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(finish, commands))
    for run in runs:
        assert run.recommendation["safe"], run.output
    return {search: run.recommendation["safe"] for search, run in zip(searches, runs)}


def answers_hold(runner: Runner) -> str:
    """An answer that does not hold is an error: the peer runs out of memory."""
    safe, rows = safe_sizes(runner), []
    for budget in BUDGETS:
        cells = [f"{budget} GiB"]
        with leaving_free(budget << 30):
            for name, (kind, _, options) in MODELS.items():
                built_in, python = safe[budget, name, False], safe[budget, name, True]
                for size in {built_in, python}:
                    peer.measure(kind, options, size, "bf16-mixed", "--warmup", "1", "--steps", "199")
                cells.append(str(built_in) if python == built_in else f"{built_in}; {python} in Python")
        rows.append(cells)
    return table(["Budget", *MODELS], rows)
