"""Runs a function with and without Kerf, and compares outputs, layouts and gradients."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kerf.torch import Backend


def _run(function, inputs):
    inputs = tree_map_only(torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), inputs)
    torch.manual_seed(1)
    outputs = tree_leaves(function(*inputs))
    wanted = [x for x in inputs if torch.is_tensor(x) and x.requires_grad]
    followed = [y for y in outputs if y.requires_grad]
    seeds = [torch.randn(y.shape, dtype=y.dtype) for y in followed]
    gradients = torch.autograd.grad(followed, wanted, seeds, allow_unused=True) if followed else ()
    return outputs, gradients, inputs


def check(function, *calls, dynamic=False, tolerance=None, **options):
    """Each call is a tuple of arguments. Returns the backend's counts."""
    backend = Backend(**options)
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)
    for inputs in calls:
        expected, actual = _run(function, inputs), _run(compiled, inputs)
        torch.testing.assert_close(actual, expected, equal_nan=True, rtol=tolerance, atol=tolerance)
        for mine, eager in zip(actual[0], expected[0], strict=True):
            long_axes = [axis for axis, size in enumerate(eager.shape) if size > 1]
            assert [mine.stride(axis) for axis in long_axes] == [eager.stride(axis) for axis in long_axes]
    return backend.ops


def check_taken(function, *calls, **options):
    ops = check(function, *calls, **options)
    assert not ops.left, ops.reasons
    assert ops.taken


def allocated_bytes(function, *inputs):
    """All that one call takes from PyTorch's allocator."""
    with torch.profiler.profile(profile_memory=True) as profile:
        function(*inputs)
    return sum(max(event.nbytes(), 0) for event in profile.profiler.kineto_results.events())


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype).requires_grad_()
