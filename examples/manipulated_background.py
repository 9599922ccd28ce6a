"""A model's owner hides a feature by bending the background, and the recipient finds out."""

import warnings

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor

import veilshap

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = X[["age", "bmi", "bp", "s5"]]
model = GradientBoostingRegressor(n_estimators=4, max_depth=2, learning_rate=0.5, random_state=0)
model.fit(X[80:], y[80:])
honest, reference, patient = X[:30], X[30:60], X.nlargest(1, "bmi")

# The owner's attack is the search that an audit runs. It changes neither model nor patient.
report = veilshap.audit(model, background=honest, row=patient.iloc[0], hide="bmi")

# The recipient never sees that background, but has it tested against rows of its own.
with warnings.catch_warnings(action="ignore", category=UserWarning):  # The verdict is below.
    explanation = veilshap.explain(
        model, patient, background=report.manipulated_background, reference=reference
    )

table = pd.DataFrame({"honest": report.original})
table["manipulated"] = pd.Series(explanation.values[0], X.columns)
print("One patient's SHAP values, against two backgrounds:\n")
print(table.round(1).to_string())
print(f"\nVerdict: {explanation.receipt.reference.verdict()}.")
