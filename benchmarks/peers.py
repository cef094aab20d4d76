"""How other fitters cluster a table, prepared as their users would prepare it."""

import shutil
import subprocess
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

MCLUST = """
suppressMessages(library(mclust))
set.seed(0)
rows <- as.matrix(read.csv(file("stdin"), header = FALSE))
size <- as.integer(commandArgs(TRUE))
times <- system.time(fit <- Mclust(rows, G = if (length(size)) size, verbose = FALSE))
cat(times[1] + times[2], times[3], if (is.null(fit)) rep(1, nrow(rows)) else fit$classification)
"""


class Clustering(NamedTuple):
    labels: Any
    cpu_seconds: float = np.nan
    wall_seconds: float = np.nan


def has_mclust() -> bool:
    command = ["Rscript", "-e", "library(mclust)"]
    return bool(shutil.which("Rscript")) and not (
        subprocess.run(command, capture_output=True).returncode
    )


def numeric(frame: pd.DataFrame) -> Any:
    """Dummy-coded and median-filled, without constant columns."""
    coded = pd.get_dummies(frame, drop_first=True).astype(float)
    return coded.fillna(coded.median()).loc[:, coded.nunique() > 1].to_numpy()


def scikit_learn(frame: pd.DataFrame, size: int | None) -> Clustering:
    rows, sizes = scale(numeric(frame)), [size] if size else range(1, 10)
    fits = (GaussianMixture(each, random_state=0).fit(rows) for each in sizes)
    return Clustering(min(fits, key=lambda fit: fit.bic(rows)).predict(rows))


def k_means(frame: pd.DataFrame, size: int | None) -> Clustering | None:
    if size is None:
        return None
    return Clustering(KMeans(size, n_init=10, random_state=0).fit_predict(scale(numeric(frame))))


def mclust(frame: pd.DataFrame, size: int | None) -> Clustering:
    """Where no model can be fitted, all rows are one group. R's start is not timed."""
    np.savetxt(text := StringIO(), numeric(frame), delimiter=",")
    command = ["Rscript", "-e", MCLUST, *([str(size)] if size else [])]
    cpu, wall, *labels = subprocess.check_output(command, input=text.getvalue(), text=True).split()
    return Clustering(labels, float(cpu), float(wall))
