"""torch.compile(backend="kerf") as its users meet it."""

import gc
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as nn
from comparison import allocated_bytes, check, randn
from torch.utils.checkpoint import checkpoint

import kerf
from kerf.torch import Backend, Compilations

PROGRAMS = Path(__file__).parents[2] / "build/bin"


def block(x, w, gain):
    return nn.layer_norm(nn.gelu(x @ w).sin() + x, gain.shape, gain)


def block_inputs(rows):
    return randn(rows, 3, 16), randn(16, 16), randn(16)


def saved_bytes(function, inputs, **options):
    storages = {}

    def pack(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    torch.compiler.reset()
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        output = torch.compile(function, backend=Backend(max_variants=0, **options))(*inputs)
    free = {tensor.data_ptr() for tensor in (*inputs, output)}
    return sum(size for address, size in storages.items() if address not in free)


def test_it_is_found_by_name_and_pytorch_runs_only_the_product():
    compiled = torch.compile(block, backend="kerf", mode="max-autotune")
    inputs = block_inputs(5)
    compiled(*inputs)
    with torch.profiler.profile() as profile:
        output = compiled(*inputs)
    ran = {event.name for event in profile.events()}
    assert {"aten::mm", "kerf::layer_norm_gelu"} <= ran
    assert not ran & {"aten::gelu", "aten::sin", "aten::add", "aten::mul", "aten::native_layer_norm"}
    torch.testing.assert_close(output, block(*inputs))


@pytest.mark.parametrize("version", ["2.13.1", "2.17.0a0+git1234567", "3.0.0"])
def test_another_pytorch_is_refused_by_name(version):
    # Nothing else of PyTorch's may be needed before that.
    program = f"""
import sys, types
sys.modules["torch"] = types.SimpleNamespace(__version__={version!r})
import kerf.torch._backend"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert f"kerf.Error: Kerf's backend works with PyTorch 2.14 to 2.16, and this is PyTorch {version}" in said


def test_it_counts_its_compilations():
    backend = Backend()
    compiled = torch.compile(lambda x, w: ((x @ w).erf() * 0.37 @ w).erf() * 0.37, backend=backend)
    for _ in range(2):
        compiled(torch.randn(3, 4), torch.randn(4, 4))
        assert backend.compilations == Compilations(graphs=1, regions=2, kernels=1)


def test_memory_between_kernels_is_pytorchs():
    def both_ways(x):
        y = x.softmax(0)
        return (y * y.t()).sum()

    compiled, x = torch.compile(both_ways, backend="kerf"), torch.randn(512, 512)
    torch.testing.assert_close(compiled(x), both_ways(x))
    assert allocated_bytes(compiled, x) >= 512 * 4


def test_kernels_go_with_the_model():
    def loaded():
        return {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/kernels/" in line}

    before = loaded()
    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Softplus(beta=1.23)), backend="kerf")
    model(torch.randn(2, 3)).sum().backward()
    assert loaded() - before
    del model
    torch.compiler.reset()
    while gc.collect():
        pass
    assert not loaded() - before


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimiser_step_is_taken_whole(foreach):
    backend, results = Backend(), []
    for wrap in (lambda step: step, torch.compile(backend=backend)):
        weights = [torch.linspace(1, 2, length).requires_grad_() for length in (3, 4000, 3)]
        step = wrap(torch.optim.AdamW(weights, lr=0.1, foreach=foreach).step)
        for _ in range(2):
            for weight in weights:
                weight.grad = weight.detach().cos()
            step()
        results.append(weights)
    torch.testing.assert_close(*results)
    assert backend.ops.taken["sqrt"] > 0
    assert not backend.ops.left
    assert allocated_bytes(step) < 1000


def test_a_region_past_a_limit_is_split():
    def total(x):
        # PyTorch runs this split, so each part is an input of the region. Using few of them keeps its kernels small.
        parts = x.unsafe_split(1)
        return sum(torch.cat(parts[first : first + 100])[7] for first in range(0, 4100, 100)), torch.cat(parts[:1025])

    backend, x = Backend(), torch.arange(4100)
    torch.testing.assert_close(torch.compile(total, backend=backend, fullgraph=True)(x), total(x))
    assert backend.compilations.regions == 2
    assert backend.ops.reasons["cat"] == "more than 1024 parts"


@pytest.mark.parametrize("device", ["cpu", "emu:h100"])
def test_dynamic_shapes_need_one_graph(device):
    with torch._dynamo.config.patch(error_on_recompile=True):
        ops = check(block, *map(block_inputs, (5, 9, 64)), dynamic=True, device=device, tolerance=1e-4)
    assert set(ops.left) == {"mm"}


def test_sizes_and_numbers_that_no_tensor_has():
    check(
        lambda x, n: (x[:, None] + torch.arange(n * 2), x * n, x / (x.shape[0] - 0.5), x.repeat(n).view(-1, 2).sum(1)),
        *((randn(length), n) for length, n in ((4, 3), (6, 5))),
        dynamic=True,
    )


def test_sizes_that_are_negative_or_pass_through_a_float():
    def sizes(x, n):
        length = x.shape[0]
        return [
            *(nn.pad(x, (0, -(length % 2))) * 2, nn.pad(x, (0, n - length)) * 2, nn.pad(x.sin(), (0, n))[1:].sum()),
            *(x[: int(length * 0.5)] * 2, nn.pad(x, (0, math.ceil(length / 4) * 4 - length)) * 2),
        ]

    check(sizes, (randn(5), 4), (randn(9), 6), dynamic=True, max_variants=0)


def test_a_derived_extent_of_one_broadcasts():
    check(lambda x, y: x[::4] * y, (randn(3), randn(7)), (randn(2), randn(5)), dynamic=True, max_variants=0)


def test_convolutions_in_every_layout():
    def convolve(grey, w, v):
        y = nn.conv2d(grey.permute(0, 3, 1, 2) / 255, w)
        z = nn.conv2d(y.contiguous().relu(), v, padding=1)
        return y.permute(0, 2, 3, 1).reshape(-1, 4), z, z.flatten(1) + 1, nn.avg_pool2d(z, 2), z.as_strided((4,), (2,))

    check(convolve, (randn(2, 6, 6, 1), randn(4, 1, 3, 3), randn(5, 4, 3, 3)), max_variants=0, tolerance=1e-4)
    aliases = torch.compile(lambda x: (y := nn.conv2d(x, x, padding=1), y.detach()), backend="kerf")(randn(2, 3, 3, 3))
    assert aliases[0].data_ptr() == aliases[1].data_ptr()


def test_numbers_that_only_the_backward_pass_uses_are_drawn_in_turn():
    class Noisy(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(torch.rand_like(x))
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0]

    check(lambda x: Noisy.apply(x) + torch.rand_like(x), (randn(6),), max_variants=0)


def test_pytorch_runs_what_kerf_lacks():
    ops = check(
        lambda x, z, b: (
            (x + 1).lgamma().exp().median() * 2,
            (z * 2).abs() + x,
            b.long() + 1,
            x[:0] * 3,
            x / 2**63,
            x.view(torch.int32),
        ),
        (randn(7), torch.randn(7, dtype=torch.complex64), torch.ones(3, dtype=torch.uint16)),
    )
    assert {"lgamma": "no such op", "_to_copy": "the type torch.uint16"}.items() <= ops.reasons.items()
    assert ops.taken["exp"] == 1


def test_sizes_that_depend_on_data():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        check(lambda x: (x.exp()[x > 0] * 2).sum() + x.tanh() * x.detach().max().item(), (randn(9),), (randn(9),))


def test_dropout_drops_what_eager_pytorch_does():
    check(lambda x: nn.dropout(nn.dropout(x.t().tanh(), 0.3) * 2, 0.5), (randn(33, 20),))


def test_inputs_may_be_overwritten():
    def step(x, state):
        state.mul_(2).add_(1)
        return (x * state).sin()

    check(step, (randn(40), torch.randn(40)))


def test_outputs_keep_their_layouts_and_aliases():
    x = torch.randn(2, 8, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    check(lambda x: (x.relu(), (x * 2).permute(0, 2, 3, 1).view(-1), x.contiguous(), x.mean((2, 3), True)), (x,))
    whole, part, copy = torch.compile(lambda x: (y := x + 1, y[0], x + 1), backend="kerf")(torch.zeros(2, 3))
    part.zero_()
    assert (whole.sum(), copy.sum()) == (3, 6)


def test_autocast():
    check(torch.autocast("cpu", torch.bfloat16)(block), block_inputs(4), tolerance=0.1)


def test_the_gradient_of_a_maximum_survives_rounding():
    x = torch.linspace(1, 2, 24).view(3, 8).bfloat16().requires_grad_()
    check(lambda x, k: (x * k + 0.1).amax(1), (x, torch.tensor([1.3]).bfloat16()))


def test_the_planner_chooses_what_is_saved():
    inputs = block_inputs(50)
    product, statistics = 50 * 3 * 16 * 4, 2 * 50 * 3 * 4
    assert saved_bytes(block, inputs) == product + statistics
    assert saved_bytes(block, inputs, policy="save-all") > 3 * product
    assert saved_bytes(block, inputs, budget=statistics) <= statistics
    assert saved_bytes(block, inputs, policy="recompute-all") == 0
    assert saved_bytes(lambda x: x.softmax(-1).sin(), inputs[:1]) == 0
    assert saved_bytes(lambda *given: checkpoint(block, *given, use_reentrant=False), inputs) == 0


@pytest.mark.parametrize("options", [{"policy": "save-all"}, {"policy": "recompute-all"}, {"budget": 2000}])
def test_every_plan_gives_the_same_gradients(options):
    check(lambda *given: block(nn.dropout(given[0], 0.5), *given[1:]), block_inputs(9), max_variants=0, **options)


def test_a_checkpoint_gives_the_same_gradients():
    def layers(x, w, gain):
        for _ in range(2):
            x = checkpoint(lambda x: nn.dropout(block(x, w, gain), 0.2), x, use_reentrant=False)
        return x

    check(layers, block_inputs(9), max_variants=0, tolerance=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"device": "gpu"}, "unknown device 'gpu'"), ({"policy": "all"}, "min-cut"), ({"budget": -1}, "negative")],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(kerf.Error, match=cause):
        Backend(**options)


def test_regions_become_a_suite(tmp_path):
    suite = tmp_path / "my model"
    for _ in range(2):
        torch.compiler.reset()
        check(
            lambda x, *rest: block(x[..., 1:], *rest),
            *((randn(n, 3, 17), randn(16, 16), randn(16)) for n in (5, 9)),
            dynamic=True,
            suite=suite,
            max_variants=0,
            tolerance=1e-4,
        )
    files = sorted(suite.iterdir())
    calls = sum(file.read_text().count("# call:") for file in files)
    assert calls == 2 * len(files) > 0
    for file in files:
        subprocess.run([PROGRAMS / "kerfc", "run", file, "--check", "--device", "emu:tiny"], check=True)
    listing = subprocess.check_output(
        [PROGRAMS / "kerf_bench", f"--workloads={suite}", "--benchmark_list_tests"], text=True
    )
    assert len(set(listing.splitlines())) == calls
