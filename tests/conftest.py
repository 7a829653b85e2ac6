"""What the Python tests share: the built programs, the peers, and the outside files."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "tests" / folder) for folder in ("", "peers", "models", "benchmarks")]


@pytest.fixture(scope="session")
def programs():
    return Path(os.environ.get("HEADROOM_BUILD", ROOT / "build")).resolve() / "bin"


@pytest.fixture(scope="session")
def inputs():
    """Real files, which are not ours to ship."""
    folder = Path(os.environ.get("HEADROOM_INPUTS", ROOT.parent / "shared" / "inputs"))
    if not folder.is_dir():
        pytest.skip("set HEADROOM_INPUTS to the folder of real input files")
    return folder.resolve()


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA device")
    config.addinivalue_line("markers", "alone: takes the whole card, so no other test may run beside it")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def runner(programs, tmp_path):
    from running import Runner

    return Runner(programs / "runner", tmp_path)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def tool(programs, tmp_path_factory):
    from model_pairs import started_tool

    with started_tool(programs, tmp_path_factory.mktemp("models")) as started:
        yield started
