"""The lines that tell a user what was read from their file, and what was left out."""

from collections import defaultdict
from collections.abc import Sequence

from mixpipe.core.errors import counted, listed
from mixpipe.core.frames import Ordered
from mixpipe.datasets.table.choosing import Choice
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.file import Declared, File

_MOST_LINES = 30
"""Beyond so many fitted columns, those of one kind share a line."""


def describe(file: File, choice: Choice, n_rows: int, n_missing: Sequence[int]) -> tuple[str, ...]:
    (conversion, left_out), groups = choice, defaultdict(list)
    is_brief = len(conversion.fitted) > _MOST_LINES
    for column, count in zip(conversion.columns, n_missing, strict=True):
        title = file.declared.get(column.index, Declared()).title
        name = column.name + f" ({title})" * bool(title and not is_brief)
        kind = _kind(column, is_brief)
        if column is conversion.known or column is conversion.label:
            kind = "the label" if column is conversion.label else f"the known classes ({kind})"
        groups[kind, is_brief or name].append((name, count))
    size = f"{counted(n_rows, 'row')} and {counted(len(file.names), 'column')}"
    lines = [
        f"Read {size} from {file.path.name}" + f" ({'; '.join(file.notes)})" * bool(file.notes)
    ]
    for (kind, _), members in groups.items():
        names, counts = zip(*members, strict=True)
        missing = f", {sum(counts):,} missing" * any(counts)
        lines.append(f"  {listed(names) if names[1:] else names[0]}: {kind}{missing}")
    lines += [f"  Left out as {reason}: {listed(names)}" for reason, names in left_out.items()]
    if n_others := len(file.names) - len(conversion.indices) - sum(map(len, left_out.values())):
        lines.append(f"  {counted(n_others, 'other column')} not chosen")
    return tuple(lines)


def _kind(column: Column, is_brief: bool) -> str:
    spelling, unit = column.spelling, column.spelling.unit.strip()
    if column.classes is not None:
        return listed(column.classes)
    if column.kind == "levels":
        noun = "ordered level" if isinstance(column.levels, Ordered) else "level"
        return ", ".join(
            [f"{noun}s" if is_brief else counted(len(column.levels), noun), *column.notes]
        )
    kind = "percentages, as fractions" if unit == "%" else "numbers" + f" in {unit}" * bool(unit)
    if any(("." if spelling.decimal == "," else ",") in cell for cell in spelling.doubtful):
        kind += ", with thousands separators"
    others = {
        "dates": "dates, as days since 1970",
        "truths": "true and false",
        "weights": "the weight",
    }
    return others.get(column.kind, kind)
