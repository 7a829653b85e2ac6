"""Tuned ResUNet through the runner. resunet_test.cpp checks its ops one by one."""

import json

import pytest
from running import finish

pytestmark = pytest.mark.gpu
TUNED = 'kernels = "tuned"\nsweep.batch = 2\ntiming = {warmup = 1, steps = 2}\n'


def model(grid="[9, 10, 17]", **options):
    others = "".join(f", {key} = {json.dumps(value)}" for key, value in options.items())
    return f'model = {{type = "resunet", grid = {grid}{others}}}\n'


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (dict(channels=16), ["precision=bf16-mixed"]),
        (dict(recompute=True, depth=1), ["precision=f32"]),
        (dict(channels=12, kernel=3, blocks=2), ["precision=fp16-mixed"]),
        (dict(channels=8, kernel=7, depth=1), ["precision=bf16", "hopper=false"]),
        (dict(channels=16), ["precision=tf32", "mode=infer"]),
    ],
)
def test_it_passes_the_numerics_check(runner, options, settings):
    run = runner(TUNED + model(**options), "verify=true", *settings)
    assert run.status == 0, run.output
    (case,) = run.cases
    assert (case["stock_ops"], case["graph"]) == ([], True)
    assert [each["passed"] for each in run.result["verifications"]] == [True]


def test_what_the_kernels_do_not_cover_is_listed(runner):
    (strict,) = runner(TUNED + model(channels=4), "precision=f32-strict").cases
    assert "periodic_conv" in strict["stock_ops"]
    run = runner(TUNED + model(channels=4, kernel=9, depth=1), "precision=bf16-mixed", "verify=true")
    assert run.status == 0, run.output
    assert run.cases[0]["stock_ops"] == ["add_prelu", "instance_norm", "periodic_conv"]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_thin_float32_layers_are_as_exact_as_stocks(runner, channels):
    run = runner(TUNED + model(channels=channels), "precision=f32", "verify=true")
    assert run.status == 0, run.output
    assert [each["passed"] for each in run.result["verifications"]] == [True]
    assert "periodic_conv" in run.cases[0]["stock_ops"]


def test_float32_says_how_it_multiplies_and_is_held_to_that_peak(runner):
    single, half = runner(TUNED + model(channels=8) + 'precision = ["f32", "bf16-mixed"]').cases
    assert any("scaled float16" in note for note in single["notes"])
    assert single["peak_tflops"] == half["peak_tflops"]


@pytest.mark.parametrize("command", ["convbfp16", "convfp16", "conv --tf32"])
def test_each_pass_passes_the_convolution_check(programs, tmp_path, command):
    name, *flags = command.split()
    lines = [
        f"{name} -_ 3 -n 2 -c {inputs} -k {outputs} -! 13 -H 30 -W 17 -@ {k} -y {k} -x {k} "
        f"-$ {k // 2} -p {k // 2} -q {k // 2} -# {stride} -u {stride} -v {stride} -F 0"
        for inputs, outputs, k, stride in [(32, 32, 5, 1), (64, 72, 3, 1), (12, 20, 3, 2), (40, 8, 1, 1), (3, 70, 7, 2)]
    ]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    words = ["--commands-file", tmp_path / "lines.txt", "-i", "1", "--kernels", "tuned", "--verify-numerics"]
    run = finish([programs / "runner", name, *flags, *words, "--out", tmp_path / "out"])
    assert run.status == 0, run.output
    last_two = ["convolution"] if name == "conv" else []  # in float32, PyTorch's own are IEEE
    assert [case["stock_ops"] for case in run.cases] == [[]] * 9 + [last_two] * 6
    assert [each["passed"] for each in run.result["verifications"]] == [True] * 15


@pytest.mark.alone  # beside others, stock takes minutes
@pytest.mark.parametrize("precision", ["f32", "bf16-mixed"])
def test_it_learns_a_real_density_as_stock_does(runner, inputs, precision):
    run = runner(f"""
        precision = "{precision}"
        kernels = ["stock", "tuned"]
        model.type = "resunet"
        data = {{type = "zarr", path = "{inputs}/densities/nitric-oxide-spin.zarr.zip"}}
        sweep.batch = 1
        timing = {{warmup = 3, steps = 197}}
    """)
    stock, tuned = (case["loss"] for case in run.cases)
    print(precision, stock, tuned)
    assert tuned["first"] == pytest.approx(stock["first"], rel=0.02)
    assert max(stock["last"], tuned["last"]) < 0.03 * stock["first"]
    assert abs(tuned["last"] - stock["last"]) < 0.02 * stock["first"]
