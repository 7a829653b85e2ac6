import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def forked(function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in a child, which starts CUDA afresh but need not import torch again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()
