"""The same model twice: ours, through models_tool, and the peer."""

import copy
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from models import WORKLOADS
from torch import Tensor, nn
from torchvision.models import VisionTransformer

Tensors = dict[str, Tensor]

# The types of the weights and of autocast.
PRECISIONS = {
    "f64": ("float64", None),
    "f32": ("float32", None),
    "bf16": ("bfloat16", None),
    "bf16-mixed": ("float32", "bfloat16"),
    "fp16-mixed": ("float32", "float16"),
}


@dataclass(frozen=True)
class Spec:
    type: str
    options: dict[str, Any]
    architecture: dict[str, int] | None = None  # a ViT smaller than any variant

    def peer(self, seed: int = 0) -> nn.Module:
        torch.manual_seed(seed)
        if self.architecture is None:
            return WORKLOADS[self.type](**self.options)
        sizes = [self.architecture[key] for key in ("patch", "layers", "heads", "width", "mlp")]
        net = VisionTransformer(self.options["image_size"], *sizes, num_classes=self.options["classes"])
        with mock.patch("torchvision.models.get_model", return_value=net):
            return WORKLOADS["vit"](**self.options)

    def perturbed_peer(self, items: int = 3) -> tuple[nn.Module, list[Tensor]]:
        """With a batch. Parameters that start alike, as zeros or ones, would hide a mix-up."""
        peer = self.peer()
        with torch.no_grad():
            for parameter in peer.parameters():
                parameter += 0.05 * torch.randn_like(parameter)
        return peer, list(peer.batch(items, "cpu"))


SMALL_VIT = dict(patch=14, layers=2, heads=2, width=32, mlp=72)
SMALL = {
    "resunet": Spec("resunet", dict(grid=[9, 10, 11], channels=3)),
    "resunet-recompute": Spec("resunet", dict(grid=[9, 10, 11], channels=3, recompute=True)),
    "vit": Spec("vit", dict(classes=7, image_size=42), SMALL_VIT),
    "vit-recompute": Spec("vit", dict(classes=7, image_size=42, recompute=True), SMALL_VIT),
    "tft": Spec("tft", dict(hidden=24, heads=3, past=11, horizon=5, static=3, known=2, observed=3, lstm_layers=2)),
    "mamba2": Spec("mamba2", dict(d_model=12, layers=2, d_state=5, head_dim=8, length=150, features=3)),
    "mamba2-whole-chunks": Spec("mamba2", dict(d_model=12, layers=2, d_state=5, head_dim=8, length=128, features=3)),
    "liquid": Spec("liquid", dict(units=13, features=5, length=7, unfolds=3)),
}


class Refused(Exception):
    """An InputError."""


@dataclass
class Tool:
    process: subprocess.Popen
    folder: Path

    def ask(self, spec: Spec, **request: Any) -> dict:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(vars(spec) | request), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "refused" in reply:
            raise Refused(reply["refused"])
        assert "failed" not in reply, reply["failed"]
        return reply

    def fetch(self, spec: Spec, **request: Any) -> tuple[Tensors, dict]:
        path = self.folder / "ours.pt"
        reply = self.ask(spec, save=str(path), **request)
        return torch.load(path, weights_only=False), reply

    def step(
        self, spec: Spec, peer: nn.Module, batch: list[Tensor], precision: str, mode: str = "train", **request: Any
    ) -> tuple[Tensors, dict]:
        """Our loss and gradients with the peer's weights, and the rest of the reply."""
        path = self.folder / "peer.pt"
        tensors = dict(peer.state_dict()) | {str(index): tensor for index, tensor in enumerate(batch)}
        torch.save({name: tensor.cpu() for name, tensor in tensors.items()}, path)
        dtype, autocast = PRECISIONS[precision]
        return self.fetch(spec, load=str(path), dtype=dtype, autocast=autocast, mode=mode, **request)


@contextmanager
def started_tool(programs: Path, folder: Path) -> Iterator[Tool]:
    """Sums and scratch buffers depend on the number of threads, so the peer gets one, as the tool has."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with subprocess.Popen(
        programs / "models_tool", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Tool(process, folder)
    torch.set_num_threads(threads)


def convert(peer: nn.Module, batch: list[Tensor], precision: str, device: str = "cpu") -> list[Tensor]:
    """Converts the peer in place, and returns the batch."""
    dtype = getattr(torch, PRECISIONS[precision][0])
    peer.to(device, dtype)
    return [tensor.to(device, dtype if tensor.is_floating_point() else None) for tensor in batch]


class RoundedLSTM(nn.LSTM):
    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple:
        return super().forward(x.to(torch.get_autocast_dtype("cpu")), state)


def depart_as_our_lstm_does(tft: nn.Module, device: str, precision: str, mode: str) -> bool:
    """Only where PyTorch's own LSTM fails on this CPU. Returns whether it did."""
    if device == "cpu" and PRECISIONS[precision][1]:
        try:
            peer_step(copy.deepcopy(tft), list(tft.batch(1, "cpu")), precision, mode)
        except RuntimeError:
            tft.encoder.__class__ = tft.decoder.__class__ = RoundedLSTM
    return type(tft.encoder) is not nn.LSTM


def peer_step(peer: nn.Module, batch: list[Tensor], precision: str, mode: str = "train") -> Tensors:
    """The loss and, in training, the gradients."""
    autocast, trains = PRECISIONS[precision][1], mode == "train"
    dtype = autocast and getattr(torch, autocast)
    peer.train(trains)
    with torch.set_grad_enabled(trains), torch.autocast(batch[0].device.type, dtype, enabled=bool(autocast)):
        loss = peer(*batch)
    if trains:
        loss.backward()
    return {"loss": loss.detach()} | {name: p.grad for name, p in peer.named_parameters() if p.grad is not None}


def step_of_copy(
    peer: nn.Module, batch: list[Tensor], precision: str, device: str = "cpu", mode: str = "train"
) -> Tensors:
    peer = copy.deepcopy(peer)
    return peer_step(peer, convert(peer, batch, precision, device), precision, mode)


def flat(tensors: Tensors, names: list[str]) -> Tensor:
    return torch.cat([tensors[name].cpu().double().flatten() for name in names])


def relative_error(ours: Tensors, theirs: Tensors, names: list[str]) -> float:
    expected = flat(theirs, names)
    return float((flat(ours, names) - expected).norm() / expected.norm())


def assert_same_step(ours: Tensors, theirs: Tensors, tolerance: float, floor: float = 1e-3) -> None:
    """A gradient below `floor` of them all, as that of a bias before a norm, is held to that size instead."""
    assert {name: (t.shape, t.dtype) for name, t in ours.items()} == {n: (t.shape, t.dtype) for n, t in theirs.items()}
    assert relative_error(ours, theirs, ["loss"]) <= tolerance
    names = [name for name in theirs if name != "loss"]
    if not names:
        return
    assert relative_error(ours, theirs, names) <= tolerance
    least = floor * flat(theirs, names).norm()
    for name in names:
        expected = flat(theirs, [name])
        assert (flat(ours, [name]) - expected).norm() <= tolerance * max(expected.norm(), least), name


def assert_near_float64(ours: Tensors, exact: Tensors, tolerance: float, floor: float = 1e-3) -> None:
    assert_same_step({name: value.double() for name, value in ours.items()}, exact, tolerance, floor)
