"""Which LibTorch a build takes, among prefixes that have only the files that CMake looks for."""

import subprocess

import pytest
from running import ROOT

VERSION = "include/torch/csrc/api/include/torch/version.h"
PROJECT = f"""cmake_minimum_required(VERSION 3.24)
project(choice LANGUAGES NONE)
include("{ROOT}/.cmake/libtorch.cmake")
"""


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.delenv("LIBTORCH", raising=False)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    for name, minor in (("older", 11), ("newer", 12)):
        for file in ("lib/libtorch_cpu.so", "include/ATen/ATen.h", "include/fmt/format.h", VERSION):
            (tmp_path / name / file).parent.mkdir(parents=True)
            (tmp_path / name / file).write_text(f"#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR {minor}\n")

    def run(**prefixes):
        options = [f"-D{key}={tmp_path / name}" for key, name in prefixes.items()]
        command = ["cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_DISABLE_FIND_PACKAGE_Python3=ON", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return " ".join((done.stderr if done.returncode else done.stdout).split())

    return run


def test_the_named_one_gives_both_library_and_headers(configure, tmp_path):
    for _ in range(2):
        assert f"LibTorch 2.12 at {tmp_path}/newer" in configure(LIBTORCH="newer", CMAKE_PREFIX_PATH="older")


def test_a_misspelt_prefix_is_not_replaced_by_another(configure):
    assert "has no lib/libtorch_cpu.so" in configure(LIBTORCH="never", CMAKE_PREFIX_PATH="older")


def test_a_build_does_not_keep_its_own_when_another_is_named(configure):
    assert "LibTorch 2.11 at" in configure(CMAKE_PREFIX_PATH="older")
    assert "Use a new build folder" in configure(LIBTORCH="newer")
