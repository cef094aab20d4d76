"""Data and plain formulas that several tests share."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t

from mixpipe import Mixture
from mixpipe.algorithms import EM
from mixpipe.families import Auto

COVARIANCES = ["full", "tied", "diag", "spherical"]
FLAWS = ["skew", "tie", "code", "zeros", "stray"]

# Signals its own process at an exact point, with a checkpoint after every iteration.
STOPPER = """
import os, signal
from mixpipe.store import folder, recorder

signal.signal(signal.SIGINT, signal.default_int_handler)
recorder._MIN_SECONDS = recorder._WORK_PER_WRITE = 0
fit = folder.RunFolder.fit

def stop_at(place):
    if place == {place!r}:
        os.kill(os.getpid(), {number})

def fit_and_stop(self, data, plan, *_):
    watch = lambda progress: stop_at(progress.iteration if progress.final else "searching")
    return fit(self, data, plan, watch)

folder.RunFolder.fit = fit_and_stop
"""


def blobs(n_rows=300, size=3, n_components=3, seed=0, spacing=3.0):
    """Correlated clusters of different shapes, and the cluster of each row."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_components
    mixing = np.eye(size) + rng.normal(0, 0.3, (n_components, size, size))
    centres = rng.normal(0, spacing, (n_components, size))
    noise = np.einsum("nij,nj->ni", mixing[labels], rng.normal(size=(n_rows, size)))
    return centres[labels] + noise, labels


def analysed(n_rows=300, size=8, n_components=2, n_factors=2, seed=0, spacing=2.0):
    """Rows from factor analysers, and the component of each."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_components
    loadings = rng.normal(size=(n_components, size, n_factors))
    common = np.einsum("ndq,nq->nd", loadings[labels], rng.normal(size=(n_rows, n_factors)))
    noise = rng.normal(0, rng.uniform(0.5, 1, size), (n_rows, size))
    return rng.normal(0, spacing, (n_components, size))[labels] + common + noise, labels


def flawed(flaw, seed=0):
    """Two groups in alternate rows. The first of two columns is as real tables hold them."""
    rng, labels = np.random.default_rng(seed), np.arange(400) % 2
    rows = rng.normal(size=(400, 2)) @ [[1, 0.5], [0, 1]] + labels[:, None] * [1.5, 8]
    cells = rows[:, 0]
    rows[:, 0] = {
        "skew": np.exp(cells),
        "tie": np.where(np.abs(cells - 1) < 0.3, 1, cells),
        "code": np.where(np.arange(400) % 9, cells, -99),
        "zeros": np.where(np.arange(400) % 3, np.exp(4 + cells / 2), 0),
        "stray": np.r_[790, cells[1:]],
    }[flaw]
    return rows


def coins(n_rows=300, size=12, n_components=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_components
    probabilities = rng.beta(0.5, 0.5, (n_components, size))
    return (rng.random((n_rows, size)) < probabilities[labels]).astype(float), labels


def textbook(n_components, iterations, algorithm=EM, options=(), **settings):
    """Exactly so many plain iterations from one start, unshrunk unless a family is named."""
    settings.setdefault("family", Auto(shrinkage=0))
    method = algorithm(max_iter=iterations, tol=0, accelerate=False, **dict(options))
    return Mixture(n_components, algorithm=method, search=False, **settings)


def matrices(covariances):
    covariances = np.asarray(covariances)
    return covariances if covariances.ndim == 3 else np.stack([*map(np.diag, covariances)])


def gaussian_log_density(rows, weights, means, covariances):
    parts = zip(weights, means, matrices(covariances), strict=True)
    return logsumexp([np.log(w) + multivariate_normal(m, c).logpdf(rows) for w, m, c in parts], 0)


def assert_never_falls(history):
    assert np.diff(history).min(initial=0) >= -1e-10 * np.abs(history).max()


def with_missing(rows, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(rows.shape) < share, np.nan, rows)


def counts(n_rows=300, size=3, n_components=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_components
    return rng.poisson(rng.gamma(1, 8, (n_components, size))[labels]).astype(float), labels


def chained_evidence(rows, beta0, m0, w0, nu0):
    """ln p(X) as the product of each row's Student-t prediction from the rows before it."""
    size = rows.shape[1]
    mean, scatter, total = np.full(size, m0), np.eye(size) / w0, 0.0
    for seen, row in enumerate(rows):
        beta, freedom = beta0 + seen, nu0 + seen - size + 1
        shape = scatter * (beta + 1) / (beta * freedom)
        total += multivariate_t(mean, shape, freedom).logpdf(row)
        scatter = scatter + beta / (beta + 1) * np.outer(row - mean, row - mean)
        mean = (beta * mean + row) / (beta + 1)
    return total


def regressed(response, n_rows=400, seed=0):
    """A formula, and a frame from two regressions of it, whose coefficients are `REGRESSED`."""
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=n_rows), rng.uniform(1, 3, n_rows)
    g, labels = rng.choice(["a", "b"], n_rows), (rng.random(n_rows) < 0.35).astype(int)
    linear = np.vecdot(REGRESSED[labels], np.c_[np.ones(n_rows), x, g == "b"]) + np.log(t)
    frame, left = pd.DataFrame({"x": x, "g": g, "t": t}), "y"
    if response == "gaussian":
        frame["y"] = rng.normal(linear, 0.3)
    elif response == "binomial":
        frame["y"] = rng.binomial(30, 1 / (1 + np.exp(-linear)))
        frame["no"], left = 30 - frame["y"], "cbind(y, no)"
    else:
        spread = 1 if response == "poisson" else rng.gamma(6, 1 / 6, n_rows)
        frame["y"] = rng.poisson(np.exp(linear) * spread)
    return f"{left} ~ x + g + offset(log(t))", frame


REGRESSED = np.array([[0.0, 0.6, -0.4], [2.5, -0.4, 0.3]])
