"""The model's predictions for the data owner's rows."""

from veilshap.errors import InputError
from veilshap.jobs.inputs import Inputs
from veilshap.jobs.job import PredictJob
from veilshap.jobs.party import Party
from veilshap.jobs.results import Result
from veilshap.jobs.tasks.batches import Batches
from veilshap.trees.predict import predict
from veilshap.trees.rows import Rows


class Task(Batches):
    job: PredictJob

    def __init__(self, party: Party, inputs: Inputs) -> None:
        super().__init__(party, inputs)
        if self.job.leaf_support and self.sizes.layout != "paths":
            raise InputError("only a tree from `veilshap train` has leaf support")

    def compute(self, rows: Rows) -> Result | None:
        model = self.model.with_support() if self.job.leaf_support else self.model
        raw = predict(model, rows, self.recipients, progress=self.party.progress)
        if raw is None:
            return None
        if self.job.leaf_support:
            return Result(self.receipt(rows), self.schema, raw[:, :-1], support=raw[:, -1])
        return Result(self.receipt(rows), self.schema, raw)


def perform(party: Party, inputs: Inputs) -> Result | None:
    return Task(party, inputs).run()
