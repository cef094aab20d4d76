"""Plans, fits and samples as plain values. Plugins are stored by name and options, not as code."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from mixpipe.core import registry
from mixpipe.core.algorithm import State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.options import plain, signature
from mixpipe.model import Model
from mixpipe.plan import Plan
from mixpipe.results import Checkpoint, Choice, Fit
from mixpipe.store.hdf5 import Tree

_OPTIONAL = ("selection", "draws", "posterior", "variables", "statistics", "influence")
_PLUGINS = ("family", "algorithm", "backend")


def describe(kind: str, plugin: Any) -> dict[str, Any]:
    name = registry.name_of(kind, plugin)
    if name is None:
        raise MixpipeError(
            f"{type(plugin).__name__} cannot be saved until it has a name: "
            f"decorate it with @mixpipe.register({kind!r}, NAME)."
        )
    options = {option: getattr(plugin, option) for option in signature(plugin.__class__)}
    return {"name": name, "options": plain(options)}


def plan_to_json(plan: Plan) -> str:
    plugins = {kind: describe(kind, getattr(plan, kind)) for kind in _PLUGINS}
    return json.dumps(plain(vars(plan) | plugins))


def plan_from_json(text: str) -> Plan:
    settings = json.loads(text)
    return Plan(**settings | {kind: registry.create(kind, **settings[kind]) for kind in _PLUGINS})


def fit_to_tree(fit: Fit) -> Tree:
    family = fit.model.family
    return {
        "family": json.dumps(describe("family", family)),
        "columns": np.array(family.columns),
        "levels": json.dumps(family.levels),
        "facts": family.facts,
        "parameters": fit.model.parameters,
        "log_likelihood": fit.log_likelihood,
        "objective": fit.objective,
        "n_iter": fit.n_iter,
        "converged": fit.converged,
        "collapsed": fit.collapsed,
        "kept": fit.kept,
        "warnings": np.array(fit.warnings, dtype=str),
        "predictive": fit.model.predictive,
        **{name: getattr(fit, name) for name in _OPTIONAL},
    }


def fit_from_tree(tree: Tree) -> Fit:
    family = registry.create("family", **json.loads(tree["family"]))
    levels = {name: tuple(words) for name, words in json.loads(tree["levels"]).items()}
    family = family.rebind(tuple(tree["columns"].tolist()), tree["facts"], levels)
    outcome: Tree = {
        name: tree[name] for name in ("log_likelihood", "objective", "n_iter", "converged", "kept")
    }
    outcome |= {name: tree.get(name) for name in _OPTIONAL}
    return Fit(
        Model(family, tree["parameters"], predictive=tree.get("predictive")),
        **outcome,
        warnings=tree["warnings"].tolist(),
        collapsed=tree.get("collapsed", False),
    )


def checkpoint_to_tree(checkpoint: Checkpoint) -> Tree:
    """The table of models is left out, since the fit beside it holds that."""
    choice = {"variant": checkpoint.choice.variant, "notes": json.dumps(checkpoint.choice.notes)}
    nested = {
        "choice": choice,
        "state": checkpoint.state._asdict(),
        "moves": json.dumps(checkpoint.moves),
    }
    return checkpoint._asdict() | nested


def checkpoint_from_tree(tree: Tree) -> Checkpoint:
    saved, table = tree["checkpoint"], tree["model"].get("selection")
    nested: Tree = {
        "choice": Choice(
            saved["choice"]["variant"], table, tuple(json.loads(saved["choice"]["notes"]))
        ),
        "state": State(**saved["state"]),
        "moves": tuple(map(tuple, json.loads(saved["moves"]))),
    }
    return Checkpoint(**saved | nested)


def sample_to_tree(sample: Data) -> Tree:
    shape = sample.image_shape and np.array(sample.image_shape)
    truth = sample.truth and {name: np.asarray(values) for name, values in sample.truth.items()}
    return {field.name: getattr(sample, field.name) for field in fields(Data)} | {
        "reading": np.array(sample.reading, dtype=str),
        "columns": None,
        "levels": None,
        "image_shape": shape,
        "truth": truth,
    }


def sample_from_tree(tree: Tree, family: Family) -> Data:
    shape = tuple(tree["image_shape"].tolist()) if "image_shape" in tree else None
    own: Tree = tree | {"columns": family.columns, "levels": family.levels, "image_shape": shape}
    own["reading"] = tuple(tree["reading"].tolist())
    return Data(**own)
