"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class MixpipeError(ValueError):
    """Bad input. The message is one line that names the cause; the CLI prints it as it is."""


class RowError(MixpipeError):
    """Names a row by its index among those that were read, which a reader can renumber."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(before, int(row), after)

    def __str__(self) -> str:
        before, row, after = self.args
        return f"{before}{row + 1}{after}"


def unknown(what: str, name: object, choices: Iterable[str]) -> MixpipeError:
    """The error for a name that is not among the choices, with the nearest one suggested."""
    choices = sorted(choices)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return MixpipeError(f"Unknown {what} {name!r}.{hint} Choices: {', '.join(choices) or 'none'}.")


def listed(names: Iterable[object], most: int = 6) -> str:
    """The first few names, quoted."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if quoted[most:] else "")


def joined_by_and(words: list[str]) -> str:
    """As in a, b and c."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """As in 1 row, or 2,000 rows."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def require_two_axes(n_axes: int) -> None:
    if n_axes != 2:
        raise MixpipeError("The data must be a two-dimensional array: rows by columns.")
