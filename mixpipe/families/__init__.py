"""What a component is: one family a file."""

from mixpipe.core.exponential import ConjugateFamily, ExponentialFamily
from mixpipe.core.family import Family
from mixpipe.families.auto import Auto
from mixpipe.families.bernoulli import Bernoulli
from mixpipe.families.gaussian import Gaussian

__all__ = ["Auto", "Bernoulli", "ConjugateFamily", "ExponentialFamily", "Family", "Gaussian"]
