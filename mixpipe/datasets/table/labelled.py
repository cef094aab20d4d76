"""SPSS, Stata and SAS files, which label their columns and codes and say which are missing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute as pc

from mixpipe.core.scans import MAX_LEVELS
from mixpipe.datasets.table.file import Declared, File, check_width, readable
from mixpipe.datasets.table.options import Options
from mixpipe.datasets.table.spellings import as_text

_MOST_UNLABELLED = 10
"""A scale may label only its ends. With more bare values, the column is a measurement."""


class Labelled(File):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self.encoding = options.encoding
        _, meta = self._read(metadataonly=True)
        self.names = meta.column_names
        check_width(path, len(self.names))
        labels = meta.variable_value_labels
        for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
            if path.suffix.lower() == ".sas7bdat" and catalog.exists() and not labels:
                with readable(catalog, "a SAS catalog"):
                    import pyreadstat

                    formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
                labels = {
                    name: formats.get(key, {}) for name, key in meta.variable_to_label.items()
                }
        seen: dict[str, set[Any]] = {name: set() for name in (*labels, *meta.missing_ranges)}
        for frame in self._frames([*seen]) if seen else ():
            for name, values in seen.items():
                if len(values) <= 100 * MAX_LEVELS:
                    values.update(frame[name].dropna().unique().tolist())
        for index, name in enumerate(self.names):
            values, own = seen.get(name, set()) - {""}, labels.get(name, {})
            ranges = meta.missing_ranges.get(name, ())
            missing = {v for v in values if any(each["lo"] <= v <= each["hi"] for each in ranges)}
            missing |= {each["lo"] for each in ranges if each["lo"] == each["hi"]}
            answers = sorted(values - missing)
            n_bare = len({*answers} - {*own})
            is_scale = n_bare <= _MOST_UNLABELLED and {*answers[:1], *answers[-1:]} <= {*own}
            is_coded = bool(answers) and is_scale
            texts = {code: str(code).removesuffix(".0") for code in sorted(values | missing)}
            shown = {
                code: (is_coded and own.get(code, "").strip()) or texts[code] for code in texts
            }
            repeats = Counter(shown.values())
            shown |= {c: f"{t} ({texts[c]})" for c, t in shown.items() if repeats[t] > 1}
            self.declared[index] = Declared(
                meta.column_names_to_labels.get(name) or "",
                [shown[code] for code in sorted(missing)],
                [(texts[code], shown[code]) for code in texts if is_coded],
                meta.variable_measure.get(name) == "ordinal" and is_coded,
            )

    def _read(self, **options: Any) -> Any:
        import pyreadstat

        form = self.path.suffix.lower()[1:]
        read = getattr(pyreadstat, f"read_{ {'zsav': 'sav', 'xpt': 'xport'}.get(form, form) }")
        # The other programs' missing codes are no numbers, so nothing is lost with them.
        options |= {"user_missing": True} if read is pyreadstat.read_sav else {}
        with readable(self.path, f"a .{form} file"):
            return read(str(self.path), encoding=self.encoding, **options)

    def _frames(self, names: list[str]) -> Iterator[Any]:
        length = 2 * self.batch_rows
        for start in count(0, length):
            yield (frame := self._read(usecols=names, row_offset=start, row_limit=length)[0])
            if len(frame) < length:
                return

    def _columns(self, indices: Sequence[int], rows: slice) -> Iterator[list[pa.Array]]:
        for frame in self._frames([self.names[index] for index in indices]):
            yield [self._labelled(frame[self.names[index]], index) for index in indices]

    def _labelled(self, values: Any, index: int) -> pa.Array:
        cells = pa.chunked_array(pa.array(values, from_pandas=True)).combine_chunks()
        if not (labels := self.declared[index].labels):
            return cells
        codes, shown = map(pa.array, zip(*labels, strict=True))
        return as_text(shown.take(pc.index_in(cells, codes.cast(cells.type))))
