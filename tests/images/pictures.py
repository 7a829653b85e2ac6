"""Images to test with, what Pillow makes of them, and the tool that shows what we do."""

import io
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import ExifTags, Image


def picture(seed: int, width: int = 16, height: int = 16) -> Image.Image:
    """Smooth, as a photograph is, and unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 2, width // 8 + 2, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image: Image.Image, kind: str = "JPEG", **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def small_images() -> dict[str, bytes]:
    """One for each way through the decoders, to be damaged."""
    image, exif = picture(0, 19, 11), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return {
        "baseline": encoded(image, optimize=True, exif=exif, restart_marker_blocks=1),
        "progressive cmyk": encoded(image.convert("CMYK"), progressive=True),
        "palette": encoded(image.quantize(4), "PNG", transparency=1),
        "16-bit": encoded(image.convert("L").convert("I;16").crop((0, 0, 5, 3)), "PNG"),
    }


def by_pillow(content: bytes, side: int) -> np.ndarray:
    """torchvision's Resize(side) and CenterCrop(side), spelt out since importing it takes seconds."""
    image = Image.open(io.BytesIO(content)).convert("RGB")
    width, height = (int(side * each / min(image.size)) for each in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + side, top + side))
    return np.asarray(image).transpose(2, 0, 1).astype(np.int16)


def write_folder(folder: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def numbered_table(count: int) -> pa.Table:
    """Each row's label is its number."""
    images = [encoded(picture(row)) for row in range(count)]
    return pa.table({"image_bytes": images, "label": pa.array(range(count), pa.int32())})


@dataclass
class Batches:
    images: np.ndarray
    labels: list[int]
    count: int
    notes: list[str]
    loading: dict[str, Any]

    def same_as(self, other: "Batches") -> bool:
        return self.labels == other.labels and np.array_equal(self.images, other.images)


class Reader:
    """Runs read_images. Keywords that are not its own are keys of [data]."""

    def __init__(self, program: Path):
        self.program = program

    def command(self, kind: str, path: Any, items: int, batches: int, side: int, **data: Any) -> list[str]:
        task = {"type": kind, "items": items, "batches": batches, "height": side, "width": side}
        task |= {"seed": data.pop("seed", 0), "gpu": data.pop("gpu", False), "data": {"path": str(path), **data}}
        return [str(self.program), json.dumps(task)]

    def run(self, *arguments: Any, **data: Any) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(self.command(*arguments, **data), capture_output=True, timeout=120)

    def __call__(self, kind: str, path: Any, items: int = 4, batches: int = 1, side: int = 16, **data: Any) -> Batches:
        done = self.run(kind, path, items, batches, side, **data)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        line, content = done.stdout.split(b"\n", 1)
        layout = np.dtype([("labels", np.int64, (items,)), ("images", np.int16, (items, 3, side, side))], align=True)
        read = np.frombuffer(content, layout)
        return Batches(read["images"].reshape(-1, 3, side, side), read["labels"].ravel().tolist(), **json.loads(line))

    def failure(self, kind: str, path: Any, items: int = 4, **data: Any) -> str:
        done = self.run(kind, path, items, 1, 16, **data)
        assert done.returncode == 2, done.stderr
        return done.stderr.decode()
