"""From validated input to a model. Only this package asks the core for a fit."""
