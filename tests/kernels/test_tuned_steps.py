"""What every model's tuned kernels must do over whole steps."""

import json
import shutil
import subprocess

import pytest

SMALL = {
    "resunet": dict(grid=[9, 18, 11], channels=12, depth=1),
    "tft": dict(hidden=64, past=21, horizon=5, static=3, observed=1),
    "mamba2": dict(d_model=96, layers=2, d_state=72, length=141),
    "liquid": dict(units=70, features=5, length=3),
}
SMALL_VIT = dict(  # for the models' tool, which can replace a variant's sizes
    options=dict(variant="vit_h_14", classes=5, image_size=126),
    architecture=dict(patch=14, layers=2, heads=2, width=160, mlp=96),
)
SEQUENCE_MODELS = ["tft", "mamba2", "liquid"]


def experiment(name):
    return f'model.type = "{name}"\n' + "".join(f"model.{key} = {value}\n" for key, value in SMALL[name].items())


@pytest.mark.parametrize(
    ("name", "place", "precisions"),
    [("liquid", "cpu", ["f32", "bf16"])]
    + [
        pytest.param(name, "cuda", ["f32", "tf32", "bf16-mixed", "fp16-mixed", "bf16"], marks=pytest.mark.gpu)
        for name in SEQUENCE_MODELS
    ],
)
def test_the_runner_verifies_each_precision(runner, name, place, precisions):
    settings = ["verify=true", "kernels=tuned", f"device={place}", f"precision={precisions}"]
    run = runner(experiment(name), *settings, "sweep.batch=5", "timing.steps=2")
    assert run.status == 0, run.output
    assert [verdict["passed"] for verdict in run.result["verifications"]] == [True] * len(precisions)
    assert [(case["stock_ops"], case["graph"]) for case in run.cases] == [([], place == "cuda")] * len(precisions)


@pytest.mark.gpu
@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_200_steps_follow_stock_float32(runner, name):
    def loss(*settings):
        return runner(experiment(name), "sweep.batch=16", "timing.warmup=3", "timing.steps=197", *settings).cases[0][
            "loss"
        ]

    stock = loss("precision=f32")
    fall = stock["first"] - stock["last"]
    assert fall > 0
    for precision, share in [("f32", 0.02), ("bf16-mixed", 0.05)]:
        tuned = loss("kernels=tuned", f"precision={precision}")
        print(name, precision, stock, tuned)
        assert tuned["steps"] == stock["steps"]
        assert abs(tuned["last"] - stock["last"]) < share * fall


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("name", [*SMALL, "vit"])
def test_compute_sanitizer_finds_no_bad_access(programs, monkeypatch, name):
    step = dict(type=name, device="cuda", kernels="tuned", mode="train", items=3)
    step |= SMALL_VIT if name == "vit" else dict(options=SMALL[name])
    requests = [step | dict(autocast="bfloat16"), step | dict(autocast="bfloat16", hopper=False), step]
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")  # so that each tensor has bounds of its own
    done = subprocess.run(
        ["compute-sanitizer", "--tool", "memcheck", "--error-exitcode", "9", programs / "models_tool"],
        input="".join(json.dumps(request) + "\n" for request in requests),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout[:4000] + done.stderr[-2000:]
    replies = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert [reply.get("stock_ops", reply) for reply in replies] == [[]] * len(requests)
