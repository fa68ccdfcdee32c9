"""Updates of an input, as of a KV cache or a weight: eager PyTorch's results, and no copy of the whole."""

import pytest
import torch
import torch.nn.functional as nn
from comparison import allocated_bytes, check, randn

from kerf.torch import Backend

AT = torch.tensor([3, 9])


def by_slice(cache, key, at):
    cache[:, :, 3:5] = key


def by_index(cache, key, at):
    cache[:, :, at] = key


def by_row(cache, key, at):
    cache[1, :, 7] = key[0, :, 0]


def by_slice_and_index(cache, key, at):
    cache[:1, :, at] = key[:1]


def by_adding(cache, key, at):
    cache[:, :, 3:5] += key


def by_halves(cache, key, at):
    for half, new in zip(cache.unbind(), key.unbind(), strict=True):
        half.index_copy_(1, at, new)


def by_sequence(cache, key, at):
    cache[at % 2, :, at] = key[:, :, 0]


def by_filling(cache, key, at):
    cache[:, :, 5] = 0


SPELLINGS = {
    "index_copy": lambda cache, key, at: cache.index_copy_(2, at, key),
    "index_put": lambda cache, key, at: cache.index_put_((at % 2, at % 3, at), key[0, 0]),
    "index_add": lambda cache, key, at: cache.index_add_(2, at, key, alpha=2),
    "scatter": lambda cache, key, at: cache.scatter_(2, at[:, None].expand_as(key), key),
    "narrow": lambda cache, key, at: cache.narrow(2, 3, 2).copy_(key),
    "layers": lambda cache, key, at: [cache[layer].index_copy_(1, at, key[layer]) for layer in range(2)],
    "pages": lambda cache, key, at: cache.view(-1, 8).index_copy_(0, at, key[0, 0]),
    "transposed": lambda cache, key, at: cache.transpose(0, 2).index_copy_(0, at, key.transpose(0, 2)),
    **{one.__name__: one for one in (by_slice, by_index, by_row, by_slice_and_index, by_adding, by_halves, by_filling)},
    "by_sequence": by_sequence,
    "small_index": lambda cache, key, at: cache.scatter_add_(2, at[None, None, :, None], key),
}


def check_in_place(step, *calls, **options):
    """The first argument of a call is the cache."""
    backend = Backend()
    compiled = torch.compile(step, backend=backend, fullgraph=True, **options)
    for inputs in calls:
        expected = [x.clone() if torch.is_tensor(x) else x for x in inputs]
        torch.testing.assert_close((compiled(*inputs), inputs), (step(*expected), tuple(expected)))
        assert allocated_bytes(compiled, *inputs) < inputs[0].nbytes / 10
    return backend.ops


@pytest.mark.parametrize("update", SPELLINGS.values(), ids=SPELLINGS)
def test_a_cache_is_updated_where_it_lies(update):
    def step(cache, key, at):
        before = cache[:, :, :10] + 1
        update(cache, key * 2, at)
        return before, cache[:, :, :10] - 1

    ops = check_in_place(step, (torch.randn(2, 3, 512, 8), torch.randn(2, 3, 2, 8), AT))
    assert not ops.left, ops.reasons


def test_a_decoding_loop_needs_one_graph():
    def step(cache, key, length):
        cache[:, :, length : length + 1] = key
        seen = cache[:, :, : length + 1]
        return nn.scaled_dot_product_attention(key, seen, seen), seen

    cache = torch.randn(2, 3, 512, 8)
    with torch._dynamo.config.patch(error_on_recompile=True), torch.inference_mode():
        check_in_place(step, *((cache, torch.randn(2, 3, 1, 8), length) for length in (4, 5, 6)), dynamic=True)


def test_a_training_step_updates_in_place_too():
    def step(cache, x, at):
        cache.index_copy_(0, at, x.detach())
        return x.sin()

    check_in_place(step, (torch.randn(512, 8), randn(2, 8), AT))


def test_old_values_are_read_before_the_write():
    def step(cache, other, w, at):
        # Its only user comes after the write, where it would otherwise be computed.
        old = cache * 2
        cache.index_copy_(0, at, cache[:2] + 1)
        other[:2] = cache[2:4]
        cache[1:3] = other[1:3]
        cache[4:6] = cache[6:8]
        return old @ w + cache, cache[3]

    check(step, (torch.randn(10, 4), torch.randn(5, 4), torch.randn(4, 4), AT))


def test_an_update_that_is_not_in_place_leaves_the_input_alone():
    def step(cache, key, at):
        twin = cache.index_copy(0, at, key)
        cache.index_copy_(0, at, key)
        cache[0] = 5
        return twin

    check(step, (torch.randn(10, 4), torch.randn(2, 4), AT))


def test_what_the_backward_pass_needs_is_not_overwritten():
    def step(cache, x, at):
        old = cache.clone()
        cache.index_copy_(0, at, x[:2].detach())
        return (x * old).sin() + x * cache

    check(step, (torch.randn(10, 4), randn(10, 4), AT))


def test_a_whole_input_is_overwritten_where_it_lies():
    def step(weight, speed, gradient):
        weight.sub_(speed.mul_(0.9).add_(gradient), alpha=0.1)
        return weight

    check_in_place(step, tuple(torch.randn(64, 32) for _ in range(3)))


def test_an_input_is_overwritten_only_after_its_last_reader():
    def step(a, b, c, d, w):
        old = a.clone()
        a.copy_(b * 2)
        b.copy_(old.t() + b)
        # Their new values are ready before the products read the old.
        new_c, new_d = c + 1, d * 3
        product = (new_c @ w) @ c + (new_d @ w) * d.diagonal()
        c.copy_(new_c)
        d.copy_(new_d)
        return product, new_d, old

    check(step, tuple(torch.randn(4, 4) for _ in range(5)), tolerance=1e-4)


def test_updated_inputs_may_be_interleaved():
    def step(a, b):
        a.add_(b)
        b.mul_(a)

    results = []
    for function in (step, torch.compile(step, backend="kerf")):
        results.append(torch.arange(12.0).view(2, 6))
        function(results[-1][:, :3], results[-1][:, 3:])
    torch.testing.assert_close(*results)


def test_a_gradient_passes_through_the_updated_input():
    def step(cache, x, at):
        cache.index_copy_(0, at, x * 2)

    gradients = []
    for function in (step, torch.compile(step, backend="kerf")):
        cache, x = torch.ones(10, 4), torch.ones(2, 4, requires_grad=True)
        function(cache, x, AT)
        gradients += torch.autograd.grad(cache.square().sum(), x)
    torch.testing.assert_close(*gradients)
