"""An auditor finds out whether a lender's model uses sex, without seeing the model.

The lender, in turn, sees neither the auditor's test cases nor their explanations.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier

import veilshap

# Generated applicants. The past decisions, which the model learns, held women to a higher bar.
random = np.random.default_rng(0)
applicants = pd.DataFrame(
    {
        "income": random.integers(20, 100, 600),
        "debt": random.integers(0, 40, 600),
        "age": random.integers(21, 70, 600),
        "female": random.integers(0, 2, 600),
    }
)
approved = applicants.eval("income - debt - 25 * female > 25")
model = GradientBoostingClassifier(n_estimators=5, max_depth=3, learning_rate=0.5, random_state=0)
model.fit(applicants[:500], approved[:500])

# The background is the auditor's own, so the lender cannot bend the values by choosing it.
cases = pd.DataFrame({"income": 60, "debt": 20, "age": 40, "female": [0, 1]}, ["man", "woman"])
background = applicants[500:520]
explanation = veilshap.explain(model, cases, background=background)

table = pd.DataFrame(explanation.values, columns=cases.columns, index=cases.index)
log_odds = explanation.base_values + table.sum(axis=1)
table["approval"] = 1 / (1 + np.exp(-log_odds))
print("Two applicants who differ only in sex. What each feature adds to the log-odds:\n")
print(table.round(2).to_string())

receipt = explanation.receipt
print(f"\nRun {receipt.run_id[:8]}, with {receipt.security} security.")
print(f"Background: {receipt.background.description}.")
print(f"Each value is within {receipt.error_bound:.1g} of the exact one.")
