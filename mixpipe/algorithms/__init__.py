"""How parameters are updated: one algorithm a file, each written once for every family."""

from mixpipe.algorithms.em import EM
from mixpipe.algorithms.gibbs import Gibbs
from mixpipe.algorithms.vbem import VBEM
from mixpipe.core.algorithm import Algorithm, Conclusion, Problem, Sampler, State

__all__ = ["EM", "VBEM", "Algorithm", "Conclusion", "Gibbs", "Problem", "Sampler", "State"]
