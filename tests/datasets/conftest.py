import re
from dataclasses import replace

import numpy as np
import pytest

from mixpipe import MixpipeError
from mixpipe.core.scans import checksum
from mixpipe.core.source import Source
from mixpipe.datasets import Table
from mixpipe.datasets.table import memory


def outcome(load):
    try:
        return load()
    except MixpipeError as error:
        return str(error)


def assert_same(data, expected, counted=True):
    if isinstance(data, str) or isinstance(expected, str):
        assert data == expected
        return
    assert isinstance(data.rows, Source)
    assert (data.columns, data.levels) == (expected.columns, expected.levels)
    np.testing.assert_array_equal(data.known, expected.known, strict=True)
    whole = data.take(slice(None))
    for name in ("rows", "weights", "labels"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(expected, name))
    np.testing.assert_array_equal(data.source.classes, expected.source.classes, strict=True)
    assert checksum(data.source) == checksum(expected.source)
    lines = [re.sub(r", [\d,]+ missing$" * (not counted), "", line) for line in expected.reading]
    assert list(data.reading[1:]) == lines[1:]
    assert data.reading[0].startswith(lines[0].removesuffix(")"))
    np.testing.assert_array_equal(data.skipped, expected.skipped)


@pytest.fixture(scope="session")
def alike(tmp_path_factory):
    """Loads a file in memory, having checked that streaming and locating give the same."""
    scratch = str(tmp_path_factory.mktemp("scratch"))

    def load(path, chunks=(1, 2000), included=(), **options):
        table = Table(str(path), scratch=scratch, **options).including(included)
        expected = outcome(table.load)
        small = replace(table, max_memory=1).including(included)
        for n_bytes in chunks:
            # At most about thirty batches, for speed.
            n_bytes = max(n_bytes, path.stat().st_size // 30 * (path.suffix == ".csv"))
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(memory, "BATCH_BYTES", (n_bytes, n_bytes))
                assert_same(outcome(small.load), expected)
                if path.is_dir() or path.suffix in (".parquet", ".npy", ".h5"):
                    located = outcome(small.locate)
                    if isinstance(expected, str) and not isinstance(located, str):
                        located = outcome(lambda data=located: checksum(data.source))
                    assert_same(located, expected, counted=False)
        if isinstance(expected, str):
            raise MixpipeError(expected)
        return expected

    return load


@pytest.fixture
def load(tmp_path, alike):
    def load(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return alike(path, **options)

    return load
