"""The tables by which a study judges its classes. Each takes a pass over the fit's own rows."""

from typing import Any

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.fitting.estimates import Table
from mixpipe.fitting.model import Model
from mixpipe.fitting.results import Fit
from mixpipe.inference.classification import by_assignment, classification
from mixpipe.inference.residuals import n_features, residuals

MOST_COMPONENTS = 1000
_CHEAP = 1e9  # Multiplications, which take a fraction of a second.


def classification_of(fit: Fit, data: Data) -> Table:
    if (size := fit.model.n_components) > MOST_COMPONENTS:
        raise MixpipeError(f"classification is for up to {MOST_COMPONENTS:,} components.")
    sums: Any = sum(map(by_assignment, fit.model.assign(data.source)))
    return classification(sums * data.design_effect, size)


def residuals_of(fit: Fit, data: Data) -> Table:
    model = fit.model
    return residuals(model.family, model.parameters, data, model.assign(data.source))


DIAGNOSTICS = {"classification": classification_of, "residuals": residuals_of}


def cheap_diagnostics(model: Model, n_rows: int) -> list[str]:
    """Those that a run works out unasked."""
    size = model.n_components
    one_pass = 10 * model.family.work(n_rows, size)
    pairs = 4 * n_rows * size * n_features(model.family) ** 2
    costs = {"classification": one_pass, "residuals": one_pass + pairs}
    return [name for name, cost in costs.items() if cost < _CHEAP]
