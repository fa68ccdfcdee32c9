"""Workloads of the suite as a user of PyTorch would write them: with its fused ops wherever it has one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .workloads import Sizes

aten = torch.ops.aten
Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Form:
    function: Callable[..., Tensors]  # takes the fusion's inputs, and gives its outputs
    sizes: Callable[[int], Sizes]  # at which the largest input has that many elements
    against_copy: bool = False  # a row norm, a softmax or a sum


def _layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensors:
    return tuple(aten.native_layer_norm(x, w.shape, w, b, 1e-5))


def _rms_norm(x: Tensor, w: Tensor) -> Tensors:
    return tuple(aten._fused_rms_norm(x, w.shape, w, 1e-6))


def _layer_norm_backward(dy: Tensor, x: Tensor, w: Tensor, mu: Tensor, rstd: Tensor) -> Tensors:
    statistics = mu.to(x.dtype), rstd.to(x.dtype)
    return tuple(aten.native_layer_norm_backward(dy, x, w.shape, *statistics, w, w, [True] * 3))


def _cross_entropy(logits: Tensor, label: Tensor) -> Tensors:
    loss = functional.cross_entropy(logits, label[:, 0], reduction="none")[:, None].float()
    return loss, loss + logits.gather(1, label)


def _rotary_embedding(q: Tensor, cosine: Tensor, sine: Tensor) -> Tensors:
    low, high = q.chunk(2, -1)
    return ((q * cosine + torch.cat((-high, low), -1) * sine).to(q.dtype),)


def _batch_norm(x: Tensor, w: Tensor, b: Tensor, running_mean: Tensor, running_var: Tensor) -> Tensors:
    return (functional.batch_norm(x, running_mean, running_var, w, b, training=True),)


def _rows(count: str, length: str, width: int = 1024) -> Callable[[int], Sizes]:
    return lambda n: {count: max(n // width, 1), length: min(n, width)}


def _images(channels: int) -> Callable[[int], Sizes]:
    return lambda n: {"N": n // (channels * 1024), "C": channels, "H": 32, "W": 32}


FORMS = {
    "layer_norm": Form(_layer_norm, _rows("M", "N"), against_copy=True),
    "rms_norm": Form(_rms_norm, _rows("M", "N"), against_copy=True),
    "softmax_inner": Form(lambda x: (x.softmax(1),), _rows("K", "R"), against_copy=True),
    "sum_inner": Form(lambda x: (x.sum(1),), _rows("K", "R"), against_copy=True),
    "sum_outer": Form(lambda x: (x.sum(0),), _rows("R", "K"), against_copy=True),
    "layer_norm_backward": Form(_layer_norm_backward, _rows("M", "N")),
    "softmax_inner_backward": Form(lambda dy, y: (aten._softmax_backward_data(dy, y, 1, y.dtype),), _rows("K", "R")),
    "cross_entropy": Form(_cross_entropy, _rows("M", "V", 32000)),
    "batch_norm": Form(_batch_norm, _images(256)),
    "group_norm": Form(lambda x, w, b: (functional.silu(functional.group_norm(x, 32, w, b)),), _images(256)),
    "bias_gelu": Form(lambda x, b: (functional.gelu(x + b, approximate="tanh"),), _rows("M", "N")),
    "gelu_backward": Form(lambda dy, x, b: (aten.gelu_backward(dy, x + b, approximate="tanh"),), _rows("M", "N")),
    "swiglu": Form(lambda h: (functional.silu(h[:, 0]) * h[:, 1],), lambda n: _rows("M", "N")(n // 2)),
    "scale_bias_relu": Form(lambda x, scale, bias: (torch.addcmul(bias, x, scale).relu_(),), _images(256)),
    "rotary_embedding": Form(_rotary_embedding, lambda n: {"B": n // 2**20, "H": 16, "S": 512, "D": 128}),
    "transpose": Form(lambda a, b: ((b + a.t()).relu_(),), _rows("M", "N")),
}
