import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import multivariate_normal
from support import blobs

from mixpipe import Data
from mixpipe.core.source import Piece, Source
from mixpipe.families import Gaussian
from mixpipe.fitting.criteria import hold_out
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.specify import counted_rows
from mixpipe.fitting.validation import held_out_score, split


class Streamed(Source):
    def __init__(self, rows):
        self.rows, self.shape = rows, rows.shape

    def read(self, rows):
        return Piece(self.rows[rows])


@pytest.mark.parametrize("seed", [0, 1])
def test_the_score_is_that_of_rows_that_the_fit_did_not_see(seed):
    rows = blobs()[0]
    seen = split(Data(rows))[0].weights > 0
    fitted = multivariate_normal(rows[seen].mean(axis=0), np.cov(rows[seen].T, bias=True))
    score = held_out_score(Data(rows), Plan(Gaussian(), n_components=1, seed=seed))
    assert score == pytest.approx(fitted.logpdf(rows[~seen]).mean())


def test_too_few_and_too_many_components_score_worse():
    data = Data(blobs()[0])
    few, right, many = (held_out_score(data, Plan(Gaussian(), n_components=k)) for k in (1, 3, 9))
    assert right > max(few, many)


def test_a_stream_is_split_as_an_array_is_however_it_is_read():
    rows = np.arange(20_000.0)[:, None].repeat(2, axis=1)
    expected, streamed = split(Data(rows))[0].weights, split(Data(Streamed(rows)))[0]
    assert expected.reshape(-1, 4).mean(axis=0) == pytest.approx(0.7, abs=0.02)
    assert_array_equal(streamed.source.read(slice(700, 900)).weights, expected[700:900])
    scattered = np.arange(3, 20_000, 7)
    assert_array_equal(streamed.select([0]).take(scattered).weights, expected[scattered])


@pytest.mark.parametrize("kind", ["counts", "sampling"])
def test_only_counted_rows_are_on_both_sides(kind):
    data = Data(blobs()[0], weights=np.arange(300) * 10)
    data = counted_rows(data, Plan(weight_kind=kind))
    seen, unseen = (part.weights for part in split(data))
    assert_array_equal(seen + unseen, data.weights)
    first, second = hold_out(data, np.random.default_rng(0))
    assert (first.n_rows + second.n_rows > data.n_rows) == (kind == "counts")
    if kind == "counts":
        assert unseen[100:] / data.weights[100:] == pytest.approx(0.3, abs=0.06)
    else:
        assert not (seen * unseen).any()
