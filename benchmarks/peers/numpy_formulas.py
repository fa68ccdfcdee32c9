"""What the Triton kernels must compute, in f64. Parameters and results are named as in the workloads."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Results = dict[str, Array]

ROOT_2_OVER_PI = float(np.sqrt(2 / np.pi))
CUBIC = 0.044715


def _row_mean(x: Array) -> Array:
    means: Array = x.mean(axis=1, keepdims=True)
    return means


def bias_gelu(x: Array, b: Array) -> Results:
    h = x + b
    return {"y": 0.5 * h * (1 + np.tanh(ROOT_2_OVER_PI * (h + CUBIC * h**3)))}


def gelu_backward(dy: Array, x: Array, b: Array) -> Results:
    h = x + b
    t = np.tanh(ROOT_2_OVER_PI * (h + CUBIC * h**3))
    return {"dx": dy * 0.5 * (1 + t + h * (1 - t * t) * ROOT_2_OVER_PI * (1 + 3 * CUBIC * h * h))}


def softmax_inner(x: Array) -> Results:
    return {"y": np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)}


def softmax_inner_backward(dy: Array, y: Array) -> Results:
    return {"dx": y * (dy - (dy * y).sum(axis=1, keepdims=True))}


def layer_norm(x: Array, w: Array, b: Array, eps: float) -> Results:
    mu = _row_mean(x)
    rstd = (_row_mean((x - mu) ** 2) + eps) ** -0.5
    return {"y": (x - mu) * rstd * w + b, "mu": mu, "rstd": rstd}


def layer_norm_backward(dy: Array, x: Array, w: Array, mu: Array, rstd: Array) -> Results:
    xhat, g = (x - mu) * rstd, dy * w
    dx = rstd * (g - _row_mean(g) - xhat * _row_mean(g * xhat))
    return {"dx": dx, "dw": (dy * xhat).sum(axis=0), "db": dy.sum(axis=0)}


def rms_norm(x: Array, w: Array, eps: float) -> Results:
    rstd = (_row_mean(x * x) + eps) ** -0.5
    return {"y": x * rstd * w, "rstd": rstd}


def rms_norm_backward(dy: Array, x: Array, w: Array, rstd: Array) -> Results:
    xhat, g = x * rstd, dy * w
    return {"dx": rstd * (g - xhat * _row_mean(g * xhat)), "dw": (dy * xhat).sum(axis=0)}


_ALL: list[Callable[..., Results]] = [
    bias_gelu,
    gelu_backward,
    softmax_inner,
    softmax_inner_backward,
    layer_norm,
    layer_norm_backward,
    rms_norm,
    rms_norm_backward,
]
FORMULAS = {formula.__name__: formula for formula in _ALL}
