"""The `bregsparse` command. Only click is imported before a subcommand starts its work."""

from typing import Any

import click

from .._core import VERSION
from . import options
from .console import OWNS_PROCESS, Program


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="bregsparse")
def main() -> None:
    """Sparse regression with calibrated uncertainty and no tuning."""


def _started(request: options.Request) -> options.Request:
    maps_files = request.x is None or request.x.suffix.lower() == ".npy"
    if maps_files and click.get_current_context().obj == OWNS_PROCESS:
        from .watch import supervise

        supervise()
    return request


@main.command(params=options.FIT)
def fit(**given: Any) -> None:
    """Select features for a trait; write the model, a table and a report.

    \b
    bregsparse fit --x expr.csv.gz --y pheno.csv --trait aml --out run/
    bregsparse fit --bfile study --y pheno.tsv --all-traits --out run/
    """
    request = _started(options.checked_fit(given))
    if request.all_traits:
        from .all_traits import run
    else:
        from .fitting import run
    run(request)


@main.command(params=options.PREDICT)
def predict(**given: Any) -> None:
    """Apply a saved model to new samples.

    \b
    bregsparse predict --model run/ --x new.csv --out predictions.tsv
    """
    request = _started(options.checked(given))
    from .prediction import run

    run(request)


@main.command(params=options.FINEMAP)
def finemap(**given: Any) -> None:
    """Find the signals of each locus from a GWAS table and LD.

    \b
    bregsparse finemap --sumstats height.tsv.gz --bfile panel --out loci/
    """
    request = _started(options.checked_finemap(given))
    from .fine_mapping import run

    run(request)


@main.command(params=options.SCREEN)
def screen(**given: Any) -> None:
    """Rank features by the likelihood of each one's own fit.

    \b
    bregsparse screen --x expr.csv.gz --y pheno.csv --trait aml --top 152
    """
    request = _started(options.checked_study(given))
    from .ranking import run

    run(request)


@main.command(params=options.CIS)
def cis(**given: Any) -> None:
    """Map each gene's expression against the variants near it.

    \b
    bregsparse cis --bfile study --phenotypes expression.bed.gz --out eqtl/
    """
    request = _started(options.checked_cis(given))
    from .cis_mapping import run

    run(request)
