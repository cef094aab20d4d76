"""A sampler's run, which has a posterior to show and no path to a result."""

from dataclasses import replace

import numpy as np

from mixpipe.store.trace import Trace


def is_sampled(trace: Trace) -> bool:
    """Whether the run ended with Markov chains, the only draws that are diagnosed."""
    return trace.posterior is not None and not np.isnan(trace.posterior["r_hat"]).all()


def settled(trace: Trace) -> Trace:
    """A sampler's run with the posterior mean as its model and only frame; any other as it is.

    Its own frames are single draws, numbered anyhow, and its predictive is slow to score.
    """
    if not is_sampled(trace):
        return trace
    model = replace(trace.model, predictive=None)
    return replace(
        trace,
        model=model,
        iterations=trace.iterations[-1:],
        parameters={name: values[None] for name, values in model.parameters.items()},
        kept=np.arange(model.n_components),
    )


def has_course(trace: Trace) -> bool:
    """Whether there are frames that lead to the model."""
    return len(settled(trace).iterations) > 1


def describe_draws(trace: Trace) -> str:
    """Where the run's intervals come from."""
    if trace.draws is None:
        return "the variational posterior, which runs narrow"
    n_chains, n_draws = trace.draws["weights"].shape[:2]
    if not is_sampled(trace):
        return f"{n_draws:,} bootstrap refits"
    return f"{n_chains} chain{'s' * (n_chains != 1)} of {n_draws:,} kept draws"


def mixing_note(trace: Trace) -> str:
    """The end of a caption, so that no figure of unmixed chains passes for a sound one."""
    return "; NOT MIXED" if is_sampled(trace) and trace.status != "converged" else ""
