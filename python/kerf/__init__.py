"""Kerf, a fusion compiler for tensor programs. `kerf.torch` is its backend for torch.compile."""

from importlib.metadata import version

from ._fusion import Fusion, Parameter
from ._native import Error

__all__ = ["Error", "Fusion", "Parameter"]
__version__ = version("kerf")
