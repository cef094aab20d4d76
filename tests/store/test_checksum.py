import numpy as np
import pytest
from support import blobs

from mixpipe import MixpipeError, Mixture


def test_any_flipped_bit_is_noticed(tmp_path):
    path, rng = tmp_path / "model.h5", np.random.default_rng(0)
    Mixture(2).fit(blobs()[0]).save(path)
    whole = path.read_bytes()
    for byte in [*range(0, 640, 5), *rng.integers(len(whole), size=300)]:
        flipped = bytearray(whole)
        flipped[byte] ^= 1 << rng.integers(8)
        path.write_bytes(flipped)
        with pytest.raises(MixpipeError, match="damaged"):
            Mixture.load(path)
