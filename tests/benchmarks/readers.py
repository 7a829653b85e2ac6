"""The density readers beside zarr-python and pymatgen, on files in the page cache."""

import gzip
import importlib.util
import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from density_writers import ARRAY, chgcar_text, number_lines, write_zarr, zip_folder
from numpy.typing import NDArray
from page import Unavailable, figure, table
from running import Runner
from zarr.codecs import BloscCodec

SIDE = 360  # the largest published grid


def built_reader(runner: Runner) -> Path:
    """The tests' own read_data is not optimised."""
    name, build = "read_data_optimised", runner.program.parents[1]
    if not (build / "CMakeCache.txt").exists():
        raise Unavailable("needs the runner in its build folder")
    subprocess.run(["cmake", "--build", build, "--target", name], check=True, stdout=subprocess.DEVNULL)
    return runner.program.with_name(name)


def write_files(folder: Path, size: int) -> Iterator[tuple[str, Path]]:
    grid = np.random.default_rng(0).lognormal(size=(size,) * 3).astype("f4")
    layouts: dict[str, dict[str, Any]] = {
        "default": {"chunks": "auto"},
        "16-cubed": {"chunks": (16,) * 3},
        "blosc-v2": {"chunks": "auto", "version": 2, "compressors": {"id": "blosc"}},
        "sharded": {"chunks": (32,) * 3, "shards": (128,) * 3, "compressors": BloscCodec(cname="zstd", clevel=1)},
    }
    for name, layout in layouts.items():
        yield "zarr", write_zarr(folder / f"{name}.zarr", grid, **layout)
    yield "zarr", zip_folder(folder / "default.zarr")

    # Five planes fill whole lines, and repeating them saves formatting every value.
    plain, slab = folder / "grid.CHGCAR", number_lines(grid[:5].ravel().tolist())
    with plain.open("w") as file:
        file.write(chgcar_text([]) + f"{size:5d}" * 3 + "\n")
        file.writelines([slab] * (size // 5))
    yield "chgcar", plain
    with plain.open("rb") as source, gzip.open(folder / "grid.CHGCAR.gz", "wb", 1) as packed:
        shutil.copyfileobj(source, packed)
    yield "chgcar", folder / "grid.CHGCAR.gz"


def read_with_peer(kind: str, path: Path) -> NDArray[Any]:
    if kind == "chgcar":
        chgcar = importlib.import_module("pymatgen.io.vasp").Chgcar.from_file(path)
        return np.asarray(chgcar.data["total"] / chgcar.structure.volume, np.float32)
    group: Any = zarr.open_group(zarr.storage.ZipStore(path) if path.is_file() else path, mode="r")
    return np.asarray(group[ARRAY][:] / json.loads(group.attrs["structure"])["lattice"]["volume"], np.float32)


def density_readers(runner: Runner) -> str:
    if not importlib.util.find_spec("pymatgen"):
        raise Unavailable("needs pymatgen")
    importlib.import_module("pymatgen.io.vasp")
    program, values, rows = built_reader(runner), runner.folder / "values", []
    for kind, path in write_files(runner.folder, SIDE):
        request = json.dumps({"read": kind, "path": str(path), "out": str(values)})
        our_times, their_times = [], []
        for _ in range(3):
            our_times.append(json.loads(subprocess.check_output(program, input=request, text=True))["seconds"])
            start = time.perf_counter()
            expected = read_with_peer(kind, path)
            their_times.append(time.perf_counter() - start)
        np.testing.assert_allclose(np.fromfile(values, np.float32), expected.ravel(), rtol=3e-7)
        ours, theirs = statistics.median(our_times), statistics.median(their_times)
        rows.append([f"`{path.name}`", figure(ours), figure(theirs), f"{theirs / ours:.1f}"])
    return table(["File", "Ours, s", "Peer, s", "Ratio"], rows)
