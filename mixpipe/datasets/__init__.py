"""Where rows come from: one source a file."""

from mixpipe.core.source import Piece, Source
from mixpipe.datasets.digits import Digits
from mixpipe.datasets.mnist import MNIST
from mixpipe.datasets.ring import Ring
from mixpipe.datasets.synthetic import Synthetic1D, Synthetic2D
from mixpipe.datasets.table import Table
from mixpipe.datasets.two_gaussians import TwoGaussians

__all__ = [
    "MNIST",
    "Digits",
    "Piece",
    "Ring",
    "Source",
    "Synthetic1D",
    "Synthetic2D",
    "Table",
    "TwoGaussians",
]
