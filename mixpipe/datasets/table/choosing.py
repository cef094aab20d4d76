"""Which of a file's columns are fitted, and as what."""

from collections import Counter
from typing import NamedTuple

from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.scans import MAX_LEVELS
from mixpipe.datasets.table.column import Column
from mixpipe.datasets.table.reader import Reader
from mixpipe.datasets.table.relevance import reason_to_leave_out
from mixpipe.datasets.table.rows import Conversion


class Choice(NamedTuple):
    conversion: Conversion
    left_out: dict[str, list[str]]
    """By reason, the columns that the user neither chose nor declined."""


def choose(reader: Reader) -> Choice:
    file, options, names = reader.file, reader.options, reader.file.names
    roles = options.label, options.weight, options.known
    label, weight, known = (file.index(name) if name else None for name in roles)
    lists = options.columns, options.included, options.text
    named, included, text = ([*map(file.index, each or ())] for each in lists)
    for index, count in Counter([*named, label, weight]).items():
        if count > 1 and index is not None:
            raise MixpipeError(f"dataset.columns, .label and .weight name {names[index]!r} twice.")
    if known is not None and known in (*named, *included, weight):
        raise MixpipeError(
            f"{names[known]!r} holds the known classes (dataset.known), so it cannot also be "
            "fitted, a covariate or the weight."
        )
    others = [index for index in (label, weight, known) if index is not None]
    unfitted = {*others, *(index for name in options.exclude or () for index in file.indices(name))}
    asked, left_out = {*named, *included, *text}, dict[str, list[str]]()
    candidates = [index for index in named or range(len(names)) if index not in unfitted]
    candidates = [*dict.fromkeys([*candidates, *included])]
    contents = reader.survey([*dict.fromkeys([*candidates, *others])] or [0], {*text, label, known})
    fitted = []
    for index in candidates:
        name, own = names[index], contents[index]
        reason = "notes beside the table" * (index in file.beside)
        if index not in asked and (
            reason := reason
            or reason_to_leave_out(name, index == 0, own, bool(options.weight))
            or ""
        ):
            left_out.setdefault(reason, []).append(name or f"column {index + 1}")
        elif not name:
            raise MixpipeError(
                f"Column {index + 1} of {file.path} has no name. Give it one, or list the others "
                "in dataset.columns."
            )
        else:  # The look-up refuses a name that is there twice.
            fitted.append(own.column(options, file.index(name), name, index in text))
            if fitted[-1].kind == "numbers":
                reader.refuse_doubtful_marks(name, own)
    if not fitted:
        reasons = "".join(f" Left out as {key}: {listed(each)}." for key, each in left_out.items())
        raise MixpipeError(
            f"{file.path} has no column to fit.{reasons} Name some in dataset.columns."
        )

    def classes(index: int | None, key: str, most: int) -> Column | None:
        if index is None:
            return None
        column = contents[index].classes(options, index, names[index], index in text)
        if not 0 < (count := 0 if column.classes is None else len(column.classes)) <= most:
            raise MixpipeError(
                f"{file.path}, column {column.name!r} must name 1 to {most:,} classes "
                f"(dataset.{key}), not {count:,}."
            )
        return column

    weights, n_unlabelled = None, 0
    if weight is not None:
        weights = Column(options, weight, names[weight], contents[weight].spelling, "weights")
    if (labels := classes(label, "label", 2**20)) and (own := contents[labels.index]):
        n_unlabelled = own.survey.n_rows - (own.texts().total() if labels.levels else own.n_answers)
    held = classes(known, "known", MAX_LEVELS)
    return Choice(Conversion(fitted, held, weights, labels, n_unlabelled), left_out)
