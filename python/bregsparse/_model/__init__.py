"""A fitted model as plain data, and what is computed from it."""
