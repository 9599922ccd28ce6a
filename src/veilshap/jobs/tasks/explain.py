"""SHAP values for the data owner's rows."""

from veilshap.crypto.checks import require
from veilshap.jobs.inputs import Encoded, Inputs, Table
from veilshap.jobs.job import ExplainJob
from veilshap.jobs.party import Party
from veilshap.jobs.results import Background, Comparison, Receipt, ReferenceCheck, Result
from veilshap.jobs.shards.sealing import SealedRows
from veilshap.jobs.tasks.batches import Batches
from veilshap.trees.explain import Explainer
from veilshap.trees.methods import check_compared_rows
from veilshap.trees.reference import LEVEL
from veilshap.trees.rows import Rows


class Task(Batches):
    job: ExplainJob

    def __init__(self, party: Party, inputs: Inputs) -> None:
        super().__init__(party, inputs)
        if inputs.shard:
            for owner, blocks in inputs.shard.background.items():
                self.background[owner] = SealedRows.of(party, owner, blocks)
        else:
            self.background = self._announce("background", inputs.background)
        self._expected_rows = inputs.shard.expected_rows if inputs.shard else None
        self._reference = self._announce("reference", inputs.reference)
        if self._reference:
            check_compared_rows(sum(r.count for r in (self.background | self._reference).values()))
        self._explainer: Explainer | None = None
        self._check: ReferenceCheck | None = None

    def compute(self, rows: Rows) -> Result | None:
        explainer = self._explainer = self._explainer or self._prepare(rows.count)
        if self.job.importance:
            if (mean := explainer.importance(rows, self.recipients)) is None:
                return None
            return Result(
                self._receipt(rows, mean.error_bound, explainer.samples),
                self.schema,
                importance=mean.values,
                standard_errors=mean.standard_errors,
            )
        if (found := explainer.explain(rows, self.recipients)) is None:
            return None
        return Result(
            self._receipt(rows, found.error_bound, explainer.samples),
            self.schema,
            found.prediction,
            found.values,
            found.base,
            standard_errors=found.standard_errors,
        )

    def _announce(self, kind: str, table: Table | Encoded | None) -> dict[str, Rows]:
        """The rows of each party that gives this kind of input. `table` is this party's."""
        own = table.encode(self.schema) if table else None
        announced = {}
        for owner in self.job.givers()[kind]:
            announced[owner] = self.announce_rows(owner, own if owner == self.party.name else None)
            require("at least one row", announced[owner].count > 0, owner)
        return announced

    def _prepare(self, expected_rows: int) -> Explainer:
        explainer = Explainer(
            self.model,
            list(self.background.values()) or None,
            expected_rows=self._expected_rows or expected_rows,
            method=self.job.method,
            samples=self.job.samples,
            reference=next(iter(self._reference.values()), None),
            progress=self.party.progress,
        )
        if self.job.reference:
            self._check = self._check_background(explainer, self.job.reference)
        return explainer

    def _check_background(self, explainer: Explainer, owner: str) -> ReferenceCheck | None:
        if (findings := explainer.check_background(self.recipients)) is None:
            return None
        features, outputs = self.schema.features, self.schema.outputs
        tests = tuple(
            Comparison(
                name=(features if found.subject == "column" else outputs)[found.number],
                flagged=found.flagged,
                **found._asdict(),
            )
            for found in findings
        )
        flagged, rows = any(test.flagged for test in tests), self._reference[owner].count
        return ReferenceCheck(owner=owner, rows=rows, level=LEVEL, flagged=flagged, tests=tests)

    def _receipt(self, rows: Rows, error_bound: float, samples: int | None) -> Receipt:
        facts = {
            "background": self._describe_background(),
            "reference": self._check,
            "method": self.job.method,
            "samples": samples,
            "importance": self.job.importance,
            "error_bound": float(error_bound),
        }
        return self.receipt(rows).model_copy(update=facts)

    def _describe_background(self) -> Background:
        counts = {owner: rows.count for owner, rows in self.background.items()}
        shares = [f"{n:,} row{'s' * (n > 1)} from {owner}" for owner, n in counts.items()]
        model = f"the model that {self.job.model[0]} controls"
        if self.job.fingerprint:
            model = "the stored model, which its owner or trainers supplied"
        path_dependent = f"path-dependent, from counts in {model}"
        return Background(description=" and ".join(shares) or path_dependent, rows=counts)


def perform(party: Party, inputs: Inputs) -> Result | None:
    return Task(party, inputs).run()
