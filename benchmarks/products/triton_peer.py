"""Launches Triton's kernels for the suite's products and attention in each of the usual configurations."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, replace

import torch
import triton
import triton.language as tl
from peers.emulator import Emulator, upload
from peers.errors import PeerError
from peers.graph import Graph, parse_graph
from peers.kerfc import Json, Kerfc
from peers.torch_samples import Sample
from peers.torch_translation import torch_type
from peers.workloads import Case
from torch import Tensor
from triton.runtime.errors import OutOfResources
from triton.tools.tensor_descriptor import TensorDescriptor

from . import triton_kernels

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Configuration:
    tile: tuple[int, ...]  # rows, columns and terms of a product; queries and keys of attention
    warps: int
    stages: int
    described: bool = False
    strided_weights: bool = False

    def __str__(self) -> str:
        tile = "x".join(map(str, self.tile))
        forms = ", tensor copies" * self.described + ", strided weights" * self.strided_weights
        return f"{tile}, {self.warps} warps, {self.stages} stages{forms}"


# The terms are those of 16-bit operands; 8-bit ones take twice as many.
PRODUCTS = (
    Configuration((128, 256, 64), 8, 3),
    Configuration((256, 128, 64), 8, 3),
    Configuration((128, 128, 64), 8, 4),
    Configuration((128, 128, 64), 4, 3),
    Configuration((128, 128, 32), 4, 4),
    Configuration((128, 64, 64), 4, 4),
    Configuration((64, 64, 64), 4, 5),
)
PRODUCTS_OF_FEW_ROWS = (
    Configuration((16, 16, 256), 2, 5),
    Configuration((16, 32, 256), 4, 4),
    Configuration((16, 32, 128), 2, 5),
    Configuration((16, 64, 256), 4, 3),
    Configuration((16, 64, 128), 4, 5),
    Configuration((16, 128, 64), 4, 5),
)
ATTENTION = (
    Configuration((128, 128), 8, 3),
    Configuration((128, 64), 8, 3),
    Configuration((128, 64), 4, 3),
    Configuration((64, 64), 4, 3),
)
ATTENTION_OF_FEW_ROWS = (Configuration((16, 64), 4, 4), Configuration((16, 128), 4, 3), Configuration((16, 128), 8, 4))
FEW_ROWS = 16


def _described(matrix: Tensor | None, tile: tuple[int, ...], configuration: Configuration) -> object:
    if matrix is None or not configuration.described:
        return matrix
    if matrix.stride(1) != 1:
        matrix, tile = matrix.T, tile[::-1]
    return TensorDescriptor.from_tensor(matrix, list(tile))


def _operands(family: str, given: Tensors) -> tuple[Tensor, Tensor]:
    if family == "linear_backward_input":
        return given["dy"], given["w"]
    if family == "linear_backward_weights":
        return given["dy"].T, given["x"]
    return given["x"], given["gate" if family == "gated_pair" else "w"].T


def _layout(matrix: Tensor, is_strided: bool) -> str:
    return "rows" if matrix.stride(1) == 1 else "strided" if is_strided else "transposed"


def _product(case: Case, given: Tensors, out: Tensor, configuration: Configuration) -> None:
    a, b = _operands(case.workload.family, given)
    sizes, tile = (*out.shape, len(b)), configuration.tile
    triton_kernels.product[(triton.cdiv(sizes[0], tile[0]) * triton.cdiv(sizes[1], tile[1]),)](
        _described(a, (tile[0], tile[2]), configuration),
        _described(b, (tile[2], tile[1]), configuration),
        _described(given["up"].T if "up" in given else None, (tile[2], tile[1]), configuration),
        _described(out, tile[:2], configuration),
        *map(given.get, ("b", "residual", "token_scale", "scale")),
        *sizes,
        tile,
        tuple(size % extent == 0 for size, extent in zip(sizes, tile, strict=True)),
        (_layout(a, not configuration.described), _layout(b, configuration.strided_weights)),
        tl.float32 if a.is_floating_point() else tl.int32,
        configuration.described,
        num_warps=configuration.warps,
        num_stages=configuration.stages,
    )


def _attention(case: Case, given: Tensors, out: Tensor, configuration: Configuration) -> None:
    (batch, heads, rows, width), keys, tile = out.shape, given["k"].shape[2], configuration.tile
    triton_kernels.attention[triton.cdiv(rows, tile[0]), batch * heads](
        given["q"],
        *(_described(given[name].view(-1, width), (tile[1], width), configuration) for name in "kv"),
        out,
        float(case.workload.scalars["scale"]),
        rows,
        keys,
        width,
        tile,
        (rows % tile[0] == 0, keys % tile[1] == 0),
        case.workload.family == "attention_causal",
        configuration.described,
        num_warps=configuration.warps,
        num_stages=configuration.stages,
    )


def _launch(case: Case, given: Tensors, out: Tensor, configuration: Configuration) -> None:
    (_attention if "q" in given else _product)(case, given, out, configuration)


def _configurations(given: Tensors, out: Tensor) -> list[Configuration]:
    has_few_rows = out.shape[-2] <= FEW_ROWS
    found: tuple[Configuration, ...]
    if "q" in given:
        found = ATTENTION_OF_FEW_ROWS if has_few_rows else ATTENTION
    else:
        found = PRODUCTS_OF_FEW_ROWS if has_few_rows else PRODUCTS
    if "token_scale" in given:
        found = tuple(replace(one, tile=(*one.tile[:2], 2 * one.tile[2])) for one in found)
    if "up" in given and not has_few_rows:
        # Two products share the registers.
        found = tuple(replace(one, tile=(one.tile[0], one.tile[1] // 2, one.tile[2])) for one in found)
    has_tensor_copies = torch.cuda.get_device_capability()[0] >= 9
    return [*found, *(replace(one, described=True) for one in found if has_tensor_copies)]


def _empty(graph: Graph, name: str) -> Tensor:
    value = graph.values[name]
    return torch.empty(value.shape, dtype=getattr(torch, torch_type(value.dtype)), device="cuda")


def _check(kerfc: Kerfc, device: str, case: Case, configuration: Configuration) -> None:
    """Runs every block at a small size, and compares the result with Kerf's."""
    small = Case(case.workload, case.workload.sizes("check")[0])
    sample = Sample(kerfc, small, f"emu:{device}")
    (name,) = sample.graph.outputs
    out = _empty(sample.graph, name)
    _launch(small, {name: upload(tensor) for name, tensor in sample.inputs.items()}, out, configuration)
    try:
        sample.check({name: out.cpu()})
    except PeerError as error:
        raise PeerError(f"Triton with {configuration} on {small.name}: {error}") from None


def profile_configurations(kerfc: Kerfc, device: str, case: Case) -> Json:
    """Of those that fit the device. The fastest has had its values checked."""
    graph, emulator = parse_graph(kerfc.graph(case.workload), case.sizes), Emulator()
    given, out = {name: _empty(graph, name) for name in graph.inputs}, _empty(graph, graph.outputs[0])
    profiles: dict[Configuration, Json] = {}

    def fastest_with(configurations: list[Configuration]) -> Configuration:
        for one in configurations:
            with contextlib.suppress(OutOfResources):
                (profiles[one],) = emulator.profile(functools.partial(_launch, case, given, out, one))
        if not profiles:
            raise PeerError(f"none of Triton's configurations for {case.name} fits {device}")
        return min(profiles, key=lambda one: profiles[one]["time_us"])

    best = fastest_with(_configurations(given, out))
    if not best.described and "q" not in given and _operands(case.workload.family, given)[1].stride(1) != 1:
        best = fastest_with([replace(best, strided_weights=True)])
    _check(kerfc, device, case, best)
    return {str(configuration): profile for configuration, profile in profiles.items()}
