"""The loss and the gradients of one step, against the peers and against other people's layers."""

import random

import pytest
import torch
from model_pairs import (
    PRECISIONS,
    SMALL,
    Spec,
    assert_same_step,
    convert,
    depart_as_our_lstm_does,
    peer_step,
    relative_error,
)

# Atomic sums make a GPU's gradients differ from run to run, and rounding then widens the difference.
TOLERANCES = {"f64": 1e-9, "f32": 2e-3, "bf16": 5e-2, "bf16-mixed": 5e-2, "fp16-mixed": 2e-2}
# Tuned rounds in other places, and norms over two variables or a few voxels magnify that: the peer's own gradients of
# ResUNet are up to 18% off. So float64 is the judge of these, and they may add this multiple of the peer's error.
PEERS_ERRORS = {"tft": 1, "resunet": 1.5}
MULTIPLY_IN_FP16 = [("tft", "bf16-mixed", "stock"), ("resunet", "f32", "tuned")]  # on a card, and must say so


@pytest.mark.parametrize("mode", ["train", "infer"])
@pytest.mark.parametrize("kernels", ["stock", "tuned"])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", SMALL)
def test_loss_and_gradients_are_the_peers(tool, device, name, precision, kernels, mode):
    peer, batch = SMALL[name].perturbed_peer()
    batch = convert(peer, batch, precision, device)
    departs = name == "tft" and depart_as_our_lstm_does(peer, device, precision, mode)
    theirs = peer_step(peer, batch, precision, mode)
    ours, reply = tool.step(SMALL[name], peer, batch, precision, mode, device=device, kernels=kernels)
    tolerance = 0 if (device, kernels) == ("cpu", "stock") else TOLERANCES[precision]
    if (device, kernels) == ("cuda", "tuned") and SMALL[name].type in PEERS_ERRORS and precision != "f64":
        types = {key: tensor.dtype for key, tensor in theirs.items()}
        peer.zero_grad()
        exact = peer_step(peer, convert(peer, batch, "f64", device), "f64", mode)
        tolerance += PEERS_ERRORS[SMALL[name].type] * relative_error(theirs, exact, list(exact))
        theirs = {key: tensor.to(types[key]) for key, tensor in exact.items()}
    assert_same_step(ours, theirs, tolerance, floor=1e-3 if precision == "f64" else 1)
    in_fp16 = device == "cuda" and (SMALL[name].type, precision, kernels) in MULTIPLY_IN_FP16
    assert bool(reply["notes"]) == (departs or in_fp16)


def random_spec(kind, draw):
    heads = draw(1, 3)
    if kind == "resunet":
        sizes = dict(channels=draw(1, 3), depth=draw(1, 2), blocks=draw(1, 2), kernel=2 * draw(0, 2) + 1)
        return Spec(kind, sizes | dict(grid=[draw(5, 9) for _ in range(3)], recompute=bool(draw(0, 1))))
    if kind == "vit":
        shape = dict(patch=14, layers=draw(1, 3), heads=heads, width=heads * draw(2, 5), mlp=draw(1, 9))
        return Spec(kind, dict(classes=draw(2, 5), image_size=14 * draw(1, 3)), shape)
    if kind == "tft":
        sizes = {key: draw(1, 3) for key in ("past", "horizon", "static", "known", "lstm_layers")}
        return Spec(kind, sizes | dict(hidden=heads * draw(3, 4), heads=heads, observed=draw(0, 1)))
    if kind == "mamba2":
        sizes = {key: draw(1, 3) for key in ("layers", "d_state", "features")}
        return Spec(kind, sizes | dict(d_model=3 * heads, head_dim=draw(1, 3), length=draw(1, 14) ** 2))
    return Spec(kind, {key: draw(1, 4) for key in ("units", "features", "length", "unfolds")})


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["resunet", "vit", "tft", "mamba2", "liquid"])
def test_random_shapes(tool, kind, seed):
    draw = random.Random(seed).randint
    spec = random_spec(kind, draw)
    peer, batch = spec.perturbed_peer(items=draw(1, 3))
    batch = convert(peer, batch, "f64")
    for mode in ("infer", "train"):
        assert_same_step(tool.step(spec, peer, batch, "f64", mode)[0], peer_step(peer, batch, "f64", mode), 1e-11)


def test_the_smallest_real_density_trains(tool):
    spec = Spec("resunet", dict(channels=4, recompute=True))
    peer, batch = spec.peer(), [torch.rand(1, 1, 10, 10, 10) for _ in range(2)]
    assert_same_step(tool.step(spec, peer, batch, "f32")[0], peer_step(peer, batch, "f32"), 0)


