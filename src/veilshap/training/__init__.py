"""Exact CART on secret rows. The result is a secret model, to predict with and to explain."""
