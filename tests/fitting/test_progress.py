import pytest
from support import blobs

from mixpipe import Mixture


def test_a_callback_sees_the_search_the_fit_and_the_bootstrap():
    seen = []
    model = Mixture(max_components=4, bootstrap=3).fit(blobs()[0], callback=seen.append)
    stages = [*dict.fromkeys(progress.stage for progress in seen)]
    assert stages[:2] == ["trying 1 component", "trying 2 components"]
    assert stages[-4:] == ["fitting", *(f"bootstrap {count} of 3" for count in (1, 2, 3))]
    last = [progress for progress in seen if progress.final][-1]
    assert (last.iteration, last.objective) == (model.n_iter_, model.history_[-1])
    assert last.n_components == model.n_components_


def test_a_callback_can_stop_the_fit():
    model = Mixture()
    with pytest.raises(ZeroDivisionError):
        model.fit(blobs()[0], callback=lambda _: 1 / 0)
    assert not hasattr(model, "weights_")


def test_only_a_verbose_fit_prints(capsys):
    Mixture().fit(blobs()[0])
    assert capsys.readouterr() == ("", "")
    Mixture(verbose=True).fit(blobs()[0])
    first, *_, last = capsys.readouterr().err.splitlines()
    assert "trying 1 component: iteration 0, penalised log-likelihood" in first
    assert last.startswith("converged")
