"""A result as users take it: a table, a shap.Explanation or a plot."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilshap.jobs.inputs import Table
from veilshap.jobs.results import Result
from veilshap.models import Schema

if TYPE_CHECKING:
    import shap

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def as_table(result: Result) -> pd.DataFrame:
    """A line per row, or per feature for importance. With several outputs, one for each."""
    if result.importance is not None:
        return _by_feature(result.schema, "importance", result.importance)
    assert result.prediction is not None
    if result.values is None or result.base is None:
        table = result.schema.predictions(result.prediction)
        return table if result.support is None else table.assign(leaf_support=result.support)
    table = _by_row(result.schema, result.values)
    table["base_value"] = np.tile(result.base, len(result.values))
    table["prediction"] = result.prediction.reshape(-1)
    return table


def as_error_table(result: Result) -> pd.DataFrame:
    """The standard errors, on the same lines as their figures in `as_table`."""
    assert result.standard_errors is not None
    if result.importance is not None:
        return _by_feature(result.schema, "standard_error", result.standard_errors)
    return _by_row(result.schema, result.standard_errors)


def _by_row(schema: Schema, values: NDArray[np.float64]) -> pd.DataFrame:
    rows, features, outputs = values.shape
    ours = ["base_value", "prediction"] + (["output"] if outputs > 1 else [])
    table = pd.DataFrame(
        values.transpose(0, 2, 1).reshape(-1, features), columns=_clear_of(ours, schema.features)
    )
    if outputs > 1:
        table.insert(0, "output", schema.outputs * rows)
    return table


def _by_feature(schema: Schema, heading: str, values: NDArray[np.float64]) -> pd.DataFrame:
    features, outputs = values.shape
    table = pd.DataFrame({"feature": schema.features * outputs, heading: values.T.reshape(-1)})
    if outputs > 1:
        table.insert(0, "output", np.repeat(schema.outputs, features))
    return table


def _clear_of(ours: list[str], features: tuple[str, ...]) -> list[str]:
    """Our own columns keep their names, since scripts rely on them."""
    taken = {*ours, *features}
    names = []
    for name in features:
        if name in ours:
            while name in taken:
                name += " (feature)"
        names.append(name)
    return names


def as_predictions(result: Result, rows: Table | None) -> pd.DataFrame:
    """With the index of `rows`, which only their owner has, and the receipt in `attrs`."""
    table = as_table(result)
    if rows:
        table.index = rows.cells.index
    table.attrs["receipt"] = result.receipt.model_dump(mode="json", exclude_none=True)
    return table


def as_explanation(result: Result, rows: Table | None) -> shap.Explanation:
    """With the values of `rows`, which only their owner has, and the receipt in `receipt`."""
    for warning in result.warnings():
        warnings.warn(warning, stacklevel=3)
    if result.importance is None:
        explanation = _explanation(result, rows)
    else:
        explanation = _explanation(_as_one_row(result), None)[0]
    explanation.receipt = result.receipt
    return explanation


def _as_one_row(result: Result) -> Result:
    """Importance as a single row, in which shap can tell the features from the outputs."""
    assert result.importance is not None
    no_base = np.full(len(result.schema.outputs), np.nan)
    errors = None if result.standard_errors is None else result.standard_errors[None]
    return replace(result, values=result.importance[None], base=no_base, standard_errors=errors)


def _explanation(result: Result, rows: Table | None) -> shap.Explanation:
    import shap

    assert result.values is not None
    assert result.base is not None
    schema = result.schema
    values, base = result.values, np.tile(result.base, (len(result.values), 1))
    data = labels = None
    if rows:
        unrounded = schema.model_copy(update={"float_bits": 64, "zero_is_missing": False})
        data = rows.encode(unrounded)
        if any(schema.categories):
            labels = schema.select(rows.cells, rows.source).to_numpy(object)
    several = len(schema.outputs) > 1
    errors = result.standard_errors
    return shap.Explanation(
        values if several else values[..., 0],
        base_values=base if several else base[:, 0],
        error_std=errors if several or errors is None else errors[..., 0],
        data=data,
        display_data=labels,
        feature_names=list(schema.features),
        output_names=list(schema.outputs) if several else None,
    )


def draw(result: Result, rows: Table | None, path: Path, *, only_row: int | None = None) -> None:
    """A waterfall for one row, a beeswarm for more, and bars for importance or several outputs."""
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt
    import shap

    if result.importance is not None:
        result, rows = _as_one_row(result), None
    explanation = _explanation(result, rows)
    explanation.feature_names = [_literal(name) for name in result.schema.features]
    if explanation.display_data is not None:
        explanation.display_data = np.frompyfunc(_literal, 1, 1)(explanation.display_data)
    outputs = result.schema.outputs
    if len(outputs) > 1:
        sizes = {_literal(name): explanation[:, :, k].abs.mean(0) for k, name in enumerate(outputs)}
        shap.plots.bar(sizes, show=False)
        # shap takes them for groups of rows, and adds their sizes to their names.
        plt.legend(plt.gca().containers, list(sizes))
    elif result.importance is not None:
        shap.plots.bar(explanation.abs.mean(0), show=False)
    elif only_row is not None or len(explanation) == 1:
        shap.plots.waterfall(explanation[only_row or 0], show=False)
    else:
        shap.plots.beeswarm(explanation, show=False)
    assert result.receipt.background
    caption, check = (
        f"Background: {result.receipt.background.description}",
        result.receipt.reference,
    )
    if check and check.flagged:
        caption += ", flagged by the reference check"
    plt.figtext(0.5, -0.06, caption, ha="center")
    plt.savefig(path, bbox_inches="tight", dpi=150)
    plt.close("all")


def _literal(label: object) -> object:
    """Matplotlib reads text between dollar signs as a formula."""
    return label.replace("$", r"\$") if isinstance(label, str) else label
