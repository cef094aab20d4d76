"""Plans, fits and samples as plain values. Plugins are stored by name and options, not as code."""

import json
from collections.abc import Collection
from dataclasses import fields
from typing import Any

import numpy as np

from mixpipe.core import registry
from mixpipe.core.algorithm import State
from mixpipe.core.data import Data, Weighting
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import bound
from mixpipe.core.options import options_of, plain
from mixpipe.core.specification import Specification
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Checkpoint, Choice, Fit, Run
from mixpipe.mixing import TERMS
from mixpipe.store.hdf5 import Tree
from mixpipe.store.packing import pack, unpack
from mixpipe.store.releases import FIRST_BUILT_INS, as_begun, without_unused

_OPTIONAL = ("selection", "draws", "posterior", "variables", "statistics", "influence")
_PLUGINS = ("family", "algorithm", "backend")
_OMITTED = ("covariates", "noise", "subclasses", "lrt")  # From a plan, where they are unset.
_RUN = ("iteration", "skipped", "gain", "converged", "best", "searched_at", "milestone", "stalled")


def describe(kind: str, plugin: Any) -> dict[str, Any]:
    name = registry.name_of(kind, plugin)
    if name is None:
        raise MixpipeError(
            f"{type(plugin).__name__} cannot be saved until it has a name: "
            f"decorate it with @mixpipe.register({kind!r}, NAME)."
        )
    options, is_built_in = plain(options_of(plugin)), registry.is_built_in(type(plugin))
    return {"name": name, "options": without_unused(name, options) if is_built_in else options}


def plan_to_json(plan: Plan) -> str:
    settings = {name: value for name, value in vars(plan).items() if name not in _OMITTED or value}
    for name in ("weight_kind", "criterion"):
        if settings[name] == "auto":  # Like those, it is left out so that 0.1.0 can read the plan.
            del settings[name]
    return json.dumps(
        plain(settings | {kind: describe(kind, getattr(plan, kind)) for kind in _PLUGINS})
    )


def plan_from_json(text: str, model: Tree) -> Plan:
    settings = json.loads(text)
    settings["family"]["options"] = as_begun(**settings["family"])
    with registry.preferring(_own_plugins(model, *(settings[kind]["name"] for kind in _PLUGINS))):
        plugins = {kind: registry.create(kind, **settings[kind]) for kind in _PLUGINS}
    return Plan(**settings | plugins)


def _own_plugins(model: Tree, *others: str) -> Collection[str]:
    """The names that did not mean a built-in, whichever ones there are by now."""
    if "plugins" in model:
        return model["plugins"].tolist()
    family = json.loads(model["family"])
    return {family["name"], *(family["options"].get("groups") or ()), *others} - FIRST_BUILT_INS


def fit_to_tree(fit: Fit, plan: Plan | None = None) -> Tree:
    specification, family = fit.model.family, fit.model.family.family
    used = [("family", part.family) for part in specification.parts]
    used += [(kind, getattr(plan, kind)) for kind in _PLUGINS if plan]
    own = {
        registry.name_of(kind, each) for kind, each in used if not registry.is_built_in(type(each))
    }
    terms = {
        term.name: {field.name: getattr(term, field.name) for field in fields(term)}  # type: ignore[arg-type]
        for term in specification.terms
    }
    return {
        "family": json.dumps(describe("family", family)),
        "plugins": np.array(sorted(filter(None, own)), dtype=str),
        "columns": np.array(specification.columns),
        "levels": json.dumps(specification.levels),
        "facts": family.facts,
        "mixing": terms or None,
        "parameters": fit.model.parameters,
        "log_likelihood": fit.log_likelihood,
        "objective": fit.objective,
        "n_iter": fit.n_iter,
        "converged": fit.converged,
        "collapsed": fit.collapsed,
        "kept": fit.kept,
        "warnings": np.array(fit.warnings, dtype=str),
        "predictive": fit.model.predictive,
        "weighting": fit.weighting and {"kind": fit.weighting.kind, "unit": fit.weighting.unit},
        **{name: getattr(fit, name) for name in _OPTIONAL},
    }


