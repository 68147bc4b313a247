"""Draws each engine's time for each query."""

from itertools import cycle
from pathlib import Path

from .timing import Times


def draw(engines: dict[str, Times], to: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "dorsal"})
    names = sorted(engines["DuckDB"], key=lambda name: engines["DuckDB"][name].seconds)
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    for (engine, times), marker in zip(engines.items(), cycle("osD^v")):
        points = [(times[name].seconds * 1000, row) for row, name in enumerate(names) if name in times]
        axes.plot(*zip(*points, strict=True), marker, label=engine, alpha=1 if engine == "Dorsal" else 0.6)
    axes.set_yticks(range(len(names)), names)
    axes.set(xscale="log", xlabel="Milliseconds, warm; further left is faster")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(engines), frameon=False)
    figure.savefig(to, metadata={"Date": None, "Creator": None})
