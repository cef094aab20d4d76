import subprocess
import sys

import pytest

from mixpipe.core.shell import command_line

WORDS = ["mixpipe", "resume", r"C:\my runs\it's", "viz=[a,b]"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_posix_shell_reads_back_the_words():
    words = [*WORDS, "$HOME `id`", '"']
    command = command_line(
        ["sh", "-c", r'printf "%s\n" "$MIXPIPE_PLUGINS" "$@"', "-", *words], "a b"
    )
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == ["a b", *words]


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (
            {"PROMPT": "$P$G"},
            '''set "MIXPIPE_PLUGINS=a b.py" && mixpipe resume "C:\\my runs\\it's" "viz=[a,b]"''',
        ),
        ({}, r"$env:MIXPIPE_PLUGINS='a b.py'; mixpipe resume 'C:\my runs\it''s' 'viz=[a,b]'"),
    ],
    ids=["cmd", "powershell"],
)
def test_windows_shells_get_their_own_quotes(monkeypatch, environment, expected):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        patch.setattr("os.environ", environment)
        assert command_line(WORDS, "a b.py") == expected
