"""What a column of numbers was taken for, and how far covariances were shrunk, in plain words.

A phrase's first clause says what kind of column it is, and the others add detail.
"""

import numpy as np

from mixpipe.core.errors import joined_by_and
from mixpipe.core.shrinkage import share_drawn
from mixpipe.core.types import Array, Parameters
from mixpipe.families.normal.factors import Analysers
from mixpipe.families.normal.geometry import Geometry, WhitenedGeometry
from mixpipe.families.normal.shrinkage import Shrinkage, precisions_of

_SCALES = {0: "log", 0.25: "fourth-root", 0.5: "square-root"}
_FINEST = 3  # Rounding to more decimals is not worth a mention.


def column_phrases(facts: Parameters) -> list[str]:
    """From as many of the facts as the family surveyed."""
    return [", ".join(_clauses(facts, index)) for index in range(len(facts["centre"]))]


def _clauses(facts: Parameters, index: int) -> list[str]:
    own = {name: values[index] for name, values in facts.items() if np.ndim(values)}
    if own.get("n_values") == 1:
        return ["a constant"]
    clauses = ["a measurement"]
    if (power := own.get("power", 1)) != 1:
        noun = "measurement" if own["origin"] else "amount"
        clauses = [f"a skewed {noun}", f"on a {scale_name(power)}"]
    elif (decimals := own.get("decimals", np.nan)) <= _FINEST:
        clauses.append(f"rounded to {10**-decimals:g}" if decimals else "in whole numbers")
    masses, ties = (_listed(own.get(name, np.empty(0))) for name in ("masses", "ties"))
    extras = ["its own share of zeros"] * ("0" in masses)
    if codes := [value for value in masses if value != "0"]:
        noun = "codes or limits" if codes[1:] else "a code or limit"
        extras.append(f"{joined_by_and(codes)} as {noun}")
    if ties:
        extras.append("many rows at " + (joined_by_and(ties) if len(ties) < 3 else "a few values"))
    if np.isfinite(own.get("fences", np.inf)).any():
        extras.append("a few stray cells")
    return clauses + [f"with {joined_by_and(extras)}"] * bool(extras)


def scale_name(power: float) -> str:
    return f"{_SCALES.get(power, 'power')} scale"


def _listed(values: Array) -> list[str]:
    return [f"{value:z.12g}" for value in values if value == value]


def shrinkage_phrase(shrinkage: Shrinkage, geometry: Geometry, analysers: Analysers | None) -> str:
    """For a component of average size. It is empty if there is nothing to share."""
    n_rows = shrinkage.n_rows / len(geometry.means)
    if analysers:
        pulls = {"shared variances": analysers.target(shrinkage, geometry)[1]}
    else:
        assert isinstance(geometry, WhitenedGeometry)
        precisions = precisions_of(geometry.whiteners, shrinkage.structure.diagonal)
        targets = shrinkage.targets(precisions, geometry.log_scales)
        has_pairs = geometry.means.shape[1] > 1
        pulls = {"a shared one": targets.n_pooled, "no correlation": targets.n_diagonal * has_pairs}
    ways = [
        f"{share_drawn(rows, n_rows)} of the way toward {target}"
        for target, rows in pulls.items()
        if rows
    ]
    return f"covariances drawn {', and '.join(ways)}" * bool(ways)
