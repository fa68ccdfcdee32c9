"""Scans, sorts, scatters, narrow types and the `_foreach_` ops against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as nn
from comparison import check, check_taken, randn

import kerf

NAN, INF = float("nan"), float("inf")


def with_ties(*shape):
    x = torch.randn(shape).mul(2).round()
    x.view(-1)[5::11], x.view(-1)[2::13] = NAN, -INF
    return x


@pytest.mark.parametrize("device", ["cpu", "emu:h100"])
def test_running_sums_and_their_gradients(device):
    check_taken(
        lambda x, n: [
            *(x.cumsum(1), x.t().flip(0, 1).cumsum(-1), x.detach().cumprod(0), x.cummax(1).values, x[0, 0].cumsum(0)),
            *(n.cumsum(1), n.cumsum(0, dtype=torch.int8), (n > 0).cumsum(1), (n > 0).cumprod(1, dtype=torch.float32)),
        ],
        *((randn(m, n), torch.randint(-99, 99, (m, n), dtype=torch.int32)) for m, n in ((3, 7), (4, 9))),
        dynamic=True,
        device=device,
    )


def test_a_running_maximum_is_at_the_last_best_element():
    check_taken(lambda x: [x.cummax(1), x.cummin(0), (x > 0).cummax(-1)], (with_ties(6, 9),))


@pytest.mark.parametrize("device", ["cpu", "emu:h100"])
def test_sorts(device):
    def sorts(x, h):
        return x.sort(), x.sort(dim=0, descending=True, stable=True), x.t().argsort(), (h + 9).sort(stable=True)

    check_taken(sorts, (with_ties(5, 14), torch.randn(40).bfloat16()), device=device)


def test_the_largest_and_the_smallest():
    def selections(x, ties):
        unordered = x.topk(3, sorted=False).values.sum(1)
        return x.topk(2), x.topk(3, 0, largest=False), unordered, ties.topk(9, largest=False)[0], ties.topk(2)[0]

    check_taken(selections, (randn(4, 6), with_ties(3, 9)), (randn(7, 5), with_ties(2, 11)), dynamic=True)


@pytest.mark.parametrize("device", ["cpu", "emu:h100"])
def test_scatters(device):
    def scatters(x, index, source):
        small = index[:2, :3]
        return [
            *(x.scatter(1, index, source), x.scatter_add(-1, index, source), x.scatter(1, small, source)),
            *(x.scatter_add(0, small % 4, source), x.scatter(1, index, 7), x.scatter_reduce(1, index, source, "sum")),
            *(
                x.index_add(1, index[0], source, alpha=-2),
                x.index_copy(1, index[0], source),
                x.index_fill(0, -small[0] % -4, 3),
            ),
        ]

    check_taken(scatters, (torch.randn(4, 5), torch.randint(5, (4, 8)), torch.randn(4, 8)), device=device)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_index_put(accumulate, order):
    def puts(dense, i, j, v):
        x = dense.permute(order)
        spellings = [
            ([i], v),
            ([None, j], v[0]),
            ([None, i, j], v),
            ([i, None, j], v),
            ([None, j, None, i[0]], v[:, None]),
        ]
        results = [torch.ops.aten.index_put(x, indices, values, accumulate) for indices, values in spellings]
        return *results, *(x.index_put([x[..., 0, 0] > 0], same, accumulate) for same in (v, v[0]))

    i, j = torch.tensor([[-1], [0], [3]]), torch.tensor([1, -4, 1, 2])
    check_taken(puts, (torch.randn(4, 4, 4, 4), i, j, torch.randn(4)))


@pytest.mark.parametrize(
    "write",
    [
        lambda x, i: x.index_put([i - 5, i], x[0, 0]),
        lambda x, i: x.index_put([i - 10], x[0, 0]),
        lambda x, i: x.index_copy(0, i - 6, x[:1]),
        lambda x, i: x.scatter_add_(1, i[None], x),
    ],
)
def test_a_write_outside_its_own_axis_is_an_error(write):
    with pytest.raises(kerf.Error, match="index"):
        torch.compile(write, backend="kerf")(torch.randn(4, 5), torch.tensor([5]))


def test_gradients_of_lookups():
    def lookups(x, i):
        return [
            *(nn.embedding(i, x), nn.embedding(i, x, padding_idx=1), nn.embedding(i, x, scale_grad_by_freq=True)),
            *(x[i - 2], x.view(4, 3, 2)[i, :, i % 2], x.index_select(1, i[0]), x.gather(1, i)),
        ]

    check_taken(lookups, *((randn(4, 6), torch.randint(4, (3, n))) for n in (5, 7)), dynamic=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_windows_and_fills(dynamic):
    def windows(x):
        y = x.sin()
        y[1], y[:, -3:-1] = x[0] * 2, 5
        return [
            *(y, x.slice_scatter(-x[:, 1::3], 1, 1, None, 3), x.select_scatter(x[:, 0], -1, -2), x[:, 1::2] * 2),
            *(torch.fill(x, 3) + x, x.clone().fill_(x[0, 0]) * x, torch.linspace(-1, 2, x.shape[1]) * x),
        ]

    check_taken(windows, (randn(3, 8),), (randn(5, 11),), dynamic=dynamic)


def test_a_window_of_a_tensor_that_is_read_by_address():
    def rewritten(x):
        return x[1:].slice_scatter(x[:1] * 2, 0, 0, 1).as_strided((3,), (2,), 4) + 1

    check(rewritten, (torch.randn(4, 3),))


def test_cat_with_empty_parts():
    def joined(x, none, wide):
        return torch.cat([none, x], -2), torch.cat([x[:, :0], x, x], 1), torch.cat([x, wide])

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check_taken(joined, (image, torch.tensor([]), torch.empty(0, 3, 4, 5, dtype=torch.float64)))


def test_a_histogram():
    x = torch.cat([torch.arange(-2.0, 10), torch.rand(50) * 7, torch.tensor([NAN, INF])])
    check_taken(lambda x: [x.histc(8, 0, 7), x.double().histc(3, 0.1, 2.5)], (x,))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_small_integers_wrap(dtype):
    def arithmetic(a, b, x):
        return [
            *(
                a + 100,
                a * 70001,
                a.int() > 2**32 - 9,
                a.int() + 2**33,
                a * a // 7,
                -a,
                ~a,
                a + b,
                a == 456,
                a > -1,
                a // -3,
                (a * 3).float(),
                a.abs(),
                a / 2,
                x.to(a.dtype),
            ),
            *(a.sum(), a.sum(dtype=a.dtype), a.any(), a.max(), a.argmin(), (a * 5).sort(stable=True), a.cumsum(0)),
        ]

    a = torch.arange(-32768, 32768, 1000).to(dtype)
    check_taken(arithmetic, (a, a.to(torch.int8), torch.tensor([300.7, -1.5, -200, 255.9, 70000])))


@pytest.mark.parametrize("device", ["cpu", "emu:h100"])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_8_bit_floats_round_and_overflow_as_in_pytorch(dtype, device):
    # Each half has all ties among them.
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16)
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    backend = kerf.torch.Backend(device=device)

    def casts(x, codes):
        return x.to(dtype), (x.float() * 1.0001).to(dtype), (x.double() * 3).to(dtype), torch.cat([codes, codes[:9]])

    for mine, eager in zip(torch.compile(casts, backend=backend)(x, codes), casts(x, codes), strict=True):
        is_number = ~eager.float().isnan()
        assert torch.equal(mine.float().isnan(), ~is_number)
        assert torch.equal(mine.view(torch.uint8)[is_number], eager.view(torch.uint8)[is_number])
    assert not backend.ops.left


def test_foreach_ops():
    def each(xs, ys, scale):
        results = [
            *(torch._foreach_add(xs, ys, alpha=2), torch._foreach_mul(xs, scale), torch._foreach_div(xs, [2, 3])),
            *(torch._foreach_addcmul(xs, ys, xs, [0.5, -1]), torch._foreach_maximum(xs, 0.1), torch._foreach_norm(xs)),
            *(torch._foreach_pow(2, xs), torch._foreach_lerp(xs, ys, 0.7), torch._foreach_erfc(xs)),
        ]
        torch._foreach_copy_(ys, xs)
        torch._foreach_zero_(xs)
        return results

    xs, ys = ([torch.randn(3, 4), torch.randn(5, dtype=torch.float64)] for _ in range(2))
    check_taken(each, (xs, ys, torch.tensor(3.0)))
