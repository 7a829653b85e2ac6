"""Stock allocates and frees as the peer does.

Equal peaks on the CPU would prove little, since on a GPU the libraries' workspaces move the peak to another moment.
"""

import itertools
from typing import NamedTuple

import pytest
import torch
from model_pairs import SMALL, convert, depart_as_our_lstm_does, peer_step


class Allocation(NamedTuple):
    size: int
    held: int  # just after it


def matters(size):
    """Scalars and single values per head die at other moments, and only `checkpoint` saves the generator's state."""
    return abs(size) > 16 and abs(size) != len(torch.get_rng_state())


def allocations(sizes):
    return [Allocation(size, held) for size, held in zip(sizes, itertools.accumulate(sizes)) if size > 0]


def record(tool, name, precision, mode):
    """Our allocations, the peer's, and whether each of the peer's was made inside a convolution."""
    peer, batch = SMALL[name].perturbed_peer()
    batch = convert(peer, batch, precision)
    if name == "tft" and depart_as_our_lstm_does(peer, "cpu", precision, mode):
        pytest.skip("PyTorch has no LSTM in this precision for this CPU")
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        peer_step(peer, batch, precision, mode)
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    memory = [event for event in events if event.name() == "[memory]" and matters(event.nbytes())]
    spans = [(event.start_ns(), event.end_ns()) for event in events if event.name().startswith("aten::convolution")]
    in_convolution = [any(a <= event.start_ns() <= b for a, b in spans) for event in memory if event.nbytes() > 0]
    assert len(in_convolution) > 20

    ours = tool.step(SMALL[name], peer, batch, precision, mode)[1]["memory"]
    return allocations(list(filter(matters, ours))), allocations([event.nbytes() for event in memory]), in_convolution


@pytest.mark.parametrize("precision", ["f32", "bf16-mixed", "bf16"])
@pytest.mark.parametrize(
    ("name", "mode"),
    [(name, mode) for name in SMALL for mode in ("train", "infer") if "recompute" not in name or mode == "infer"],
)
def test_the_same_bytes_are_held_at_every_allocation(tool, name, mode, precision):
    ours, theirs, _ = record(tool, name, precision, mode)
    assert ours == theirs


@pytest.mark.parametrize("precision", ["f32", "bf16-mixed", "bf16"])
def test_recomputation_has_the_same_peak_whatever_the_workspaces(tool, precision):
    """We hold a block's input a little longer, through the backward pass of its first padding."""
    ours, theirs, in_convolution = record(tool, "resunet-recompute", precision, "train")
    assert [a.size for a in ours] == [a.size for a in theirs]
    assert list(itertools.compress(ours, in_convolution)) == list(itertools.compress(theirs, in_convolution))
    elsewhere = [not inside for inside in in_convolution]
    our_peak, their_peak = (max(a.held for a in itertools.compress(side, elsewhere)) for side in (ours, theirs))
    assert our_peak == pytest.approx(their_peak, rel=0.005)


@pytest.mark.parametrize("precision", ["f32", "bf16-mixed", "bf16"])
def test_a_recomputed_vit_has_the_peers_peak(tool, precision):
    """`checkpoint` stops before a block's last product, which we run again too."""
    ours, theirs, _ = record(tool, "vit-recompute", precision, "train")
    assert max(a.held for a in ours) == pytest.approx(max(a.held for a in theirs), rel=0.02)
