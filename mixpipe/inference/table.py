"""`posterior.csv`: a line for each number in the parameters."""

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.marginals import moments
from mixpipe.inference.moments import is_latent

MAX_NUMBERS = 100_000_000
MAX_R_HAT, MIN_EFFECTIVE = 1.01, 400
_PERCENTS = (2.5, 25, 50, 75, 97.5)
_DIAGNOSTICS = ("r_hat", "ess_bulk", "ess_tail")


def size_of(parameters: Parameters) -> int:
    return sum(values.size for values in parameters.values())


def require_room(n_draws: int, parameters: Parameters, advice: str) -> None:
    if (count := n_draws * size_of(parameters)) > MAX_NUMBERS:
        raise MixpipeError(
            f"{n_draws:,} draws of this model would take {8e-9 * count:.1f} GB; the limit is "
            f"{8e-9 * MAX_NUMBERS:.1f} GB. {advice}"
        )


def derived(family: Specification, draws: Parameters) -> Parameters:
    """Other forms of chains x draws x K x ... For latent Gaussians, means in the columns' units."""
    found = family.derived(draws)
    for part in filter(is_latent, family.parts):
        found.pop(f"{part.prefix}precisions")  # The name would not say that they are latent.
        shape = draws["weights"].shape
        each = ({name: own[at] for name, own in draws.items()} for at in np.ndindex(shape[:2]))
        means = np.array([moments(part, parameters, diagonal=True)[0] for parameters in each])
        found[f"{part.prefix}means"] = means.reshape(*shape, -1)
    return found


def tabulate(family: Specification, draws: Parameters, diagnose: bool = False) -> dict[str, Array]:
    """From chains x draws x K x ... Only a Markov chain's draws need a diagnosis."""
    names, columns = [], []
    for name, values in (draws | derived(family, draws)).items():
        for index, series in zip(
            np.ndindex(values.shape[2:]),
            values.reshape(*values.shape[:2], -1).transpose(2, 0, 1),
            strict=True,
        ):
            if series.any() or family.fixes:  # Otherwise it only pads a ragged parameter.
                names.append(f"{name}[{','.join(map(str, index))}]")
                columns.append(series)
    moments = np.array([(series.mean(), series.std(ddof=1)) for series in columns])
    quantiles = np.array([np.percentile(series, _PERCENTS) for series in columns]).T
    diagnostics = _diagnosed(columns) if diagnose else np.full((3, len(names)), np.nan)
    return {
        "parameter": np.array(names),
        "mean": moments[:, 0],
        "sd": moments[:, 1],
        **{f"q{percent:g}": values for percent, values in zip(_PERCENTS, quantiles, strict=True)},
        **dict(zip(_DIAGNOSTICS, diagnostics, strict=True)),
    }


def _diagnosed(columns: list[Array]) -> Array:
    from arviz_stats.base import array_stats

    known: dict[bytes, tuple[float, ...]] = {}  # Symmetric and shared entries repeat.
    result = np.full((len(columns), 3), np.nan)
    for row, series in enumerate(columns):
        if series.min() == series.max():
            continue
        key = series[:, :8].tobytes() + series.sum().tobytes()
        if key not in known:
            # R-hat needs two chains; the halves of a lone one will do.
            halves = series if len(series) > 1 else series[0, series.size % 2 :].reshape(2, -1)
            tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
            known[key] = array_stats.rhat(halves), array_stats.ess(series), tail
        result[row] = known[key]
    return result.T


def mixing_problem(table: dict[str, Array]) -> str | None:
    """Why these draws should not be trusted, if they should not."""
    names, reasons = table["parameter"], []
    r_hat, effective = (
        np.nan_to_num(table["r_hat"]),
        np.nan_to_num(np.fmin(table["ess_bulk"], table["ess_tail"]), nan=np.inf),
    )
    if r_hat.max() > MAX_R_HAT:
        reasons.append(f"R-hat is {r_hat.max():.3f} for {names[r_hat.argmax()]}")
    if effective.min() < MIN_EFFECTIVE:
        reasons.append(f"{names[effective.argmin()]} has {effective.min():.0f} effective draws")
    if not reasons:
        return None
    return (
        f"The chains have not mixed: {' and '.join(reasons)} (wanted: R-hat at most {MAX_R_HAT}, "
        f"{MIN_EFFECTIVE} draws). Do not trust the intervals; raise algorithm.draws, "
        "or use fewer components."
    )
