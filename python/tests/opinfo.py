"""Runs PyTorch's own OpInfo samples through the backend, and compares them with eager PyTorch.

A trial's seed draws the op, type and sample, and whether it is strided, dynamic, in place or differentiated. A trial
that fails without Kerf too is PyTorch's fault, and is only counted. The exit status is 1 if any other fails, or if Kerf
took nothing.
"""

import argparse
import itertools
import logging
import random
import re
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import (
    foreach_binary_op_db,
    foreach_other_op_db,
    foreach_pointwise_op_db,
    foreach_reduce_op_db,
    foreach_unary_op_db,
    op_db,
)
from torch.utils._pytree import tree_leaves, tree_map_only

from kerf.torch import Backend
from kerf.torch._values import TYPE_NAMES

_FOREACH = foreach_unary_op_db + foreach_binary_op_db + foreach_pointwise_op_db + foreach_reduce_op_db
# Their results are random or not initialised, or they are PyTorch's whatever the backend.
_LEFT_OUT = (
    r"empty|rand|normal|bernoulli|multinomial|uniform|cauchy|exponential|geometric|dropout|rrelu|fractional|resize|jiterator"
    r"|sparse|fft\.|linalg\.(?!.*norm|cross|vecdot)|_lowrank|conv|cholesky|^(lu|qr|svd|ormqr|geqrf|i?stft)"
)
# Of an error against the result in f64, as a share of that result's largest value.
_TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# Drawing all samples of some ops would take longer than a trial.
_MAX_SAMPLES = 100


