"""Validates what the user passes: X, y, the other arguments of `fit`, and the parameters."""
