"""One fitted component, and its total mass where the rows lie on a surface that no grid covers."""

import numpy as np
from scipy import stats
from scipy.special import expit

from mixpipe.core.types import Array
from mixpipe.fitting.model import Model


class Component:
    def __init__(self, model: Model, number: int, rows: Array) -> None:
        self.model, self.number, self.rows = model, number, rows
        self.responsibilities = model.responsibilities(rows)[:, number] + 1e-12
        self.draws, self.others = (
            model.sample(20_000, np.random.default_rng(0), k)[0] for k in (number, 1 - number)
        )

    def supports(self, rows: Array) -> Array:
        each = [part.supported(part.cells(rows)) for part in self.model.family.parts]
        return np.logical_and.reduce(np.hstack(each), axis=1)

    def logpdf(self, rows: Array) -> Array:
        # All components are scored together, as in a fit, so that a mix-up between them shows.
        block = self.model.family.encode(rows)
        scores = self.model.family.scorer(self.model.parameters).score(block)[0][self.number]
        return scores if block.log_base is None else scores + block.log_base

    def total_on_surface(self) -> tuple[float, float] | None:
        """Where rows have length 1, or totals that no component moves: the mass, and its error.

        By bridge sampling (Meng and Wong 1996) from a known distribution q that lies near p, the
        mass of p is E_q[p / (p + q)] / E_p[q / (p + q)].
        """
        draws, mean, rng = self.draws, self.draws.mean(axis=0), np.random.default_rng(1)
        given = draws.min() >= 0 and np.allclose(totals := draws.sum(1), self.others.sum(1))
        if given and (draws == draws.round()).all():
            rows = np.stack([rng.multinomial(totals.astype(int), mean / mean.sum()), draws])
            log_q = stats.multinomial.logpmf(rows, totals, mean / mean.sum())
        elif given:
            shapes = mean * (mean @ (1 - mean) / draws.var(axis=0).sum() - 1)
            rows = np.stack([rng.dirichlet(shapes, len(draws)), draws])
            log_q = [stats.dirichlet.logpdf(each.T, shapes) for each in rows]
        elif np.allclose(np.linalg.norm(draws, axis=1), 1):
            known = stats.vonmises_fisher(*stats.vonmises_fisher.fit(draws))
            log_q = known.logpdf(rows := np.stack([known.rvs(len(draws), rng), draws]))
        else:
            return None
        log_p = np.array([np.where(self.supports(own), self.logpdf(own), -np.inf) for own in rows])
        above, below = terms = expit([[1], [-1]] * (log_p - log_q))
        return above.mean() / below.mean(), np.hypot(*stats.variation(terms, 1)) / len(draws) ** 0.5
