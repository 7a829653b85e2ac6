#!/usr/bin/env python3
"""Stock step time and memory on a GPU: beside PyTorch, beside the published table, and from run to run."""

import re
import statistics
from typing import Any

import peer
from running import ROOT, Runner

# model, batch, precision, timed steps
WORKLOADS = [
    ("resunet", 1, "bf16-mixed", 3),
    ("vit", 128, "bf16-mixed", 3),
    ("tft", 64, "bf16-mixed", 20),
    ("mamba2", 32, "bf16-mixed", 20),
    ("liquid", 32, "f32", 5),
]
# GiB on the H200 in f32 and bf16-mixed
PUBLISHED = {
    "mp-1890579": (10.80, 5.50),
    "mp-1849767": (12.80, 6.50),
    "mp-1862536": (20.56, 10.40),
    "mp-1847208": (24.73, 12.49),
    "mp-1850168": (91.97, 46.28),
}


def gib(case: dict[str, Any]) -> float:
    return case["memory"]["allocated_bytes"] / 2**30


def beside_pytorch(runner: Runner) -> None:
    print("| workload | ms | PyTorch | GiB | PyTorch |\n| --- | --- | --- | --- | --- |")
    for model, batch, precision, steps in WORKLOADS:
        experiment = f"model.type = '{model}'\nsweep.batch = {batch}"
        run = runner(experiment, f"precision={precision}", "timing.warmup=3", f"timing.steps={steps}")
        (ours,) = run.cases
        theirs = peer.measure(model, {}, batch, precision, "--steps", str(steps))
        assert ours["step_ms"], run.output
        times = f"{ours['step_ms']['median']:.2f} | {theirs['step_ms']:.2f}"
        print(f"| {model}, batch {batch}, {precision} | {times} | {gib(ours):.3f} | {theirs['peak_gib']} |")


def beside_published(runner: Runner) -> None:
    config = ROOT / "configs" / "resunet-precision.toml"
    samples = [each for each in re.findall(r"\{ name.*\}", config.read_text()) if each.split('"')[1] in PUBLISHED]
    print("| sample | precision | status | GiB | published | epoch, s |\n| --- | --- | --- | --- | --- | --- |")
    for case in runner(config, f"data.samples=[{', '.join(samples)}]").cases:
        published = PUBLISHED[case["sample"]][case["precision"] != "f32"]
        figures = (
            f"{gib(case):.2f} | {published} | {case['epoch_s']['median']:.2f}"
            if case["epoch_s"]
            else f" | {published} | "
        )
        print(f"| {case['sample']} | {case['precision']} | {case['status']} | {figures} |")


def from_run_to_run(runner: Runner) -> None:
    vit, tft = "{type='vit', variant='vit_b_16'}", "{type='tft'}"
    for model, batch, kernels in [(vit, 128, "stock"), (tft, 64, "stock"), (tft, 64, "tuned")]:
        experiment = f"precision = 'bf16-mixed'\nkernels = '{kernels}'\nmodel = {model}\nsweep.batch = {batch}"
        cases = [runner(experiment).cases[0] for _ in range(5)]
        medians = [case["step_ms"]["median"] for case in cases]
        spread = (max(medians) - min(medians)) / statistics.median(medians)
        peaks = {case["memory"]["allocated_bytes"] for case in cases}
        print(f"{model} {kernels}: {[round(each, 2) for each in medians]} ms, a range of {spread:.1%}; peaks {peaks}")


def start_up(runner: Runner) -> None:
    tiny = "model = {type = 'mamba2', d_model = 32, layers = 1, length = 64}\n"
    print(f"a tiny experiment: {runner(tiny, 'sweep.batch=2', 'timing.steps=20').seconds:.2f} s with 20 steps", end="")
    print(f", {runner(tiny, 'sweep.batch=2').seconds:.2f} s until stable")
    later = runner(tiny, "sweep.batch=[1, 2, 3, 4]", "timing.steps=20", "timing.warmup=3").cases[1:]
    beyond = [case["wall_s"] - 1e-3 * case["step_ms"]["median"] * case["loss"]["steps"] for case in later]
    print(f"a further case, beyond its steps: {statistics.median(beyond):.2f} s")


if __name__ == "__main__":
    peer.run_parts(__doc__, (start_up, beside_pytorch, beside_published, from_run_to_run))
