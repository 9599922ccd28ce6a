"""The explanation under audit, as a function of the background."""

from dataclasses import dataclass

import numpy as np

from veilshap.auditing.boxes import Floats
from veilshap.auditing.explainers import Explainer


@dataclass(frozen=True)
class Subject:
    """One row's SHAP values or, if global, the mean |SHAP| of several rows."""

    explainer: Explainer
    rows: Floats | None
    """None if the background's own rows are explained, so that they change with it."""
    is_global: bool

    def explained(self, background: Floats) -> Floats:
        return background if self.rows is None else self.rows

    def values(self, background: Floats) -> Floats:
        """(features,)"""
        values = self.explainer.values(self.explained(background), background)
        return np.abs(values).mean(axis=0) if self.is_global else values[0]

    def values_of_each(self, backgrounds: Floats) -> Floats:
        """(backgrounds, features). For one row, one call serves them all."""
        if self.rows is None or self.is_global:
            return np.array([self.values(background) for background in backgrounds])
        count, rows, features = backgrounds.shape
        terms = self.explainer.pairs(self.rows, backgrounds.reshape(-1, features))
        return terms.reshape(features, count, rows).mean(axis=2).T

    def influence(self, candidates: Floats, background: Floats) -> Floats:
        """Replacing one row by another shifts `values` by the change in this, over the rows' count.

        That is exact for one row's values. For importance it holds while no value changes sign.
        """
        rows = self.explained(background)
        if not self.is_global:
            return -self.explainer.values(candidates, rows)
        values = self.explainer.values(rows, background)
        influence = -self.explainer.total(candidates, rows, np.sign(values)) / len(rows)
        if self.rows is None:
            own = values if candidates is rows else self.explainer.values(candidates, background)
            influence += np.abs(own)
        return influence
