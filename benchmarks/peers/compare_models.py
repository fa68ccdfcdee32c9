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
# `--rounds 0 --products none --suite benchmarks/models` writes the models' regions again.
SIZES = {"gpt2": (2, 128), "bert": (2, 128), "resnet18": (8, 224)}
# Decoding takes one token of each sequence, after a prompt. It has Llama 3.2 1B's layers and Llama 2's vocabulary.
DECODER: dict[str, Any] = {
    "num_hidden_layers": 4,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_key_value_heads": 8,
}
DECODER |= {"num_attention_heads": 32, "vocab_size": 32000}
DECODED_SEQUENCES, PROMPT_TOKENS = (1, 8), 128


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


def contenders(function: Callable[..., Any], backend: Backend, rounds: int) -> dict[str, Any]:
    torch.compiler.reset()
    calls = {"kerf": torch.compile(function, backend=backend, fullgraph=True), "eager": function}
    return calls | ({"inductor": torch.compile(function, fullgraph=True)} if rounds > 0 else {})


def row_of(title: str, errors: str, backend: Backend, steps: dict[str, Callable[[], object]], rounds: int) -> str:
    shares = " / ".join(f"{models.share_taken(backend.ops, with_views=views):.1%}" for views in (False, True))
    row = f"| {title} | {errors} | {shares} |"
    if rounds == 0:
        return row
    # A single thread waits for no other, so its own time can leave out the turns of other programs.
    times = times_in_turns(steps, rounds, time.thread_time if torch.get_num_threads() == 1 else time.perf_counter)
    medians = {who: statistics.median(some) for who, some in times.items()}
    peer = min(("eager", "inductor"), key=medians.__getitem__)
    ratios = [mine / theirs for mine, theirs in zip(times["kerf"], times[peer], strict=True)]
    low, middle, high = statistics.quantiles(ratios, n=4)
    return (
        f"{row} {' / '.join(f'{1e3 * one:.0f}' for one in medians.values())} | {middle:.2f} ({low:.2f} to {high:.2f}) |"
    )


def compare(name: str, training: bool, options: argparse.Namespace) -> tuple[str, str]:
    """A row of the table of times, and for training one of the table of saved bytes."""
    model = models.build(name)
    module, batch = model.module.train(training), model.batch(*SIZES[name])
    backend = ComparingBackend(suite=options.suite and options.suite / name, products=options.products)
    calls = contenders(module, backend, options.rounds)
    errors = errors_against_eager(model, calls, batch)
    steps: dict[str, Callable[[], object]] = {
        who: partial(model.step, module, call, batch) for who, call in calls.items()
    }
    row = row_of(f"`{name}` {'training' if training else 'inference'}", errors, backend, steps, options.rounds)
    if not training:
        return row, ""
    cells = (f"{whole / 1e6:.2f} ({rest / 1e6:.2f})" for whole, rest in backend.saved.values())
    return row, f"| `{name}` | {' | '.join(cells)} |\n"


@torch.no_grad()
def compare_decoding(module: Any, sequences: int, options: argparse.Namespace) -> str:
    """Each contender has a static cache of its own, and all are given the same token."""

    def next_logits(ids: torch.Tensor, cache: Any) -> Any:
        return module(ids, cache=cache, logits_to_keep=1).logits

    ids = torch.randint(module.config.vocab_size, (sequences, PROMPT_TOKENS + 1))
    cache = models.static_cache(module, 2 * PROMPT_TOKENS + options.rounds)
    next_logits(ids[:, :-1], cache)
    backend = Backend(products=options.products)
    steps: dict[str, Callable[[], Any]] = {
        who: partial(call, ids[:, -1:].contiguous(), copy.deepcopy(cache))
        for who, call in contenders(next_logits, backend, options.rounds).items()
    }
    first = {who: {"logits": step()} for who, step in steps.items()}
    errors = " / ".join(f"{models.worst_error(first[who], first['eager']):.0e}" for who in steps if who != "eager")
    return row_of(f"`llama` decoding {sequences}", errors, backend, steps, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="compare_models.sh", description=__doc__)
    parser.add_argument("--model", action="append", choices=[*SIZES, "llama"], help="only this one; may be repeated")
    parser.add_argument("--no-training", action="store_true", help="time only inference and decoding")
    parser.add_argument("--products", default="faster", choices=("faster", "all", "none"), help="which Kerf takes")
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
    saved, names = "", options.model or [*SIZES, "llama"]
    for name in filter(SIZES.__contains__, names):
        for training in (False,) if options.no_training else (True, False):
            row, saved_row = compare(name, training, options)
            print(row, flush=True)
            saved += saved_row
    if "llama" in names:
        module = models.build("llama", **DECODER).module.eval()
        for sequences in DECODED_SEQUENCES:
            print(compare_decoding(module, sequences, options), flush=True)
    if saved:
        print("\n| Saved MB (without reductions' results) | Kerf | Save-all | PyTorch's min-cut |\n|---|---|---|---|")
        print(saved, end="")


if __name__ == "__main__":
    main()
