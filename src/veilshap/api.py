"""The Python interface. Each function mirrors a command."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from veilshap.errors import InputError
from veilshap.files import PathLike
from veilshap.jobs.connection import Connection
from veilshap.jobs.display import Display
from veilshap.jobs.job import Security
from veilshap.jobs.loading import load_seat
from veilshap.jobs.presenting import as_explanation, as_predictions
from veilshap.jobs.process import DEFAULT_TIMEOUT
from veilshap.jobs.rehearsal import rehearse_on
from veilshap.trees.methods import Method

if TYPE_CHECKING:
    import shap


def explain(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    path_dependent: bool = False,
    reference: Any = None,
    method: Method = "exact",
    samples: int | None = None,
    importance: bool = False,
    parties: int = 2,
    security: Security = "active",
    workers: int | None = None,
) -> shap.Explanation:
    """Rehearse on this machine: SHAP values for `data`, with each party a process of its own.

    `model` is a fitted model, its file or a stored model's folder. Tables are DataFrames, arrays
    or files. A list of backgrounds pools one from each party, the first from the data owner. The
    result's `receipt` says whose background was used, and bounds the rounding error.

    With a `reference`, the data owner's rows, the background is the model owner's and is tested
    against them. "monte-carlo" puts standard errors in `error_std`. `importance` gives only each
    feature's mean |SHAP|. `workers` splits the rows over that many Dask workers a party.
    """
    backgrounds = _backgrounds(background)
    if bool(backgrounds) == path_dependent:
        raise InputError(
            "give either background=, rows of your choice that SHAP compares with, or "
            "path_dependent=True, which trusts the counts that the model's owner put in it"
        )
    options = {"method": method, "samples": samples, "importance": importance}
    with (
        Display() as display,
        rehearse_on(model, "explain", parties, security, display.update) as rehearsal,
    ):
        result, _, rows = rehearsal.run_model(model, data, backgrounds, reference, options, workers)
    return as_explanation(result, rows)


def predict(
    model: Any,
    data: Any,
    *,
    leaf_support: bool = False,
    parties: int = 2,
    security: Security = "active",
    workers: int | None = None,
) -> pd.DataFrame:
    """Rehearse on this machine: `prediction` and, for classifiers, `proba_<label>` for each row."""
    with (
        Display() as display,
        rehearse_on(model, "predict", parties, security, display.update) as rehearsal,
    ):
        result, _, rows = rehearsal.run_model(
            model, data, options={"leaf_support": leaf_support}, workers=workers
        )
    return as_predictions(result, rows)


def connect(
    job: PathLike,
    name: str,
    *,
    key: PathLike | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    listen: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Connection:
    """Take part in a real job as the party `name`. Use the result in a `with` block.

    `workers` starts a Dask cluster for this party, and `scheduler` joins its existing one.
    """
    key_file = Path(key) if key else None
    seat = load_seat(
        Path(job),
        name,
        key=key_file,
        timeout=timeout,
        listen=listen,
        workers=workers,
        scheduler=scheduler,
    )
    return Connection(seat)


def _backgrounds(background: Any) -> list[Any]:
    """A list of tables or files is one for each party. A list of rows is one table."""
    if background is None:
        return []
    pooled = isinstance(background, list | tuple) and all(
        isinstance(part, str | os.PathLike) or getattr(part, "ndim", 0) == 2 for part in background
    )
    return list(background) if pooled else [background]
