"""ViT's fused encoder, against the peer in float64, and `fp8` against stock's and against bf16."""

import random

import pytest
import torch
from model_pairs import Spec, assert_near_float64, convert, relative_error, step_of_copy
from safetensors.torch import save_file

pytestmark = pytest.mark.gpu
TOLERANCES = {"f32": 1e-4, "fp16-mixed": 1e-2, "bf16-mixed": 5e-2, "bf16": 5e-2}
TUNED = dict(device="cuda", kernels="tuned")


def vit(side, head_dim, heads=2, mlp=96, layers=2, patch=14, **options):
    """With side² + 1 tokens."""
    shape = dict(patch=patch, layers=layers, heads=heads, width=heads * head_dim, mlp=mlp)
    variant = {14: "vit_h_14", 16: "vit_b_16"}[patch]
    return Spec("vit", dict(variant=variant, classes=5, image_size=side * patch) | options, shape)


def with_float64(spec, items, precision):
    peer, batch = spec.perturbed_peer(items)
    batch = convert(peer, batch, precision)
    return peer, batch, step_of_copy(peer, batch, "f64", "cuda")


def assert_follows_float64(tool, spec, items, precision, stock_ops=(), **request):
    peer, batch, theirs = with_float64(spec, items, precision)
    ours, reply = tool.step(spec, peer, batch, precision, **TUNED, **request)
    assert reply["stock_ops"] == list(stock_ops)
    assert_near_float64(ours, theirs, TOLERANCES[precision], floor=1e-2)
    inferred, _ = tool.step(spec, peer, batch, precision, "infer", **TUNED, **request)
    assert relative_error(inferred, theirs, ["loss"]) <= TOLERANCES[precision]


@pytest.fixture
def needs_fp8():
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs a card with FP8")


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes(tool, seed):
    draw = random.Random(seed).randint
    sizes = dict(heads=draw(1, 5), mlp=8 * draw(1, 300), layers=draw(1, 3), patch=2 * draw(7, 8))
    spec = vit(draw(1, 7), 8 * draw(1, 9), **sizes, recompute=seed % 2 == 1)
    assert_follows_float64(tool, spec, draw(1, 40), "f32")


@pytest.mark.parametrize("head_dim", [64, 80])
@pytest.mark.parametrize("side", [1, 7, 8, 14, 16, 18, 19, 20])  # the last ones are on both sides of what fits on chip
def test_attention_at_each_length(tool, side, head_dim):
    assert_follows_float64(tool, vit(side, head_dim), 3, "fp16-mixed")


@pytest.mark.parametrize("hopper", [True, False])
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("precision", ["bf16", "bf16-mixed"])
def test_bfloat16(tool, precision, recompute, hopper):
    assert_follows_float64(tool, vit(9, 80, recompute=recompute), 5, precision, hopper=hopper)


@pytest.mark.parametrize(("head_dim", "recompute"), [(16, False), (80, False), (104, True)])
def test_the_gelu_inside_ragged_products(tool, head_dim, recompute):
    """With more tiles than multiprocessors, and none of the three sizes a whole number of tiles."""
    assert_follows_float64(tool, vit(5, head_dim, mlp=2056, recompute=recompute), 87, "fp16-mixed")


def test_under_autocast_one_block_remakes_its_gelu_and_the_next_keeps_it(tool):
    assert_follows_float64(tool, vit(5, 80, mlp=2056, layers=3), 87, "fp16-mixed")


def test_a_width_that_is_not_whole_vectors_runs_in_stock_form(tool):
    assert_follows_float64(tool, vit(3, 6), 2, "f32", ["gelu_mlp", "layer_norm", "self_attention"], ieee=True)


def test_flops_leave_out_the_patches_after_the_last_attention(tool):
    stock, tuned = (tool.ask(vit(4, 16), device="cuda", kernels=kernels)["flops"] for kernels in ("stock", "tuned"))
    assert sum(stock.values()) - sum(tuned.values()) == 16 * 2 * (32 * 32 + 2 * 32 * 96)


@pytest.mark.parametrize(("recompute", "earlier"), [(False, []), (True, [3.0]), (False, [0.01, 1, 1, 1, 1])])
@pytest.mark.parametrize(("side", "head_dim", "items"), [(9, 64, 5), (2, 24, 37)])
def test_fp8_is_as_accurate_as_stocks(tool, needs_fp8, side, head_dim, items, recompute, earlier):
    spec = vit(side, head_dim, mlp=1040, recompute=recompute)
    peer, batch, exact = with_float64(spec, items, "bf16")
    request = dict(device="cuda", fp8=True, earlier=earlier)
    stock, tuned = (tool.step(spec, peer, batch, "bf16", kernels=each, **request)[0] for each in ("stock", "tuned"))
    for kind in ("weight", "bias"):
        names = [name for name in exact if name.endswith(kind) and "encoder_layer" in name]
        assert relative_error(tuned, exact, names) <= 1.5 * relative_error(stock, exact, names) < 0.5


def test_the_runner_verifies_each_precision(runner, needs_fp8):
    precisions = ["tf32", "bf16", "fp8"]
    model = "model = {type = 'vit', variant = 'vit_b_32', image_size = 96}"
    run = runner(model, "verify=true", "kernels=tuned", f"precision={precisions}", "sweep.batch=[5]", "timing.steps=2")
    assert run.status == 0, run.output
    assert [verdict["passed"] for verdict in run.result["verifications"]] == [True] * len(precisions)
    assert [(case["stock_ops"], case["graph"]) for case in run.cases] == [([], True)] * len(precisions)
    _, bf16, fp8 = (case["peak_tflops"] for case in run.cases)
    assert bf16 is None or fp8 == pytest.approx(2 * bf16, rel=0.01)


def test_fp8_learns_as_bf16_does(runner, tmp_path, needs_fp8):
    """Ten patterns in noise. No image comes twice and some labels are random, so the loss has a floor."""
    steps, batch, classes = 300, 128, 10
    torch.manual_seed(0)
    shown = torch.randint(classes, (steps * batch,), device="cuda")
    images = 0.3 * torch.randn(classes, 3, 32, 32, device="cuda")[shown]
    labels = torch.where(torch.rand(shown.shape, device="cuda") < 0.3, torch.randint_like(shown, classes), shown)
    save_file({"0": (images + torch.randn_like(images)).bfloat16(), "1": labels}, tmp_path / "patterns.safetensors")
    run = runner(f"""
        precision = ["bf16", "fp8"]
        kernels = "tuned"
        model = {{type = "vit", variant = "vit_b_16", image_size = 32, classes = {classes}}}
        data = {{type = "tensors", path = "patterns.safetensors"}}
        sweep.batch = [{batch}]
        timing = {{warmup = 3, steps = {steps - 3}}}
    """)
    bf16, fp8 = (case["loss"] for case in run.cases)
    print(f"bf16: {bf16}\nfp8: {fp8}")
    assert bf16["steps"] == fp8["steps"] == steps
    assert bf16["last"] < 0.7 * bf16["first"]
    assert fp8["last"] == pytest.approx(bf16["last"], rel=0.05)
