"""Any predict function, through shap's model-agnostic explainers."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from veilshap.auditing.boxes import Floats
from veilshap.auditing.explainers import Explainer
from veilshap.errors import InputError
from veilshap.models import Schema
from veilshap.tables.columns import check_size

MOST_EXACT_FEATURES = 10
_PERMUTATIONS = 10
_RULES_A_PREDICTION = 300
_GLOBAL_SEED = threading.Lock()


class Predictor:
    """A user's function, called on encoded rows. It gets them in the form of its background."""

    def __init__(self, function: Callable[[Any], Any], tables: list[Any]) -> None:
        """The background comes first. Any other table may add categories."""
        self._function = function
        self._takes_frames = isinstance(tables[0], pd.DataFrame)
        frame = pd.DataFrame(tables[0]).infer_objects()
        check_size(*frame.shape, "the background")
        self._names, self._kinds = frame.columns, frame.dtypes.tolist()
        names = tuple(map(str, frame.columns))
        if len(set(names)) < len(names) or not names:
            raise InputError("the background's column names are missing or repeated.")
        plain = Schema(
            features=names,
            named=self._takes_frames,
            categories=(None,) * len(names),
            outputs=("prediction",),
        )
        others = [plain.select(table, "the explained data") for table in tables[1:]]
        labels = tuple(
            _labels([table.iloc[:, position] for table in (frame, *others)])
            for position in range(len(names))
        )
        self.schema = plain.model_copy(update={"categories": labels})
        outputs = self(self.schema.encode(frame.iloc[:2], "the background")).shape[1]
        self.schema = self.schema.model_copy(update={"outputs": tuple(map(str, range(outputs)))})

    def __call__(self, rows: Floats) -> Floats:
        """(rows, outputs)"""
        frame = pd.DataFrame(dict(enumerate(map(self._decoded, range(rows.shape[1]), rows.T))))
        answer = self._function(
            frame.set_axis(self._names, axis=1) if self._takes_frames else frame.to_numpy()
        )
        try:
            outputs = np.asarray(answer, np.float64)
        except (TypeError, ValueError):
            outputs = np.empty(0)
        if (
            outputs.ndim not in (1, 2)
            or len(outputs) != len(rows)
            or not np.isfinite(outputs).all()
        ):
            raise InputError(
                "the predict function must return a finite number, or a row of them, for each row. "
                "For a classifier, pass its predict_proba."
            )
        return outputs.reshape(len(rows), -1)

    def _decoded(self, position: int, codes: Floats) -> pd.Series:
        labels, kind = self.schema.categories[position], self._kinds[position]
        if labels is not None:
            if isinstance(kind, pd.CategoricalDtype):  # an explained row may bring another label
                known = dict.fromkeys([*kind.categories, *labels])
                kind = pd.CategoricalDtype(list(known), kind.ordered)
            places = np.nan_to_num(codes, nan=-1).astype(int)
            return pd.Series(np.array([*labels, np.nan], object)[places], dtype=object).astype(kind)
        is_whole = kind.kind in "biu" and (codes == np.rint(codes)).all()
        return pd.Series(codes).astype(kind if is_whole or kind.kind == "f" else np.float64)


class BlackBoxExplainer(Explainer):
    """Exact for a few features. Beyond, it samples the same permutations on every call."""

    parallel_by = "processes"

    def __init__(self, predictor: Predictor, output: int, background: Floats) -> None:
        self._predictor, self._output = predictor, output
        features = background.shape[1]
        self.is_exact = features <= MOST_EXACT_FEATURES
        self._evaluations = 2**features if self.is_exact else _PERMUTATIONS * (2 * features + 1)
        self.pair_cost = _RULES_A_PREDICTION * self._evaluations
        self.thresholds = [np.unique(column[np.isfinite(column)]) for column in background.T]

    def pairs(self, rows: Floats, background: Floats) -> Floats:
        return np.array([-self._explain(background, row[None]).T for row in rows])

    def total(self, rows: Floats, background: Floats, weights: Floats | None = None) -> Floats:
        if weights is not None:
            return super().total(rows, background, weights)
        return self._explain(rows, background) * len(background)

    def _explain(self, rows: Floats, background: Floats) -> Floats:
        import shap

        # shap takes nearly equal cells for equal, and fails on equal rows. So it gets row numbers,
        # negative for the explained rows, in place of the cells.
        cells, features = np.vstack([background, rows]), np.arange(rows.shape[1])
        numbers = np.arange(-len(rows), len(background))[:, None] * np.ones(len(features))

        def predict(hybrids: Floats) -> Floats:
            return self._predictor(cells[hybrids.astype(int), features])[:, self._output]

        masker = shap.maskers.Independent(numbers[len(rows) :], max_samples=len(background))
        options = {"max_evals": self._evaluations, "silent": True}
        if self.is_exact:
            return shap.ExactExplainer(predict, masker)(numbers[: len(rows)], **options).values
        with _GLOBAL_SEED:  # shap seeds NumPy's global generator, which belongs to the user
            state = np.random.get_state()
            try:
                explainer = shap.PermutationExplainer(predict, masker, seed=0)
                return explainer(numbers[: len(rows)], **options).values
            finally:
                np.random.set_state(state)


def _labels(columns: list[pd.Series]) -> tuple[Any, ...] | None:
    if columns[0].dtype.kind in "biuf":
        return None
    return tuple(dict.fromkeys(cell for column in columns for cell in column.dropna().tolist()))
