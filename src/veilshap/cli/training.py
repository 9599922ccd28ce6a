"""Commands that end in a stored model, or write the job for one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from veilshap.cli.options import (
    MODEL,
    AddressOption,
    Certificates,
    JobFile,
    OverwriteOption,
    PartiesOption,
    Security,
    SecurityOption,
    StatsOption,
)
from veilshap.errors import InputError

if TYPE_CHECKING:
    from veilshap.cli.outputs import Outputs
    from veilshap.jobs.inputs import Table
    from veilshap.jobs.storing_rehearsals import Rehearsed
    from veilshap.stored.folders import Destination

_FEW_LABELS = 10

Folder = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the model's shares.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
Key = Annotated[
    str | None,
    Option(
        "--id", metavar="COLUMN", help="Is no feature. Matches rows if the tables' columns differ."
    ),
]
Depth = Annotated[int, Option(metavar="D", help="The most splits from the root to a leaf.")]
Least = Annotated[int, Option(metavar="N", help="The fewest training rows in a leaf.")]
Regression = Annotated[
    bool | None,
    Option(
        "--regression/--classification",
        help="By default, a target of text or of a few whole numbers is a class.",
        show_default=False,
    ),
]
Categories = Annotated[
    list[str] | None,
    Option("--category", metavar="COLUMN", help="Take this column's numbers for labels."),
]


def train(
    data: Annotated[
        list[Path], Option(metavar="FILE", help="A party's table. Repeat for each party.")
    ],
    target: Target,
    max_depth: Depth,
    out: Folder,
    key: Key = None,
    min_samples_leaf: Least = 1,
    regression: Regression = None,
    categories: Categories = None,
    reveal: Annotated[bool, Option("--reveal", help="Open the tree, and print it.")] = False,
    overwrite: OverwriteOption = False,
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    stats: StatsOption = None,
) -> None:
    """Train a tree that no party sees, with each party a process of its own."""
    from veilshap.jobs.display import Display
    from veilshap.jobs.rehearsal import rehearse
    from veilshap.jobs.storing_rehearsals import TRAINERS, train

    destination, outputs = _checked(out, overwrite, stats, data)
    with (
        Display() as display,
        rehearse("train", parties, security.value, display.update, TRAINERS) as rehearsal,
    ):
        tables, terms = _read(data, target, key, regression, categories)
        terms |= {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf}
        trained = train(rehearsal, tables, terms, reveal=reveal)
    _save(trained, destination, outputs)


def enrol(
    model: Annotated[Path, MODEL],
    out: Folder,
    overwrite: OverwriteOption = False,
    parties: PartiesOption = 2,
    security: SecurityOption = Security.ACTIVE,
    stats: StatsOption = None,
) -> None:
    """Store a model as shares with a fingerprint, so that it cannot be swapped later."""
    from veilshap.jobs.display import Display
    from veilshap.jobs.rehearsal import rehearse
    from veilshap.jobs.storing_rehearsals import enrol

    destination, outputs = _checked(out, overwrite, stats, [model])
    with Display() as display, rehearse("enrol", parties, security.value, display.update) as run:
        enrolled = enrol(run, model)
    _save(enrolled, destination, outputs)


def train_job(
    file: JobFile,
    certificates: Certificates,
    data: Annotated[list[str], Option(metavar="NAME", help="Who gives a table. Repeat for each.")],
    columns_from: Annotated[
        list[Path],
        Option(metavar="FILE", help="A table whose columns and labels the job makes public."),
    ],
    target: Target,
    max_depth: Depth,
    address: AddressOption,
    key: Key = None,
    min_samples_leaf: Least = 1,
    regression: Regression = None,
    categories: Categories = None,
    reveal_to: Annotated[
        list[str] | None, Option(metavar="NAME", help="Who gets to read the tree.")
    ] = None,
    security: SecurityOption = Security.ACTIVE,
) -> None:
    """Write a commented job file for training, for all parties to agree to."""
    from veilshap.cli.organisations import write_job

    _, terms = _read(columns_from, target, key, regression, categories)
    terms |= {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf, "id": key}
    terms |= {"task": "train", "data": data, "reveal_to": reveal_to}
    write_job(file, certificates, address, security, terms)
    print("The job shows its columns and labels to all. Add any that only the others have.")


def _read(
    files: Sequence[Path],
    target: str,
    key: str | None,
    regression: bool | None,
    categories: list[str] | None,
) -> tuple[list[Table], dict[str, Any]]:
    from veilshap.jobs.examples import read_examples
    from veilshap.jobs.training_terms import training_terms

    tables = [read_examples(file, key) for file in files]
    terms = training_terms(tables, target, key, regression=regression, categories=categories or ())
    _refuse_identifiers(tables, terms["categories"], categories or ())
    return tables, terms


def _refuse_identifiers(
    tables: Sequence[Table], labels: Mapping[str, Sequence[Any]], wanted: Sequence[str]
) -> None:
    """Labels are public, so a column of names or ids would tell all parties who is in a table."""
    from veilshap.tables.columns import fold, quoted

    for name, known in labels.items():
        rows = sum(len(table.cells) for table in tables if fold(name) in map(fold, table.cells))
        if len(known) > max(_FEW_LABELS, rows / 2) and fold(name) not in map(fold, wanted):
            raise InputError(
                f"the column {quoted(name)} has {len(known):,} different labels in {rows:,} rows, "
                "and all parties would see them. If it identifies rows, remove it or name it with "
                "--id. To learn from it, name it with --category."
            )


def _checked(
    out: Path, overwrite: bool, stats: Path | None, inputs: Sequence[Path]
) -> tuple[Destination, Outputs]:
    from veilshap.cli.outputs import Outputs
    from veilshap.stored.folders import Destination

    destination, outputs = Destination(out, overwrite), Outputs(stats=stats)
    destination.check()
    outputs.check([*inputs, out])
    return destination, outputs


def _save(done: Rehearsed, destination: Destination, outputs: Outputs) -> None:
    from veilshap.cli.outputs import report_stored

    destination.save(done.shares, done.tree)
    outputs.save(None, done.stats, None)
    report_stored(done.shares, done.tree, destination.folder)
    outputs.report(None, done.stats)
