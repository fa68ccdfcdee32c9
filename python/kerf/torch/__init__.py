"""Kerf as a backend for torch.compile. `backend="kerf"` needs no import; a `Backend` also tells what it took."""

from ._backend import Backend, OpCounts

__all__ = ["Backend", "OpCounts"]
