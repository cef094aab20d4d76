"""Textbook iterations on a GPU: whole fits of rows that are there already, from the same start."""

import logging
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from benchmarks.cases import Case, overlapping
from benchmarks.isolation import Measurement, isolated

WORKLOADS = [
    Case("full", 10_000_000, 2, 8, n_iterations=50),
    Case("full", 2_000_000, 16, 16, n_iterations=50),
    Case("full", 500_000, 64, 32, n_iterations=50),
    Case("diag", 2_000_000, 64, 64, n_iterations=50),
]


def tensors(work: Case, dtype: str, device: str) -> tuple[Any, dict[str, Any]]:
    import torch

    torch.set_default_dtype(getattr(torch, dtype))  # The peers make their sums with it.
    rows, start = overlapping(work)
    return torch.tensor(rows.astype(dtype), device=device), start


def finished(model: Any, rows: Any) -> Any:
    """The model, once the device has done all that it was given."""
    import torch

    if rows.is_cuda:
        torch.cuda.synchronize()
    return model


def mixpipe(work: Case, dtype: str, device: str, triton: bool = True) -> Any:
    from mixpipe.algorithms import EM
    from mixpipe.backends import GPU
    from mixpipe.backends.gpu.tensors import TensorRows
    from mixpipe.core.data import Data
    from mixpipe.families import Gaussian
    from mixpipe.fitting.plan import Plan
    from mixpipe.fitting.runner import fit

    rows, start = tensors(work, dtype, device)
    algorithm = EM(max_iter=work.iterations, tol=0, accelerate=False)
    backend = GPU(dtype, device, triton=triton)
    plan = Plan(Gaussian(work.model), algorithm, init=start, search=False, backend=backend)
    return lambda: fit(Data(TensorRows(rows)), plan), lambda done: done.log_likelihood / len(rows)


def mixpipe_without_triton(work: Case, dtype: str, device: str) -> Any:
    return mixpipe(work, dtype, device, triton=False)


def gmmx(work: Case, dtype: str, device: str) -> Any:
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    rows, start = overlapping(work)
    placed = jax.device_put(rows.astype(dtype), jax.devices(device)[0])
    model = GaussianMixtureModelJax.from_squeezed(**start, covariance_type=work.model)
    fitter = EMFitter(max_iter=work.iterations, tol=0, reg_covar=0)
    return (
        lambda: jax.block_until_ready(fitter.fit(placed, model)),
        lambda result: float(np.mean(np.asarray(result.gmm.score_samples(placed)), dtype=float)),
    )


def torchgmm(work: Case, dtype: str, device: str) -> Any:
    """Its estimator takes no start covariances, so this runs the loop that the estimator runs."""
    import torch
    from pytorch_lightning import Trainer
    from torchgmm.base.data import DataLoader, collate_tensor, dataset_from_tensors
    from torchgmm.bayes.gmm import GaussianMixtureModel, GaussianMixtureModelConfig
    from torchgmm.bayes.gmm.lightning_module import GaussianMixtureLightningModule

    logging.disable(logging.INFO)
    rows, start = tensors(work, dtype, device)
    loader = DataLoader(dataset_from_tensors(rows), batch_size=len(rows), collate_fn=collate_tensor)
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")

    def call() -> Any:
        config = GaussianMixtureModelConfig(work.n_components, work.n_columns, work.model)
        model = GaussianMixtureModel(config)
        model.component_probs.copy_(torch.tensor(start["weights"]))
        model.means.copy_(torch.tensor(start["means"]))
        model.precisions_cholesky.copy_(torch.tensor(start["covariances"]))  # Both are identities.
        Trainer(
            accelerator=device,
            devices=1,
            precision=torch.finfo(rows.dtype).bits,
            max_epochs=work.iterations,
            **dict.fromkeys(quiet, False),
        ).fit(GaussianMixtureLightningModule(model, 0, covariance_regularization=0), loader)
        return finished(model, rows)

    return call, lambda model: float(model.to(device)(rows)[1].double().mean())


def pomegranate(work: Case, dtype: str, device: str) -> Any:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    rows, start = tensors(work, dtype, device)

    def call() -> Any:
        weights, means, covariances = (
            torch.tensor(each, dtype=rows.dtype) for each in start.values()
        )
        parts = [
            Normal(mean, covariance, work.model, check_data=False)
            for mean, covariance in zip(means, covariances, strict=True)
        ]
        model = GeneralMixtureModel(parts, weights, max_iter=work.iterations, check_data=False)
        model.tol = -inf  # It refuses this as an option, and rounding can make a gain negative.
        return finished(model.to(device).fit(rows), rows)

    return call, lambda model: float(model.log_probability(rows).double().mean())


def measure(contender: Any, *arguments: Any) -> Measurement | str:
    try:
        return isolated(contender, *arguments)
    except RuntimeError as error:  # Out of memory, or a JAX without CUDA.
        return str(error).strip().splitlines()[0][:50]


def compare(table: Table, work: Case, dtype: str, device: str) -> bool:
    ours, each = isolated(mixpipe, work, dtype, device), 1000 / work.iterations
    assert not isinstance(ours, str), ours
    table.add_row(str(work), dtype, "mixpipe", f"{ours.seconds * each:.3g}")
    passed, peers_run = True, 0
    peers = [gmmx] * (dtype == "float32") + [torchgmm, pomegranate]  # gmmx has float32 only.
    for other in [mixpipe_without_triton, *peers]:
        name, theirs = other.__name__.replace("_", " "), measure(other, work, dtype, device)
        if isinstance(theirs, str):
            table.add_row("", "", f"{name}: {theirs}")
            continue
        ratio, required = theirs.seconds / ours.seconds, 2 * (other in peers)
        gap = abs(theirs.result - ours.result)
        agrees = gap < (1e-3 if dtype == "float32" else 1e-8) * abs(ours.result)
        passed, peers_run = passed and ratio >= required and agrees, peers_run + (other in peers)
        table.add_row(
            *("", "", name, f"{theirs.seconds * each:.3g}", f"{ratio:.1f}x"),
            (f"{required:g}x" if required else "") + ("" if ratio >= required else " MISSED"),
            f"{gap:.0e}" + ("" if agrees else " DIFFERS"),
        )
    table.add_section()
    return passed and peers_run > 0


def gpu_name() -> str | None:
    if not find_spec("torch"):
        return None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def run(data: Path | None) -> tuple[Table, bool]:
    name = gpu_name()
    table = Table(title=f"One textbook iteration on {name or 'a GPU'}")
    for heading in ("workload", "dtype", "fitter", "ms", "ratio", "required", "gap per row"):
        table.add_column(heading, justify="left" if len(table.columns) < 3 else "right")
    if name is None:
        table.add_row("skipped: no GPU")
        return table, True
    dtypes = "float32", "float64"
    met = [compare(table, work, dtype, "cuda") for work in WORKLOADS for dtype in dtypes]
    return table, all(met)
