#!/usr/bin/env python3
"""A PyTorch DataLoader on each store, timed with no model. It makes the same batches as headroom.

Each reads its store the quickest usual way: Parquet by row groups, and Lance a batch at a time.
"""

import argparse
import functools
import io
import itertools
import json
import os
import time
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
from torchvision import transforms

Item = tuple[torch.Tensor, int]
COLUMNS = ["image_bytes", "label"]


def decode(content: bytes, side: int) -> torch.Tensor:
    """To bytes: converting and normalising a whole batch, on the device, is quicker than doing so for each image."""
    image = Image.open(io.BytesIO(content)).convert("RGB")
    return transforms.functional.pil_to_tensor(
        transforms.functional.center_crop(transforms.functional.resize(image, side), side)
    )


def decode_table(table: Any, side: int) -> list[Item]:
    return [(decode(content, side), label) for content, label in zip(*(table[name].to_pylist() for name in COLUMNS))]


class Images(Dataset):
    def __init__(self, path: str, side: int):
        self.side, self.bucket = side, None
        if path.startswith("s3://"):
            self.bucket, prefix = path.removeprefix("s3://").split("/", 1)
            pages = (
                self.client(os.getpid())
                .get_paginator("list_objects_v2")
                .paginate(Bucket=self.bucket, Prefix=f"{prefix}/")
            )
            self.names = sorted(each["Key"] for page in pages for each in page["Contents"])
        else:
            self.names = sorted(f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
        classes = sorted({name.split("/")[-2] for name in self.names})
        self.labels = [classes.index(name.split("/")[-2]) for name in self.names]

    @staticmethod
    @functools.cache
    def client(process: int) -> Any:
        import boto3

        return boto3.client("s3")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: int) -> Item:
        if self.bucket:
            content = self.client(os.getpid()).get_object(Bucket=self.bucket, Key=self.names[row])["Body"].read()
        else:
            with open(self.names[row], "rb") as file:
                content = file.read()
        return decode(content, self.side), self.labels[row]


class Parquet(IterableDataset):
    """The workers take row groups in turn."""

    def __init__(self, path: str, side: int):
        self.path, self.side = path, side

    def __iter__(self) -> Iterator[Item]:
        import pyarrow.parquet

        file, worker = pyarrow.parquet.ParquetFile(self.path, pre_buffer=True), get_worker_info()
        for turn in itertools.count(worker.id, worker.num_workers):
            yield from decode_table(file.read_row_group(turn % file.num_row_groups, COLUMNS), self.side)


class Lance(Dataset):
    """Through lancedb or, with `direct`, through pylance, the engine inside it. Neither survives a fork once it has
    run, so the count is given and only the workers open the table."""

    def __init__(self, path: str, side: int, count: int, direct: bool):
        self.path, self.side, self.count, self.direct = path, side, count, direct

    @functools.cached_property
    def take(self) -> Any:
        storage = {"allow_http": "true"}
        if self.direct:
            import lance

            return functools.partial(lance.dataset(self.path, storage_options=storage).take, columns=COLUMNS)
        import lancedb

        folder, name = self.path.removesuffix(".lance").rsplit("/", 1)
        return lancedb.connect(folder, storage_options=storage).open_table(name).__getitems__

    def __len__(self) -> int:
        return self.count

    def __getitems__(self, rows: list[int]) -> list[Item]:
        return decode_table(self.take(rows), self.side)


def batches(args: argparse.Namespace) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Round and round, with no pause between epochs."""
    warnings.filterwarnings("ignore", "This DataLoader will create")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    data: Any
    if args.type == "lance":
        data = Lance(args.path, args.side, args.count, args.pylance)
    else:
        data = {"images": Images, "parquet": Parquet}[args.type](args.path, args.side)
    rows = None if args.type == "parquet" else itertools.cycle(range(len(data)))
    loader = DataLoader(data, args.batch, sampler=rows, num_workers=args.workers, pin_memory=args.device != "cpu")
    started = iter(loader)
    mean, deviation = (
        torch.tensor(each, device=args.device).view(3, 1, 1) for each in [(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)]
    )
    for images, labels in started:
        images = torch.addcmul(-mean / deviation, images.to(args.device, non_blocking=True), 1 / (255 * deviation))
        yield images, labels.to(args.device, non_blocking=True)


def measure(args: argparse.Namespace) -> float:
    """Images a second. Workers deliver in rounds, so the warm-up and the window are whole rounds."""
    stream = batches(args)
    for _ in range(3 * args.workers):  # past the two rounds that were made while this process started up
        next(stream)
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < args.seconds:
        for _ in range(args.workers):
            next(stream)[0][0, 0, 0, 0].item()
        steps += args.workers
    return steps * args.batch / (time.perf_counter() - started)


def parse(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("type", choices=["images", "parquet", "lance"])
    parser.add_argument("path")
    parser.add_argument("--count", type=int, default=10_000, help="the rows of a Lance table")
    parser.add_argument("--pylance", action="store_true")
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--device", default="cpu")
    return parser.parse_args(words)


if __name__ == "__main__":
    print(json.dumps({"images_per_s": measure(parse())}))
