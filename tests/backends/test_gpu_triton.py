"""The Triton kernels. Triton either interprets or compiles for the life of a process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import blobs, textbook

from mixpipe.backends import GPU

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
from mixpipe.backends.gpu import fused, kernels  # noqa: E402

pytestmark = pytest.mark.slow

compiling = pytest.mark.skipif("TRITON_INTERPRET" in os.environ, reason="Triton is interpreting")


@compiling
def test_interpreted_kernels_match_the_cpu():
    chosen = (
        "(working_room and (narrow or full)) or weighted-kept-many or plain-kept-bernoulli"
        " or (in_float32 and mixed) or (no_weight and float32)"
    )
    command = ["-m", "pytest", "-q", str(Path(__file__).with_name("test_gpu.py")), "-k", chosen]
    done = subprocess.run(
        [sys.executable, *command],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def compiled(kernel, options, dtype):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    constants = {name: value for name, value in options.items() if name.isupper()}
    pointers = dict.fromkeys(
        ["columns", "weights", "coefficients", "responsibilities"], f"*{dtype}"
    ) | {
        "factors": "*i32",
        "output": "*fp64" if options.get("FUSED") else f"*{dtype}",
        "partial_totals": "*fp64",
        "partial_sums": "*fp64",
    }
    names = kernel.arg_names
    signature = {
        name: "constexpr" if name.isupper() else pointers.get(name, "i32") for name in names
    }
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, name in enumerate(names)
        if name in (*pointers, "stride", "n_rows")
    }
    launch = {name: value for name, value in options.items() if not name.isupper()}
    source = ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32), options=launch)


@compiling
@pytest.mark.parametrize(("dtype", "itemsize"), [("fp32", 4), ("fp64", 8)])
@pytest.mark.parametrize(("size", "n_features"), [(8, 6), (32, 2145)])
def test_kernels_compile_for_an_h100(dtype, itemsize, size, n_features, tmp_path):
    jobs = [
        (
            kernels.find_responsibilities,
            fused.responsibility_options(size, n_features, itemsize, False),
        )
    ]
    if not jobs[0][1]["FUSED"]:
        jobs.append((kernels.collect, fused.collecting_options(size, n_features)))
    for kernel, options in jobs:
        result = compiled(kernel, options, dtype)
        assert result.metadata.shared <= 48 * 1024
        assert not re.search(r"\.tf32|\batom\.|\bred\.", result.asm["ptx"])
        (binary := tmp_path / "kernel.cubin").write_bytes(result.asm["cubin"])
        tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
        assert "STACK:0 " in subprocess.check_output([tool, "-res-usage", binary], text=True)


def test_pytorch_takes_over_if_a_launch_fails(monkeypatch):
    class TooLarge:
        def __getitem__(self, grid):
            raise triton.OutOfResources(2**20, 2**16, "shared memory")

    monkeypatch.setattr(kernels, "find_responsibilities", TooLarge())
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    rows = blobs()[0]
    with pytest.warns(RuntimeWarning, match="PyTorch does its work: out of resource") as caught:
        model = textbook(3, 4, backend=GPU(device="cpu")).fit(rows)
    assert len(caught) == 1
    assert np.allclose(model.history_, textbook(3, 4).fit(rows).history_, rtol=1e-10)
