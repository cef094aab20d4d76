"""What a component is: one family a file."""

from mixpipe.core.exponential import ConjugateFamily, ExponentialFamily
from mixpipe.core.family import Family
from mixpipe.families.auto import Auto
from mixpipe.families.bernoulli import Bernoulli
from mixpipe.families.categorical import Categorical
from mixpipe.families.gaussian import Gaussian
from mixpipe.families.mixed import Mixed
from mixpipe.families.poisson import Poisson
from mixpipe.families.student_t import StudentT

__all__ = [
    "Auto",
    "Bernoulli",
    "Categorical",
    "ConjugateFamily",
    "ExponentialFamily",
    "Family",
    "Gaussian",
    "Mixed",
    "Poisson",
    "StudentT",
]
