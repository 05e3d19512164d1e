"""scikit-learn's interface over `_fit` and `_model`. No other package imports scikit-learn."""
