"""Private, tamper-evident SHAP for tree models."""
