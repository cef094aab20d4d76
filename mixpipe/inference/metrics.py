"""Agreement between components and known classes, from their table of counts."""

import numpy as np
from scipy.special import entr

from mixpipe.core.types import Array


def agreement(counts: Array) -> dict[str, float]:
    """Accuracy under the best one-to-one matching, adjusted Rand index, and normalised MI."""
    # scipy.optimize solves the same problem, but takes three times as long to import.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    total, margins = counts.sum(), (counts.sum(axis=1), counts.sum(axis=0))
    matched = counts[min_weight_full_bipartite_matching(csr_array(counts + 1), maximize=True)].sum()

    together, by_class, by_component, every = (
        np.sum(sizes * (sizes - 1.0)) for sizes in (counts, *margins, total)
    )
    expected = by_class * by_component / every if every else 0.0
    room = (by_class + by_component) / 2 - expected

    entropy = sum(entr(sizes / total).sum() for sizes in margins)
    information = entropy - entr(counts / total).sum()
    return {
        "accuracy": float(matched / total),
        "ari": float((together - expected) / room) if room else 1.0,
        "nmi": float(max(0.0, 2 * information / entropy)) if entropy else 1.0,
    }
