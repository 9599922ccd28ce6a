"""The model's predictions for the data owner's rows."""

from veilshap.jobs.inputs import Inputs
from veilshap.jobs.party import Party
from veilshap.jobs.results import Result
from veilshap.jobs.tasks.batches import Batches
from veilshap.trees.predict import predict
from veilshap.trees.rows import Rows


class Task(Batches):
    def compute(self, rows: Rows) -> Result | None:
        raw = predict(self.model, rows, self.recipients, progress=self.party.progress)
        return None if raw is None else Result(self.receipt(rows), self.schema, raw)


def perform(party: Party, inputs: Inputs) -> Result | None:
    return Task(party, inputs).run()
