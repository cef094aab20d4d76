"""Contract checks for plugins. Each returns nothing, or raises a `ContractError`."""

from mixpipe.testing.algorithm import check_algorithm
from mixpipe.testing.contracts import ContractError
from mixpipe.testing.dataset import check_dataset
from mixpipe.testing.family import check_family
from mixpipe.testing.visualisation import check_visualisation

__all__ = [
    "ContractError",
    "check_algorithm",
    "check_dataset",
    "check_family",
    "check_visualisation",
]
