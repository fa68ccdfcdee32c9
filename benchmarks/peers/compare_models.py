"""Whole models on the CPU: Kerf's backend against eager PyTorch and Inductor, and its planner against PyTorch's."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef

from kerf._native import OpClass
from kerf.torch import Backend
from kerf.torch._partitioner import partition
from kerf.torch._support import classify

from . import models

# The batch, and the tokens or the side of an image. A training step is both passes, with dropout and no optimiser. Its
# error is the largest of any output, gradient or buffer against eager PyTorch's, as a share of its norm.
# `--rounds 0 --suite benchmarks/models` writes the models' regions again.
SIZES = {"gpt2": (2, 128), "bert": (2, 128), "resnet18": (8, 224)}


def saved_bytes(forward: GraphModule, forward_outputs: int) -> tuple[int, int]:
    """Of the storages that only saving keeps alive: all, and those that hold no result of a reduction."""

    def storages(nodes: list[Any]) -> dict[StorageWeakRef, Node]:
        tensors = [node for node in nodes if isinstance(node, Node) and torch.is_tensor(node.meta.get("val"))]
        return {StorageWeakRef(node.meta["val"].untyped_storage()): node for node in tensors}

    # A value is a reduction's result if it is one, or is computed from such results alone.
    reduced: set[Node] = set()
    for node in forward.graph.nodes:
        verdict, operands = classify(node), node.all_input_nodes
        if verdict == OpClass.REDUCTION or (isinstance(verdict, OpClass) and operands and reduced.issuperset(operands)):
            reduced.add(node)
    results = list(forward.graph.output_node().args[0])  # type: ignore[arg-type]
    free = storages([*forward.graph.find_nodes(op="placeholder"), *results[:forward_outputs]])
    saved = [node for storage, node in storages(results[forward_outputs:]).items() if storage not in free]
    sizes = {node: node.meta["val"].untyped_storage().nbytes() for node in saved}
    return sum(sizes.values()), sum(size for node, size in sizes.items() if node not in reduced)


class ComparingBackend(Backend):
    """Also hands each joint graph to the other partitioners."""

    saved: dict[str, tuple[int, int]]

    def _partition(self, joint: GraphModule, forward_outputs: int) -> tuple[GraphModule, GraphModule]:
        def twin() -> GraphModule:
            return GraphModule(joint, copy.deepcopy(joint.graph))

        forwards = {
            "save-all": partition(twin(), forward_outputs, "save-all", None)[0],
            "pytorch": min_cut_rematerialization_partition(twin(), (), num_fwd_outputs=forward_outputs)[0],
        }
        passes = super()._partition(joint, forward_outputs)
        self.saved = {name: saved_bytes(one, forward_outputs) for name, one in {"kerf": passes[0], **forwards}.items()}
        return passes


def times_in_turns(
    steps: dict[str, Callable[[], object]], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in steps}
    names = list(steps)
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            start = clock()
            steps[name]()
            times[name].append(clock() - start)
    return times


def errors_against_eager(model: models.Model, calls: dict[str, Any], batch: dict[str, torch.Tensor]) -> str:
    buffers = copy.deepcopy(dict(model.module.named_buffers()))

    def step(who: str) -> dict[str, torch.Tensor]:
        model.module.load_state_dict(buffers, strict=False)
        return model.step(model.module, calls[who], batch)

    expected = {name: tensor.detach().clone() for name, tensor in step("eager").items()}
    return " / ".join(f"{models.worst_error(step(who), expected):.0e}" for who in calls if who != "eager")


def compare(name: str, training: bool, options: argparse.Namespace) -> tuple[str, str]:
    """A row of the table of times, and for training one of the table of saved bytes."""
    torch.compiler.reset()
    model = models.build(name)
    module, batch = model.module.train(training), model.batch(*SIZES[name])
    backend = ComparingBackend(suite=options.suite and options.suite / name)
    calls = {"kerf": torch.compile(module, backend=backend, fullgraph=True), "eager": module}
    if options.rounds > 0:
        calls["inductor"] = torch.compile(module, fullgraph=True)
    errors = errors_against_eager(model, calls, batch)
    shares = " / ".join(f"{models.share_taken(backend.ops, with_views=views):.1%}" for views in (False, True))
    row = f"| `{name}` {'training' if training else 'inference'} | {errors} | {shares} |"
    if options.rounds > 0:
        times = times_in_turns(
            {who: partial(model.step, module, call, batch) for who, call in calls.items()}, options.rounds
        )
        medians = {who: statistics.median(some) for who, some in times.items()}
        peer = min(("eager", "inductor"), key=medians.__getitem__)
        ratios = [mine / theirs for mine, theirs in zip(times["kerf"], times[peer], strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        row += (
            f" {' / '.join(f'{1e3 * one:.0f}' for one in medians.values())} | {middle:.2f} ({low:.2f} to {high:.2f}) |"
        )
    if not training:
        return row, ""
    cells = (f"{whole / 1e6:.2f} ({rest / 1e6:.2f})" for whole, rest in backend.saved.values())
    return row, f"| `{name}` | {' | '.join(cells)} |\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="compare_models.sh", description=__doc__)
    parser.add_argument("--model", action="append", choices=models.NAMES, help="only this one; may be repeated")
    parser.add_argument("--rounds", type=int, default=9, help="timed steps of each; with 0, Inductor is left out")
    parser.add_argument("--suite", type=Path, help="write each model's regions to a folder in this one")
    options = parser.parse_args()
    if options.rounds == 1 or options.rounds < 0:
        parser.error("--rounds must be 0, or 2 or more")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print(
        "| Step | Error: Kerf / Inductor | Ops taken / counting bare views | ms: Kerf / eager / Inductor "
        "| Over the faster (quartiles) |\n|---|---|---|---|---|"
    )
    saved = "\n| Saved MB (without reductions' results) | Kerf | Save-all | PyTorch's min-cut |\n|---|---|---|---|\n"
    for name in options.model or models.NAMES:
        for training in (True, False):
            row, saved_row = compare(name, training, options)
            print(row, flush=True)
            saved += saved_row
    print(saved, end="")


if __name__ == "__main__":
    main()
