"""What the command says, and how it ends."""

import gc
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

# The context's object when the command is the whole process, and not a call in another program.
OWNS_PROCESS = "owns the process"


class Failure(click.ClickException):
    """Shown as one line, without click's usage text."""

    def __init__(self, cause: str, exit_code: int = 1) -> None:
        super().__init__(one_line(cause))
        self.exit_code = exit_code  # type: ignore[misc, unused-ignore]


class Program(click.Group):
    """Turns warnings and foreseeable errors into one line each."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                raise Failure(error.format_message(), error.exit_code) from error
            except BrokenPipeError:
                raise  # click ends quietly, as `| head` expects
            except OSError as error:
                cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
                raise Failure(cause) from error
            except MemoryError as error:
                raise Failure(f"out of memory. {error}") from error
            except (ValueError, ImportError) as error:
                raise Failure(str(error)) from error

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Importing pandas and SciPy makes many objects and no garbage. Searching them for
        # cycles, on the way and again at exit, would take longer than a typical fit.
        gc.set_threshold(500_000)
        # A job that its queue ends should still clear away its drafts.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        if kwargs.get("standalone_mode", True):
            kwargs["obj"] = OWNS_PROCESS
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def warn(text: object) -> None:
    click.echo(f"Warning: {one_line(text)}", err=True)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    warn(message)


@contextmanager
def collecting(category: type[Warning]) -> Iterator[list[str]]:
    """Gathers the distinct warnings of this category, in place of showing them."""
    texts: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def gather(message: Any, category_found: Any, *details: Any) -> None:
            if not issubclass(category_found, category):
                show(message, category_found, *details)
            elif one_line(message) not in texts:
                texts.append(one_line(message))

        warnings.simplefilter("always", category)
        warnings.showwarning = gather  # type: ignore[assignment]
        try:
            yield texts
        except ValueError as error:
            if not texts:
                raise
            raise ValueError(f"{error} ({' | '.join(texts)})") from error  # they may explain it


def say(request: Any, *lines: object) -> None:
    """On standard output, unless that carries a table."""
    if not request.quiet:
        click.echo("\n".join(map(str, lines)), err=request.out is None)


def shows_progress(request: Any) -> bool:
    return not request.quiet and sys.stderr.isatty()


@contextmanager
def status(request: Any, text: str) -> Iterator[None]:
    """Names a step on a terminal while it lasts."""
    if not shows_progress(request):
        yield
        return
    line = f"{text} ..."
    click.echo(f"{line}\r", err=True, nl=False)
    try:
        yield
    finally:
        click.echo(" " * len(line) + "\r", err=True, nl=False)
