"""The page of a cis-QTL mapping, from its tables of genes and sets."""

from typing import Any

import pandas as pd

from ..io.names import preview
from .page import Run, render
from .signals import FOOTNOTE, Row, percent, rivals

_MOST_GENES = 1000


def _signal(found: Any) -> Row:
    others = found.members.removeprefix(found.lead)[1:]
    return {
        "Signal": found.credible_set,
        "Lead": found.lead,
        "Its probability": percent(float(found.lead_pip)),
        "Span": f"{found.chromosome}:{int(found.start):,}–{int(found.end):,}",
        FOOTNOTE: rivals(others.split(",") if others else []),
    }


def render_cis(run: Run, genes: pd.DataFrame, sets: pd.DataFrame, level: float, fdr: float) -> str:
    """`sets` is as `sets.tsv` spells it."""
    found = genes[genes["discovered"] == 1].set_index("gene")
    found = found.sort_values("probability", ascending=False, kind="stable")
    places, rows = sets.groupby("gene").indices, []
    for gene, probability in found["probability"].head(_MOST_GENES).items():
        own = [_signal(each) for each in sets.iloc[places.get(gene, [])].itertuples()]
        first, *others = own or [{"Signal": "not placed"}]
        heading = {"Gene": str(gene), "Probability of an eQTL": percent(probability)}
        rows += [heading | first, *others]
    by_text = genes.groupby(["status", "message"], sort=True)["gene"]
    notes = [
        f"{len(names):,} of the genes ({preview(names)}), {status}: {text}"
        for (status, text), names in by_text
    ]
    return render(
        "cis",
        run,
        notes=notes,
        level=level,
        fdr=fdr,
        measures={},
        signals=rows,
        n_found=len(found),
        n_shown=min(len(found), _MOST_GENES),
        n_fitted=int((genes["status"] == "fitted").sum()),
    )
