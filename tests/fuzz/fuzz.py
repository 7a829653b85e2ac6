"""Fuzzes each reader under ASan and UBSan, starting from small valid files. A finding is saved in the current folder.

CXX=clang++-19 cmake -B build/clang -G Ninja -DHEADROOM_TESTS=ON -DHEADROOM_KERNELS=OFF
cmake --build build/clang --target fuzz_readers
python tests/fuzz/fuzz.py build/clang/bin/fuzz_readers --runs 100000 --seed 2
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path += [str(TESTS / "data"), str(TESTS / "images")]
from pictures import small_images  # noqa: E402
from small_files import WRITERS, saved  # noqa: E402

COMMANDS = b"""$ MIOpenDriver convfp16 -n 2 -c 4 -H 9 -W 8 -k 6 -y 3 -x 2 -p 1 -u 2 -l 2 -g 2 -b 1 -F 6 # first
conv -_ 3 -! 5 -m trans \\
  --in_layout=NDHWC -Y 1 -u 2 -z same
"""
EXPERIMENT = b"""precision = ["f32", "bf16"]
memory = { budget = "4 GiB", max_share = 0.8 }
model = { type = "conv", size = [[8, 8], [4, 4, 4]], kernel = 3 }
[[data]]
name = "a"
[[workload]]
name = "listed"
sweep.batch = [1, 2]
[[workload]]
sweep = { min = 2, max = 64, multiple_of = 2 }
"""
PROFILE = b"""[default]
services = own ; a comment
source_profile: a b
[profile "a b"]
credential_source = Environment
[services own]
s3 =
  endpoint_url = http://me:word@127.0.0.1:1
"""
WORDS = ["0", "-1", "1e999", "1048576", "2147483648", "9223372036854775807", "null", "NaN", "[]", "{}", '""']


def short_result() -> bytes:
    result = json.loads((TESTS / "report" / "format-1.json").read_text())
    return json.dumps(result | {"cases": result["cases"][:3]}, separators=(",", ":")).encode()


def targets(folder: Path) -> Iterator[tuple[str, Path, Path]]:
    """A name, the path to read, and the file to change: of a store, each document and one chunk."""
    seeds = {"commands": COMMANDS, "experiment": EXPERIMENT, "result": short_result(), "profile": PROFILE}
    seeds |= {"resize": struct.pack("=4H", 37, 1, 5, 9), "address s3": b"s3://a/b.jpg/", "address db": b"db://a/b"}
    for name, content in (seeds | {f"image {name}": each for name, each in small_images().items()}).items():
        yield name, saved(folder / name, content), folder / name
    for name, write in WRITERS.items():
        with warnings.catch_warnings(action="ignore"):
            path = write(folder / name)
        files = [file for file in sorted(path.rglob("*")) if file.is_file()] or [path]
        documents = [file for file in files if file.name in ("zarr.json", ".zarray")]
        chunks = [file for file in files if file.name[0] not in ".z" or file == path]
        for file in documents + chunks[:1]:
            yield name, path, file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--runs", type=int, default=2000, help="inputs for each file")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a reader's name")
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        words = saved(Path(folder, "words"), "".join(f"{json.dumps(word)}\n" for word in WORDS).encode())
        for name, path, file in targets(Path(folder)):
            if not name.startswith(options.only):
                continue
            intact, corpus = file.read_bytes(), Path(tempfile.mkdtemp(dir=folder))
            saved(corpus / "intact", intact)
            target = {"FUZZ_READER": name.split()[0], "FUZZ_PATH": str(path), "FUZZ_FILE": str(file)}
            target["ASAN_OPTIONS"] = "alloc_dealloc_mismatch=0"  # the program's `new` is `malloc`, and libFuzzer's not
            command = [options.program, f"-runs={options.runs}", f"-seed={options.seed}", f"-dict={words}"]
            command += ["-timeout=60", "-print_funcs=0", str(corpus)]
            done = subprocess.run(command, env=os.environ | target, capture_output=True, text=True, errors="replace")
            file.write_bytes(intact)
            lines = [line for line in done.stderr.splitlines() if not line.startswith("#")]
            print(f"{file.relative_to(folder)}:", done.stderr[-8000:] if done.returncode else lines[-1], flush=True)
            failed |= done.returncode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
