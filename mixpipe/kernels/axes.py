"""Variances along axes, with volume, shape or the axes themselves shared among components.

The updates are those of Celeux and Govaert (1995).
"""

import numpy as np

from mixpipe.kernels.jit import Array, inner, kernel


@kernel
def share_variances(weights: Array, observed: Array, same_volume: bool, same_shape: bool) -> Array:
    """The likeliest volume * shape for K x D observed variances; a shape has a product of one."""
    n_components, size = observed.shape
    shapes, volumes = np.empty((n_components, size)), np.ones(n_components)
    for _ in range(200 if same_shape and not same_volume else 1):
        for k in range(1 if same_shape else n_components):
            log_product = 0.0
            for i in range(size):
                shapes[k, i] = 0.0 if same_shape else observed[k, i]
                for other in range(n_components if same_shape else 0):
                    shapes[k, i] += weights[other] * observed[other, i] / volumes[other]
                log_product += np.log(shapes[k, i])
            for i in range(size):
                shapes[k, i] /= np.exp(log_product / size)
        moved = 0.0
        for k in range(n_components):
            volume = 0.0
            for i in range(size):
                volume += observed[k, i] / shapes[0 if same_shape else k, i] / size
            moved, volumes[k] = max(moved, abs(volume / volumes[k] - 1)), volume
        if moved < 1e-10:
            break
    common, variances = 0.0, np.empty((n_components, size))
    for k in range(n_components):
        common += weights[k] * volumes[k]
    for k in range(n_components):
        for i in range(size):
            volume = common if same_volume else volumes[k]
            variances[k, i] = volume * shapes[0 if same_shape else k, i]
    return variances


@inner
def _turn(first: Array, second: Array, cosine: float, sine: float) -> None:
    for i in range(len(first)):
        a, b = first[i], second[i]
        first[i], second[i] = cosine * a + sine * b, cosine * b - sine * a


@kernel
def turn_axes(
    weights: Array, spreads: Array, axes: Array, same_volume: bool, same_shape: bool
) -> Array:
    """Improve the common `axes` in place, and return the variances along them.

    `spreads` are the K covariances in the frame of those axes, and turn with them. Each pair of
    axes takes its best angle in turn, so the likelihood never falls (after Flury and
    Gautschi 1986).
    """
    n_components, size = spreads.shape[:2]
    observed, widest = np.empty((n_components, size)), 1.0
    for sweep in range(21):
        for k in range(n_components):
            for i in range(size):
                observed[k, i] = max(spreads[k, i, i], 1e-300)
        variances = share_variances(weights, observed, same_volume, same_shape)
        if widest < 1e-7 or sweep == 20:
            break
        widest = 0.0
        for i in range(size):
            for j in range(i):
                along = across = 0.0
                for k in range(n_components):
                    contrast = weights[k] * (1 / variances[k, j] - 1 / variances[k, i])
                    along += contrast * (spreads[k, i, i] - spreads[k, j, j])
                    across += contrast * 2 * spreads[k, i, j]
                angle = np.arctan2(across, along) / 2
                widest, cosine, sine = max(widest, abs(angle)), np.cos(angle), np.sin(angle)
                _turn(axes.T[i], axes.T[j], cosine, sine)
                for k in range(n_components):
                    _turn(spreads[k, :, i], spreads[k, :, j], cosine, sine)
                    _turn(spreads[k].T[:, i], spreads[k].T[:, j], cosine, sine)
    return variances
