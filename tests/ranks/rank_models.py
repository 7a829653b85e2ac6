"""Models that show what their rank does."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

RANK = int(os.environ.get("HEADROOM_RANK", "0"))


class Layers(nn.Module):
    """Saves each step's weights under its rank. Only the first rank starts from the weights of seed 0."""

    def __init__(self, folder: str = ""):
        super().__init__()
        torch.manual_seed(RANK)
        self.layers = nn.Sequential(nn.Linear(5, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
        self.folder = folder
        self.weights: list[Tensor] = []

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if self.folder:
            self.weights.append(nn.utils.parameters_to_vector(self.parameters()).detach())
            torch.save(self.weights, Path(self.folder) / f"rank{RANK}.pt")
        return (self.layers(x) - y).square().mean()


class Uneven(nn.Module):
    """The second rank needs 16 MiB more for each item. One weight is never used."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8))
        self.spare = nn.Parameter(torch.ones(8))

    def batch(self, n: int, device: str) -> tuple[Tensor]:
        return (torch.rand(n, 8, device=device),)

    def forward(self, x: Tensor) -> Tensor:
        torch.empty(RANK * len(x) << 22, device=x.device)
        return (x * self.weight).square().mean()


class Routed(nn.Module):
    """The ranks use one expert each, and move on by one at each step. The loss is that expert's weight."""

    def __init__(self) -> None:
        super().__init__()
        self.experts = nn.ParameterList(torch.zeros(()) for _ in range(3))
        self.steps = 0

    def batch(self, n: int, device: str) -> tuple[Tensor]:
        return (torch.ones(n, device=device),)

    def forward(self, x: Tensor) -> Tensor:
        self.steps += 1
        return (x * self.experts[(self.steps + RANK) % 3]).mean()


class Checkpointed(nn.Module):
    """The last gradient is large, and in odd steps comes from a backward pass inside the backward pass."""

    def __init__(self) -> None:
        super().__init__()
        self.large = nn.Parameter(torch.ones(1 << 23))
        self.small = nn.Parameter(torch.ones(1))
        self.steps = 0

    def batch(self, n: int, device: str) -> tuple[Tensor]:
        return (torch.rand(n, device=device),)

    def forward(self, x: Tensor) -> Tensor:
        self.steps += 1
        y = checkpoint(lambda x: x * self.large.mean(), x.detach().requires_grad_(), use_reentrant=self.steps % 2 == 1)
        return (y * self.small).sum()


class Lingering(nn.Module):
    """A large gradient, then a small one, and a pause: before both in odd steps, else between."""

    def __init__(self) -> None:
        super().__init__()
        self.small = nn.Parameter(torch.ones(1))
        self.large = nn.Parameter(torch.ones(1 << 23))
        self.steps = 0

    def batch(self, n: int, device: str) -> tuple[Tensor]:
        return (torch.rand(n, device=device),)

    def forward(self, x: Tensor) -> Tensor:
        self.steps += 1
        early = (x * self.small).sum()
        loss = early * self.large.mean()
        hook: Callable[..., object] = (loss if self.steps % 2 else early).register_hook
        hook(lambda _: time.sleep(0.3))
        return loss
