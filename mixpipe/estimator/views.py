"""Results that can be read but not edited, since an edit would pass every check by."""

from typing import Any, NoReturn

import numpy as np


class ReadOnlyDict(dict[str, Any]):
    """pandas and ArviZ take a dict, but not every mapping."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("This result is read-only. Edit a copy of it: dict(...).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        """A copy is an ordinary dict."""
        return dict, (dict(self),)


def read_only(value: Any) -> Any:
    """A view. The array itself stays writable, or Numba would compile each kernel again for it."""
    if isinstance(value, dict):
        return ReadOnlyDict({name: read_only(each) for name, each in value.items()})
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
