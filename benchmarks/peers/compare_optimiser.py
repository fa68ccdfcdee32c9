"""Times a step of AdamW(foreach=True) on GPT-2's parameters on the CPU: under Kerf, eager PyTorch and Inductor."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

from kerf.torch import Backend

from . import models
from .compare_models import times_in_turns
from .errors import PeerError, exit_with


def main() -> int:
    parser = argparse.ArgumentParser(prog="compare_optimiser.sh", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="timed steps of each")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--without-inductor", action="store_true", help="which takes minutes to compile")
    options = parser.parse_args()
    if options.rounds < 2 or options.layers < 1:
        parser.error("there must be two rounds and a layer at least")
    with torch.device("meta"):
        shapes = [one.shape for one in models.build("gpt2", n_layer=options.layers).module.parameters()]
    gradients = [torch.randn(shape) for shape in shapes]
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, {len(shapes)} tensors\n")

    backend = Backend()
    wrappers: dict[str, Callable[..., Callable[[], object]]] = {"kerf": torch.compile(backend=backend)}
    wrappers["eager"] = lambda step: step
    if not options.without_inductor:
        wrappers["inductor"] = torch.compile
    steps, weights, first_seconds = {}, {}, {}
    # A single thread waits for no other, so its own time can leave out the turns of other programs.
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    for who, wrap in wrappers.items():
        weights[who] = [torch.nn.Parameter(gradient * 0.02) for gradient in gradients]
        for weight, gradient in zip(weights[who], gradients, strict=True):
            weight.grad = gradient
        steps[who] = wrap(torch.optim.AdamW(weights[who], foreach=True).step)
        first_seconds[who] = times_in_turns({who: steps[who]}, 2)[who][0]
    times = times_in_turns(steps, options.rounds, clock)

    if backend.ops.left:
        raise PeerError(f"Kerf left ops to PyTorch: {backend.ops.reasons}")
    for mine, eager in zip(weights["kerf"], weights["eager"], strict=True):
        if not torch.allclose(mine, eager, rtol=1e-5, atol=1e-6):
            raise PeerError("Kerf's weights differ from eager PyTorch's")
    print("| Step | ms | First call, s |\n|---|---|---|")
    medians = {who: statistics.median(some) for who, some in times.items()}
    for who, median in medians.items():
        print(f"| {who} | {1e3 * median:.0f} | {first_seconds[who]:.1f} |")
    peer = min(medians.keys() - {"kerf"}, key=medians.__getitem__)
    low, middle, high = statistics.quantiles((a / b for a, b in zip(times[peer], times["kerf"], strict=True)), n=4)
    print(f"\nSpeed over the faster peer, {peer}: {middle:.2f} (quartiles {low:.2f} and {high:.2f}).")
    return 0


if __name__ == "__main__":
    exit_with(main)
