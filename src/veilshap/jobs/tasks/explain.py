"""SHAP values for the data owner's rows."""

from veilshap.crypto.checks import require
from veilshap.jobs.inputs import Inputs
from veilshap.jobs.party import Party
from veilshap.jobs.results import Background, Result
from veilshap.jobs.tasks.batches import Batches
from veilshap.trees.explain import Explainer
from veilshap.trees.rows import Rows


class Task(Batches):
    def __init__(self, party: Party, inputs: Inputs) -> None:
        super().__init__(party, inputs)
        own = inputs.background.encode(self.schema) if inputs.background else None
        self._background: dict[str, Rows] = {}
        for owner in self.job.givers()["background"]:
            self._background[owner] = self.announce_rows(
                owner, own if owner == party.name else None
            )
            require("at least one row", self._background[owner].count > 0, owner)
        self._explainer: Explainer | None = None

    def compute(self, rows: Rows) -> Result | None:
        if self._explainer is None:
            self._explainer = Explainer(
                self.model,
                list(self._background.values()) or None,
                expected_rows=rows.count,
                progress=self.party.progress,
            )
        found = self._explainer.explain(rows, self.recipients)
        if found is None:
            return None
        facts = {"background": self._describe_background(), "error_bound": float(found.error_bound)}
        receipt = self.receipt(rows).model_copy(update=facts)
        return Result(receipt, self.schema, found.prediction, found.values, found.base)

    def _describe_background(self) -> Background:
        counts = {owner: rows.count for owner, rows in self._background.items()}
        shares = [f"{n:,} row{'s' * (n > 1)} from {owner}" for owner, n in counts.items()]
        path_dependent = f"path-dependent, from counts in the model that {self.job.model} controls"
        return Background(description=" and ".join(shares) or path_dependent, rows=counts)


def perform(party: Party, inputs: Inputs) -> Result | None:
    return Task(party, inputs).run()
