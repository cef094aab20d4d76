"""The price of a component, which keeps a default fit to the groups that matter.

No real table is a mixture of a few Gaussians, so with enough rows the evidence asks for ever more
components, which only mend the others' shapes. Where a small mixture does fit, the likelihood
shows an elbow (Birgé and Massart 2007), and the price gives way.
"""

from collections.abc import Iterable
from math import isnan

from mixpipe.fitting.criteria import Scores

_PER_ROW, _FREE_ROWS = 0.1, 100  # So few rows show no shapes that the evidence would mend.
_SHARE = 0.02  # Of all that components can gain.
_SHARPNESS, _BEYOND = 5, 3  # An elbow gains so many times what any of so many larger sizes do.


def priced(models: list[Scores], n_rows: float, has_shapes: bool) -> list[Scores]:
    """With their `net_evidence`. Columns of levels alone have no shapes to mend."""
    sound = sorted([each for each in models if not each.collapsed] or models)
    best = sorted({each.n_components: each for each in sorted(sound, key=_evidence)}.values())
    first, peak = best[0], max(best, key=_evidence)
    # For plain latent classes the evidence is about BIC, which overlooks classes that do predict.
    if peak.n_components == 1 and not isnan(first.aic3):
        return [
            each._replace(net_evidence=first.evidence + (first.aic3 - each.aic3) / 2)
            for each in models
        ]
    price = _PER_ROW * max(0, n_rows - _FREE_ROWS) * has_shapes
    price += _SHARE * (peak.evidence - first.evidence)
    # One group is the answer only where the evidence says so.
    price = min(price, max([0, *_slopes(first, best[1:], "evidence")]) / 2)
    for index, model in enumerate(best[1:], 1):
        gain = min(_slopes(model, best[:index], "evidence"))
        later = max([0, *_slopes(model, best[index + 1 :], "evidence")])
        if later < gain <= price and _is_elbow(model, gain, sound):
            price = (gain + later) / 2
    # Groups of all sizes end gradually, but then in gains that are slight beside theirs.
    chosen = max(best, key=lambda each: each.evidence - price * each.n_components)
    if peak is not chosen and _is_elbow(peak, _slopes(chosen, [peak], "evidence")[0], sound):
        price = 0
    return [
        each._replace(net_evidence=each.evidence - price * (each.n_components - 1))
        for each in models
    ]


def _evidence(model: Scores) -> float:
    return model.evidence


def _slopes(model: Scores, others: Iterable[Scores], score: str) -> list[float]:
    """The change in a score for each component."""
    return [
        (getattr(other, score) - getattr(model, score)) / (other.n_components - model.n_components)
        for other in others
    ]


def _is_elbow(model: Scores, gain: float, models: list[Scores]) -> bool:
    alike = [each for each in models if each.covariance == model.covariance]
    index = alike.index(model)
    before = _slopes(model, alike[:index], "log_likelihood")
    after = _slopes(model, alike[index + 1 :][:_BEYOND], "log_likelihood")
    return bool(before and after) and max(gain, min(before)) > _SHARPNESS * max(after)
