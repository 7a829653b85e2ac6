#!/usr/bin/env python3
"""Stores, local and behind a proxy that adds 30 ms to each S3 request: ViT's share of its synthetic speed, loading
beside a PyTorch DataLoader, and memory with ten times the images. It needs garage, as the tests do."""

import argparse
import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "peers")]

import servers  # noqa: E402
from running import Runner  # noqa: E402

FILES = {"images": "images", "parquet": "images.parquet", "lance": "images.lance"}


class Benchmark:
    def __init__(self, args: argparse.Namespace, folder: Path):
        self.args, self.folder = args, folder
        self.runner = Runner(args.runner.resolve(), args.out or folder)
        self.staged: set[int] = set()

    def stores(self, count: int) -> dict[str, tuple[str, str]]:
        roots = {"": f"{self.folder}/{count}", " on S3": f"s3://{servers.BUCKET}/{count}"}
        return {kind + at: (kind, f"{root}/{FILES[kind]}") for at, root in roots.items() for kind in self.args.types}

    def tables(self, count: int) -> str:
        """The stores' [[data]] tables. It stages them the first time."""
        stores = self.stores(count).items()
        text = "".join(
            f'[[data]]\nname = "{name}"\ntype = "{kind}"\npath = "{path}"\n' for name, (kind, path) in stores
        )
        if count not in self.staged:
            (file := self.folder / "stores.toml").write_text('model.type = "vit"\n' + text)
            subprocess.run([self.runner.program, "data", file, f"--count={count}"], check=True, stdout=sys.stderr)
            self.staged.add(count)
        return text

    def run(self, text: str, *settings: str) -> list[dict[str, Any]]:
        run = self.runner(text, "precision=bf16", f"device={self.args.device}", *settings, *self.args.set)
        for case in run.cases:
            if not case["items_per_s"]:
                print(f"{case['data']}: {case['status']}: {case['message']}")
        return [case for case in run.cases if case["items_per_s"]]

    def load(self, count: int, steps: int) -> list[dict[str, Any]]:
        return self.run(self.tables(count), "mode=load", "sweep.batch=256", "timing.warmup=8", f"timing.steps={steps}")

    def train(self, variant: str, batch: int) -> None:
        text = f'model = {{type = "vit", variant = "{variant}"}}\n[[data]]\ntype = "synthetic"\n'
        timing = ["timing.warmup=5", f"timing.steps={self.args.steps}"]
        cases = self.run(text + self.tables(self.args.count), "optimizer.type=adamw", f"sweep.batch={batch}", *timing)
        print(f"| {variant}, batch {batch} | images/s | MFU | of synthetic | waiting, ms | limit | MB | requests |")
        print("| --- " * 8 + "|")
        for case in cases:
            cells = [case["data"], f"{case['items_per_s']:.1f}", f"{case['mfu'] or 0:.1%}"]
            if its := case["loading"]:
                cells += [
                    f"{case['share_of_synthetic']:.1%}",
                    f"{1e3 * (its['read_wait_s'] + its['decode_wait_s']):.0f}",
                ]
                cells += [its["limit"], f"{its['bytes'] / 1e6:.0f}", its["requests"]]
            print("".join(f"| {cell} " for cell in cells) + "|")

    def vit_h(self) -> None:
        self.train("vit_h_14", self.args.batch_h)

    def vit_b(self) -> None:
        self.train("vit_b_16", self.args.batch_b)

    def loaders(self) -> None:
        import loaders

        cases = self.load(self.args.count, self.args.steps)
        print("| no model, batch 256 | images/s | limit | DataLoader, 8 workers | ratio |\n" + "| --- " * 5 + "|")
        for case in cases:
            words = [
                *self.stores(self.args.count)[case["data"]],
                f"--count={self.args.count}",
                f"--seconds={self.args.seconds}",
            ]
            words += [f"--device={case['device']}"] + ([] if importlib.util.find_spec("lancedb") else ["--pylance"])
            if case["data"] == "images on S3":  # a worker fetches one image at a time, so a round of 256 takes 9 s
                words.append("--batch=16")
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fresh:
                theirs = fresh.submit(loaders.measure, loaders.parse(words)).result()
            ours = case["items_per_s"]
            print(f"| {case['data']} | {ours:.0f} | {case['loading']['limit']} | {theirs:.0f} | {ours / theirs:.2f} |")

    def memory(self) -> None:
        """Both runs are as long as an epoch of the larger set. On the CPU, process memory is resident memory."""
        counts = self.args.count, 10 * self.args.count
        print(f"| peak resident MiB | {counts[0]} images | {counts[1]} images |\n| --- | --- | --- |")
        for pair in zip(*(self.load(count, counts[1] // 256 + 1) for count in counts)):
            print(f"| {pair[0]['data']} |", *(f"{case['memory']['process_bytes'] / 2**20:.0f} |" for case in pair))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["vit_h", "vit_b", "loaders", "memory"]
    parser.add_argument("runner", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts[:3], help="give memory --device cpu")
    parser.add_argument("--types", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch-h", type=int, default=128)
    parser.add_argument("--batch-b", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=3, help="for which the DataLoader is timed, at least")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--set", action="append", default=[], help="passed to the runner")
    parser.add_argument("--out", type=Path, help="keep the results in this folder")
    args = parser.parse_args()
    program = servers.find_garage() or sys.exit("garage is not on the PATH, and HEADROOM_GARAGE is not set")
    with tempfile.TemporaryDirectory() as name, servers.Garage(program, folder := Path(name)).running() as garage:
        environment = servers.isolated_environment(folder) | garage.variables()
        os.environ.clear()
        os.environ.update(environment)
        benchmark = Benchmark(args, folder)
        with ThreadPoolExecutor(1) as meanwhile:  # importing torch takes as long as staging
            if "loaders" in args.only:
                meanwhile.submit(importlib.import_module, "loaders")
            benchmark.tables(args.count)
        with servers.wide_proxy(garage.port, 0.03, max(1, len(os.sched_getaffinity(0)) // 4)) as endpoint:
            os.environ["AWS_ENDPOINT_URL"] = endpoint
            for part in args.only:
                getattr(benchmark, part)()
                print(flush=True)


if __name__ == "__main__":
    main()
