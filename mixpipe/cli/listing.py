"""`mixpipe --help` and `mixpipe plugins`: what is installed."""

import json
from inspect import Parameter
from textwrap import TextWrapper
from typing import Any

from rich.table import Table

from mixpipe.cli import display
from mixpipe.cli.failures import Parser
from mixpipe.cli.settings import CONFIG_FOLDER, defaults, root_options
from mixpipe.core import registry
from mixpipe.core.family import is_conjugate
from mixpipe.core.options import signature

HELP = """\
Fit a mixture model, and write its results and figures to outputs/<date>/<time>-<id>/.

Usage
  mixpipe [KEY=VALUE ...]         fit one model
  mixpipe -m KEY=A,B ...          fit every combination, and compare them
  mixpipe resume RUN_DIR          continue a run that was stopped
  mixpipe resume RUN_DIR dataset.path=MOVED  the same, when its data has moved
  mixpipe resume SWEEP_DIR        run what is left of a sweep, and compare the jobs
  mixpipe plot RUN_DIR [viz=...]  draw its figures and report again
  mixpipe estimates RUN_DIR       work out standard errors that a large run left for later
  mixpipe predict RUN_DIR FILE -o OUT  label a file's rows with their components
  mixpipe sample RUN_DIR -n N -o OUT   draw new rows from the model, or from one --component
  mixpipe plugins                 every plugin's options, and which pairs work

Examples
  mixpipe experiment=vbem_pruning
  mixpipe dataset=ring n_components=7 family.covariance=spherical
  mixpipe dataset=two_gaussians algorithm=gibbs
  mixpipe dataset=ring family.covariance=auto criterion=icl
  mixpipe dataset=table dataset.path=survey.csv dataset.columns=[a,b] dataset.label=group
  mixpipe dataset=table dataset.path=tally.csv dataset.weight=days family=poisson
  mixpipe dataset=table dataset.path=clinic.csv family.groups.poisson=[visits]
  mixpipe -m n_components=2,3,4 algorithm=em,vbem hydra/launcher=joblib

Choices (set a plugin's option with, say, algorithm.max_iter=50)
{choices}

Other keys, with their defaults
{keys}

Families for a table's columns
  family=auto                         0 and 1 are yes or no; text and up to 12 codes are levels;
                                      other numbers are Gaussian, on a scale that suits each
  family.groups.FAMILY=[a,b]          columns to give that family; gaussian keeps their own scale
  family.shrinkage=0                  the textbook model: plain Gaussians, not regularised
  family=mixed                        the textbook model, with family.groups and:
  family.options.FAMILY.OPTION=VALUE  an option of that family

What else is known of the rows
  dataset.known=COLUMN  a row with a class in that column stays in it; an empty cell is unknown
  subclasses=true       several components for each known class; n_components is then per class
  covariates=[a,b]      columns that predict the component, and are not modelled themselves
  noise=true            one more component, flat over the data's range, that takes outliers

Finding the best model
  n_components=auto           choose the number, up to max_components; or give one
  family.covariance=auto      choose among mclust's 14 structures (EII ... VVV); or name one
  family.covariance=factor    a few factors for each component, for wide data; see .n_factors
  criterion=auto              what EM chooses by: net_evidence if the fit is shrunk, and else bic;
                              or evidence, icl, aic, held_out. VBEM uses the ELBO
  lrt=199                     test each K against K - 1, on that many simulated tables
  search=false                follow one start, without restarts or split, merge and delete moves
  algorithm.accelerate=false  the textbook iteration

Intervals, written to posterior.csv
  algorithm=gibbs  sample the posterior; set algorithm.chains, .draws, .burn_in and .thin
  algorithm=vbem   from the variational posterior: quick, but they run narrow
  bootstrap=200    under EM, from that many refits with random row weights

Flags
  -m, --multirun    sweep over comma-separated values
  --overwrite       replace results that exist; an input is never replaced
  --cfg job         show the config and stop
  --config-dir DIR  find more configs, such as DIR/experiment/NAME.yaml
  --hydra-help      Hydra's other flags; hydra.run.dir=DIR names the run's folder
  --version

MIXPIPE_PLUGINS=mine.py adds the plugins in a file."""


def show_help(words: list[str]) -> int:
    choices = {"experiment": _presets("experiment")}
    for kind in registry.KINDS:
        choices[kind] = sorted([*registry.available(kind), *_presets(kind)])
    choices["viz"] = ["auto", "none", *choices.pop("visualisation")]
    lines = [_entry(key, ", ".join(names)) for key, names in choices.items()]
    print(HELP.format(choices="\n".join(lines), keys=_entry("", _options(root_options()), 2)))
    return 0


def plugins(words: list[str]) -> int:
    Parser("mixpipe plugins", description="List the installed plugins.").parse_args(words)
    for kind in registry.KINDS:
        installed = registry.available(kind)
        indent = 4 + max(map(len, installed))
        print(kind)
        for name, cls in sorted(installed.items()):
            print(_entry(name, (cls.__doc__ or "").strip().partition("\n")[0], indent))
            if options := _options(signature(cls)):
                print(_entry("", options, indent))
        print()
    display.console().print(_pairs())
    print("mixed works with an algorithm if each of its families does.")
    return 0


def _pairs() -> Table:
    algorithms = registry.available("algorithm")
    table = Table("family \\ algorithm", *algorithms, box=None, pad_edge=False)
    family: Any
    algorithm: Any
    for name, family in sorted(registry.available("family").items()):
        cells = []
        for algorithm in algorithms.values():
            cells.append("no" if algorithm.bayesian and not is_conjugate(family) else "yes")
        table.add_row(name, *cells)
    return table


def _presets(group: str) -> list[str]:
    return sorted(file.stem for file in CONFIG_FOLDER.glob(f"{group}/*.yaml"))


def _options(options: dict[str, Parameter]) -> str:
    """Options and defaults, spelt as on the command line."""
    values = defaults(options)
    spelt = {name: json.dumps(value, separators=(",", ":")) for name, value in values.items()}
    return " ".join(f"{name}={spelt.get(name, '...')}".replace('"', "") for name in options)


def _entry(name: str, text: str, indent: int = 14) -> str:
    first = f"  {name}".ljust(indent)
    wrapper = TextWrapper(96, first, " " * indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text) or first
