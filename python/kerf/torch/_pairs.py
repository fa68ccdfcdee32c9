"""PyTorch's ops that give values with their positions, as two ops of one result each. Kerf shares their work again."""

from collections.abc import Callable
from typing import Any

import torch

from ._values import is_plain

aten = torch.ops.aten

_LIBRARY = torch.library.Library("kerf", "FRAGMENT")


def _define(name: str, arguments: str, function: Callable[..., torch.Tensor]) -> Any:
    _LIBRARY.define(f"{name}(Tensor x, {arguments}) -> Tensor")
    _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kerf::{name}", function, lib=_LIBRARY)
    return getattr(torch.ops.kerf, name).default


_ORDER, _SELECTION = "int dim, bool descending", "SymInt k, int dim, bool largest"
SORT = _define("sort", _ORDER, lambda x, dim, descending: x.sort(stable=True, dim=dim, descending=descending).values)
ARGSORT = _define("argsort", _ORDER, lambda x, dim, descending: x.argsort(stable=True, dim=dim, descending=descending))
TOPK = _define("topk", _SELECTION, lambda *arguments: torch.topk(*arguments).values)
ARGTOPK = _define("argtopk", _SELECTION, lambda *arguments: torch.topk(*arguments).indices)
CUMMAX = _define("cummax", "int dim", lambda x, dim: x.cummax(dim).values)
CUMMIN = _define("cummin", "int dim", lambda x, dim: x.cummin(dim).values)


def _sort(x: torch.Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    """A stable order is one of those that an unstable sort may give."""
    return (SORT(x, dim, descending), ARGSORT(x, dim, descending)) if is_plain(x) else NotImplemented


def _topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return (TOPK(x, k, dim, largest), ARGTOPK(x, k, dim, largest)) if is_plain(x) else NotImplemented


def _running_best(scan: Any) -> Callable[..., Any]:
    def decompose(x: torch.Tensor, dim: int) -> Any:
        """PyTorch's position is that of the last best element, or of the last NaN."""
        if not is_plain(x):
            return NotImplemented
        best = scan(x, dim)
        positions = torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))
        return best, CUMMAX(torch.where((x == best) | x.isnan(), positions, 0), dim)

    return decompose


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.sort.default: _sort,
    aten.sort.stable: _sort,
    aten.topk.default: _topk,
    aten.cummax.default: _running_best(CUMMAX),
    aten.cummin.default: _running_best(CUMMIN),
}
