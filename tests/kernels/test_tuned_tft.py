"""TFT's fused ops, against the peer in float64."""

import random

import pytest
import torch
from model_pairs import Spec, assert_near_float64, convert, step_of_copy

pytestmark = pytest.mark.gpu
TOLERANCES = {"f32": 2e-4, "bf16-mixed": 4e-2}


def tft(hidden, **options):
    return Spec("tft", dict(hidden=hidden, heads=1, past=5, horizon=3, static=4, known=4, observed=1) | options)


def away_from_the_kink(spec, items):
    """Where rounding tips a prediction over its target, that row's whole gradient changes."""
    peer, batch = spec.perturbed_peer(items)
    batch[3] += 30 * batch[3].sign()
    return peer, batch


def assert_follows_float64(tool, spec, items, precision, stock_ops=(), **request):
    peer, batch = away_from_the_kink(spec, items)
    request |= dict(device="cuda", kernels="tuned", ieee=True)
    ours, reply = tool.step(spec, peer, batch, precision, **request)
    assert reply["stock_ops"] == list(stock_ops)
    assert_near_float64(ours, step_of_copy(peer, batch, "f64"), TOLERANCES[precision])
    assert torch.equal(tool.step(spec, peer, batch, precision, "infer", **request)[0]["loss"], ours["loss"])
    return reply


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes(tool, seed):
    draw = random.Random(seed).randint
    heads = draw(1, 10)
    lengths = dict(past=draw(1, 40), horizon=draw(1, 9), lstm_layers=draw(1, 3))
    variables = dict(static=draw(1, 9), known=draw(1, 4), observed=draw(0, 12))
    assert_follows_float64(tool, tft(heads * draw(3, 9), heads=heads, **lengths, **variables), draw(1, 20), "f32")


@pytest.mark.parametrize(
    ("spec", "items"),
    [
        pytest.param(tft(8, past=1, horizon=1, static=1, known=1, observed=0), 1, id="one of everything"),
        pytest.param(tft(260, static=1, known=1), 3, id="ragged rows over two warps"),
        pytest.param(tft(8, observed=60), 2, id="many variables"),
        pytest.param(tft(32), 9000, id="more items than run at once"),
    ],
)
def test_edges(tool, spec, items):
    assert_follows_float64(tool, spec, items, "f32")


def test_a_width_of_one_has_no_shortcut_to_fold(tool):
    assert_follows_float64(tool, tft(1), 3, "f32", ["select_variables"])


def test_pure_bf16(tool):
    spec = tft(40, static=8, known=8)
    peer, batch = away_from_the_kink(spec, 600)
    batch = convert(peer, batch, "bf16")
    ours, reply = tool.step(spec, peer, batch, "bf16", device="cuda", kernels="tuned")
    assert ({value.dtype for value in ours.values()}, reply["stock_ops"]) == ({torch.bfloat16}, [])
    assert_near_float64(ours, step_of_copy(peer, batch, "f64"), 5e-2, floor=1e-2)


@pytest.mark.parametrize("hopper", [True, False])
@pytest.mark.parametrize(("hidden", "items"), [(32, 1), (96, 13), (256, 70)])
def test_both_lstm_kernels_in_16_bits(tool, hidden, items, hopper):
    spec = tft(hidden, past=11, lstm_layers=2, static=8, known=8)  # a norm over fewer can magnify rounding tenfold
    assert_follows_float64(tool, spec, items, "bf16-mixed", hopper=hopper)


def test_an_lstm_too_wide_for_shared_memory_runs_in_float32(tool):
    spec = tft(736, static=1, known=1, observed=0)
    reply = assert_follows_float64(tool, spec, 2, "bf16-mixed", ["lstm"], hopper=False)
    assert ["LSTM ran in float32" in note for note in reply["notes"]] == [True]
    assert reply["flops"]["cudnn"] == 0 < reply["flops"]["float_lstm"]


def test_flops_leave_out_what_was_folded_away(tool):
    hidden, steps = 32, 5 + 3
    stock, tuned = (tool.ask(tft(hidden), device="cuda", kernels=kernels)["flops"] for kernels in ("stock", "tuned"))
    selections = [(1, 4), (5, 5), (3, 4)]  # rows and variables
    outer_layers = sum(rows * (count + 1) for rows, count in selections) + 4 + steps + 3
    inner_layers = sum(rows * count for rows, count in selections)
    weighing = sum(rows * count * (hidden - 1) * (hidden + count) for rows, count in selections)
    assert sum(stock.values()) - sum(tuned.values()) == 2 * ((outer_layers + inner_layers) * hidden**2 + weighing)
    assert tuned["cudnn"] == 0  # an LSTM this narrow uses TF32 only where matrix products do


@pytest.mark.parametrize("hopper", [True, False])
def test_a_nan_reaches_the_loss(tool, hopper):
    """All ones is a NaN, and also what the LSTM's blocks read as "not yet written"."""
    peer, batch = tft(32).perturbed_peer()
    batch[0].view(torch.int32)[1] = -1
    for precision in TOLERANCES:
        ours, _ = tool.step(tft(32), peer, batch, precision, device="cuda", kernels="tuned", hopper=hopper)
        assert ours["loss"].isnan()