def assert_same_as_foreign(tool, spec, peer, batch, precision, foreign_names, tolerance):
    """`foreign_names` maps our parameters to the foreign layer's, which `peer` now calls."""
    ours, _ = tool.step(spec, peer, batch, precision)
    theirs = peer_step(peer, batch, precision) | {name: parameter.grad for name, parameter in foreign_names.items()}
    assert_same_step(ours, theirs, tolerance)


def test_mamba2_layer_is_transformers_mixer(tool):
    transformers = pytest.importorskip("transformers")
    spec = Spec("mamba2", SMALL["mamba2"].options | dict(layers=1))
    peer, batch = spec.perturbed_peer()
    config = transformers.Mamba2Config(
        hidden_size=12, state_size=5, head_dim=8, num_heads=3, n_groups=1, chunk_size=32, num_hidden_layers=1
    )
    mixer, layer = transformers.models.mamba2.modeling_mamba2.Mamba2Mixer(config, 0), peer.layers[0]
    mixer.load_state_dict({name: value for name, value in layer.state_dict().items() if name != "pre_norm.weight"})
    layer.forward = lambda u: u + mixer(layer.pre_norm(u))
    foreign = {f"layers.0.{name}": parameter for name, parameter in mixer.named_parameters()}
    assert_same_as_foreign(tool, spec, peer, batch, "f32", foreign, 1e-4)  # the mixer computes in float32


def test_liquid_cell_is_ncps_ltc_cell(tool):
    ltc, wirings = pytest.importorskip("ncps.torch"), pytest.importorskip("ncps.wirings")
    peer, batch = SMALL["liquid"].perturbed_peer()
    batch = convert(peer, batch, "f64")
    cell = ltc.LTCCell(wirings.FullyConnected(13), 5, None, None, ode_unfolds=3, implicit_param_constraints=True)
    names = dict(leak="gleak", rest="vleak", capacitance="cm")
    for ours, theirs in dict(weight="w", slope="sigma", midpoint="mu", reversal="erev").items():
        names |= {f"recurrent.{ours}": theirs, f"sensory.{ours}": f"sensory_{theirs}"}
    foreign = {ours: cell.get_parameter(theirs) for ours, theirs in names.items()}
    for name, parameter in foreign.items():
        parameter.data = peer.get_parameter(name).detach()
    peer.advance = lambda v, x: cell(x, v)[1]
    assert_same_as_foreign(tool, SMALL["liquid"], peer, batch, "f64", foreign, 1e-11)


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("resunet-recompute", "add_prelu instance_norm periodic_conv periodic_upsample pointwise_conv recompute"),
        ("vit", "gelu_mlp layer_norm self_attention"),
        ("tft", "gate_add_norm gated_residual layer_norm lstm quantile_loss select_variables shared_value_attention"),
        ("mamba2", "causal_conv chunked_scan gated_rms_norm rms_norm"),
        ("liquid", ""),
    ],
)
def test_tuned_lists_the_ops_that_ran_in_stock_form(tool, name, ops):
    assert tool.ask(SMALL[name], mode="train", kernels="tuned")["stock_ops"] == ops.split()
    assert tool.ask(SMALL[name], mode="train", kernels="stock")["stock_ops"] == []


@pytest.mark.gpu
def test_under_bf16_autocast_stock_loses_the_lstms_gradient_and_tuned_keeps_it(tool):
    peer, batch = SMALL["tft"].perturbed_peer()
    peer.head.weight.data *= 1e-7  # gradients below fp16's smallest number, as a mean over a large batch gives
    exact = peer_step(peer, batch, "f32")
    encoder = [name for name in exact if name.startswith("encoder.")]
    stock, stock_reply = tool.step(SMALL["tft"], peer, batch, "bf16-mixed", device="cuda", kernels="stock")
    tuned, tuned_reply = tool.step(SMALL["tft"], peer, batch, "bf16-mixed", device="cuda", kernels="tuned")
    assert relative_error(stock, exact, encoder) > 0.9
    assert relative_error(tuned, exact, encoder) < 0.1
    assert ["LSTM in fp16" in note for note in stock_reply["notes"]] == [True]
    assert tuned_reply["notes"] == []


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
def test_cudnn_finds_the_lstms_weights_in_one_buffer(tool, precision):
    peer, batch = SMALL["tft"].perturbed_peer()
    _, reply = tool.step(SMALL["tft"], peer, convert(peer, batch, precision), precision, device="cuda")
    assert [warning for warning in reply["warnings"] if "flatten_parameters" in warning] == []
