"""The GPU backend against the CPU's. Without a GPU, the same code runs on PyTorch's CPU device."""

import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, coins, counts, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.backends import CPU, GPU
from mixpipe.backends.block import one_hot
from mixpipe.core.data import Data
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.types import stacked
from mixpipe.families import Bernoulli, Categorical, Gaussian, Mixed, Poisson, StudentT
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.runner import fit
from mixpipe.fitting.specify import specify

torch = pytest.importorskip("torch")
from mixpipe.backends.gpu.tensors import TensorRows  # noqa: E402

pytestmark = pytest.mark.slow

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
TINY = 5e-5  # Gigabytes: a few batches, of which only some are kept.


@dataclass
class OwnScorer(Scorer):
    inner: Scorer

    def score(self, block):
        assert isinstance(block.values, np.ndarray)
        return self.inner.score(block)


@dataclass
class NumPyOnly(Poisson):
    def scorer(self, parameters):
        return OwnScorer(super().scorer(parameters))


def mixed(first):
    return Mixed(groups={first: ["x0", "x1"], "poisson": ["x2"], "categorical": ["x3"]})


TABLE = np.hstack([blobs(600, 2)[0], counts(600, 1)[0], counts(600, 1, seed=1)[0] % 4])
LATE_MISSING = np.vstack([blobs(500)[0], with_missing(blobs(100)[0])])
CASES = {
    "narrow": (Gaussian(), blobs(600, 2)[0], 3),
    "full": (Gaussian(), blobs(600, 11)[0] + np.random.default_rng(1).normal(size=(600, 11)), 3),
    "many": (Gaussian("diag"), blobs(600, 9)[0], 17),
    "bernoulli": (Bernoulli(), with_missing(coins(600)[0]), 3),
    "mixed": (mixed("gaussian"), TABLE, 3),
    "categorical": (Categorical(), counts(600)[0] % 5, 3),
    "poisson": (Poisson(), counts(600)[0], 3),
    "far": (Gaussian(), blobs(600, spacing=1e5)[0], 3),
    "far_diag": (Gaussian("diag"), blobs(600, spacing=1e5)[0], 3),
    "student_t": (StudentT(), blobs(600)[0], 3),
    "mixed_t": (mixed("student_t"), TABLE, 3),
    "late_missing": (Gaussian(), LATE_MISSING, 3),
    "all_missing": (StudentT(), with_missing(blobs(600)[0]), 3),
    "plugin": (NumPyOnly(), counts(600)[0], 3),
}
ON_DEVICE = list(CASES)[:11]
WEIGHTS = np.random.default_rng(0).integers(0, 4, 600) * 7.5


