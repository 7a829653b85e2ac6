"""The published ResUNet grids, by the published method."""

import tomllib

from page import table
from running import ROOT, Runner
from workload import Case, gib, toml_table

CONFIG = ROOT / "configs" / "resunet-precision.toml"
GRIDS = {"×".join(map(str, each["grid"])): each for each in tomllib.loads(CONFIG.read_text())["data"]["samples"]}
# GiB on the H200 in f32 and bf16-mixed. Stock takes minutes a step on the largest grids, so these are a choice.
PUBLISHED = {
    "56×56×1080": (10.80, 5.50),
    "60×60×1120": (12.80, 6.50),
    "80×80×1024": (20.56, 10.40),
    "1120×84×84": (24.73, 12.49),
    "972×240×128": (91.97, 46.28),
}


def cell(case: Case) -> str:
    if not case["epoch_s"]:
        return f"`{case['status']}`"
    status = "" if case["status"] == "ok" else f", `{case['status']}`"
    return f"{gib(case):.2f} / {case['epoch_s']['median']:.3f}{status}"


def column(runner: Runner, grids: list[str], *settings: str) -> list[str]:
    samples = ", ".join(toml_table(GRIDS[grid]) for grid in grids)
    cases = {case["sample"]: case for case in runner(CONFIG, f"data.samples=[{samples}]", *settings).cases}
    return [cell(cases[GRIDS[grid]["name"]]) for grid in grids]


def stock_grids(runner: Runner) -> str:
    columns = [list(PUBLISHED)]
    for index, precision in enumerate(["f32", "bf16-mixed"]):
        columns.append(column(runner, list(PUBLISHED), f"precision={precision}"))
        columns.append([f"{peaks[index]:.2f}" for peaks in PUBLISHED.values()])
    return table(["Grid", "f32", "Published GiB", "bf16-mixed", "Published GiB"], zip(*columns))


def tuned_grids(runner: Runner) -> str:
    settings = {
        "f32, `recompute`": ["precision=f32"],
        "bf16-mixed, `recompute`": ["precision=bf16-mixed"],
        "bf16-mixed": ["precision=bf16-mixed", "model.recompute=false"],
    }
    columns = [column(runner, list(GRIDS), "kernels=tuned", *each) for each in settings.values()]
    return table(["Grid", *settings], zip(GRIDS, *columns))
