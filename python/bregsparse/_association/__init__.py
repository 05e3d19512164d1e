"""Each feature's own effect, standard error and p-value."""
