"""A new file's columns as those that a model was fitted to, of the kinds that they had then."""

import re
from collections.abc import Mapping, Sequence

from mixpipe.core.data import ColumnNote, Levels
from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import folded
from mixpipe.core.types import Array
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.reader import Reader
from mixpipe.datasets.table.rows import Conversion


def matched(
    reader: Reader,
    names: Sequence[str],
    levels: Levels,
    classes: Array | None,
    notes: Mapping[str, ColumnNote],
) -> Conversion:
    file, options = reader.file, reader.options
    known = [options.known] if options.known and classes is not None else []
    indices = {name: file.index(name) for name in (*names, *known)}
    contents, columns = reader.survey([*indices.values()], set()), []
    asked = {*map(folded, [*(options.columns or ()), *options.included])}
    for name, index in indices.items():
        own, note = contents[index], notes.get(name, ColumnNote())
        spelling = own.spelling = own.spelling._replace(
            codes=(*own.spelling.codes, *note.missing), decimal=own.spelling.decimal or note.decimal
        )
        columns.append(
            column := Column(options, index, file.names[index], spelling, words=own.words[:20])
        )
        if name in known and classes is not None:
            column.classes, column.levels = classes, tuple(classes.astype(str).tolist())
            column.kind = "numbers" if classes.dtype.kind in "iuf" else "levels"
        elif name in levels:
            column.kind, column.levels = "levels", levels[name]
        elif own.kind == "truths" or (own.kind == "dates" and folded(name) in asked):
            column.kind = own.kind
        else:
            reader.refuse_doubtful_marks(name, own)
            unit = spelling.unit.strip()
            if note.unit == "%" and not unit and 2 * (own.numbers > 5).sum() > own.is_number.sum():
                unit = "plain numbers"  # A workbook has 0.64 for 64%, but never 64.
            if (
                unit
                and note.unit
                and re.sub("(?<=...)s$", "", unit) != re.sub("(?<=...)s$", "", note.unit)
            ):
                raise MixpipeError(
                    f"{file.path}, column {name!r} is in {unit}, but the model's is in "
                    f"{note.unit}. Convert it."
                )
    return Conversion(columns[: len(names)], columns[-1] if known else None)
