"""A model at one size, as the runner and the peer each take it."""

import json
from dataclasses import dataclass, field
from typing import Any

import peer
from running import Runner

Case = dict[str, Any]


def toml_table(values: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items()) + "}"


def ms(case: Case) -> float:
    return case["step_ms"]["median"]


def gib(case: Case) -> float:
    return case["memory"]["allocated_bytes"] / 2**30


@dataclass(frozen=True)
class Workload:
    name: str
    model: str
    batch: int
    precision: str = "bf16-mixed"
    options: dict[str, Any] = field(default_factory=dict)
    steps: int = 30
    device: str = "cuda"

    @property
    def experiment(self) -> str:
        asked = {"precision": self.precision, "device": self.device, "sweep.batch": self.batch}
        lines = [f"{key} = {json.dumps(value)}" for key, value in asked.items()]
        return "\n".join([*lines, f"model = {toml_table({'type': self.model} | self.options)}"])

    def ours(self, runner: Runner, *settings: str) -> Case:
        run = runner(self.experiment, "timing.warmup=3", f"timing.steps={self.steps}", *settings)
        assert run.status == 0 and run.cases[0]["step_ms"], run.output
        return run.cases[0]

    def tuned(self, runner: Runner, *settings: str) -> Case:
        case = self.ours(runner, "kernels=tuned", *settings)
        assert not case["stock_ops"], f"{self.name} ran {case['stock_ops']} in stock form"
        return case

    def theirs(self, *flags: str, **options: Any) -> dict[str, Any]:
        flags += ("--device", self.device, "--steps", str(self.steps))
        return peer.measure(self.model, self.options | options, self.batch, self.precision, *flags)


RESUNET = Workload("ResUNet 56×56×1080", "resunet", 1, steps=10)
TFT = Workload("TFT, batch 64", "tft", 64)
MAMBA = Workload("Mamba-2, batch 32", "mamba2", 32)
LIQUID = Workload("Liquid, batch 32, f32", "liquid", 32, "f32")