def prepared(case, n_models=1, weights=None):
    """Data, a specification, a scorer and log-weights, for components that take turns at rows."""
    family, rows, size = CASES[case]
    data = Data(rows, weights=weights)
    (family,) = specify(data, Plan(family)).values()
    turns = (one_hot(np.arange(600) // (1 + m) % size, size) for m in range(n_models))
    tallies = [family.statistics(family.encode(rows), each * data.row_weights()) for each in turns]
    scorer = family.scorer(stacked([family.estimate(each, None) for each in tallies]))
    return data, family, scorer, np.log(np.random.default_rng(0).dirichlet([5] * size, n_models))


def assert_same_pass(found, expected, tolerance=1e-10):
    scales = np.abs(expected[0]).max(axis=0).clip(1e-300)
    assert_allclose(found[0] / scales, expected[0] / scales, rtol=0, atol=tolerance)
    assert found[1] == pytest.approx(expected[1], rel=tolerance)


def both_passes(backend, data, family, *arguments):
    with CPU().open(data, family, 3) as host, backend.open(data, family, 3) as device:
        found = device.expect(*arguments)
        assert device.use_triton or not INTERPRETED
        return found, host.expect(*arguments)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("memory_gb", [None, TINY], ids=["kept", "streamed"])
@pytest.mark.parametrize(
    ("n_models", "weights", "key"),
    [(1, None, None), (2, WEIGHTS, None), (2, None, 2**52), (1, WEIGHTS, 5)],
    ids=["plain", "weighted", "drawn", "repeats"],
)
def test_a_pass(case, memory_gb, n_models, weights, key):
    data, family, scorer, log_weights = prepared(case, n_models, weights)
    backend = GPU(device=DEVICE, memory_gb=memory_gb)
    if key and "missing" in case:  # Missing cells are drawn block by block.
        with backend.open(data, family, 3) as rows:
            host = CPU(block_rows=rows.batches.block_rows)
            found = rows.expect(scorer, log_weights, key)
        with host.open(data, family, 3) as rows:
            return assert_same_pass(found, rows.expect(scorer, log_weights, key))
    return assert_same_pass(*both_passes(backend, data, family, scorer, log_weights, key))


@pytest.mark.parametrize("case", ["narrow", "full", "far_diag", "mixed_t"])
@pytest.mark.parametrize("key", [None, 3])
def test_a_pass_with_little_working_room(case, key, monkeypatch):
    for module in "table", "features", "plain":
        monkeypatch.setattr(f"mixpipe.backends.gpu.{module}.WORKING_CELLS", 2000)
    if find_spec("triton"):  # Each program then takes several tiles, as on long data.
        monkeypatch.setattr("mixpipe.backends.gpu.fused._WARPS", 8)
        monkeypatch.setattr("mixpipe.backends.gpu.fused._RESPONSIBILITIES", 3072)
    data, family, scorer, log_weights = prepared(case, 2)
    assert_same_pass(*both_passes(GPU(device=DEVICE), data, family, scorer, log_weights, key))


@pytest.mark.parametrize("case", ["narrow", "full", "many", "bernoulli", "mixed", "late_missing"])
def test_a_pass_in_float32(case):
    data, family, scorer, log_weights = prepared(case, 2, WEIGHTS * 1e40)
    backend = GPU("float32", DEVICE, TINY if case == "late_missing" else None)
    found, expected = both_passes(backend, data, family, scorer, log_weights)
    assert_same_pass(found, expected, 1e-4)
    assert found[1] != pytest.approx(expected[1], rel=1e-13), "It fell back on float64."


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_pass_with_a_component_of_no_weight(dtype):
    data, family, scorer, _ = prepared("narrow")
    log_weights = np.array([np.log(0.5), -np.inf, np.log(0.5)])
    found, expected = both_passes(GPU(dtype, DEVICE), data, family, scorer, log_weights)
    assert found[0][1, 0] == 0
    assert_same_pass(found, expected, 1e-10 if dtype == "float64" else 1e-4)


def test_impossible_binary_values():
    data, family, scorer, log_weights = prepared("categorical")
    scorer.coefficients[0, 1] = -np.inf
    scorer = LinearScorer(scorer.coefficients)
    assert_same_pass(*both_passes(GPU(device=DEVICE), data, family, scorer, log_weights))


@pytest.mark.parametrize("case", CASES)
def test_assignments(case):
    data, family, scorer, log_weights = prepared(case)
    data = Data(data.rows, labels=np.arange(600) % 3, weights=WEIGHTS)
    results = []
    for backend in GPU(device=DEVICE, memory_gb=TINY), CPU():
        with backend.open(data, family, 3) as rows:
            runs, *fields = zip(*rows.assign(scorer, log_weights[0]), strict=True)
        assert_array_equal(np.r_[runs], np.arange(600))
        results.append(map(np.concatenate, fields))
    for found, expected in zip(*results, strict=True):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


def test_streaming_keeps_within_its_limit_and_changes_no_digit():
    data, family, scorer, log_weights = prepared("full")
    with GPU(device=DEVICE, memory_gb=TINY).open(data, family, 3) as rows:
        first, second = rows.expect(scorer, log_weights), rows.expect(scorer, log_weights)
        assert 0 < len(rows.batches.kept) < len(rows.batches.runs)
        assert sum(batch.nbytes for batch in rows.batches.kept.values()) <= TINY * 1e9
    assert_same_pass(first, second, 0)


def textbook_fit(rows, family, backend):
    algorithm, start = EM(max_iter=3, tol=0), {"means": [[10, 10, 10], [30, 30, 30]]}
    return fit(Data(rows), Plan(family, algorithm, init=start, search=False, backend=backend))


@pytest.mark.parametrize("backend", [CPU(), GPU(device=DEVICE)], ids=["cpu", "gpu"])
@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16", "int64", "uint8"])
def test_tensors_of_any_dtype(backend, name):
    rows = (blobs()[0] * 3 + 30).round().clip(0, 255)
    tensor = torch.tensor(rows.T.copy(), device=DEVICE).to(getattr(torch, name)).T
    tensor.requires_grad_(tensor.is_floating_point())
    found = textbook_fit(TensorRows(tensor), Gaussian(), backend)
    assert found.objective == pytest.approx(textbook_fit(rows, Gaussian(), CPU()).objective, 1e-10)


@pytest.mark.parametrize("case", ["bernoulli", "student_t", "late_missing"])
def test_weighted_tensors(case):
    data, family, scorer, log_weights = prepared(case, weights=WEIGHTS)
    source = TensorRows(*(torch.tensor(each, device=DEVICE) for each in (data.rows, WEIGHTS)))
    found = both_passes(GPU(device=DEVICE), Data(source), family, scorer, log_weights)[0]
    with CPU().open(data, family, 3) as rows:
        assert_same_pass(found, rows.expect(scorer, log_weights))


@pytest.mark.parametrize("family", [Gaussian(), StudentT()])
def test_a_tensor_stays_on_its_device(family, monkeypatch):
    source, fetched = TensorRows(torch.tensor(blobs(50_000)[0] + 20, device=DEVICE)), []
    for method in source.read, source.take:

        def counting(selection, method=method):
            fetched.append(len((piece := method(selection)).rows))
            return piece

        monkeypatch.setattr(source, method.__name__, counting)
    textbook_fit(source, family, GPU(device=DEVICE))
    assert sum(fetched) < 25_000


def test_a_tensors_empty_rows_are_counted():
    rows = [[np.nan, np.nan], [np.nan, 1], [1, np.nan], [1, 2]]
    assert TensorRows(torch.tensor(rows, device=DEVICE)).count_empty(()) == 1


def test_a_bad_cell_of_a_tensor_is_named():
    tensor = torch.tensor(blobs(50_000)[0], device=DEVICE)
    tensor[40_000, 1] = torch.inf
    with pytest.raises(MixpipeError, match="Row 40001, column 'x1' holds inf"):
        textbook_fit(TensorRows(tensor), Gaussian(), GPU(device=DEVICE))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([torch.ones(4)], "two-dimensional"),
        ([torch.eye(4).to_sparse()], "dense and real"),
        ([torch.eye(4) * 1j], "dense and real"),
        ([torch.eye(4), torch.ones(3)], "not one per row"),
    ],
)
def test_bad_tensors(arguments, message):
    with pytest.raises(MixpipeError, match=message):
        TensorRows(*arguments)


