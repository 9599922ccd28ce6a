"""Commands that run every party on this machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from veilshap.cli.options import (
    BACKGROUND_CHOICE,
    DATA,
    MODEL,
    OUT,
    PartiesOption,
    PathDependentOption,
    PlotOption,
    Security,
    SecurityOption,
    StatsOption,
)
from veilshap.errors import InputError


def explain(
    model: Annotated[Path, MODEL],
    data: Annotated[Path, DATA],
    out: Annotated[Path, OUT],
    background: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Rows to compare with. Repeat to pool one from each party, the data owner first.",
        ),
    ] = None,
    more_backgrounds: Annotated[list[Path] | None, Argument(hidden=True, metavar="FILE")] = None,
    path_dependent: PathDependentOption = False,
    plot: PlotOption = None,
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    stats: StatsOption = None,
) -> None:
    """SHAP values for some rows, with each party a process of its own."""
    # `--background a b` leaves b as an argument.
    if more_backgrounds and len(background or []) != 1:
        raise InputError(f"unexpected argument {more_backgrounds[0]}")
    backgrounds = [*(background or []), *(more_backgrounds or [])]
    if bool(backgrounds) == path_dependent:
        raise InputError(BACKGROUND_CHOICE)
    _rehearse("explain", parties, security, model, data, backgrounds, out, plot, stats)


def predict(
    model: Annotated[Path, MODEL],
    data: Annotated[Path, DATA],
    out: Annotated[Path, OUT],
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    stats: StatsOption = None,
) -> None:
    """Predictions for some rows, with each party a process of its own."""
    _rehearse("predict", parties, security, model, data, [], out, None, stats)


def _rehearse(
    task: str,
    parties: int,
    security: Security,
    model: Path,
    data: Path,
    backgrounds: list[Path],
    out: Path,
    plot: Path | None,
    stats: Path | None,
) -> None:
    from veilshap.cli.outputs import Outputs
    from veilshap.jobs.display import Display
    from veilshap.jobs.rehearsal import rehearse

    outputs = Outputs(out, plot, stats)
    outputs.check([model, data, *backgrounds])
    with Display() as display:
        with rehearse(task, parties, security.value, display.update) as rehearsal:
            result, costs, rows = rehearsal.run_model(model, data, backgrounds)
        outputs.save(result, costs, rows)
    outputs.report(result, costs)
