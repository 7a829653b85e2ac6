"""Stores, local and behind a proxy that adds 30 ms to each S3 request."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from unittest import mock

import loaders
import servers
from forked import forked
from page import Unavailable, figure, table
from running import Runner
from workload import Case

FILES = {"images": "images", "parquet": "images.parquet", "lance": "images.lance"}
COUNT, FEW = 10_000, 2_000
TRAINED = {"vit_h_14": 32, "vit_b_16": 128}  # the batch
Stores = dict[str, tuple[str, str]]  # the type and the path, by name


def data_tables(stores: Stores) -> str:
    return "".join(
        f'[[data]]\nname = "{name}"\ntype = "{kind}"\npath = "{path}"\n' for name, (kind, path) in stores.items()
    )


@contextlib.contextmanager
def staged(runner: Runner, count: int) -> Iterator[Stores]:
    if not (program := servers.find_garage()):
        raise Unavailable("needs garage on the PATH, or HEADROOM_GARAGE")
    (folder := runner.folder / str(count)).mkdir()
    roots = {"": folder, " on S3": f"s3://{servers.BUCKET}"}
    stores = {kind.title() + at: (kind, f"{root}/{file}") for at, root in roots.items() for kind, file in FILES.items()}
    (experiment := folder / "stores.toml").write_text('model.type = "vit"\n' + data_tables(stores))
    with (
        servers.Garage(program, folder).running() as garage,
        mock.patch.dict(os.environ, servers.isolated_environment(folder) | garage.variables(), clear=True),
    ):
        subprocess.run([runner.program, "data", experiment, f"--count={count}"], check=True, stdout=sys.stderr)
        with servers.wide_proxy(garage.port, 0.03, max(1, len(os.sched_getaffinity(0)) // 4)) as endpoint:
            os.environ["AWS_ENDPOINT_URL"] = endpoint
            yield stores


def by_store(runner: Runner, experiment: str, *settings: str) -> dict[str, Case]:
    run = runner(experiment, "precision=bf16", *settings)
    assert run.status == 0 and all(case["items_per_s"] for case in run.cases), run.output
    return {case["data"]: case for case in run.cases}


def load(runner: Runner, stores: Stores, steps: int, device: str) -> dict[str, Case]:
    timing = ["timing.warmup=8", f"timing.steps={steps}"]
    return by_store(runner, data_tables(stores), "mode=load", "sweep.batch=256", f"device={device}", *timing)


def train(runner: Runner, stores: Stores, variant: str) -> dict[str, Case]:
    experiment = f'model = {{type = "vit", variant = "{variant}"}}\n[[data]]\ntype = "synthetic"\n{data_tables(stores)}'
    timing = ["timing.warmup=5", "timing.steps=50"]
    return by_store(runner, experiment, "optimizer.type=adamw", f"sweep.batch={TRAINED[variant]}", *timing)


def data_loader(kind: str, path: str, device: str) -> float:
    """Images a second."""
    words = [kind, path, f"--count={COUNT}", f"--device={device}", "--pylance"]
    if kind == "images" and path.startswith("s3://"):  # a worker fetches one at a time, so a round of 256 takes 9 s
        words.append("--batch=16")
    return forked(loaders.measure, loaders.parse(words))


def stores(runner: Runner) -> str:
    with staged(runner, COUNT) as all_stores:
        trained = [train(runner, all_stores, variant) for variant in TRAINED]
        rows = [["Synthetic, images/s", *(figure(cases["synthetic"]["items_per_s"]) for cases in trained), "", "", ""]]
        for name, case in load(runner, all_stores, 50, "cuda").items():
            ours, theirs = case["items_per_s"], data_loader(*all_stores[name], case["device"])
            shares = [f"{cases[name]['share_of_synthetic']:.1%}" for cases in trained]
            rows.append([name, *shares, figure(ours), figure(theirs), f"{ours / theirs:.1f}"])
    return table(["Store", "H/14, of synthetic", "B/16, of synthetic", "Ours, images/s", "DataLoader", "Ratio"], rows)


def store_memory(runner: Runner) -> str:
    """Both runs are as long as an epoch of the larger set. On the CPU, process memory is resident memory."""
    counts, columns = (FEW, 10 * FEW), []
    for count in counts:
        with staged(runner, count) as all_stores:
            cases = load(runner, all_stores, counts[-1] // 256 + 1, "cpu")
        columns.append([figure(cases[name]["memory"]["process_bytes"] / 2**20) for name in all_stores])
    return table(["Peak resident MiB", *(f"{count:,} images" for count in counts)], zip(all_stores, *columns))
