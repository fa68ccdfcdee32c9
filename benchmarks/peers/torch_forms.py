"""Workloads of the suite as a user of PyTorch would write them: with its fused ops wherever it has one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .torch_translation import torch_type
from .workloads import Sizes, Workload

aten = torch.ops.aten
Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Form:
    function: Callable[..., Tensors]  # takes the fusion's inputs, and gives its outputs
    sizes: Callable[[int], Sizes]  # at which the largest tensor has that many elements
    against_copy: bool = False  # a row norm, a softmax or a sum
    integers: Callable[[Sizes, tuple[int, ...]], Tensor] = lambda sizes, shape: torch.randint(
        min(sizes.values()), shape
    )
    has_ties: bool = False  # so the positions that it gives are open
    takes_dtype: bool = False  # the workload's, since no input has it

    def of(self, workload: Workload) -> Callable[..., Tensors]:
        dtype = getattr(torch, torch_type(workload.dtype))
        return functools.partial(self.function, dtype=dtype) if self.takes_dtype else self.function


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


def _cache_append(keys: Tensor, values: Tensor, k: Tensor, v: Tensor, positions: Tensor) -> Tensors:
    sequences = torch.arange(len(keys), device=keys.device)[:, None]
    for cache, new in ((keys, k), (values, v)):
        cache[sequences, :, positions[:, 0, :, 0]] = new.transpose(1, 2)
    return ()


def _embedding_backward(table: Tensor, ids: Tensor, g: Tensor) -> Tensors:
    return (aten.embedding_dense_backward(g, ids, len(table), -1, False),)


def _expert_combine(hidden: Tensor, tokens: Tensor, results: Tensor, weights: Tensor) -> Tensors:
    hidden.index_add_(0, tokens, (results * weights).to(hidden.dtype))
    return ()


def _expert_routing(logits: Tensor, scale: Tensor) -> Tensors:
    best, chosen = logits.softmax(1, dtype=torch.float32).topk(len(scale))
    return chosen, best / best.sum(1, keepdim=True) * scale


def _top_k(logits: Tensor) -> Tensors:
    best, tokens = logits.topk(50)
    return tokens, best.softmax(1, dtype=torch.float32)


def _top_p(logits: Tensor) -> Tensors:
    ordered, tokens = logits.sort(descending=True, stable=True)
    probability = ordered.softmax(1, dtype=torch.float32)
    return tokens, probability.minimum((0.9 - probability.cumsum(1) + probability).relu_())


def _normalise_image(image: Tensor, centre: Tensor, scale: Tensor, *, dtype: torch.dtype) -> Tensors:
    return (((image / 255 - centre) * scale).permute(0, 3, 1, 2).to(dtype, memory_format=torch.contiguous_format),)


def _quantised(x: Tensor, most: int) -> Tensors:
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / most
    return x * scale.reciprocal(), scale


def _quantise_rows(x: Tensor) -> Tensors:
    q, scale = _quantised(x, 127)
    return q.round_().to(torch.int8), scale


def _quantise_blocks(x: Tensor) -> Tensors:
    q, scale = _quantised(x, 448)
    return q.to(torch.float8_e4m3fn), scale


def _few(elements: int) -> int:
    """A sort does not wait for memory, and more would take PyTorch seconds for each call."""
    return min(elements, 2**23)


def _below(symbol: str) -> Callable[[Sizes, tuple[int, ...]], Tensor]:
    return lambda sizes, shape: torch.randint(sizes[symbol], shape)


def _rows(count: str, length: str, width: int = 1024) -> Callable[[int], Sizes]:
    return lambda n: {count: max(n // width, 1), length: min(n, width)}


def _images(channels: int) -> Callable[[int], Sizes]:
    return lambda n: {"N": n // (channels * 1024), "C": channels, "H": 32, "W": 32}


DENSE_FORMS = {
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

# Scans, scatters, sorts and narrow types.
IRREGULAR_FORMS = {
    "running_sum": Form(lambda x: (x.cumsum(1),), _rows("K", "R", 4096)),
    "running_sum_outer": Form(
        lambda g: (g.flip(1).cumsum(1).flip(1),), lambda n: {"B": n // 2**20, "T": 1024, "D": 1024}
    ),
    "cumulative_softmax": Form(lambda x: (x.softmax(1).cumsum(1),), _rows("M", "N", 4096)),
    "cache_append": Form(
        _cache_append,
        lambda n: {"B": n // 2**20, "H": 8, "S": 1024, "D": 128, "T": 64},
        integers=lambda sizes, shape: (
            torch.randint(sizes["S"] - sizes["T"], (shape[0], 1, 1, 1)) + torch.arange(sizes["T"])[:, None]
        ),
    ),
    "embedding_backward": Form(
        _embedding_backward, lambda n: {"V": n // 768, "D": 768, "T": n // 768 // 4}, integers=_below("V")
    ),
    "expert_combine": Form(
        _expert_combine, lambda n: {"T": n // 2048, "K": n // 1024, "D": 1024}, integers=_below("T")
    ),
    "histogram": Form(
        lambda bins, at, w: (bins.index_add(0, at, w),), lambda n: {"N": 1024, "K": n // 2}, integers=_below("N")
    ),
    "expert_routing": Form(_expert_routing, lambda n: {"T": _few(n) // 128, "E": 128, "K": 8}, has_ties=True),
    "top_k_vocabulary": Form(_top_k, _rows("B", "V", 128256), has_ties=True),
    "top_p_sampling": Form(_top_p, lambda n: _rows("B", "V", 32000)(_few(n))),
    "sort": Form(lambda x: tuple(x.sort(stable=True)), lambda n: _rows("K", "R")(_few(n))),
    "normalise_image": Form(
        _normalise_image,
        lambda n: {"B": n // (3 * 224 * 224), "H": 224, "W": 224},
        integers=lambda _, shape: torch.randint(256, shape, dtype=torch.uint8),
        takes_dtype=True,
    ),
    "quantise_rows": Form(_quantise_rows, _rows("M", "N", 4096)),
    "quantise_blocks": Form(_quantise_blocks, lambda n: {"M": n // 4096, "K": 32}),
    "dequantise_blocks": Form(
        lambda q, scale, dtype: ((q.float() * scale).to(dtype),), lambda n: {"R": n // 2**17, "C": 8}, takes_dtype=True
    ),
}
FORMS = DENSE_FORMS | IRREGULAR_FORMS
