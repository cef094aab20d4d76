"""The file that `Mixture.save` writes and `Mixture.load` reads."""

from pathlib import Path
from typing import NamedTuple

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit
from mixpipe.store.disclosure import require_no_rows, shareable, with_influence
from mixpipe.store.hdf5 import read_attributes, write_tree
from mixpipe.store.models import fit_from_tree, fit_to_tree, plan_from_json, plan_to_json
from mixpipe.store.trace import Trace, read_finished


class Saved(NamedTuple):
    fit: Fit
    plan: Plan
    history: Array
    named_columns: bool
    estimates: dict[str, Array] | None = None
    """The columns of `estimates.csv`, if they have been worked out."""


def write_model(path: Path, saved: Saved, reveal_rows: bool, overwrite: bool) -> None:
    if path.is_dir():
        raise MixpipeError(f"{path} is a folder. Name a file, such as {path / 'model.h5'}.")
    if not (overwrite or _is_replaceable(path)):
        raise MixpipeError(
            f"{path} exists and is not a saved model. Choose another name, or replace it with "
            "save(path, overwrite=True)."
        )
    if not reveal_rows:
        require_no_rows(saved.fit)
    fit, plan = shareable(saved.fit, saved.plan)
    tree = {
        "model": fit_to_tree(fit, plan),
        "plan": plan_to_json(plan),
        "history": {"objective": saved.history},
        "named_columns": saved.named_columns,
        "estimates": saved.estimates,
    }
    write_tree(path, tree)


def _is_replaceable(path: Path) -> bool:
    """Nothing, an empty file such as `tempfile` makes, or an earlier saved model."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return True
    try:
        return "status" not in read_attributes(path)  # Only a run's trace has one.
    except MixpipeError:
        return False


def read_model(path: str | Path) -> tuple[Saved, Trace | None]:
    """From a saved model, or from a finished run, which also has a trace."""
    tree = read_finished(path)
    plan, trace = (
        plan_from_json(tree["plan"], tree["model"]),
        Trace.from_tree(tree) if "sample" in tree else None,
    )
    sample = trace.sample if trace else None
    fit = with_influence(fit_from_tree(tree["model"]), plan, sample, tree.get("n_rows"))
    history, named = tree["history"]["objective"], bool(tree.get("named_columns"))
    return Saved(fit, plan, history, named, tree.get("estimates")), trace
