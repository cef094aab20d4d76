"""Numbers and names as a reader expects them."""

from math import floor, isfinite, log10
from numbers import Integral, Real
from typing import Any

from mixpipe.core.errors import counted

ABSENT = "\N{EN DASH}"
SCORE_NAMES = {
    "log_likelihood": "log-likelihood",
    "bic": "BIC",
    "aic": "AIC",
    "icl": "ICL",
    "held_out": "held-out log-likelihood",
    "accuracy": "accuracy",
    "ari": "adjusted Rand index",
    "nmi": "normalised mutual information",
}


def row_weights(summary: dict[str, Any]) -> dict[str, str]:
    """A line on what a run took its weights for, if it had any."""
    if not (kind := summary.get("weight_kind")):
        return {}
    words = "sampling weights, with the evidence of" if kind == "sampling" else "counts, of"
    return {"row weights": f"{words} {summary['n_effective_rows']:,.0f} rows"}


def structure(summary: dict[str, Any]) -> str | None:
    """The covariances', with any number of factors."""
    name, n_factors = summary.get("covariance"), summary.get("n_factors")
    return f"{name}, with {counted(n_factors, 'factor')}" if n_factors else name


def percent(share: float) -> str:
    """Never 0% or 100% for what is merely close."""
    if 1e-6 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-6 else f"{share:.0%}"


def number(value: Any) -> str:
    if value is None or value != value:
        return ABSENT
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral):
        return f"{int(value):,}"
    return f"{float(value):,.1f}" if 100 <= abs(float(value)) < 1e15 else f"{float(value):.4g}"


def measured(value: float, spread: float) -> str:
    """To the place of the spread's second digit, so tight groups far from zero stay distinct."""
    if not (isfinite(value) and isfinite(spread) and spread > 0):
        return number(value)
    place = floor(log10(spread)) - 1
    if place >= -6 and abs(value) < 1e15:
        return f"{value:z{',' if abs(value) >= 1e4 else ''}.{max(0, -place)}f}"
    digits = floor(log10(abs(value) or spread)) - place + 1
    return f"{value:.{min(max(digits, 1), 12)}g}"
