"""Runs the PyTorch peer in a forked process, which saves importing torch each time. Puts tests/ on the path."""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "peers")]

import time_step  # noqa: E402
import torch  # noqa: E402
import torch._dynamo  # noqa: E402  (the first optimizer imports it)
import torchvision  # noqa: E402, F401  (the ViT imports it)
from running import Runner  # noqa: E402


def _measure(words: list[str], connection: Connection) -> None:
    def await_turn(step: Callable[[], Any]) -> None:
        torch.cuda.empty_cache()  # autotuning's scratch memory, which the others need
        connection.send(None)
        connection.recv()
        step()  # brings the clocks up again

    sys.argv = ["time_step.py", *words]
    try:
        connection.send(time_step.measure(time_step.parse(), await_turn))
    except Exception as error:
        connection.send({"oom": True} if isinstance(error, torch.OutOfMemoryError) else {"error": repr(error)[:500]})


def side_by_side(commands: list[list[str]]) -> Iterator[dict[str, Any]]:
    """All set up at once, since compiling is most of their time. Then each is timed alone, as it is asked for."""
    peers = []
    for words in commands:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=_measure, args=(words, theirs))
        process.start()
        theirs.close()
        peers.append((process, ours))
    failures = [connection.recv() for _, connection in peers]
    for (process, connection), outcome in zip(peers, failures, strict=True):
        if outcome is None:
            connection.send(None)
            outcome = connection.recv()
        process.join()
        yield outcome


def arguments(model: str, options: dict[str, Any], batch: int, precision: str, *flags: str) -> list[str]:
    settings = [word for key, value in options.items() for word in ("--set", f"{key}={value!r}")]
    return [model, *settings, "--batch", str(batch), "--precision", precision, *flags]


def measure(model: str, options: dict[str, Any], batch: int, precision: str, *flags: str) -> dict[str, Any]:
    return next(side_by_side([arguments(model, options, batch, precision, *flags)]))


def toml_table(values: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items()) + "}"


def run_parts(description: str, parts: Iterable[Callable[[Runner], None]]) -> None:
    """A benchmark's command line."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("runner", type=Path)
    parser.add_argument("--only", nargs="+", choices=named, default=list(named))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(args.runner.resolve(), Path(folder))
        for name in args.only:
            named[name](runner)
