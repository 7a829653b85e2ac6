"""Compiles each header alone, and links two translation units that each include them all.

Reading LibTorch again for every header would take an hour. So each starts from a precompiled header that it includes
anyway, which hides no missing include. The flags are those of the runner in a configured build.
"""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
INCLUDE = ROOT / "include"
# Worth precompiling. A header takes the first that it includes.
BASES = [
    "headroom/measure/network_bench.hpp",
    "headroom/ops/tuned/support.hpp",
    "headroom/models/network.hpp",
    "ATen/ATen.h",
    "headroom/report/axes.hpp",
    "headroom/config/job.hpp",
    "headroom/result/case.hpp",
    "headroom/config/fields.hpp",
]


def ours(pattern: str) -> list[str]:
    return sorted(str(file.relative_to(INCLUDE)) for file in INCLUDE.rglob(pattern))


@functools.cache
def included(header: str, flags: tuple[str, ...]) -> frozenset[str]:
    """The header and all that it is sure to include. Only an #ifdef of one of the flags counts as true."""
    found, conditions = {header}, []
    for line in (INCLUDE / header).read_text().splitlines() if header.startswith("headroom/") else []:
        if line.startswith("#if"):
            conditions.append(line.replace("#ifdef ", "-D") in flags)
        elif line.startswith("#el"):
            conditions[-1] = False
        elif line.startswith("#endif"):
            conditions.pop()
        elif (named := re.match(r"#include <(.+)>", line)) and all(conditions):
            found |= included(named[1], flags)
    return frozenset(found)


def flags_of(commands: list[list[str]]) -> list[str]:
    """The definitions and include paths that any of the commands has."""
    flags = []
    for words in commands:
        flags += [word for word in words if word.startswith(("-D", "-I"))]
        flags += [f"-isystem{folder}" for word, folder in zip(words, words[1:]) if word == "-isystem"]
    flags += ["-DHEADROOM_KERNELS"] * ("-DHEADROOM_CUDA" in flags)  # their callers compile without nvcc
    return ["-std=c++20", *dict.fromkeys(flags)]


class Checker:
    def __init__(self, folder: Path):
        self.folder, self.failed = folder, threading.Event()

    def run(self, name: str, *command: str | Path) -> bool:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            self.failed.set()
            print(f"{name}:", *done.stderr.splitlines()[:12], sep="\n  ", flush=True)
        return done.returncode == 0

    def source(self, name: str, headers: list[str]) -> Path:
        file = self.folder / name.replace("/", "-")
        file.write_text("".join(f"#include <{header}>\n" for header in headers))
        return file

    def precompile(self, clang: list[str], header: str) -> list[str]:
        """Gives the flags that use it."""
        source = self.source(header, [header])
        output = str(source.with_suffix(".pch"))
        made = self.run(header, *clang, "-fpch-instantiate-templates", "-xc++-header", source, "-o", output)
        return ["-include-pch", output] * made

    def link_twice(self, compiler: list[str], headers: list[str]) -> None:
        unit = self.folder / "all.o"
        if self.run("all headers", *compiler, "-c", self.source("all.cpp", headers), "-o", unit):
            self.run("two translation units", "ld", "-r", unit, unit, "-o", self.folder / "both.o")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--clang", default="clang++-19")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    entries = json.loads((options.build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}
    host = [words for file, words in commands.items() if file.is_relative_to(ROOT / "runner")]
    device = [words for file, words in commands.items() if file.suffix == ".cu"]
    clang = [options.clang, *flags_of(host), "-Wall", "-Wextra", "-Werror"]
    headers, device_headers = ours("*.hpp"), ours("*.cuh") if device else []

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        checker = Checker(Path(folder))
        checks: list[Future[object]] = [pool.submit(checker.link_twice, [host[0][0], *flags_of(host)], headers)]
        bases = dict(zip(BASES, pool.map(functools.partial(checker.precompile, clang), BASES)))
        for header in sorted(set(headers) - set(BASES)):
            base = next((bases[each] for each in BASES if each in included(header, tuple(clang))), [])
            source = checker.source(f"{header}.cpp", [header])
            checks.append(pool.submit(checker.run, header, *clang, *base, "-fsyntax-only", source))
        for header in device_headers:
            source = checker.source(header.removesuffix("h"), [header])
            nvcc = [device[0][0], *flags_of(device), "--expt-relaxed-constexpr", "-arch=sm_90a", "-ptx"]
            checks.append(pool.submit(checker.run, header, *nvcc, source, "-o", source.with_suffix(".ptx")))
        for check in checks:
            check.result()
    if checker.failed.is_set():
        sys.exit(1)
    print(f"{len(headers)} headers and {len(device_headers)} CUDA headers compile alone, and two units link")


if __name__ == "__main__":
    main()
