"""The `veilshap` command. Commands import what they need when they run, to keep --help quick."""

import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from veilshap.cli import demo, organisations, rehearsals
from veilshap.errors import VeilshapError

_INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "On this machine": [demo.demo, rehearsals.explain, rehearsals.predict],
    "Across organisations": [organisations.identity, organisations.job, organisations.run],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("veilshap", version("veilshap"))
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Private, tamper-evident SHAP for tree models."""


def main() -> None:
    # Being told to stop is like Ctrl-C: peers hear of it, and half-written files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="veilshap")
    except VeilshapError as error:
        _fail(str(error), error.exit_status)
    except MemoryError:
        _fail("out of memory", VeilshapError.exit_status)
    except SystemExit as end:
        if end.code == _INTERRUPTED:
            _fail("interrupted", _INTERRUPTED)
        raise


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
