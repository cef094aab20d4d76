"""The built-in figures, one plugin a file. Importing a file registers its plugin."""

from mixpipe.viz.figures import (  # noqa: F401
    chains,
    clusters,
    components,
    confusion,
    counts,
    density,
    exemplars,
    histogram,
    images,
    intervals,
    loadings,
    marginals,
    objective,
    pairs,
    pixels,
    profiles,
    responsibilities,
    selection,
    truth,
    weights,
)
