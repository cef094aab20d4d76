"""What to fit, and how."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from mixpipe.algorithms import EM
from mixpipe.backends import CPU
from mixpipe.core.algorithm import Algorithm, Sampler
from mixpipe.core.backend import Backend
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.family import Family, is_conjugate
from mixpipe.core.options import checked, checked_options, options_of, signature
from mixpipe.core.part import Product
from mixpipe.core.types import Whole
from mixpipe.families import Auto

Criterion = Literal["auto", "net_evidence", "evidence", "bic", "icl", "aic", "held_out"]
MAX_COMPONENTS = 10_000
_FEWEST_SAMPLES = 19
NAMED_STARTS = ("auto", "kmeans", "random", "uniform")


@dataclass
class Plan:
    """Making one checks all that can be checked without the data."""

    family: Family | Product = field(default_factory=Auto)
    algorithm: Algorithm = field(default_factory=EM)
    n_components: int | Literal["auto"] = "auto"
    init: Any = "auto"
    search: bool = True
    criterion: Criterion = "auto"
    max_components: int = MAX_COMPONENTS
    bootstrap: int = 0
    backend: Backend = field(default_factory=CPU)
    seed: int = 0
    covariates: list[str | int] | None = None
    noise: bool = False
    subclasses: bool = False
    weight_kind: Literal["auto", "counts", "sampling"] = "auto"
    lrt: int = 0

    def __post_init__(self) -> None:
        for kind, method in (("family", "variants"), ("algorithm", "step"), ("backend", "open")):
            plugin = getattr(self, kind)
            if isinstance(plugin, type) or not hasattr(plugin, method):
                raise MixpipeError(f"{kind} must be a name or an instance, not {plugin!r}.")
            checked_options(type(plugin), options_of(plugin), kind)
        allowed = Annotated[int, Meta(ge=1, le=MAX_COMPONENTS)]
        if isinstance(self.n_components, str) and self.n_components != "auto":
            raise MixpipeError(
                f"n_components={self.n_components!r} is neither a number nor 'auto'."
            )
        if self.n_components != "auto":
            self.n_components = checked("n_components", self.n_components, allowed)
        self.max_components = checked("max_components", self.max_components, allowed)
        self.bootstrap = checked(
            "bootstrap", self.bootstrap, Annotated[int, Meta(ge=0, le=100_000)]
        )
        if self.bootstrap and self.algorithm.bayesian:
            raise MixpipeError(
                "bootstrap is for EM; a Bayesian algorithm has intervals of its own."
            )
        if self.bootstrap == 1:
            raise MixpipeError("bootstrap is the number of refits, such as 200.")
        self.seed = checked("seed", self.seed, Whole)
        if isinstance(self.covariates, str | int):
            self.covariates = [self.covariates]
        for name in ("search", "criterion", "covariates", "noise", "subclasses", "weight_kind"):
            setattr(
                self, name, checked(name, getattr(self, name), signature(Plan)[name].annotation)
            )
        if isinstance(self.init, str) and self.init not in NAMED_STARTS:
            raise unknown("init", self.init, NAMED_STARTS)
        if isinstance(self.family, Auto) and isinstance(self.init, dict):
            # Its names and units are the textbook's.
            self.family = replace(self.family, shrinkage=0)
        if not (self.algorithm.penalises or self.algorithm.bayesian):
            self.family = _textbook(self.family)
        if self.algorithm.bayesian and not is_conjugate(type(self.family)):
            raise MixpipeError(
                f"{type(self.algorithm).__name__} needs a conjugate prior, which the "
                f"{type(self.family).__name__} family lacks. Use algorithm=em."
            )
        name, bayesian = type(self.algorithm).__name__, self.algorithm.bayesian
        if (
            bayesian
            and self.criterion not in ("auto", "bic")
            and not isinstance(self.algorithm, Sampler)
        ):
            raise MixpipeError(f"criterion={self.criterion} is for EM; {name} chooses by the ELBO.")
        if bayesian and self.covariates:
            raise MixpipeError(
                f"{name} needs a conjugate prior, which the logit of covariates lacks. "
                "Use algorithm=em, with bootstrap=200 for intervals."
            )

        self._check_lrt()

    def _check_lrt(self) -> None:
        self.lrt = checked("lrt", self.lrt, Annotated[int, Meta(ge=0, le=100_000)])
        if not self.lrt:
            return
        if self.lrt < _FEWEST_SAMPLES:
            raise MixpipeError(
                "lrt is the number of bootstrap samples, such as 199; "
                f"with under {_FEWEST_SAMPLES} no p-value could reach 0.05."
            )
        if self.algorithm.bayesian:
            raise MixpipeError("lrt is for EM; a Bayesian algorithm maximises no likelihood.")
        if not isinstance(self.init, str):
            raise MixpipeError("lrt fits two sizes to simulated rows, so init must be a name.")
        if self.size == 1:
            raise MixpipeError("lrt tests K components against K - 1, so K must be at least 2.")

    def as_textbook(self) -> "Plan":
        return replace(self, family=_textbook(self.family))

    @property
    def for_samples(self) -> "Plan":
        """A search makes thousands of short passes, which are quickest on this machine's cores."""
        return self if isinstance(self.backend, CPU) else replace(self, backend=CPU())

    @property
    def size(self) -> int | None:
        """The number of components, where it is given or follows from what is."""
        if self.n_components != "auto":
            return self.n_components
        if not isinstance(self.init, str):
            return _components_in(self.init)
        weights = (self.family.fixed or {}).get("weights")
        return None if weights is None else _components_in({"weights": weights})


def _textbook(family: Family | Product) -> Family | Product:
    """The default family unshrunk, unless the user has set its shrinkage. Any other as it is."""
    if isinstance(family, Auto) and family.shrinkage == "auto":
        return replace(family, shrinkage=0)
    return family


def _components_in(init: Any) -> int:
    """How many components given labels or parameters describe."""
    if not isinstance(init, dict):
        return len(np.unique(init))
    return max((len(value) for value in init.values() if hasattr(value, "__len__")), default=1)
