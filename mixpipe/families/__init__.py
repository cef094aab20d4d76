"""What a component is: one family a file, and all that is needed to write another."""

from mixpipe.core.exponential import ConjugateFamily, ExponentialFamily
from mixpipe.core.family import Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.general import GeneralFamily
from mixpipe.core.parameters import Constraint, Parameter
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.families.auto import Auto
from mixpipe.families.bernoulli import Bernoulli
from mixpipe.families.categorical import Categorical
from mixpipe.families.gamma import Gamma
from mixpipe.families.gaussian import Gaussian
from mixpipe.families.lognormal import LogNormal
from mixpipe.families.mixed import Mixed
from mixpipe.families.multinomial import Multinomial
from mixpipe.families.negative_binomial import NegativeBinomial
from mixpipe.families.ordinal import Ordinal
from mixpipe.families.poisson import Poisson
from mixpipe.families.regression import Regression
from mixpipe.families.student_t import StudentT
from mixpipe.families.transformed import Transformed
from mixpipe.families.von_mises_fisher import VonMisesFisher

__all__ = [
    "Auto",
    "Bernoulli",
    "Categorical",
    "ConjugateFamily",
    "Constraint",
    "ExponentialFamily",
    "Family",
    "Features",
    "Gamma",
    "Gaussian",
    "GeneralFamily",
    "LinearScorer",
    "LogNormal",
    "Mixed",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Parameter",
    "Poisson",
    "Prior",
    "Regression",
    "Scorer",
    "StudentT",
    "Transformed",
    "VonMisesFisher",
]
