"""What is public about a model: how to encode its rows and how to read its outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

if TYPE_CHECKING:
    import pandas as pd

Label = bool | int | FiniteFloat | str
Link = Literal["identity", "logistic", "softmax", "exp", "softplus", "square", "step"]

NEAR_ZERO = float(np.float32(1e-35))
"""LightGBM takes values of at most this size for zero."""


class Schema(BaseModel):
    """Shown to every party, so nothing in it may depend on what the trees split on."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    features: tuple[str, ...]
    named: bool = True
    """False if the model has no feature names, so that columns go by position."""
    categories: tuple[tuple[Label, ...] | None, ...]
    """Per feature. A label's code is its index; a label that is not listed gets the next code."""
    refuses_unseen: bool = False
    """True if a label that is not listed is an error, as it is in the model's library."""
    float_bits: Literal[32, 64] = 64
    zero_is_missing: bool = False
    missing_marker: FiniteFloat | None = None
    """A number that stands for a missing value, such as -999."""
    outputs: tuple[str, ...]
    classes: tuple[Label, ...] | None = None
    """Two classes and one output: that output is for the second class."""
    link: Link = "identity"
    """From raw outputs to probabilities or values. Forests output probabilities: "identity"."""
    link_scale: FiniteFloat = 1.0
    """Multiplies the raw outputs before the link."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not self.features or len(set(self.features)) != len(self.features):
            raise ValueError("its feature names are missing or repeated")
        if len(self.categories) != len(self.features):
            raise ValueError("its categories do not match its features")
        if not self.outputs:
            raise ValueError("it has no outputs")
        outputs = len(self.outputs)
        if self.classes is not None and len(self.classes) not in (outputs, max(2, outputs)):
            raise ValueError("its classes do not match its outputs")
        return self

    def select(self, table: pd.DataFrame | NDArray[Any], source: str) -> pd.DataFrame:
        """The model's columns of a table, in its order, with the cells as they are.

        They bear the model's feature names or, where it has none, the table's.
        """
        from veilshap.models.encoding import select

        return select(self, table, source)

    def encode(self, table: pd.DataFrame | NDArray[Any], source: str) -> NDArray[np.float64]:
        """Rows as the trees compare them: (rows, features). Errors name the table `source`.

        Numbers are rounded to the float type, categories become codes, and NaN means missing.
        """
        from veilshap.models.encoding import encode

        return encode(self, table, source)

    def as_compared(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Values of number features, rounded to the float type, with NaN for the missing ones."""
        float_type = np.float32 if self.float_bits == 32 else np.float64
        with np.errstate(over="ignore"):
            rounded: NDArray[Any] = values.astype(float_type)
        if self.zero_is_missing:
            rounded[np.abs(rounded) <= NEAR_ZERO] = np.nan
        if self.missing_marker is not None:
            rounded[rounded == float_type(self.missing_marker)] = np.nan
        return rounded.astype(np.float64)

    def apply_link(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        """Probabilities or values from raw outputs, both (rows, outputs)."""
        scaled = raw * self.link_scale
        match self.link:
            case "identity":
                return scaled
            case "logistic":
                return np.exp(-np.logaddexp(0, -scaled))
            case "softmax":
                return np.exp(scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True))
            case "exp":
                return np.exp(scaled)
            case "softplus":
                return np.logaddexp(0, scaled)
            case "square":
                return scaled * np.abs(scaled)
            case "step":
                return (scaled > 0).astype(np.float64)

    def predictions(self, raw: NDArray[np.float64]) -> pd.DataFrame:
        """`prediction` and `proba_<label>`, or `prediction_<output>` for several targets."""
        import pandas as pd

        linked = self.apply_link(raw)
        if self.classes is None:
            names = [f"prediction_{output}" for output in self.outputs]
            return pd.DataFrame(linked, columns=names if len(names) > 1 else ["prediction"])
        if len(self.outputs) < len(self.classes):
            linked = np.hstack([1 - linked, linked])
        frame = pd.DataFrame(linked, columns=[f"proba_{label}" for label in self.classes])
        frame.insert(0, "prediction", [self.classes[best] for best in linked.argmax(axis=1)])
        return frame
