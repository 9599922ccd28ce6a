"""Two hospitals train one tree on their joint patients, and neither sees the other's."""

import pandas as pd
from sklearn.datasets import load_breast_cancer

import veilshap

cancer = load_breast_cancer(as_frame=True)
columns = ["worst radius", "worst texture", "worst concave points"]
patients = cancer.data[columns].sample(frac=1, random_state=0)
malignant = 1 - cancer.target[patients.index]
known, new = patients[:60], patients[60:63]

# `fit` deals the rows out to two processes, one for each hospital. Without `reveal`, nobody
# would see the tree, and it would predict and explain all the same.
tree = veilshap.SecureTreeClassifier(max_depth=2, min_samples_leaf=3, reveal=True)
tree.fit(known, malignant[:60])
print(f"Two hospitals with {len(known) // 2} patients each trained this tree (1 is malignant):\n")
print(tree.tree_text_)

# The first hospital explains its new patients, against its own earlier ones.
explanation = veilshap.explain(tree, new, background=known[::2])
table = pd.DataFrame(explanation.values, columns=columns, index=new.index)
table.insert(0, "average risk", explanation.base_values)
table["risk"] = table.sum(axis=1)
table["malignant"] = malignant
print("\nFrom the average risk, each feature leads to a new patient's own:\n")
print(table.round(2).to_string())
