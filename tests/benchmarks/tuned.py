#!/usr/bin/env python3
"""The tuned kernels on a GPU: beside the best PyTorch, on the published grids, and within a laptop's memory."""

from dataclasses import dataclass, field
from typing import Any

import peer
from running import ROOT, Runner

AUTOTUNED = ("--compile", "--fused", "--autotune")
GRAPHED = ("--compile", "--fused", "--graph")
LARGE_MAMBA = {"d_model": 768, "layers": 24, "d_state": 128, "length": 2048}


@dataclass
class Workload:
    model: str
    batch: int
    precision: str = "bf16-mixed"
    options: dict[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = GRAPHED
    steps: int = 30
    device: str = "cuda"

    def __str__(self) -> str:
        options = "".join(f", {key} {value}" for key, value in self.options.items())
        return f"{self.model}{options}, batch {self.batch}, {self.precision}, {self.device}"

    def peer_arguments(self) -> list[str]:
        authors_kernels = {"triton": True} if self.model == "mamba2" else {}
        flags = (*self.flags, "--device", self.device, "--steps", str(self.steps))
        return peer.arguments(self.model, self.options | authors_kernels, self.batch, self.precision, *flags)

    def ours(self, runner: Runner, *settings: str) -> dict[str, Any]:
        experiment = f"kernels = 'tuned'\nmodel = {peer.toml_table({'type': self.model} | self.options)}"
        asked = {"sweep.batch": self.batch, "precision": self.precision, "device": self.device}
        asked |= {"timing.warmup": 3, "timing.steps": self.steps}
        run = runner(experiment, *(f"{key}={value}" for key, value in asked.items()), *settings)
        assert run.cases[0]["step_ms"], run.output
        return run.cases[0]


RESUNET = [
    Workload("resunet", 1, flags=AUTOTUNED, steps=10),
    Workload("resunet", 1, "f32", flags=AUTOTUNED, steps=7),
    Workload("resunet", 1, options={"grid": [45, 54, 150]}, flags=(*AUTOTUNED, "--graph"), steps=15),
    Workload("resunet", 2, options={"grid": [32, 48, 64]}, flags=(*AUTOTUNED, "--graph"), steps=15),
    Workload("resunet", 1, options={"grid": [72, 72, 96], "channels": 64, "kernel": 3}, flags=(*AUTOTUNED, "--graph")),
]
SMALL_MODELS = [
    Workload("tft", 64),
    Workload("tft", 1, options={"hidden": 160, "heads": 4, "past": 91, "horizon": 13}),
    Workload("tft", 512, options={"hidden": 128, "past": 117, "horizon": 31}),
    Workload("mamba2", 32),
    Workload("mamba2", 8, options=LARGE_MAMBA, steps=10),
    Workload("mamba2", 1, options={"d_model": 384, "layers": 6, "length": 1001}),
    Workload("mamba2", 256, options={"d_model": 192, "d_state": 32, "length": 333}),
    Workload("liquid", 32, "f32"),
    Workload("liquid", 1, "f32", {"units": 96, "length": 51}),
    Workload("liquid", 384, "f32", {"units": 176, "length": 37}),
    Workload("liquid", 32, "f32", flags=("--compile", "--fused"), steps=5, device="cpu"),
    Workload("liquid", 32, "f32", flags=(), steps=3, device="cpu"),
]


def figures(case: dict[str, Any]) -> str:
    return f"{case['step_ms']['median']:.3f} | {case['memory']['allocated_bytes'] / 2**30:.3f}"


def compare(runner: Runner, workloads: list[Workload]) -> None:
    print("| workload | peer's flags | ms | GiB | set-up, s | PyTorch, ms | GiB | set-up, s | ratio |")
    peers = peer.side_by_side([each.peer_arguments() for each in workloads])
    for workload, theirs in zip(workloads, peers, strict=True):
        ours = workload.ours(runner)
        row = f"| {workload} | {' '.join(workload.flags)} | {figures(ours)} | {ours['setup_s']:.2f} |"
        if "step_ms" in theirs:
            ratio = theirs["step_ms"] / ours["step_ms"]["median"]
            print(row, f"{theirs['step_ms']} | {theirs['peak_gib']} | {theirs['setup_s']} | {ratio:.2f} |")
        else:
            print(row, theirs)


def resunet(runner: Runner) -> None:
    compare(runner, RESUNET)


def small_models(runner: Runner) -> None:
    """Mamba-2's peer imports the authors' Triton kernels from the mamba-ssm package."""
    compare(runner, SMALL_MODELS)


def published_grids(runner: Runner) -> None:
    config = ROOT / "configs" / "resunet-precision.toml"
    print("| grid | precision | recompute | status | GiB | epoch, s | ns a voxel |")
    for settings in ([], ["precision=bf16-mixed", "model.recompute=false"]):
        for case in runner(config, "kernels=tuned", *settings).cases:
            x, y, z = case["options"]["grid"]
            row = f"| {x}×{y}×{z} | {case['precision']} | {case['options']['recompute']} | {case['status']} |"
            seconds = case["epoch_s"]["median"] if case["epoch_s"] else float("nan")
            gib = case["memory"]["allocated_bytes"] / 2**30
            print(row, f"{gib:.2f} | {seconds:.3f} | {1e9 * seconds / (x * y * z):.1f} |")


def other_settings(runner: Runner) -> None:
    print("| workload | setting | tuned, ms | GiB | stock, ms | GiB |")
    for workload in (Workload("tft", 64), Workload("mamba2", 32), Workload("liquid", 32, "f32")):
        workload.steps = 5
        precisions = [f"precision={each}" for each in ("f32", "tf32", "fp16-mixed", "bf16")]
        for setting in (*precisions, "mode=infer"):
            tuned, stock = (workload.ours(runner, setting, f"kernels={each}") for each in ("tuned", "stock"))
            print(f"| {workload.model} | {setting} | {figures(tuned)} | {figures(stock)} |")
    for workload in (RESUNET[0], SMALL_MODELS[0], SMALL_MODELS[3]):
        print(f"| {workload.model} | hopper=false | {figures(workload.ours(runner, 'hopper=false'))} |")


def safe_batches(runner: Runner) -> None:
    for model in ("tft", "mamba2", "liquid"):
        experiment = f"model.type = '{model}'\nkernels = ['stock', 'tuned']\nmemory.budget = '4 GiB'"
        run = runner(experiment, "precision=bf16-mixed", "timing.warmup=2", "timing.steps=3")
        print(model, {each["kernels"]: each["safe"] for each in run.result["recommendations"]})


if __name__ == "__main__":
    peer.run_parts(__doc__, (resunet, small_models, published_grids, other_settings, safe_batches))
