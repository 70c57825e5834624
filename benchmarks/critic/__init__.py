"""Fit the critic's coefficients, and score it on tasks that the fit has not seen."""
