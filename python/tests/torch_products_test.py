"""Matrix products and attention under torch.compile, against eager PyTorch."""

import pytest
import torch
from comparison import allocated_bytes, check, check_taken, randn
from torch.nn import functional

import kerf
from kerf.torch import Backend

attention = functional.scaled_dot_product_attention


def test_products_of_every_rank():
    def products(a, b, v, bias, batch):
        return (
            functional.linear(a, b.T, bias).relu(),
            a @ batch,
            torch.baddbmm(bias, a, batch, beta=0.5, alpha=-2),
            torch.addmv(v, b, bias) @ v,
            a @ v,
            v @ b,
        )

    check_taken(products, (randn(2, 3, 5), randn(5, 4), randn(5), randn(4), randn(2, 5, 4)), products="all")


def test_a_term_with_a_factor_of_zero_is_not_read():
    nan = torch.full((3, 3), torch.nan)

    def products(x, nan):
        return torch.addmm(nan, x, x, beta=0), torch.addmm(x, nan, x, alpha=0)

    check_taken(products, (torch.randn(3, 3), nan), products="all")


def test_products_of_integers():
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((24, 16), (16, 8)))
    check_taken(lambda a, b: (torch._int_mm(a, b), a @ b, a.long() @ b.long()), (a, b), products="all")


def test_a_linear_layer_with_dynamic_shapes():
    calls = [(randn(batch, rows, 6), randn(7, 6), randn(7)) for batch, rows in ((2, 3), (4, 5))]
    check_taken(lambda *x: functional.gelu(functional.linear(*x)), *calls, dynamic=True, products="all")


def test_a_weight_is_read_where_it_lies():
    x, values = torch.randint(-3, 4, (5, 512)).float(), torch.randint(-3, 4, (512, 512)).float()
    # As in a mapped file.
    weight = torch.frombuffer(bytearray(1) + values.numpy().tobytes(), dtype=torch.float32, offset=1).view(512, 512)
    compiled = torch.compile(functional.linear, backend=Backend(products="all"))
    assert torch.equal(compiled(x, weight), x @ values.T)
    assert allocated_bytes(compiled, x, weight) < weight.nbytes / 8


def heads(count, groups, rows, keys, dtype=torch.float32):
    """As views, the way that a model has them."""
    shapes = (rows, count), (keys, groups), (keys, groups)
    return tuple(torch.randn(2, *shape, 16, dtype=dtype).transpose(1, 2).requires_grad_() for shape in shapes)


def test_causal_attention_with_dynamic_shapes():
    calls = heads(3, 3, 5, 7), heads(3, 3, 9, 4)
    check_taken(lambda *qkv: attention(*qkv, is_causal=True), *calls, dynamic=True, products="all")


def test_grouped_attention_with_a_row_that_sees_no_key():
    mask = torch.rand(2, 1, 5, 7) < 0.7
    mask[0, 0, 2] = False
    check_taken(lambda *x: attention(*x, scale=0.3, enable_gqa=True), (*heads(4, 2, 5, 7), mask), products="all")


def test_attention_with_dropout_takes_pytorchs_mask():
    ops = check(lambda *qkv: attention(*qkv, dropout_p=0.3), heads(2, 2, 5, 7), products="all")
    assert set(ops.left) <= {"bernoulli", "empty"}


def test_attention_of_halves_on_a_gpu():
    inputs = heads(2, 2, 20, 24, torch.float16)
    check_taken(attention, inputs, tolerance=2**-8, products="all", device="emu:a100")


def test_attention_saves_no_scores():
    saved, inputs = [], heads(2, 2, 40, 40)
    compiled = torch.compile(attention, backend=Backend(products="all"))
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        compiled(*inputs)
    assert max(saved) == inputs[0].numel()


@torch.no_grad()
def test_layers_share_regions_that_keep_their_neighbours(tmp_path):
    def layers(x, weights):
        for gate, up, down in weights:
            x = x + (functional.silu(x @ gate.float()) * (x @ up)) @ down
        return x

    weights = [(torch.randint(-2, 3, (8, 8), dtype=torch.int8), *torch.randn(2, 8, 8) / 8) for _ in range(3)]
    check_taken(layers, (torch.randn(4, 8), weights), tolerance=1e-4, products="all", suite=tmp_path)
    texts = [path.read_text() for path in tmp_path.iterdir()]
    assert sorted((text.count("matmul("), "i8[" in text, "silu(" in text) for text in texts) == [
        (1, False, False),
        (2, True, True),
    ]


@pytest.mark.parametrize(
    ("options", "capability", "threads", "taken"),
    [
        ({}, "AVX2", 2, 1),
        ({}, "AVX512", 2, 0),
        ({}, "AVX2", 3, 0),
        ({"device": "emu:h100"}, "AVX2", 2, 0),
        ({"products": "none"}, "AVX2", 2, 0),
    ],
)
def test_only_products_that_measured_no_slower_are_taken(monkeypatch, options, capability, threads, taken):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    x, w = torch.randint(-3, 4, (2, 256, 256)).float()
    ops = check(lambda x, w: (x @ w, x.T @ w, x[:8, :8] @ w[:8, :8]), (x, w), **options)
    assert (ops.taken["mm"], ops.left["mm"]) == (taken, 3 - taken)


def test_a_bad_choice_of_products_is_refused():
    with pytest.raises(kerf.Error, match="products must be faster, all or none"):
        Backend(products="some")
