"""The PyTorch peer. Each is set up alone, as sharing the card misleads its autotuning by as much as a third."""

import importlib.util
import sys
from typing import Any

import time_step
import torch._dynamo  # noqa: F401  (the first optimizer imports it)
import torchvision  # noqa: F401  (the ViT imports it)
from forked import forked
from page import Unavailable


def _measure(words: list[str]) -> dict[str, Any]:
    return time_step.measure(time_step.parse(words))


def measure(model: str, options: dict[str, Any], batch: int, precision: str, *flags: str) -> dict[str, Any]:
    settings = [word for key, value in options.items() for word in ("--set", f"{key}={value!r}")]
    return forked(_measure, [model, *settings, "--batch", str(batch), "--precision", precision, *flags])


def find_mamba_kernels() -> None:
    """The Triton kernels run without the package's compiled extension, which its __init__ would import."""
    spec = importlib.util.find_spec("mamba_ssm")
    if spec is None:
        raise Unavailable("needs mamba-ssm; see tests/benchmarks/requirements.txt")
    sys.modules["mamba_ssm"] = importlib.util.module_from_spec(spec)
