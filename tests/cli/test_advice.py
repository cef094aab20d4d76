"""Each error's advice, pasted as it stands, leads to the right rows."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from mixpipe import MixpipeError
from mixpipe.cli import compose
from mixpipe.core import registry

NAN = np.nan
ADVICE = r"'dataset\.\w+=[^']*'|dataset\.\w+=[,.]?[\w-]*"
LATE = b"a,b\n" + b"1,x\n" * 2**20


def load(words):
    options = compose.applied({}, ["dataset.path=t.csv", *words], ["dataset"])["dataset"]
    return registry.create("dataset", "table", options).load()


@pytest.mark.parametrize(
    ("content", "choices", "last_rows"),
    [
        ("a,b\n1,NA\n2,3\n3,4\n4,lost\n", [[0]], [[3, 4], [4, NAN]]),
        ("a,b\n1,2\n2,3\n3,4\n4,lost\n", [[1]], [[3, 2], [4, 3]]),
        ('größe (cm),b\n1,2\n2,5\n"a, b",3\n4,n.d.\n', [[0], [0]], [[NAN, 3], [4, NAN]]),
        ("a;b\n1,234;5\n2,500;6\n", [[0]], [[1.234, 5], [2.5, 6]]),
        ("a;b\n1,234;5\n2,500;6\n", [[1]], [[1234, 5], [2500, 6]]),
        ("a;b\n1.234;5\n2.500;6\n", [[0]], [[1.234, 5], [2.5, 6]]),
        ("a;b\n1.234;5\n2.500;6\n", [[1]], [[1234, 5], [2500, 6]]),
        ("a,b\nEU,NA\nNA,2\n", [[0]], [[0, NAN], [1, 2]]),
        ("a,b\nEU,NA\nNA,2\n", [[1]], [[0, NAN], [NAN, 2]]),
        ("a,b\n1,2\n2,Inf\n", [[0]], [[1, 2], [2, NAN]]),
        ("# by us, v1, 2020\n# more\na,b,c\n" + "1,2,3\n" * 4, [[2]], [[1, 2, 3]] * 4),
        ("1,2\n3,4\n", [[0]], [[1, 2], [3, 4]]),
        ("a,2020\n3,4\n", [[1]], [[3, 4]]),
        ("Survey,2024\na,b\n3,4\n", [[2]], [[3, 4]]),
        ("Survey\n1,2,3\n4,5,6\n", [[0, 1]], [[1, 2, 3], [4, 5, 6]]),
        ("a\n1,5\n2,5\n", [[2]], [[1.5], [2.5]]),
        ("a,b\n1,2\n".encode("utf-16-le"), [[0]], [[1, 2]]),
        pytest.param(LATE + "2,é\n".encode("cp1252"), [[0]], [[1, 0], [2, 1]], id="late accent"),
    ],
)
def test_advice_leads_to_the_right_rows(tmp_path, monkeypatch, content, choices, last_rows):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    words = []
    for chosen in choices:
        with pytest.raises(MixpipeError) as caught:
            load(words)
        options = re.findall(ADVICE, str(caught.value))
        words = shlex.split(" ".join(options[index] for index in chosen))
    np.testing.assert_array_equal(load(words).rows[-len(last_rows) :], last_rows)
