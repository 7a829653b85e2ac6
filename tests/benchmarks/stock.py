"""The stock kernels: beside eager PyTorch, and from run to run."""

import statistics
from dataclasses import replace

from gate_rates import rates_table
from page import figure, table
from running import ROOT, Runner
from workload import LIQUID, MAMBA, RESUNET, TFT, Workload, gib, ms

BRIEF_TFT = replace(TFT, steps=20)
VIT_B = Workload("ViT-B/16, batch 128", "vit", 128, options={"variant": "vit_b_16"}, steps=20)


def eager_pytorch(runner: Runner) -> str:
    rows = []
    for workload in [
        replace(RESUNET, steps=3),
        Workload("ViT-H/14, batch 128", "vit", 128, steps=3),
        BRIEF_TFT,
        replace(MAMBA, steps=20),
        replace(LIQUID, steps=5),
    ]:
        ours, theirs = workload.ours(runner), workload.theirs()
        peaks = [f"{gib(ours):.3f}", f"{theirs['peak_gib']:.3f}"]
        rows.append([workload.name, figure(ms(ours)), figure(theirs["step_ms"]), *peaks])
    return table(["Workload", "Ours, ms", "PyTorch, ms", "Ours, GiB", "PyTorch, GiB"], rows)


def run_to_run(runner: Runner) -> str:
    rows = []
    for workload in (VIT_B, BRIEF_TFT):
        cases = [runner(workload.experiment).cases[0] for _ in range(5)]
        medians, peaks = [ms(case) for case in cases], [case["memory"]["allocated_bytes"] for case in cases]
        spread = (max(medians) - min(medians)) / statistics.median(medians)
        rows.append([workload.name, f"{spread:.1%}", max(peaks) - min(peaks)])
    return table(["Case", "Range of the medians", "Range of the allocated peaks, bytes"], rows)


def gates(runner: Runner) -> str:
    runs = [runner(each.experiment, f"timing.steps={each.steps}", "timing.repeats=20") for each in (VIT_B, BRIEF_TFT)]
    return rates_table(runner.program, [run.folder for run in runs], [1, 5])


def whole_commands(runner: Runner) -> str:
    tiny = "model = {type = 'mamba2', d_model = 32, layers = 1, length = 64}"
    runs = {
        "A tiny experiment, 20 steps": runner(tiny, "sweep.batch=2", "timing.steps=20"),
        "The same, until stable": runner(tiny, "sweep.batch=2"),
        "`configs/laptop-4gb.toml`": runner(ROOT / "configs" / "laptop-4gb.toml"),
    }
    assert all(run.status == 0 for run in runs.values()), [run.output for run in runs.values()]
    later = runner(tiny, "sweep.batch=[1, 2, 3, 4]", "timing.steps=20", "timing.warmup=3").cases[1:]
    beyond = statistics.median(case["wall_s"] - 1e-3 * ms(case) * case["loss"]["steps"] for case in later)
    rows = [[name, f"{run.seconds:.1f}"] for name, run in runs.items()]
    return table(["Command", "Seconds"], [*rows, ["A further case, beyond its steps", f"{beyond:.1f}"]])
