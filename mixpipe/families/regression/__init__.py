"""Mixtures of regressions: a formula, its design matrix, and a fit for each kind of response."""

from mixpipe.families.regression.family import Regression

__all__ = ["Regression"]
