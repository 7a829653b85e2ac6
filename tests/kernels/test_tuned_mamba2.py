"""Mamba-2's fused layers, against the peer in float64."""

import random

import pytest
import torch
from model_pairs import Spec, assert_near_float64, convert, step_of_copy

pytestmark = pytest.mark.gpu
FORMS = [("f32", True), ("bf16-mixed", True), ("bf16-mixed", False)]  # with Hopper's instructions or without
FLOOR = 1e-2
STOCK = ["causal_conv", "chunked_scan", "gated_rms_norm", "rms_norm"]


def mamba2(heads, head_dim, d_state, length, layers=1):
    sizes = dict(d_model=heads * head_dim // 2, head_dim=head_dim, d_state=d_state, length=length, layers=layers)
    return Spec("mamba2", sizes | dict(features=3))


def with_long_memory(spec, items):
    """At the initial weights the skip drowns the scan, and most heads forget within a chunk."""
    peer, batch = spec.perturbed_peer(items)
    for layer in peer.layers:
        layer.D.data *= 0.1
        layer.dt_bias.data += 3
        layer.A_log.data -= 4
    return peer, batch


def worst_error(step, exact):
    least = FLOOR * torch.cat([value.flatten() for name, value in exact.items() if name != "loss"]).norm()
    return float(max((step[name] - value).norm() / max(value.norm(), least) for name, value in exact.items()))


def assert_follows_float64(tool, spec, peer, batch, forms=FORMS):
    """How far 16 bits stray depends much on the shape, so PyTorch's own error sets their limit."""
    exact = step_of_copy(peer, batch, "f64", "cuda")
    tolerances = {"f32": 2e-4, "bf16-mixed": 2 * worst_error(step_of_copy(peer, batch, "bf16-mixed", "cuda"), exact)}
    for precision, hopper in forms:
        request = dict(device="cuda", kernels="tuned", hopper=hopper)
        ours, reply = tool.step(spec, peer, batch, precision, **request)
        assert reply["stock_ops"] == []
        assert_near_float64(ours, exact, tolerances[precision], FLOOR)
        assert torch.equal(tool.step(spec, peer, batch, precision, "infer", **request)[0]["loss"], ours["loss"])


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes(tool, seed):
    draw = random.Random(seed).randint
    spec = mamba2(draw(2, 9), 8 * draw(1, 18), 8 * draw(1, 20), draw(20, 400), layers=draw(1, 3))
    assert_follows_float64(tool, spec, *with_long_memory(spec, draw(1, 9)))


@pytest.mark.parametrize(
    ("spec", "items"),
    [
        pytest.param(mamba2(8, 64, 64, 256), 2, id="whole tiles"),
        pytest.param(mamba2(3, 64, 128, 450), 1, id="too few heads for a block each"),
        pytest.param(mamba2(2, 72, 72, 1200), 2, id="few long items"),
        pytest.param(mamba2(3, 16, 128, 321), 90, id="a block for each head"),
        pytest.param(mamba2(2, 24, 264, 129), 2, id="three passes over the state"),
        pytest.param(mamba2(17, 64, 8, 65), 1, id="rows over several warps"),
    ],
)
def test_each_way_to_share_out_a_card(tool, spec, items):
    assert_follows_float64(tool, spec, *with_long_memory(spec, items))


@pytest.mark.parametrize(("length", "items"), [(1, 1), (3, 70_000)])
def test_sequences_shorter_than_the_filter(tool, length, items):
    spec = mamba2(1, 8, 8, length)
    assert_follows_float64(tool, spec, *with_long_memory(spec, items), FORMS[:1])


def test_heads_that_forget_at_once_or_never(tool):
    spec = mamba2(4, 16, 16, 150)
    peer, batch = with_long_memory(spec, 3)
    peer.layers[0].dt_bias.data[:2] = torch.tensor([25, -120])
    peer.layers[0].A_log.data[:] = torch.tensor([2, 0, -60, 8])
    assert_follows_float64(tool, spec, peer, batch)


@pytest.mark.parametrize("precision", ["f32", "bf16-mixed"])
def test_a_step_repeats_exactly_and_a_nan_reaches_the_loss(tool, precision):
    spec = mamba2(8, 64, 64, 300, layers=2)
    peer, batch = spec.perturbed_peer(20)
    first, second = (tool.step(spec, peer, batch, precision, device="cuda", kernels="tuned")[0] for _ in range(2))
    assert [name for name in first if not torch.equal(first[name], second[name])] == []
    batch[0][7, 299, 0] = torch.nan
    assert tool.step(spec, peer, batch, precision, device="cuda", kernels="tuned")[0]["loss"].isnan()


@pytest.mark.parametrize(
    ("spec", "precision"), [(mamba2(2, 12, 8, 5), "f32"), (mamba2(2, 8, 12, 5), "f32"), (mamba2(2, 8, 8, 5), "f64")]
)
def test_what_the_kernels_do_not_cover_is_listed(tool, spec, precision):
    peer, batch = spec.perturbed_peer()
    _, reply = tool.step(spec, peer, convert(peer, batch, precision), precision, device="cuda", kernels="tuned")
    assert reply["stock_ops"] == STOCK


def test_flops_leave_out_the_product_that_carries_states(tool):
    spec, chunks = mamba2(2, 8, 24, 300, layers=3), 5
    stock, tuned = (tool.ask(spec, device="cuda", kernels=kernels)["flops"] for kernels in ("stock", "tuned"))
    assert stock["matrix"] - tuned["matrix"] == 3 * 2 * chunks**2 * 24 * 16
