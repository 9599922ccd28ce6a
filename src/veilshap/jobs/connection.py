"""One party of a real job, driven from Python."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from veilshap.errors import InputError
from veilshap.files import PathLike
from veilshap.jobs import tasks
from veilshap.jobs.display import Display
from veilshap.jobs.inputs import Inputs, Table
from veilshap.jobs.loading import load_inputs
from veilshap.jobs.party import Seat, join
from veilshap.jobs.presenting import as_explanation, as_predictions
from veilshap.jobs.results import Result, Stored
from veilshap.stored.folders import Destination

if TYPE_CHECKING:
    import pandas as pd
    import shap

    from veilshap.jobs.tasks.batches import Batches


class Connection:
    """It connects on the first call, once that call's inputs have been checked.

    The data owner may call again with further batches. Every other party calls once, and that call
    returns when the data owner has left its `with` block.
    """

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._display = Display()
        self._run = ExitStack()
        self._batches: Batches | None = None
        self._fixed: dict[str, Any] = {}
        self._over = False

    def explain(
        self, *, model: Any = None, data: Any = None, background: Any = None, reference: Any = None
    ) -> shap.Explanation | None:
        """Give this party's inputs. Recipients get the explanation, and the others None."""
        fixed = {"model": model, "background": background, "reference": reference}
        result, rows = self._take_part("explain", data, fixed)
        return as_explanation(result, rows) if result else None

    def predict(self, *, model: Any = None, data: Any = None) -> pd.DataFrame | None:
        """Give this party's inputs. Recipients get the predictions, and the others None."""
        result, rows = self._take_part("predict", data, {"model": model})
        return as_predictions(result, rows) if result else None

    def train(self, *, data: Any = None, out: PathLike, overwrite: bool = False) -> Stored:
        """Give this party's table, if it has one. Its share of the tree goes into `out`."""
        return self._store("train", {"data": data}, out, overwrite)

    def enrol(self, *, model: Any = None, out: PathLike, overwrite: bool = False) -> Stored:
        """The owner gives the model. Each party's share goes to its folder `out`."""
        return self._store("enrol", {"model": model}, out, overwrite)

    def close(self) -> None:
        """Tell the peers that no more batches will come."""
        batches, self._batches, self._over = self._batches, None, True
        with self._run:
            if batches:
                batches.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error:
            self._abort(error)
        else:
            self.close()

    def _check_open(self, task: str) -> None:
        if task != self._seat.job.task:
            raise InputError(f"this job is to {self._seat.job.task}, not to {task}")
        if self._over:
            raise InputError("this run is over. Connect again for another.")

    def _store(self, task: str, given: dict[str, Any], out: PathLike, overwrite: bool) -> Stored:
        self._check_open(task)
        seat, destination = self._seat, Destination(Path(out), overwrite, self._seat.name)
        destination.check()
        inputs, self._over = load_inputs(seat, given), True
        with self._display:
            stored = tasks.run(seat, inputs, seat.open_port(), self._display.update).stored
        assert stored
        destination.save([stored.share], stored.tree)
        return stored

    def _take_part(
        self, task: str, data: Any, fixed: dict[str, Any]
    ) -> tuple[Result | None, Table | None]:
        self._check_open(task)
        with self._display:
            if self._batches:
                return self._next_batch(self._batches, data, fixed)
            inputs = load_inputs(self._seat, {"data": data, **fixed})
            self._fixed = fixed
            return self._first_batch(inputs), inputs.rows

    def _first_batch(self, inputs: Inputs) -> Result | None:
        seat, progress = self._seat, self._display.update
        if inputs.data is None:
            self._over = True
            return tasks.run(seat, inputs, seat.open_port(), progress).result
        task = tasks.load(seat.job.task, len(seat.job.parties), seat.job.security, progress)
        try:
            party = self._run.enter_context(join(seat, seat.open_port(), progress))
            batches = self._batches = task.Task(party, inputs)
            return batches.submit(inputs.data.encode(batches.schema))
        except BaseException as error:
            self._abort(error)
            raise

    def _next_batch(
        self, batches: Batches, data: Any, fixed: dict[str, Any]
    ) -> tuple[Result | None, Table | None]:
        """A batch that is refused here has sent nothing, so the run goes on."""
        for kind, source in fixed.items():
            if source is not None and source is not self._fixed[kind]:
                raise InputError(f"the {kind} is fixed by the first batch: leave it out now")
        rows = load_inputs(self._seat, {"data": data}).rows
        assert rows
        values = rows.encode(batches.schema)
        batches.job.check_row_count(batches.rows_done + len(values))
        try:
            return batches.submit(values), rows
        except BaseException as error:
            self._abort(error)
            raise

    def _abort(self, error: BaseException) -> None:
        self._batches, self._over = None, True
        self._run.__exit__(type(error), error, error.__traceback__)