def ops_matching(pattern: str) -> list[Any]:
    ops = [op for op in op_db + _FOREACH + foreach_other_op_db if not re.search(_LEFT_OUT, op.full_name)]
    return [op for op in ops if re.search(pattern, op.full_name) and op.supported_dtypes("cpu") & TYPE_NAMES.keys()]


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides and offset."""
    if tensor.layout != torch.strided:
        return tensor.detach().clone()
    storage = tensor.untyped_storage().clone()
    copy = torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)


def _in_f64(tensor: torch.Tensor) -> torch.Tensor:
    return (
        tensor.detach().double().requires_grad_(tensor.requires_grad) if tensor.is_floating_point() else tensor.clone()
    )


@dataclass
class Trial:
    op: Any
    arguments: tuple[Any, Sequence[Any], dict[str, Any]]
    traits: list[str]

    def __str__(self) -> str:
        shown = tree_map_only(torch.Tensor, lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}", self.arguments)
        return " ".join([self.op.full_name, *self.traits, str(shown)[:400]])

    def results(self, backend: Any = None, prepare: Any = _copy) -> list[Any]:
        """The outputs, the updated operand, and the gradients."""
        op = self.op.inplace_variant if "in-place" in self.traits else self.op.op

        def function(x: Any, rest: Sequence[Any], keywords: dict[str, Any]) -> Any:
            result = op(x, *rest, **keywords)
            if self.op.name != "topk":
                return result
            # Which of equal elements it takes is open, and so is the order unless it sorts.
            axis = [*rest, -1][1] if x.ndim else 0
            return result.values.sort(axis).values, x.gather(axis, result.indices).sort(axis).values

        if backend is not None:
            torch.compiler.reset()
            function = torch.compile(function, backend=backend, dynamic="dynamic" in self.traits)
        arguments = tree_map_only(torch.Tensor, prepare, self.arguments)
        outputs = tree_leaves((function(*arguments), arguments[0] if "in-place" in self.traits else ()))
        followed, wanted = (
            [x for x in some if getattr(x, "requires_grad", 0)] for some in (outputs, tree_leaves(arguments))
        )
        seeds = [torch.arange(y.numel()).add(1).cos().view(y.shape).to(y.dtype) for y in followed]
        gradients = torch.autograd.grad(followed, wanted, seeds, materialize_grads=True) if followed and wanted else ()
        return [*outputs, *gradients]

    def fault(self, backend: Any, expected: list[Any]) -> str | None:
        try:
            for at, (mine, eager) in enumerate(zip(self.results(backend), expected, strict=True)):
                self._compare(at, mine, eager)
        except Exception as error:
            return f"{type(error).__name__}: {str(error).strip()[:600]}"
        return None

    def _compare(self, at: int, mine: Any, eager: Any) -> None:
        try:
            torch.testing.assert_close(mine, eager, equal_nan=True)
        except AssertionError:
            # PyTorch rounds after each op, so it may be the one that is further from the truth.
            if not torch.is_tensor(eager) or eager.dtype not in _TOLERANCES or mine.dtype != eager.dtype:
                raise
            exact = self.results(prepare=_in_f64)[at].detach().double()
            tolerance = _TOLERANCES[eager.dtype]
            scale = float(exact.nan_to_num(0, 0, 0).abs().max())
            if not torch.isclose(mine.double(), exact, tolerance, tolerance * scale, equal_nan=True).all():
                raise


def draw(seed: int, ops: Sequence[Any]) -> Trial:
    choices = random.Random(seed)
    op = ops[seed % len(ops)]
    dtype = choices.choice(sorted(op.supported_dtypes("cpu") & TYPE_NAMES.keys(), key=str))
    # In a half type, values tie often, and then the gradient depends on who rounds when.
    can_differentiate = op.supports_autograd and dtype in (torch.float32, torch.float64)
    traits = [trait for trait in ("strided", "dynamic") if choices.random() < 0.25]
    if can_differentiate and choices.random() < 0.7:
        traits.append("differentiated")
    elif op.inplace_variant is not None and choices.random() < 0.3:
        traits.append("in-place")
    torch.manual_seed(seed)
    # By default they would be drawn with a seed of their own.
    samples = op.sample_inputs("cpu", dtype, requires_grad="differentiated" in traits, set_seed=False)
    sample = choices.choice(list(itertools.islice(samples, _MAX_SAMPLES)))
    sample = sample.noncontiguous() if "strided" in traits else sample
    return Trial(op, (sample.input, tuple(sample.args), dict(sample.kwargs)), traits)


def outcomes(seeds: Sequence[int], ops: Sequence[Any], device: str) -> Iterator[tuple[int, str, str]]:
    """For each seed: what became of it, and why."""
    for seed in seeds:
        try:
            trial = draw(seed, ops)
            expected = trial.results()
        except Exception as error:
            yield seed, "refused by eager PyTorch", f"{ops[seed % len(ops)].full_name}: {str(error)[:200]}"
            continue
        backend = Backend(device=device, products="all")
        if (fault := trial.fault(backend, expected)) is None:
            yield seed, "passed" if backend.ops.taken else "left to PyTorch", f"{trial} {backend.ops.reasons}"
        else:
            yield seed, "fail without Kerf too" if trial.fault("aot_eager", expected) else "FAILED", f"{trial}\n{fault}"


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="scripts/check_opinfo.sh", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial; the others count up")
    parser.add_argument("--seconds", type=float, default=300, help="no trial starts after this time")
    parser.add_argument("--trials", type=int, default=10**9, help="at most so many")
    parser.add_argument("--filter", default="", help="a regular expression for the names of ops")
    parser.add_argument("--device", default="cpu", help="such as emu:h100")
    parser.add_argument("--verbose", action="store_true", help="print every trial")
    options = parser.parse_args(words)
    try:
        ops = ops_matching(options.filter)
        Backend(device=options.device)
    except (re.error, RuntimeError) as error:
        parser.error(str(error))
    if not ops:
        parser.error(f"no op matches '{options.filter}'")
    random.Random(0).shuffle(ops)

    counts: Counter[str] = Counter()
    deadline = time.monotonic() + options.seconds
    for seed, outcome, detail in outcomes(range(options.seed, options.seed + options.trials), ops, options.device):
        counts[outcome] += 1
        if options.verbose or outcome == "FAILED":
            print(f"--seed {seed} --trials 1: {outcome}: {detail}", flush=True)
        if time.monotonic() > deadline:
            break
    print(f"{counts.total()} trials:", ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return int(counts["FAILED"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    sys.exit(main())
