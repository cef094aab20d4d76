"""From S x K x ... relabelled draws to the model that is reported."""

import numpy as np

from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters

_PREDICTIVE_DRAWS = 200


def mean_of(family: Specification, draws: Parameters) -> Parameters:
    return family.holding({name: values.mean(axis=0) for name, values in draws.items()})


def keeping(draws: Parameters, kept: Array) -> Parameters:
    """Some components, which share out the others' weight."""
    fewer, weights = {name: values[:, kept] for name, values in draws.items()}, draws["weights"]
    if len(kept) < weights.shape[1]:
        fewer["weights"] *= (weights.sum(axis=1) / fewer["weights"].sum(axis=1))[:, None]
    return fewer


def predictive_of(draws: Parameters) -> Parameters:
    """The posterior predictive, as one mixture of the components of many draws."""
    n_draws = len(draws["weights"])
    some = np.linspace(0, n_draws - 1, min(n_draws, _PREDICTIVE_DRAWS)).astype(int)
    mixture = {name: values[some].reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    mixture["weights"] /= len(some)
    return mixture
