"""A small valid file of each kind that the readers take, to be damaged. A name's first word is its reader."""

import gzip
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
from density_writers import chgcar_text, random_grid, write_zarr, zip_folder
from safetensors.numpy import save
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, ShardingCodec, TransposeCodec

Writer = Callable[[Path], Path]
GRID = np.round(random_grid((5, 7, 6)))


def saved(path: Path, content: bytes) -> Path:
    path.write_bytes(content)
    return path


def sharded(path: Path, location: Any) -> Any:
    """No checksum guards the index, so damaged offsets reach the reader."""
    codecs = [TransposeCodec(order=(2, 0, 1)), BytesCodec(endian="big"), GzipCodec()]
    shards = ShardingCodec(chunk_shape=(2, 4, 3), codecs=codecs, index_codecs=[BytesCodec()], index_location=location)
    return write_zarr(path, GRID, chunks=(4, 8, 6), serializer=shards, compressors=None)


def version_2(compressor: Any) -> Writer:
    filters = [numcodecs.Shuffle(4)]
    return lambda path: write_zarr(path, GRID, 2, chunks=(4, 7, 6), order="F", filters=filters, compressors=compressor)


WRITERS: dict[str, Writer] = {
    "zarr default": lambda path: write_zarr(path, GRID, chunks=(5, 7, 4)),
    "zarr blosc": lambda path: write_zarr(path, GRID, chunks=(8, 8, 8), compressors=BloscCodec(cname="lz4")),
    "zarr index at start": lambda path: sharded(path, "start"),
    "zarr index at end": lambda path: sharded(path, "end"),
    "zarr lz4": version_2(numcodecs.LZ4()),
    "zarr bz2": version_2(numcodecs.BZ2()),
    "zarr lzma": version_2(numcodecs.LZMA(preset=0)),
    "zarr zip": lambda path: zip_folder(write_zarr(path, GRID), "top/", zipfile.ZIP_DEFLATED),
    "chgcar plain": lambda path: saved(path, chgcar_text([GRID[:2, :3, :2]] * 2).encode()),
    "chgcar gzipped": lambda path: saved(path, gzip.compress(chgcar_text([GRID]).encode(), mtime=0)),
    "safetensors file": lambda path: saved(path, save({"a": GRID[0, :2], "b": np.arange(3), "c": np.zeros((0, 2))})),
}
