"""The tuned kernels beside the best PyTorch, and in the other settings beside stock."""

from dataclasses import replace
from typing import Any, NamedTuple

import peer
from page import Unavailable, figure, table
from running import Runner
from workload import LIQUID, MAMBA, RESUNET, TFT, Case, Workload, gib, ms

COMPILED = ("--compile", "--fused")
GRAPHED = (*COMPILED, "--graph")

VIT = Workload("ViT-H/14, batch 128, bf16", "vit", 128, "bf16", steps=10)


class Race(NamedTuple):
    name: str
    ours: Case
    theirs: dict[str, Any]
    plotted: bool = False

    def row(self) -> list[str]:
        bold, ratio = "**" if self.plotted else "", self.theirs["step_ms"] / ms(self.ours)
        times = [figure(ms(self.ours)), figure(self.theirs["step_ms"]), f"{bold}{ratio:.2f}{bold}"]
        return [bold + self.name + bold, *times, figure(gib(self.ours)), figure(self.theirs["peak_gib"])]


def race(runner: Runner, workload: Workload, *flags: str, plotted: bool = False, **peers_options: Any) -> Race:
    return Race(workload.name, workload.tuned(runner), workload.theirs(*flags, **peers_options), plotted)


def race_table(races: list[Race]) -> str:
    header = ["Workload", "Ours, ms", "PyTorch, ms", "Ratio", "Ours, GiB", "PyTorch, GiB"]
    set_up = max(each.ours["setup_s"] for each in races)
    return f"{table(header, map(Race.row, races))}\n\nOur set-up takes at most {set_up:.1f} s."


def resunet(runner: Runner) -> str:
    small = [
        Workload("45×54×150", "resunet", 1, options={"grid": [45, 54, 150]}),
        Workload("32×48×64, batch 2", "resunet", 2, options={"grid": [32, 48, 64]}),
        Workload(
            "72×72×96, 64 channels, kernel 3", "resunet", 1, options={"grid": [72, 72, 96], "channels": 64, "kernel": 3}
        ),
    ]
    races = [
        race(runner, RESUNET, *COMPILED, "--autotune", plotted=True),
        race(runner, replace(RESUNET, name="The same in f32", precision="f32"), *COMPILED, "--autotune"),
    ]
    return race_table(races + [race(runner, each, *GRAPHED, "--autotune") for each in small])


def vit(runner: Runner) -> str:
    in_bf16 = VIT.theirs(*COMPILED)
    races = [
        Race(VIT.name, VIT.tuned(runner), in_bf16, plotted=True),
        Race("With `recompute`, beside the same peer", VIT.tuned(runner, "model.recompute=true"), in_bf16),
        Race("ViT-H/14 in fp8, beside PyTorch in bf16", VIT.tuned(runner, "precision=fp8"), in_bf16, plotted=True),
    ]
    large = Workload("ViT-L/16, batch 128, bf16", "vit", 128, "bf16", {"variant": "vit_l_16"}, 10)
    base = Workload("ViT-B/16, batch 256, bf16", "vit", 256, "bf16", {"variant": "vit_b_16"}, 10)
    odd = Workload("ViT-B/16, 384×384, batch 37, bf16", "vit", 37, "bf16", base.options | {"image_size": 384})
    mixed = [replace(each, name=f"{each.name}-mixed", precision="bf16-mixed") for each in (VIT, large, base)]
    return race_table(races + [race(runner, each, *COMPILED) for each in (large, base, odd, *mixed)])


def published_vit(runner: Runner) -> str:
    published = "model.type = 'vit'\nkernels = 'tuned'\noptimizer.type = 'adamw'\ntiming = {warmup = 5, steps = 50}"
    (case,) = runner(published, "precision=bf16", "sweep.batch=350").cases
    if case["status"] == "oom":
        raise Unavailable("needs an H200's memory")
    mfu = f"{case['mfu']:.1%}" if case["mfu"] else ""  # an unknown card has no peak
    ours = ["Tuned", f"{case['items_per_s']:.1f}", mfu, figure(gib(case))]
    return table(
        ["ViT-H/14, batch 350, bf16", "Images/s", "MFU", "GiB"], [ours, ["Published, H200", 403.7, "41.0%", ""]]
    )


def tft(runner: Runner) -> str:
    narrow, short = {"hidden": 160, "heads": 4, "past": 91, "horizon": 13}, {"hidden": 128, "past": 117, "horizon": 31}
    workloads = [
        TFT,
        Workload("`hidden` 160, 4 heads, 91 + 13 steps, batch 1", "tft", 1, options=narrow),
        Workload("`hidden` 128, 117 + 31 steps, batch 512", "tft", 512, options=short),
    ]
    return race_table([race(runner, each, *GRAPHED, plotted=each is TFT) for each in workloads])


def mamba2(runner: Runner) -> str:
    peer.find_mamba_kernels()
    workloads = [MAMBA]
    for batch, options in [
        (8, {"d_model": 768, "layers": 24, "d_state": 128, "length": 2048}),
        (1, {"d_model": 384, "layers": 6, "length": 1001}),
        (256, {"d_model": 192, "d_state": 32, "length": 333}),
    ]:
        name = "".join(f"`{key}` {value}, " for key, value in options.items()) + f"batch {batch}"
        workloads.append(Workload(name, "mamba2", batch, options=options))
    return race_table([race(runner, each, *GRAPHED, plotted=each is MAMBA, triton=True) for each in workloads])


def liquid(runner: Runner) -> str:
    workloads = [
        LIQUID,
        Workload("96 units, length 51, batch 1", "liquid", 1, "f32", {"units": 96, "length": 51}),
        Workload("176 units, length 37, batch 384", "liquid", 384, "f32", {"units": 176, "length": 37}),
    ]
    races = [race(runner, each, *GRAPHED, plotted=each is LIQUID) for each in workloads]
    on_cpu = replace(LIQUID, name="Batch 32 on the CPU", steps=5, device="cpu")
    ours = replace(on_cpu, steps=100).tuned(runner)  # five of our steps are too brief for a steady median
    races.append(Race(on_cpu.name, ours, on_cpu.theirs(*COMPILED)))
    races.append(Race("The same, beside eager PyTorch", ours, on_cpu.theirs()))
    return race_table(races)


def other_settings(runner: Runner) -> str:
    precisions = ["f32", "tf32", "fp16-mixed", "bf16"]
    rows = []
    for workload in (TFT, MAMBA, LIQUID):
        brief, cells = replace(workload, steps=5), [workload.name]
        for setting in (*(f"precision={each}" for each in precisions), "mode=infer"):
            cells.append(f"{figure(ms(brief.tuned(runner, setting)))} / {figure(ms(brief.ours(runner, setting)))}")
        search = f"model.type = '{workload.model}'\nkernels = ['tuned', 'stock']\nmemory.budget = '4 GiB'"
        found = runner(search, "precision=bf16-mixed", "timing.warmup=2", "timing.steps=3").result["recommendations"]
        safe = " / ".join(f"{each['safe']:,}" for each in found)
        rows.append([*cells, figure(ms(workload.tuned(runner, "hopper=false"))), safe])
    rows.append([RESUNET.name, *[""] * 5, figure(ms(RESUNET.tuned(runner, "hopper=false"))), ""])
    return table(["Workload", *precisions, "Inference", "`hopper = false`", "`safe`"], rows)
