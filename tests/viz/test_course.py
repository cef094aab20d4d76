from types import SimpleNamespace

import numpy as np
import pytest

from mixpipe.viz import Course


def course_of(weights, kept, moves=(), step=1):
    weights = np.array(weights)
    iterations = step * np.arange(len(weights))

    def model_at(frame):
        present = weights[frame][~np.isnan(weights[frame])]
        return SimpleNamespace(responsibilities=lambda rows: np.tile(present, (len(rows), 1)))

    history = iterations, np.zeros(len(weights))
    return Course(
        SimpleNamespace(
            iterations=iterations,
            history=history,
            parameters={"weights": weights},
            kept=kept,
            moves=moves,
            posterior=None,
            objective_name="ELBO",
            model=SimpleNamespace(n_components=len(kept), classes=None, noise_weight=None),
            model_at=model_at,
        )
    )


def test_components_take_their_final_numbers_and_absent_ones_hold_nothing():
    course = course_of([[0.4, 0.6, np.nan], [0.001, 0.989, 0.01]], kept=[1, 2])
    assert course.names == ["0", "1", "2 (emptied)"]
    assert course.weights.tolist() == [[0.6, 0, 0.4], [0.989, 0.01, 0.001]]
    assert course.responsibilities(0, np.zeros((1, 2))).tolist() == [[0.6, 0, 0.4]]
    assert course.presence(0).tolist() == [1, 0, 1]
    assert course.presence(1).tolist() == [1, 1, 0]


@pytest.mark.parametrize(("length", "limit"), [(1, 40), (2, 40), (40, 40), (41, 40), (900, 100)])
def test_frames_are_distinct_and_span_the_fit(length, limit):
    frames = course_of(np.random.default_rng(0).dirichlet([1, 1], length), [0, 1]).frames(limit)
    assert len(frames) == min(length, limit)
    assert frames == sorted(set(frames))
    assert (frames[0], frames[-1]) == (0, length - 1)


def test_frames_gather_where_the_fit_moves():
    first = np.interp(np.arange(1000), [600, 700], [0.5, 0.1])
    frames = np.array(course_of(np.column_stack([first, 1 - first]), [0, 1]).frames(40))
    assert ((frames >= 600) & (frames <= 700)).sum() > 25


@pytest.mark.parametrize("limit", [2, 7, 40])
def test_both_sides_of_every_move_are_among_the_frames(limit):
    weights = np.random.default_rng(0).dirichlet([1, 1], 500)
    course = course_of(weights, [0, 1], [(100, "split"), (101, "merge"), (400, "delete")])
    frames = course.frames(limit)
    assert {0, 99, 100, 101, 399, 400, 499} <= set(frames)
    assert frames == sorted(set(frames))
    assert len(frames) <= max(limit, 7)
    assert course.frames(1) == [499]


def test_captions_name_moves_that_fall_between_the_frames_of_a_thinned_trace():
    course = course_of([[0.5, 0.5]] * 6, [0, 1], [(6, "split"), (13, "merge"), (16, "split")], 4)
    notes = [course.progress(frame).partition("ELBO 0.0")[2].strip() for frame in range(6)]
    assert notes == ["", "before a move", "split", "before a move", "2 moves", ""]