def fit_from_tree(tree: Tree) -> Fit:
    columns, mixing = tuple(tree["columns"].tolist()), tree.get("mixing") or {}
    levels = {name: tuple(words) for name, words in json.loads(tree["levels"]).items()}
    terms = tuple(kind(**mixing[name]) for name, kind in TERMS.items() if name in mixing)
    covariates = mixing.get("logit", {}).get("indices", ())
    modelled = tuple(name for index, name in enumerate(columns) if index not in covariates)
    with registry.preferring(_own_plugins(tree)):
        family = bound(
            registry.create("family", **json.loads(tree["family"])), modelled, tree["facts"], levels
        )
        specification = Specification(family, terms, columns, levels)
    outcome: Tree = {
        name: tree[name] for name in ("log_likelihood", "objective", "n_iter", "converged", "kept")
    }
    outcome |= {name: tree.get(name) for name in _OPTIONAL}
    return Fit(
        Model(specification, tree["parameters"], predictive=tree.get("predictive")),
        **outcome,
        warnings=tree["warnings"].tolist(),
        collapsed=tree.get("collapsed", False),
        weighting=Weighting(**tree["weighting"]) if tree.get("weighting") else None,
    )


def checkpoint_to_tree(checkpoint: Checkpoint) -> Tree:
    """The table of models is left out, since the fit beside it holds that."""
    choice, run, position = checkpoint
    tree: Tree = {"position": position and pack(position)}
    if not (choice and run):
        return tree
    state = run.state._asdict()
    return tree | {
        "choice": {
            "variant": choice.variant,
            "notes": json.dumps(choice.notes),
            "owners": choice.owners,
        },
        "draws": state.pop("draws"),
        "stretch": state.pop("stretch"),
        "state": state,
        "moves": json.dumps(run.moves),
        "abandoned": np.array(run.abandoned),
        **{name: getattr(run, name) for name in _RUN},
    }


def checkpoint_from_tree(tree: Tree) -> Checkpoint:
    saved = tree["checkpoint"]
    position = None if saved.get("position") is None else unpack(saved["position"])
    if "state" not in saved:
        return Checkpoint(position=position)
    choice, state = (
        saved["choice"],
        State(**saved["state"], draws=saved.get("draws") or None, stretch=saved["stretch"]),
    )
    notes, table = tuple(json.loads(choice["notes"])), tree["model"].get("selection")
    run = Run(state, moves=moves_in(tree), **{name: saved[name] for name in _RUN if name in saved})
    run = run._replace(abandoned=tuple(saved.get("abandoned", ())))
    return Checkpoint(Choice(choice["variant"], table, notes, choice.get("owners")), run, position)


def moves_in(tree: Tree) -> tuple[tuple[int, str], ...]:
    return tuple(map(tuple, json.loads(tree["checkpoint"].get("moves", "[]"))))


def sample_to_tree(sample: Data) -> Tree:
    shape = sample.image_shape and np.array(sample.image_shape)
    truth = sample.truth and {name: np.asarray(values) for name, values in sample.truth.items()}
    return {field.name: getattr(sample, field.name) for field in fields(Data)} | {
        "rows": sample.dense(),
        "reading": np.array(sample.reading, dtype=str),
        "column_notes": None,
        "columns": None,
        "levels": None,
        "covariates": None,
        "weighting": None,
        "image_shape": shape,
        "truth": truth,
    }


def sample_from_tree(tree: Tree, family: Specification) -> Data:
    shape = tuple(tree["image_shape"].tolist()) if "image_shape" in tree else None
    own: Tree = tree | {"columns": family.columns, "levels": family.levels, "image_shape": shape}
    own["reading"] = tuple(tree["reading"].tolist())
    return Data(**own)
