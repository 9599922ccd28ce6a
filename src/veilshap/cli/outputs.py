"""The files that a command writes: checked before the run, and written all together after it."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from veilshap.errors import InputError
from veilshap.files import check_writable, replacing
from veilshap.jobs.inputs import Table
from veilshap.jobs.presenting import PLOT_SUFFIXES, as_error_table, as_table, draw
from veilshap.jobs.results import Receipt, Result, Stats
from veilshap.stored.folders import TREE_FILE
from veilshap.stored.format import SUFFIX, Share, share_path
from veilshap.tables import write_table


@dataclass(frozen=True)
class Outputs:
    table: Path | None = None
    plot: Path | None = None
    stats: Path | None = None
    sampled: bool = False

    @property
    def receipt(self) -> Path | None:
        return self.table.parent / f"{self.table.stem}.receipt.json" if self.table else None

    @property
    def errors(self) -> Path | None:
        """Standard errors have a file of their own, so that the table's columns never change."""
        return self._errors_place if self.sampled else None

    @property
    def _errors_place(self) -> Path | None:
        return self.table.parent / f"{self.table.stem}.errors.csv" if self.table else None

    def _stale_errors(self) -> Path | None:
        """The standard errors of the result that this one replaces, as its receipt shows."""
        place = self._errors_place
        if self.sampled or not (place and self.receipt and place.is_file()):
            return None
        try:
            earlier = Receipt.model_validate_json(self.receipt.read_bytes())
        except (OSError, ValueError):
            return None
        return place if earlier.samples else None

    @property
    def paths(self) -> list[Path]:
        return list(filter(None, (self.table, self.errors, self.receipt, self.plot, self.stats)))

    def check(self, inputs: Iterable[Path | None]) -> None:
        """Refuse now what could not be written after a long run, or would destroy an input."""
        if self.plot and self.plot.suffix.lower() not in PLOT_SUFFIXES:
            raise InputError(f"{self.plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
        if self.table and self.table.suffix.lower() in (".parquet", ".xlsx", ".xls"):
            raise InputError(f"results are written as CSV: end {self.table} in .csv")
        if self.table and self.table.suffix.lower() in PLOT_SUFFIXES:
            raise InputError(f"--out takes a CSV file. For a picture, use --plot {self.table}")
        given = [path for path in inputs if path]
        shares = [share for folder in given for share in folder.glob(f"*{SUFFIX}")]
        taken = [(path, "an input") for path in (*given, *shares)]
        for path in self.paths:
            for other, role in taken:
                if _same_file(path, other):
                    raise InputError(f"cannot write {path}: it is also {role} of this command")
            taken.append((path, "another output"))
            check_writable(path)
        if stale := self._stale_errors():
            for other, role in taken:
                if _same_file(stale, other):
                    raise InputError(f"cannot clear away {stale}: it is {role} of this command")

    def save(
        self, result: Result | None, stats: Stats, rows: Table | None, plot_row: int | None = None
    ) -> None:
        """No file takes its place until all have been written."""
        stale = self._stale_errors() if result else None
        with ExitStack() as drafts:
            if self.stats:
                draft = drafts.enter_context(replacing(self.stats))
                draft.write_text(stats.model_dump_json(indent=2) + "\n")
            if result and self.plot:
                draw(result, rows, drafts.enter_context(replacing(self.plot)), only_row=plot_row)
            if result and self.errors:
                write_table(as_error_table(result), drafts.enter_context(replacing(self.errors)))
            if result and self.table and self.receipt:
                receipt = result.receipt.model_dump_json(indent=2, exclude_none=True)
                draft = drafts.enter_context(replacing(self.receipt))
                draft.write_text(receipt + "\n", encoding="utf-8")
                write_table(as_table(result), self.table)
        if stale:
            stale.unlink(missing_ok=True)

    def report(self, result: Result | None, stats: Stats) -> None:
        if result:
            receipt = result.receipt
            done = "Explained" if receipt.background else "Predicted"
            print(
                f"{done} {receipt.rows:,} row{'s' * (receipt.rows > 1)} among "
                f"{len(receipt.parties)} parties, with {receipt.security} security."
            )
            if receipt.model_fingerprint:
                print(f"Model: {receipt.model_fingerprint}, with all its shares intact.")
            if receipt.background:
                print(f"Background: {receipt.background.description}.")
                print(_accuracy(result))
            if receipt.reference and not receipt.reference.flagged:
                print(f"Reference: {receipt.reference.verdict()}.")
            elif receipt.reference:
                print("Reference: the background is flagged. Do not rely on this explanation.")
            for warning in result.warnings():
                print(f"warning: {warning}", file=sys.stderr)
        sent = decimal(stats.bytes_sent)
        print(f"Took {stats.seconds:.1f} s and sent {sent} in {stats.rounds:,} rounds.")
        if self.paths:
            print(f"Wrote {', '.join(map(str, self.paths))}.")


def report_stored(shares: Sequence[Share], tree: str | None, folder: Path) -> None:
    header, schema = shares[0].header, shares[0].header.layout
    if tree:
        print(tree, end="\n\n")
    classes = len(schema.classes or ())
    kind = f"{classes} class{'es' * (classes > 1)}" if classes else "regression"
    labelled = sum(labels is not None for labels in schema.categories)
    features = f"{len(schema.features):,} feature{'s' * (len(schema.features) > 1)}"
    features += f" ({labelled} categorical)" if labelled else ""
    print(f"Stored a model {header.origin}: {features}, {kind}.")
    print(f"Fingerprint: {shares[0].fingerprint}")
    names = [share_path(folder, share.holder) for share in shares] + [folder / TREE_FILE] * bool(
        tree
    )
    print(f"Wrote {', '.join(map(str, names))}.")
    if len(shares) > 1:
        print("Together these shares are the model: whoever can read them all can read it.")


def _accuracy(result: Result) -> str:
    receipt = result.receipt
    if result.standard_errors is None:
        return f"Each value is within {receipt.error_bound:.1e} of the exact one."
    return (
        f"The values are estimates from {receipt.samples:,} samples, with standard errors of up "
        f"to {result.standard_errors.max():.2g}."
    )


def _same_file(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)
