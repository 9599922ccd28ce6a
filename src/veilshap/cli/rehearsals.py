"""Commands that run every party on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from veilshap.cli.options import (
    BACKGROUND_CHOICE,
    DATA,
    MODEL,
    OUT,
    ImportanceOption,
    LeafSupportOption,
    Method,
    MethodOption,
    PartiesOption,
    PathDependentOption,
    PlotOption,
    SamplesOption,
    Security,
    SecurityOption,
    StatsOption,
    WorkersOption,
)
from veilshap.errors import InputError

if TYPE_CHECKING:
    from veilshap.cli.outputs import Outputs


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
    reference: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The data owner's rows to test the background against. The background is then "
            "the model owner's.",
        ),
    ] = None,
    method: MethodOption = None,
    samples: SamplesOption = None,
    importance: ImportanceOption = False,
    plot: PlotOption = None,
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    workers: WorkersOption = None,
    stats: StatsOption = None,
) -> None:
    """SHAP values for some rows, with each party a process of its own."""
    # `--background a b` leaves b as an argument.
    if more_backgrounds and len(background or []) != 1:
        raise InputError(f"unexpected argument {more_backgrounds[0]}")
    backgrounds = [*(background or []), *(more_backgrounds or [])]
    if bool(backgrounds) == path_dependent:
        raise InputError(BACKGROUND_CHOICE)
    from veilshap.cli.outputs import Outputs

    outputs = Outputs(out, plot, stats, sampled=method == Method.MONTE_CARLO)
    options = {"method": method or Method.EXACT, "samples": samples, "importance": importance}
    _rehearse(
        "explain", parties, security, workers, outputs, model, data, backgrounds, reference, options
    )


def predict(
    model: Annotated[Path, MODEL],
    data: Annotated[Path, DATA],
    out: Annotated[Path, OUT],
    leaf_support: LeafSupportOption = False,
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    workers: WorkersOption = None,
    stats: StatsOption = None,
) -> None:
    """Predictions for some rows, with each party a process of its own."""
    from veilshap.cli.outputs import Outputs

    outputs, options = Outputs(out, stats=stats), {"leaf_support": leaf_support}
    _rehearse("predict", parties, security, workers, outputs, model, data, options=options)


def _rehearse(
    task: str,
    parties: int,
    security: Security,
    workers: int | None,
    outputs: "Outputs",
    model: Path,
    data: Path,
    backgrounds: Sequence[Path] = (),
    reference: Path | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    from veilshap.jobs.display import Display
    from veilshap.jobs.rehearsal import rehearse_on

    outputs.check([model, data, *backgrounds, reference])
    with Display() as display:
        with rehearse_on(model, task, parties, security.value, display.update) as rehearsal:
            result, costs, rows = rehearsal.run_model(
                model, data, backgrounds, reference, options, workers
            )
        outputs.save(result, costs, rows)
    outputs.report(result, costs)
