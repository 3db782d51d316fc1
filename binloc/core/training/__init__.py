"""From labelled takes to a model: checks, the fit and cross-validation."""
