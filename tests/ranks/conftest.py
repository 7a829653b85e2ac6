import subprocess

import pytest


@pytest.fixture(scope="session")
def build_has(programs):
    return subprocess.run([programs / "runner", "list"], capture_output=True, text=True, check=True).stdout


@pytest.fixture(autouse=True)
def backend(request, build_has):
    name = "nccl" if request.node.get_closest_marker("gpu") else "gloo"
    if f"with ranks over {name}" not in build_has:
        pytest.skip(f"this build has no {name}")
