"""A result as users take it: a table, a shap.Explanation or a plot."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from veilshap.jobs.inputs import Table
from veilshap.jobs.results import Result

if TYPE_CHECKING:
    import shap

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def as_table(result: Result) -> pd.DataFrame:
    """A line per row or, for an explanation of several outputs, per row and output."""
    if result.values is None or result.base is None:
        return result.schema.predictions(result.prediction)
    rows, features, outputs = result.values.shape
    ours = ["base_value", "prediction"] + (["output"] if outputs > 1 else [])
    table = pd.DataFrame(
        result.values.transpose(0, 2, 1).reshape(-1, features),
        columns=_clear_of(ours, result.schema.features),
    )
    table["base_value"] = np.tile(result.base, rows)
    table["prediction"] = result.prediction.reshape(-1)
    if outputs > 1:
        table.insert(0, "output", result.schema.outputs * rows)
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
    if warning := result.imprecision():
        warnings.warn(warning, stacklevel=3)
    return _explanation(result, rows)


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
    explanation = shap.Explanation(
        values if several else values[..., 0],
        base_values=base if several else base[:, 0],
        data=data,
        display_data=labels,
        feature_names=list(schema.features),
        output_names=list(schema.outputs) if several else None,
    )
    explanation.receipt = result.receipt
    return explanation


def draw(result: Result, rows: Table | None, path: Path, *, only_row: int | None = None) -> None:
    """A waterfall for one row, a beeswarm for more, and bars for several outputs."""
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt
    import shap

    explanation = _explanation(result, rows)
    explanation.feature_names = [_literal(name) for name in result.schema.features]
    if explanation.display_data is not None:
        explanation.display_data = np.frompyfunc(_literal, 1, 1)(explanation.display_data)
    outputs = result.schema.outputs
    if len(outputs) > 1:
        sizes = {_literal(name): explanation[:, :, k].abs.mean(0) for k, name in enumerate(outputs)}
        shap.plots.bar(sizes, show=False)
    elif only_row is not None or len(result.prediction) == 1:
        shap.plots.waterfall(explanation[only_row or 0], show=False)
    else:
        shap.plots.beeswarm(explanation, show=False)
    assert result.receipt.background
    plt.figtext(0.5, -0.06, f"Background: {result.receipt.background.description}", ha="center")
    plt.savefig(path, bbox_inches="tight", dpi=150)
    plt.close("all")


def _literal(label: object) -> object:
    """Matplotlib reads text between dollar signs as a formula."""
    return label.replace("$", r"\$") if isinstance(label, str) else label