@pytest.mark.parametrize(
    ("options", "n_gpus", "message"),
    [
        ({}, 0, "No GPU for backend=gpu"),
        ({"device": "cuda:2"}, 2, "the last is cuda:1"),
        ({"device": "tpu"}, 1, "is not cuda, cuda:N or cpu"),
        ({"dtype": "float16"}, 1, "Did you mean 'float"),
        ({"memory_gb": 0}, 1, "memory_gb=0 is not valid"),
    ],
)
def test_what_is_missing_is_said_in_one_line(options, n_gpus, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: n_gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_gpus)
    with pytest.raises(MixpipeError, match=message) as caught:
        Mixture(backend=GPU(**options)).fit(blobs()[0])
    assert "\n" not in str(caught.value)


def test_without_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MixpipeError, match=r"pip install 'mixpipe\[gpu\]'"):
        GPU().hosting(Data(blobs()[0]))


def test_naming_the_backend_imports_neither_library():
    code = "import sys, mixpipe.backends; assert not {'torch', 'triton'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class PretendCuda(torch.overrides.TorchFunctionMode):
    """Computes on the CPU, refuses what CUDA would refuse, and counts the waits for the device."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        from torch.utils._pytree import tree_leaves, tree_map_only

        name, kwargs = function.__name__, dict(kwargs or {})
        operands = tree_leaves((args, kwargs))
        there = any(isinstance(each, OnDevice) for each in operands)
        if there and function == torch.Tensor.device.__get__:
            return torch.device("cuda")
        if there:
            assert name not in ("numpy", "__array__"), "A device's tensor went to NumPy."
            assert not any(type(each) in (torch.Tensor, np.ndarray) for each in operands), name
            self.waits += name in ("cpu", "item", "tolist", "nonzero", "__bool__", "__float__")
        sent = any(isinstance(each, torch.device) and each.type == "cuda" for each in operands)
        args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (args, kwargs))
        kind = OnDevice if sent or (there and name != "cpu") else torch.Tensor
        return tree_map_only(torch.Tensor, lambda t: t.as_subclass(kind), function(*args, **kwargs))


@pytest.mark.parametrize("case", ON_DEVICE)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("weights", "key"), [(WEIGHTS, None), (None, 7)], ids=["weights", "key"])
def test_host_and_device_never_mix_and_a_pass_waits_once(case, dtype, weights, key, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    data, family, scorer, log_weights = prepared(case, weights=weights)
    with PretendCuda() as mode:
        if case in ("narrow", "student_t"):
            tensor = torch.tensor(data.rows, device=torch.device("cuda"))
            data = Data(TensorRows(tensor, weights))
            data.take(np.arange(5))
        with GPU(dtype, memory_gb=TINY, triton=False).open(data, family, 3) as rows:
            mode.waits = 0
            assert np.isfinite(rows.expect(scorer, log_weights, key)[1])
            assert mode.waits == 1 or (dtype == "float32" and mode.waits == 2)
            assert list(rows.assign(scorer, log_weights[0]))
