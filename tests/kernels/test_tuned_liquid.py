"""The fused liquid cell, against the peer in float64."""

import random

import pytest
import torch
from model_pairs import Spec, assert_near_float64, convert, started_tool, step_of_copy


def liquid(units, features=3, length=2, unfolds=2):
    return Spec("liquid", dict(units=units, features=features, length=length, unfolds=unfolds))


def assert_follows_float64(tool, spec, peer, batch, device, modes=("train", "infer")):
    for mode in modes:
        ours, reply = tool.step(spec, peer, batch, "f32", mode, device=device, kernels="tuned")
        assert reply["stock_ops"] == []
        assert_near_float64(ours, step_of_copy(peer, batch, "f64", device, mode), 3e-5, floor=1e-2)


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes(tool, device, seed):
    draw = random.Random(seed).randint
    spec = liquid(draw(1, 12) ** 2 + draw(0, 3), draw(1, 20), draw(1, 5), draw(1, 4))
    assert_follows_float64(tool, spec, *spec.perturbed_peer(draw(1, 11)), device)


@pytest.mark.parametrize(
    ("spec", "items"),
    [
        pytest.param(liquid(1, 1, 1, 1), 1, id="one of everything"),
        pytest.param(liquid(515, length=1), 3, id="threads over units"),
        pytest.param(liquid(9, length=5, unfolds=1), 20_000, id="windows of times"),
    ],
)
def test_edges(tool, device, spec, items):
    assert_follows_float64(tool, spec, *spec.perturbed_peer(items), device)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("units", "items"), [(64, 5000), (70, 1501), (128, 32), (128, 1), (333, 40), (700, 5), (1024, 3), (1030, 10)]
)
def test_each_way_to_share_out_a_card(tool, units, items):
    spec = liquid(units, features=16, length=3)
    assert_follows_float64(tool, spec, *spec.perturbed_peer(items), "cuda")


def saturated():
    """Sigmoids whose exponent overflows either way, and weights on both flat ends of softplus."""
    spec = liquid(21, length=3)
    peer, batch = spec.perturbed_peer(7)
    batch[0][0, :, 0], batch[0][1, :, 1] = 1e30, -1e30
    peer.recurrent.weight.data[:2, 0] = torch.tensor([25, -120])
    peer.recurrent.slope.data[3] = 0
    return spec, peer, batch


def assert_extremes_are_kept(tool, device):
    spec, peer, batch = saturated()
    assert_follows_float64(tool, spec, peer, batch, device)
    batch[0][2, 0, 0] = torch.nan
    assert tool.step(spec, peer, batch, "f32", device=device, kernels="tuned")[0]["loss"].isnan()


def test_extreme_values(tool, device):
    assert_extremes_are_kept(tool, device)


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_narrower_vectors(programs, tmp_path, monkeypatch, capability):
    if capability == "avx2" and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("needs AVX2")
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", capability)
    with started_tool(programs, tmp_path) as tool:
        assert_extremes_are_kept(tool, "cpu")


def test_float64_runs_in_stock_form(tool, device):
    peer, batch = liquid(4).perturbed_peer()
    _, reply = tool.step(liquid(4), peer, convert(peer, batch, "f64"), "f64", device=device, kernels="tuned")
    assert reply["stock_ops"] == ["liquid_sequence"]


def test_inference_needs_no_more_memory_for_a_longer_sequence(tool):
    def largest_allocation(length):
        spec = liquid(16, length=length, unfolds=1)
        return max(tool.ask(spec, mode="infer", kernels="tuned", items=8192)["memory"])

    assert largest_allocation(4) == largest_allocation(9)
