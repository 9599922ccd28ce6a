"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from veilshap.trees.methods import DEFAULT_SAMPLES, LEAST_SAMPLES


class Security(StrEnum):
    ACTIVE = "active"
    PASSIVE = "passive"


class Method(StrEnum):
    EXACT = "exact"
    EQUATION = "equation"
    MONTE_CARLO = "monte-carlo"


BACKGROUND_CHOICE = (
    "choose one: --background compares with rows that you pick, so the model's owner cannot bend "
    "the values.\n"
    "--path-dependent uses counts stored in the model: it is faster, but its owner controls them."
)

MODEL = Option("--model", metavar="MODEL", help="A model's file, or a stored model's folder.")
DATA = Option("--data", metavar="ROWS", help="The rows: CSV, Parquet or Excel.")
OUT = Option("--out", metavar="OUT.csv", help="Where the result goes. A receipt goes beside it.")

PartiesOption = Annotated[
    int, Option("--parties", metavar="2|3", help="3 adds a helper, and is faster.")
]
SecurityOption = Annotated[
    Security,
    Option(
        "--security",
        case_sensitive=False,
        help="active catches a party that cheats. passive is faster, and trusts all not to.",
    ),
]
PathDependentOption = Annotated[
    bool,
    Option("--path-dependent", help="Use the counts in the model, which its owner controls."),
]
MethodOption = Annotated[
    Method | None,
    Option(
        "--method",
        case_sensitive=False,
        help="exact, the default, is the fastest. equation sums over all subsets to the same "
        "values. monte-carlo estimates them, with standard errors.",
    ),
]
SamplesOption = Annotated[
    int | None,
    Option(
        "--samples",
        metavar="N",
        help=f"Orders for monte-carlo: at least {LEAST_SAMPLES}, by default {DEFAULT_SAMPLES}.",
    ),
]
ImportanceOption = Annotated[
    bool, Option("--importance", help="Give each feature's mean |SHAP|, and no row's own values.")
]
StatsOption = Annotated[
    Path | None, Option("--stats", metavar="FILE", help="Save time, traffic and memory as JSON.")
]
WorkersOption = Annotated[
    int | None,
    Option("--workers", metavar="N", help="Split the rows over N local Dask workers a party."),
]
PlotOption = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Save a plot: .png, .svg, .pdf or .jpg.")
]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace a stored model that is there already.")
]
LeafSupportOption = Annotated[
    bool, Option("--leaf-support", help="Add the share of the training rows in each row's leaf.")
]
JobFile = Annotated[Path, Argument(metavar="JOB.toml", help="The job file.")]
Certificates = Annotated[
    list[Path], Argument(metavar="CERTIFICATE...", help="Each party's certificate.")
]
AddressOption = Annotated[
    list[str],
    Option(metavar="NAME=HOST:PORT", help="Where a party listens. All but one need one."),
]
