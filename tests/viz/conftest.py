from functools import cache

import pytest

from mixpipe.core.registry import create
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    """Makes the trace of a short fit."""

    def fit(data, n_components=3, family=None, algorithm="em", max_iter=4, **plan):
        folder = RunFolder(tmp_path_factory.mktemp("run"))
        folder.create({})
        options = {"max_iter": max_iter, "tol": 0}
        if algorithm == "gibbs":
            options = {"chains": 2, "draws": 40, "burn_in": 10}
        algorithm = create("algorithm", algorithm, options)
        family = family or create("family", "gaussian")
        folder.fit(
            data, Plan(family=family, algorithm=algorithm, n_components=n_components, **plan)
        )
        return folder.trace()

    return fit


@pytest.fixture(scope="session")
def trace_of(fit):
    """The trace for a built-in dataset, fitted once."""

    @cache
    def trace_of(dataset, n_components=3, family="gaussian", **options):
        data = create("dataset", dataset).load().thin(300)
        return fit(data, n_components, create("family", family), **options)

    return trace_of
