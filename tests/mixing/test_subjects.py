import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from mixpipe import Mixture
from mixpipe.backends.block import assign_block, expect_block


@pytest.mark.parametrize("weighted", [False, True])
def test_the_pass_adds_scores_within_subjects(weighted):
    rng, weights, rates = np.random.default_rng(0), np.array([0.3, 0.7]), np.array([[2.0], [3.5]])
    rows, lengths = rng.poisson(3, (12, 1)), [1, 4, 2, 5]
    firsts, counts = (
        np.cumsum([0, *lengths[:-1]]),
        np.array([2.0, 0, 1, 3] if weighted else [1.0] * 4),
    )
    model = Mixture.from_parameters("poisson", weights=weights, rates=rates)._fit.model
    block, scorer = (
        model.family.encode(rows)._replace(subjects=firsts),
        model.family.scorer(model.parameters),
    )
    joint = np.add.reduceat(stats.poisson(rates.T).logpmf(rows), firsts) + np.log(weights)
    expected = softmax(joint, axis=1).repeat(lengths, axis=0)

    own = counts.repeat(lengths)
    sums, total = expect_block(block, own if weighted else own[:0], scorer, np.log(weights))
    assert total == pytest.approx(counts @ logsumexp(joint, axis=1))
    assert_allclose(sums[:, :2], (expected.T * own) @ np.column_stack([np.ones(12), rows]))
    assert_allclose(assign_block(block, scorer, np.log(weights))[2], expected)
