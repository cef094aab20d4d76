"""The price of a component, which keeps a default fit to the groups that matter.

No real table is a mixture of a few Gaussians, so with enough rows the evidence asks for ever more
components, which only mend the others' shapes. Where a small mixture does fit, the likelihood
shows an elbow (Birgé and Massart 2007), and the price gives way.
"""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.fitting.criteria import Scores

_PER_ROW = 0.1
_SHARE = 0.02  # Of all that components can gain.
_SHARPNESS, _BEYOND = 5, 3  # At an elbow, each gain is so many times the mean of so many more.


def priced(models: list[Scores], n_rows: float) -> list[Scores]:
    """With their `net_evidence`."""
    ascending = sorted(models, key=lambda each: (not each.collapsed, each.evidence))
    best = [*{each.n_components: each for each in ascending}.values()]
    best = sorted([each for each in best if not each.collapsed] or best)
    sizes, evidence, fits = np.array(
        [(each.n_components, each.evidence, each.log_likelihood) for each in best]
    ).T
    cost = price(sizes, evidence, fits, n_rows)
    return [
        each._replace(net_evidence=each.evidence - cost * (each.n_components - 1))
        for each in models
    ]


def price(sizes: Array, evidence: Array, log_likelihoods: Array, n_rows: float) -> float:
    """From the best model of each size, in ascending order."""
    fits = np.maximum.accumulate(log_likelihoods)
    cost = _PER_ROW * n_rows + _SHARE * (evidence.max() - evidence[0])

    def slopes(values: Array, index: int, others: slice) -> Array:
        return (values[others] - values[index]) / (sizes[others] - sizes[index])

    for index in range(1, len(sizes)):
        gain = slopes(evidence, index, slice(index)).min()
        later = slopes(evidence, index, slice(index + 1, None)).max(initial=0)
        if gain <= later:
            continue  # No price would choose it.
        ahead = slopes(fits, index, slice(index + 1, index + 1 + _BEYOND))[-1:]
        is_elbow = len(ahead) and slopes(fits, index, slice(index)).min() > _SHARPNESS * ahead[0]
        # One group is the answer only where the evidence says so.
        is_first = gain >= slopes(evidence, 0, slice(1, None)).max()
        if is_elbow or is_first:
            cost = min(cost, (gain + later) / 2) if cost >= gain else cost
    return float(cost)
