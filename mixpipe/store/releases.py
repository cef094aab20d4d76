"""What release 0.1.0 meant by a family's options, and which of today's it can read."""

from typing import Any

Options = dict[str, Any]
FIRST_BUILT_INS = {  # Its files do not list their plugins.
    *("auto", "bernoulli", "categorical", "gaussian", "mixed", "poisson", "student_t"),
    *("em", "gibbs", "vbem", "cpu", "dask", "gpu"),
}
_LATER = {"shrinkage": 0, "n_factors": None, "tolerant": False, "zero_inflated": False}
"""The options that it lacked, at the values that give its models."""
_UNUSED = _LATER | {"max_iter": "auto", "tol": "auto"}  # For these it takes only numbers.
_PRIOR = "beta0", "m0", "w0", "nu0"


def _predates_shrinkage(name: str | None, options: Options) -> bool:
    return name == "auto" and "shrinkage" not in options


def as_begun(name: str | None, options: Options) -> Options:
    """Stored options in today's terms. `auto` used to be the textbook model."""
    if not _predates_shrinkage(name, options):
        return options
    # `full` was its default, and so did not ask for Gaussians on binary columns.
    is_unset = options.get("covariance") == "full" and all(options.get(n) is None for n in _PRIOR)
    return options | {"shrinkage": 0} | ({"covariance": None} if is_unset else {})


def is_old_config(config: Options) -> bool:
    family = config.get("family")
    return isinstance(family, dict) and _predates_shrinkage(family.get("plugin"), family)


def as_today(config: Options) -> Options:
    """A config to store. If a user wrote all of it, it might otherwise pass for an old one."""
    if not is_old_config(config):
        return config
    return config | {"family": config["family"] | {"shrinkage": "auto"}}


def without_unused(name: str, options: Options) -> Options:
    """So that 0.1.0 can read a model that it could have fitted."""
    if name == "auto" or name not in FIRST_BUILT_INS:
        return options
    if parts := options.get("options"):
        return options | {"options": {key: without_unused(key, own) for key, own in parts.items()}}
    return {key: value for key, value in options.items() if (key, value) not in _UNUSED.items()}


def is_later(name: str, options: Options, plugins: list[str]) -> bool:
    """Whether 0.1.0 lacks this family, or one of these options."""
    if name in plugins:
        return False
    parts = (options.get("options") or {}).items()
    is_unknown = name not in FIRST_BUILT_INS or bool(options.keys() & _LATER.keys())
    return is_unknown or any(is_later(key, own, plugins) for key, own in parts)
