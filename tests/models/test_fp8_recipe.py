"""Stock `fp8` against the recipe of docs/numerics.md, simulated in float32, and where `fp8` is refused."""

import itertools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from model_pairs import Refused, Spec, convert, peer_step, relative_error

SHAPE = dict(patch=14, layers=2, heads=2, width=32, mlp=80)
OPTIONS = dict(classes=7, image_size=42)


class Recipe:
    """Stands in for `F.linear` in the blocks."""

    def __init__(self):
        self.maxima, self.scales, self.plain = {}, {}, F.linear

    def next_pass(self):
        self.scales, self.layers = dict(self.maxima), itertools.count()
        self.maxima = {key: maximum * 15 / 16 for key, maximum in self.maxima.items()}

    def rounded(self, key, x, dtype):
        largest, limit = x.detach().abs().max().float(), torch.finfo(dtype).max
        scale = self.scales.get(key, largest) * (2 / limit)
        self.maxima[key] = torch.maximum(self.maxima.get(key, largest), largest)
        return (x.detach().float() / scale).clamp(-limit, limit).to(dtype).float() * scale

    def __call__(self, x, weight, bias):
        layer = next(self.layers)
        if layer == 4 * SHAPE["layers"]:
            return self.plain(x, weight, bias)
        x, weight = (
            self.rounded((layer, role), value, torch.float8_e4m3fn) + (value - value.detach()).float()
            for role, value in enumerate((x, weight))
        )
        product = x @ weight.T
        product.register_hook(lambda gradient: self.rounded((layer, "gradient"), gradient, torch.float8_e5m2))
        return (product + bias.float()).bfloat16()


def simulated_step(peer, batch, earlier):
    recipe = Recipe()
    with mock.patch("torch.nn.functional.linear", recipe):
        for factor in earlier:
            recipe.next_pass()
            (peer(*batch) * factor).backward()
        peer.zero_grad()
        recipe.next_pass()
        return peer_step(peer, batch, "bf16")


@pytest.mark.parametrize(
    ("earlier", "recompute"),
    [
        pytest.param([], False, id="a first pass measures its own tensors"),
        pytest.param([0.01], False, id="a sudden growth is clipped"),
        pytest.param([0.01, 1], False, id="for one pass only"),
        pytest.param([3.0, 1, 1], False, id="a peak fades"),
        pytest.param([3.0], True, id="recomputed"),
    ],
)
def test_stock_follows_the_recipe(tool, earlier, recompute):
    peer, batch = Spec("vit", OPTIONS, SHAPE).perturbed_peer()
    batch = convert(peer, batch, "bf16")
    spec = Spec("vit", OPTIONS | dict(recompute=recompute), SHAPE)
    ours, _ = tool.step(spec, peer, batch, "bf16", fp8=True, earlier=earlier)
    theirs = simulated_step(peer, batch, earlier)
    peer.zero_grad()
    names = [name for name in ours if "encoder_layer" in name]
    without_fp8 = peer_step(peer, batch, "bf16")
    assert relative_error(ours, theirs, names) < 0.2 * relative_error(ours, without_fp8, names)


def test_widths_that_fp8_products_cannot_take_are_refused(tool):
    with pytest.raises(Refused, match="multiples of 16, saw 32 and 72"):
        tool.ask(Spec("vit", OPTIONS, SHAPE | dict(mlp=72)), fp8=True)


@pytest.mark.parametrize(
    ("model", "said"),
    [("vit", "fp8 needs a card of compute capability 8.9 or later, and cpu"), ("tft", "the model tft has no fp8 form")],
)
def test_the_runner_refuses_it_before_anything_runs(runner, model, said):
    run = runner(f"precision = ['bf16', 'fp8']\ndevice = 'cpu'\nmodel.type = '{model}'")
    assert (run.status, run.folder.exists()) == (2, False)
    assert ":1:" in run.stderr
    assert f"precision: {said}" in run.stderr
