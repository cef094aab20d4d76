import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from mixpipe import MixpipeError
from mixpipe.datasets import MNIST, Digits, mnist

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 28, 28), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 10


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "good"
    folder.mkdir()
    for prefix, count in (("train", 30), ("t10k", 5)):
        for name, array in (("images-idx3", IMAGES[:count]), ("labels-idx1", LABELS[:count])):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            content = gzip.compress(header + array.tobytes())
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(content)
    return folder


@pytest.fixture
def server(root, tmp_path, monkeypatch):
    """A loopback server with a sound mirror at /good and a corrupt one at /corrupt."""
    (tmp_path / "corrupt").mkdir()
    for file in root.iterdir():
        monkeypatch.setitem(mnist.SHA256, file.stem, hashlib.sha256(file.read_bytes()).hexdigest())
        (tmp_path / "corrupt" / file.name).write_bytes(file.read_bytes()[:-1])
    monkeypatch.setenv("MIXPIPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}", requests
        httpd.shutdown()


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.9])
def test_pixels_are_binarised_at_the_threshold(root, threshold):
    data = MNIST(root=str(root), threshold=threshold).load()
    assert data.rows.dtype == np.uint8
    assert data.image_shape == (28, 28)
    np.testing.assert_array_equal(data.originals, IMAGES.reshape(30, -1))
    np.testing.assert_array_equal(data.rows, data.originals / 255 > threshold)


def test_digits_are_chosen_before_rows_are_counted(root):
    data = MNIST(root=str(root), digits=[2, 4], n_samples=5).load()
    assert data.labels.tolist() == [2, 4, 2, 4, 2]
    np.testing.assert_array_equal(data.originals[2], IMAGES[12].ravel())


def test_the_test_split_is_read_from_unpacked_files_too(root):
    for file in list(root.iterdir()):
        file.with_suffix("").write_bytes(gzip.decompress(file.read_bytes()))
        file.unlink()
    assert MNIST(root=str(root), split="test").load().n_rows == 5


@pytest.mark.parametrize(
    "content", [b"", b"<html>", gzip.compress(b"x" * 99, mtime=0), b"\x1f\x8b\x08"]
)
def test_a_damaged_file_is_named(root, content):
    (root / "train-labels-idx1-ubyte.gz").write_bytes(content)
    with pytest.raises(MixpipeError, match=r"train-labels.* is damaged"):
        MNIST(root=str(root)).load()


def test_a_folder_without_the_files_is_not_downloaded_into(tmp_path):
    with pytest.raises(MixpipeError, match="does not hold train-images"):
        MNIST(root=str(tmp_path), mirrors=()).load()


def test_download_passes_over_bad_mirrors_and_happens_once(server, capsys):
    url, requests = server
    dataset = MNIST(mirrors=(f"{url}/absent/", f"{url}/corrupt/", f"{url}/good"))
    np.testing.assert_array_equal(dataset.load().labels, LABELS)
    assert "Downloading train-images" in capsys.readouterr().err
    requests.clear()
    dataset.load()
    assert not requests
    assert not capsys.readouterr().err


def test_a_failed_download_says_why_and_keeps_nothing(server, tmp_path):
    url, _ = server
    with pytest.raises(MixpipeError, match=r"HTTP 404.*wrong checksum.*dataset\.root"):
        MNIST(mirrors=(f"{url}/absent/", f"{url}/corrupt/")).load()
    assert not list((tmp_path / "cache" / "mnist").iterdir())


def test_checksums_are_those_of_the_real_files(shared_data):
    for name, checksum in mnist.SHA256.items():
        content = (shared_data / "mnist" / f"{name}.gz").read_bytes()
        assert hashlib.sha256(content).hexdigest() == checksum


def test_small_digits_are_binarised_at_half_their_range():
    from sklearn.datasets import load_digits

    data = Digits().load()
    assert data.image_shape == (8, 8)
    assert data.originals.max() == 255
    np.testing.assert_array_equal(data.rows, load_digits().data / 16 > 0.5)
