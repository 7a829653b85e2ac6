"""The README's plot."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw(ratios: dict[str, float], file: Path) -> None:
    # With text as text, a fixed salt and no date, the same figures give the same small file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "headroom", "font.size": 10}):
        figure = Figure(figsize=(7.5, 0.9 + 0.3 * len(ratios)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(list(ratios), list(ratios.values()), height=0.65, color="#2a6fb0")
        axes.bar_label(bars, fmt="{:.2f}×", padding=4)
        axes.axvline(1, color="black", linewidth=1, linestyle="--")
        axes.set_xlabel("Training speed of the tuned kernels; compiled PyTorch is 1")
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(file, metadata={"Date": None, "Creator": None})
