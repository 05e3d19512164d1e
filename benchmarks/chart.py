"""A chart drawn from the timings of a speed run."""

import json
from collections.abc import Mapping
from pathlib import Path

import click
import numpy as np

from .cache import CACHE
from .timing import DEFAULT, Timings

LAST_RUN = CACHE / "speed.json"
CASES = {
    "medium-gaussian": "Gaussian\n500 × 20,000",
    "medium-binomial": "Logistic\n500 × 20,000",
    "medium-poisson": "Poisson\n500 × 20,000",
    "large-gaussian": "Gaussian\n2,000 × 50,000",
    "large-binomial": "Logistic\n2,000 × 50,000",
}
SERIES = {
    "bregsparse": ("#0072B2", "o"),
    "fastest peer": ("#E69F00", "s"),
    "abess": ("#009E73", "^"),
    "glmnet, cross-validated": ("#666666", "D"),
}


def save(results: Mapping[str, Timings]) -> None:
    """Keep the times of a run that has something to draw."""
    seconds = {
        case: [
            timings[DEFAULT].seconds,
            min(peer.seconds for peer in timings.peers()),
            timings["abess.ebic"].seconds,
            timings["glmnet.lasso_cv"].seconds,
        ]
        for case, timings in results.items()
        if case in CASES and timings.peers()
    }
    if seconds:
        CACHE.mkdir(exist_ok=True)
        LAST_RUN.write_text(json.dumps(seconds))


@click.command("chart")
@click.argument("image", type=click.Path(dir_okay=False, path_type=Path))
def command(image: Path) -> None:
    """Draw the last speed run that included peers into IMAGE (.png or .svg)."""
    from matplotlib.figure import Figure

    if not LAST_RUN.exists():
        raise click.ClickException(
            "run `python -m benchmarks speed --cases 'medium*,large*'` first"
        )
    run = json.loads(LAST_RUN.read_text())
    seconds, rows = np.array(list(run.values())), np.arange(len(run))
    figure = Figure(figsize=(8, 1.3 + 0.55 * len(run)), layout="constrained")
    ax = figure.subplots()
    for times, (name, (colour, marker)) in zip(seconds.T, SERIES.items(), strict=True):
        ax.scatter(times, rows, s=55, color=colour, marker=marker, label=name, zorder=3)
    for row, (ours, *others) in enumerate(seconds):
        for time in filter(np.isfinite, set(others)):
            ax.text(time, row - 0.18, f"{time / ours:,.{int(time < 10 * ours)}f}×", ha="center")
    ax.set(xscale="log", ylim=(len(run) - 0.5, -0.7))
    ax.set_xlabel("Seconds to one chosen model, on one thread (labels: multiples of our time)")
    ax.set_yticks(rows, [CASES[case] for case in run])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(axis="y", color="0.88")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    figure.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    figure.savefig(image, dpi=150)
