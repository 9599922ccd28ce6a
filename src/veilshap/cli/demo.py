"""A first run that needs no files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from veilshap.cli.options import PartiesOption, Security, SecurityOption, StatsOption

if TYPE_CHECKING:
    import pandas as pd

    from veilshap.jobs.results import Result

PATIENTS = 3
BACKGROUND_ROWS = 20
TREES = 10
DEPTH = 3
TOP_FEATURES = 3


def demo(
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    plot: Annotated[
        Path, Option(metavar="FILE", help="Where the first patient's waterfall plot goes.")
    ] = Path("veilshap-demo.png"),
    stats: StatsOption = None,
) -> None:
    """Explain a lab's secret model on a clinic's secret patients."""
    from veilshap.cli.outputs import Outputs
    from veilshap.jobs.display import Display
    from veilshap.jobs.rehearsal import rehearse

    outputs = Outputs(plot=plot, stats=stats)
    outputs.check([])
    print(f"A lab has trained {TREES} trees to tell malignant breast tumours from benign ones.")
    print(f"A clinic wants to know what drives the prediction for {PATIENTS} of its patients.")
    print("Each runs in a process of its own, and neither shows the other its secret.\n")
    with Display() as display:
        owners = ("clinic", "lab")
        with rehearse("explain", parties, security.value, display.update, owners) as rehearsal:
            model, patients, background = _secrets()
            result, costs, rows = rehearsal.run_model(model, patients, [background])
        outputs.save(result, costs, rows, plot_row=0)
    _print_views(parties)
    _print_patients(result, patients)
    outputs.report(result, costs)


def _secrets() -> tuple[object, pd.DataFrame, pd.DataFrame]:
    """The lab's model, and the clinic's patients and background, which the lab never saw."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.model_selection import train_test_split

    rows, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    lab, clinic, lab_benign, _ = train_test_split(
        rows, benign, test_size=PATIENTS + BACKGROUND_ROWS, random_state=0
    )
    model = GradientBoostingClassifier(
        n_estimators=TREES, max_depth=DEPTH, learning_rate=0.4, random_state=0
    )
    return model.fit(lab, 1 - lab_benign), clinic[:PATIENTS], clinic[PATIENTS:]


def _print_views(parties: int) -> None:
    print("Who saw what")
    print("  clinic  its patients and background rows, and the explanations. None of the trees.")
    print("  lab     its model. No patient, no prediction and no explanation.")
    if parties == 3:
        print("  helper  random-looking shares. No input and no result.")
    print("  all     the features' names, the model's size and the numbers of rows.\n")


def _print_patients(result: Result, patients: pd.DataFrame) -> None:
    assert result.values is not None
    risks = result.schema.apply_link(result.prediction)[:, 0]
    for row, values in enumerate(result.values[..., 0]):
        print(f"Patient {row + 1}: {risks[row]:.0%} risk of malignancy. Top features, in log-odds:")
        for feature in abs(values).argsort()[::-1][:TOP_FEATURES]:
            cell = patients.iloc[row, feature]
            print(f"  {values[feature]:+.2f}  {patients.columns[feature]} = {cell:g}")
    print()
