"""Which component a row belongs to, before its cells are seen."""

from mixpipe.mixing.known import Known
from mixpipe.mixing.logit import Logit
from mixpipe.mixing.noise import Noise

TERMS = {term.name: term for term in (Logit, Known, Noise)}
"""In the order in which they apply."""

__all__ = ["TERMS", "Known", "Logit", "Noise"]
