"""Cross-validation that refits everything in each fold."""
