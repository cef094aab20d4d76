"""Dask arrays and data frames, which become partitions without passing through the client."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixpipe.backends.dask.cluster import gathered
from mixpipe.backends.dask.partitions import Partition, Partitions
from mixpipe.backends.dask.tasks import guarded, raise_first
from mixpipe.core.data import Levels
from mixpipe.core.errors import MixpipeError
from mixpipe.core.frames import encode_frame, text_levels, unmasked
from mixpipe.core.source import Piece
from mixpipe.core.types import Array


def is_collection(X: Any) -> bool:
    return type(X).__module__.startswith(("dask.", "dask_"))


def partitions_of(
    client: Any,
    X: Any,
    weights: Any,
    known: Array | None,
    names: tuple[str, ...],
    levels: Levels | None,
) -> tuple[Partitions, Levels]:
    """The rows, and the levels of text columns, unless a fitted model's are given.

    Any `known` codes become one more column.
    """
    whole = X if hasattr(X, "columns") else X.rechunk({1: -1})
    chunks = client.compute(list(np.ravel(whole.to_delayed())))
    surveys = gathered(client, [client.submit(guarded, _survey, chunk, names) for chunk in chunks])
    sizes, found = zip(*raise_first(surveys), strict=True)
    if levels is None:
        texts = {name: {own[name] for own in found if name in own} for name in names}
        levels = {  # Where the parts agree, as on ordered categories, their order stands.
            name: each.pop() if len(each) == 1 else tuple(sorted(set().union(*each)))
            for name, each in texts.items()
            if each
        }
    bounds = np.cumsum([0, *sizes]).tolist()
    extras = (
        [None] * len(sizes) if values is None else client.compute(_split(name, values, sizes))
        for name, values in (("weights", weights), ("known classes", known))
    )
    parts = {
        start: client.submit(guarded, _partition, start, chunk, *own, names, levels, pure=False)
        for start, size, chunk, *own in zip(bounds, sizes, chunks, *extras, strict=False)
        if size
    }
    partitions = Partitions(
        client,
        bounds,
        lambda run: parts[run.start],
        len(names) + (known is not None),
        weights is not None,
    )
    return partitions, levels


def _survey(chunk: Any, names: tuple[str, ...]) -> tuple[int, Levels]:
    return chunk.shape[0], text_levels(chunk, names) if hasattr(chunk, "columns") else {}


def _split(name: str, weights: Any, sizes: tuple[int, ...]) -> list[Any]:
    import dask.array

    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array(lengths=True)
    weights = dask.array.asarray(weights)
    if np.isnan(weights.size):
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(sizes),):
        raise MixpipeError(f"The {name} have shape {weights.shape}, not one per row.")
    return list(weights.astype(float).rechunk((sizes,)).to_delayed())


def _partition(
    first_row: int,
    chunk: Any,
    weights: Array | None,
    known: Array | None,
    names: tuple[str, ...],
    levels: Levels,
) -> Partition:
    if hasattr(chunk, "columns"):
        chunk = encode_frame(chunk, names, levels, first_row)[0]
    elif chunk.dtype.kind not in "biuf":
        raise MixpipeError(f"A Dask array must hold numbers, not {chunk.dtype}. Use a data frame.")
    rows = chunk.toarray() if hasattr(chunk, "toarray") else unmasked(chunk)
    return Partition(
        first_row, Piece(rows if known is None else np.column_stack([rows, known]), weights)
    )


def by_chunks(method: Callable[[Any], Array], X: Any, like: Array) -> Any:
    """A lazy Dask array of a result for each row. `like` is the result for no rows."""

    def applied(chunk: Any) -> Array:
        try:
            return method(chunk) if chunk.shape[0] else like
        except MixpipeError as error:
            raise MixpipeError(f"Counting from the start of its chunk: {error}") from None

    if hasattr(X, "columns"):
        return X.map_partitions(applied, meta=like)
    X = X.rechunk({1: -1})
    axes = {"drop_axis": 1} if like.ndim == 1 else {"chunks": (X.chunks[0], like.shape[1:])}
    return X.map_blocks(applied, meta=like, **axes)
