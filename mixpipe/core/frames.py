"""Between data frames and rows of numbers, in which text is a code and a missing cell is NaN."""

import unicodedata
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Levels
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.types import Array

if TYPE_CHECKING:
    import pandas as pd


def unmasked(rows: Array) -> Array:
    return np.ma.filled(rows.astype(float), np.nan) if np.ma.isMaskedArray(rows) else rows


class Ordered(tuple[str, ...]):
    """Levels that are declared to run from low to high."""


def folded(text: str) -> str:
    """Without the case, padding and Unicode form that people do not see as part of a name."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def answer_in(text: str) -> str:
    """The same for all the spellings of one level."""
    return folded(text).rstrip(".")


def text_levels(frame: "pd.DataFrame", names: Sequence[str]) -> Levels:
    """Each text column's levels: in sorted order, unless it has ordered categories."""
    return {
        name: Ordered(map(_text, cells.cat.categories))
        if getattr(cells.dtype, "ordered", False)
        else tuple(sorted({_text(value) for value in cells.dropna().unique()}))
        for name, (_, cells) in zip(names, frame.items(), strict=True)
        if _is_text(cells, name)
    }


def level_codes(texts: Sequence[str], levels: Sequence[str], name: str | None) -> Array:
    """Each text's index among the levels, in whatever case; or -1, with a warning by that name."""
    exact = {level: code for code, level in enumerate(levels)}
    codes = [exact.get(text, -1) for text in texts]
    if -1 in codes:
        alike = {answer_in(level): code for level, code in exact.items()}
        codes = [exact.get(text, alike.get(answer_in(text), -1)) for text in texts]
    if name and (unseen := [text for text, code in zip(texts, codes, strict=True) if code < 0]):
        message = f"Column {name!r} holds {listed(unseen)}, which the model never saw."
        warnings.warn(message, stacklevel=3)
    return np.array(codes, int)


def encode_frame(
    frame: "pd.DataFrame", names: Sequence[str], levels: Levels | None = None, first_row: int = 0
) -> tuple[Array, Levels]:
    """The rows, and the levels. Given those of a fitted model, other text gets the code -1."""
    import pandas as pd

    rows = np.empty(frame.shape)
    levels = text_levels(frame, names) if levels is None else levels
    for index, (name, (_, cells)) in enumerate(zip(names, frame.items(), strict=True)):
        if name not in levels:
            rows[:, index] = _numbers(cells, name, first_row)
            continue
        codes, values = pd.factorize(cells)
        ranks = level_codes([*map(_text, values)], levels[name], name)
        rows[:, index] = np.append(ranks, np.nan)[codes]
    return rows, levels


def decode_frame(rows: Array, names: Sequence[str], levels: Levels) -> "pd.DataFrame":
    import pandas as pd

    columns = zip(names, rows.T, strict=True)
    return pd.DataFrame(
        {
            name: np.take(levels[name], cells.astype(int)) if name in levels else cells
            for name, cells in columns
        }
    )


def fill_frame(frame: "pd.DataFrame", filled: "pd.DataFrame") -> "pd.DataFrame":
    """`frame` with its missing cells taken from `filled`, in each column's own values and type."""
    result = frame.copy()
    for index in np.flatnonzero(frame.isna().any().to_numpy()).tolist():
        cells, values = frame.iloc[:, index], filled.iloc[:, index].set_axis(frame.index)
        if values.dtype.kind != "f":
            known = cells.cat.categories if cells.dtype == "category" else cells.dropna().unique()
            own = {_text(value): value for value in known}
            values = values.map(lambda text, own=own: own.get(text, text))
            if cells.dtype == "category":
                cells = cells.cat.add_categories(sorted(set(values[cells.isna()]) - set(known)))
            elif cells.dtype.kind == "f":
                cells = cells.astype(object)
        elif cells.dtype == "boolean":
            values = values > 0.5
        else:
            cells = cells.astype(float)
        cells = cells.copy()
        cells[cells.isna().to_numpy()] = values[cells.isna().to_numpy()].to_numpy()
        result.isetitem(index, cells.array)
    return result


def _text(value: object) -> str:
    """A level is the same whether or not a missing cell turned its column into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_text(cells: "pd.Series", name: str) -> bool:
    from pandas.api.types import infer_dtype

    kind = infer_dtype(cells, skipna=True)
    if kind in ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"):
        raise MixpipeError(
            f"Column {name!r} holds dates or times. Make them numbers, or leave it out."
        )
    return kind in ("string", "categorical")


def _numbers(cells: "pd.Series", name: str, first_row: int) -> Array:
    import pandas as pd

    numbers = pd.to_numeric(cells, errors="coerce")
    for row in np.flatnonzero(numbers.isna().to_numpy() & cells.notna().to_numpy())[:1]:
        raise MixpipeError(
            f"Row {first_row + row + 1}, column {name!r} holds {cells.iloc[row]!r} among numbers."
        )
    return numbers.to_numpy(float, na_value=np.nan)
