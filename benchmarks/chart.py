"""A bar for each of the usual model cases: zimt's speed-up over the faster peer."""

from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.models import USUAL, title_of


def draw_models(figures: Mapping[str, Any], path: Path) -> None:
    import matplotlib.figure

    def gain(engines: Mapping[str, Any]) -> float:
        peers = [figure["seconds"] for name, figure in engines.items() if name != "zimt" and "seconds" in figure]
        return float(min(peers) / engines["zimt"]["seconds"])

    gains = {title: gain(figures[title]) for title in map(title_of, USUAL) if title in figures}
    figure = matplotlib.figure.Figure((7, 0.9 + 0.25 * len(gains)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(gains), list(gains.values()), color="#b5651d"), fmt="%.2fx", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Speed-up over the faster peer; the geometric mean is {geometric_mean(gains.values()):.2f}x")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "zimt"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
