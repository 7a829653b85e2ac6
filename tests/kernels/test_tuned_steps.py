"""What every model's tuned kernels must do over whole steps."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.gpu
SMALL = {
    "resunet": 'type = "resunet", grid = [9, 18, 11], channels = 12, depth = 1',
    "tft": 'type = "tft", hidden = 64, heads = 4, past = 13, horizon = 5',
    "mamba2": 'type = "mamba2", d_model = 64, layers = 2, length = 77',
    "liquid": 'type = "liquid", units = 40, length = 5',
}


@pytest.mark.parametrize("name", ["tft", "mamba2", "liquid"])
def test_200_steps_follow_stock_float32(runner, name):
    def loss(kernels, precision):
        experiment = f"model = {{{SMALL[name]}}}\nsweep.batch = 16\ntiming = {{warmup = 3, steps = 197}}"
        return runner(experiment, f"kernels={kernels}", f"precision={precision}").cases[0]["loss"]

    stock = loss("stock", "f32")
    fall = stock["first"] - stock["last"]
    assert fall > 0
    for precision, share in [("f32", 0.02), ("bf16-mixed", 0.05)]:
        tuned = loss("tuned", precision)
        print(name, precision, stock, tuned)
        assert tuned["steps"] == stock["steps"]
        assert abs(tuned["last"] - stock["last"]) < share * fall


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(("precision", "hopper"), [("bf16-mixed", "true"), ("f32", "false")])
@pytest.mark.parametrize("name", SMALL)
def test_compute_sanitizer_finds_nothing(runner, monkeypatch, name, precision, hopper, tool):
    experiment = f"""
        kernels = "tuned"
        graph = false
        model = {{{SMALL[name]}}}
        sweep.batch = 3
        timing = {{warmup = 0, steps = 1}}
    """
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")  # so that each tensor has bounds of its own
    sanitizer = ["compute-sanitizer", "--tool", tool, "--kernel-name", "kns=headroom", "--error-exitcode", "9"]
    command = runner.command(experiment, f"precision={precision}", f"hopper={hopper}")
    done = subprocess.run([*sanitizer, *command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[:4000] + done.stderr[-2000:]
