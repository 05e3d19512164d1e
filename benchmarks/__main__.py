"""The command: one subcommand for each study."""

import importlib
import os
import pkgutil
from pathlib import Path

import click

# Set before NumPy loads, and inherited by every subprocess.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{library}_NUM_THREADS"] = "1"


def study_command(name: str) -> click.Command:
    from .report import Settings

    study = importlib.import_module(f"{__package__}.studies.{name}")
    names = list(study.CASES)

    @click.command(name, help=study.__doc__)
    @click.option("--reps", type=click.IntRange(1), help="Data sets or splits for each case.")
    @click.option("--cases", default="*", help="Comma-separated names or patterns: 'M1*,M3-500'.")
    @click.option("--peers/--no-peers", default=True, help="Run the peers too.")
    @click.option("--seed", type=click.IntRange(0), default=0)
    def command(reps: int | None, cases: str, peers: bool, seed: int) -> None:
        settings = Settings(reps, cases, peers, seed)
        if not any(map(settings.wants, names)):
            raise click.BadParameter(f"choose from {', '.join(names)}", param_hint="--cases")
        study.run(settings)

    command.epilog = f"Cases: {', '.join(names)}."
    return command


def main() -> None:
    from . import chart, peers

    studies = pkgutil.iter_modules([str(Path(__file__).with_name("studies"))])
    commands = [study_command(study.name) for study in studies]
    commands += [click.command("install-peers")(peers.install), chart.command]
    about = "Each study prints Markdown tables with every figure beside its target."
    click.Group(commands=commands, help=about)(prog_name="python -m benchmarks")


if __name__ == "__main__":
    main()
