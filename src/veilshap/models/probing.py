"""Checks an imported model against its own library, on rows made from its thresholds."""

from importlib import import_module

import numpy as np
from numpy.typing import NDArray

from veilshap.models.building import Imported, Unsupported
from veilshap.models.model import Model

PROBE_ROWS = 256


def check_import(imported: Imported) -> None:
    """Refuse a model that its library, if installed, evaluates differently."""
    try:
        import_module(imported.library)
    except (ImportError, OSError, ValueError):  # the last two: it lacks a system library
        return
    model = imported.model
    rows = probe_rows(model, missing=imported.takes_missing)
    theirs = np.reshape(imported.library_raw(rows), (len(rows), -1))
    # XGBoost adds in float32, so its rounding grows with the sizes and the number of the terms.
    sizes = np.abs(model.base) + [
        sum(np.abs(t.value).max() for t in trees) for trees in model.trees
    ]
    tolerance = 1e-6 * np.sqrt(len(model.trees[0]) + 1) * sizes
    if model.schema.link != "identity":
        tolerance += 1e-5  # the base score is stored after the link, rounded
    ours = model.raw(rows)
    if theirs.shape != ours.shape or not np.all(np.abs(ours - theirs) <= tolerance):
        raise Unsupported(
            "predicts differently here than in its own library, so it is damaged or uses "
            "an option that is not supported"
        )


def probe_rows(model: Model, *, missing: bool) -> NDArray[np.float64]:
    """Encoded rows of thresholds, their neighbouring floats, category codes and missing values."""
    schema = model.schema
    float_type = np.float32 if schema.float_bits == 32 else np.float64
    trees = [tree for trees in model.trees for tree in trees]
    features = np.concatenate([tree.feature for tree in trees])
    order = np.argsort(features)
    thresholds = np.concatenate([tree.threshold for tree in trees])[order]
    starts = np.searchsorted(features[order], np.arange(len(schema.features) + 1))
    random = np.random.default_rng(0)
    rows = np.empty((PROBE_ROWS, len(schema.features)))
    for feature, labels in enumerate(schema.categories):
        if labels is not None:
            rows[:, feature] = random.integers(len(labels) or 1, size=PROBE_ROWS)
            continue
        own = thresholds[starts[feature] : starts[feature + 1]]
        own = own[np.abs(own) < np.finfo(np.float32).max]
        chosen = random.choice(np.append(own, 0), PROBE_ROWS).astype(float_type)
        steps = [np.nextafter(chosen, -np.inf), chosen, np.nextafter(chosen, np.inf)]
        rows[:, feature] = schema.as_compared(np.choose(random.integers(3, size=PROBE_ROWS), steps))
    if missing:
        rows[random.random(rows.shape) < 0.1] = np.nan
    return rows
