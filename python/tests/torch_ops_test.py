"""Each rule and decomposition against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as nn
from comparison import check, check_taken, randn

NAN, INF = float("nan"), float("inf")


def test_functions_of_one_operand():
    names = "abs exp exp2 expm1 sin cos tan tanh erf sigmoid relu floor ceil round trunc sign neg reciprocal"
    positive = "log log2 log1p sqrt rsqrt"
    check_taken(
        lambda x, p: [getattr(torch, n)(x) for n in names.split()] + [getattr(torch, n)(p) for n in positive.split()],
        (randn(3, 7), (torch.rand(5) + 0.5).requires_grad_()),
        tolerance=1e-4,
    )


def test_inverse_functions_and_the_tail_of_erfc():
    x = torch.linspace(-0.99, 0.99, 12)
    check_taken(lambda x: [x.asin(), x.acos(), (x * 9).atan(), x.asinh(), x.abs().log10(), (x * 5).frac()], (x,))
    check_taken(lambda x: (x * 9).erfc().log(), (x,), tolerance=1e-4)


def test_special_values():
    x = torch.tensor([NAN, INF, -INF, 0.0, -0.0, 0.5, 1.5, -2.5])
    check_taken(
        lambda x, y: [
            *(
                x.sign(),
                x.relu(),
                x.round(),
                x.isnan(),
                x.isinf(),
                x.nan_to_num(),
                x.clamp(-1, 1),
                x.amax(),
                x.argmax(),
            ),
            *(x.maximum(y), x.minimum(y), x == y, x != y, x.masked_fill(x > 0, -INF), x.bool(), x.logical_not()),
        ],
        (x, x.flip(0)),
    )


def test_arithmetic():
    check_taken(
        lambda a, b: [
            *(a + b, a - 2 * b, a.add(b, alpha=-3), a.sub(b, alpha=0.5), 1 - a, a / b, 2 / a, a**2, a**3, 2**a),
            *((a * a + 1) ** -0.5, (a * a + 1) ** b, a % b, a.fmod(b), a.atan2(b), a.clamp(min=b), a.clamp(max=0.1)),
            *(a.div(b, rounding_mode="floor"), a.div(b, rounding_mode="trunc"), a.lerp(b, 0.3), a.addcmul(a, b)),
        ],
        (randn(4, 5), randn(5)),
        tolerance=1e-4,
    )


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_integers(dtype):
    a, b = torch.arange(-7, 8, dtype=dtype), torch.tensor([[3], [-2]], dtype=dtype)
    check_taken(
        lambda a, b: [
            *(a // b, a % b, a.fmod(b), a / b, a.div(b, rounding_mode="trunc"), a**2, a & b, a | 5, a ^ b, ~a, -a),
            *(a.abs(), a.floor(), a.sign(), a.relu(), a.exp(), a * 1.5, a > 0.5, a.clamp(-2, 2.5), a.isnan()),
            *(a.bitwise_left_shift(2), a.bitwise_right_shift(1), a.sum(), a.sum(dtype=torch.int32), b.prod(0), a.max()),
            a.long().clamp(min=-(2**63)),
        ],
        (a, b),
    )


DIVISIONS = {
    "floor_divide": lambda a, b: a // b,
    "remainder": lambda a, b: a % b,
    "fmod": torch.fmod,
    "floor": lambda a, b: a.div(b, rounding_mode="floor"),
    "trunc": lambda a, b: a.div(b, rounding_mode="trunc"),
}


@pytest.mark.parametrize("divide", DIVISIONS.values(), ids=DIVISIONS)
def test_an_integer_divided_by_zero_is_an_error(divide):
    def sliced(a, b):
        return divide(a, b)[:1] + 1

    a = torch.tensor([7, -7], dtype=torch.int32)
    compiled = torch.compile(sliced, backend="kerf")
    for zero in (torch.tensor([2, 0]), 0):
        for function in (sliced, compiled):
            with pytest.raises(RuntimeError, match="ZeroDivisionError"):
                function(a, zero)
    check_taken(lambda a, b: [divide(a.float(), b), a / b, divide(a, b - 1)], (a, torch.tensor([3, 0])))


def test_a_divisor_may_become_zero_after_tracing():
    compiled = torch.compile(lambda a, n: a % (n - 3), backend="kerf", dynamic=True)
    assert compiled(torch.tensor([7, 8]), 5).tolist() == [1, 0]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(torch.tensor([7, 8]), 3)


def test_bools():
    check_taken(
        lambda a, b: [
            *(
                a & b,
                a | b,
                a ^ b,
                ~a,
                a + b,
                a * b,
                a == b,
                a < b,
                a * 2,
                a + 0.5,
                a.sum(),
                a.any(0),
                a.all(),
                a.amax(1),
            ),
            *(a.maximum(b), torch.logical_xor(a, b.float()), torch.where(a, b, False), torch.where(a, 1, 2.5)),
        ],
        (torch.rand(3, 4) > 0.5, torch.rand(4) > 0.5),
    )


def test_promotion():
    check_taken(
        lambda f, h, i, d: [f * d, h * d, h + f, i * d, i + h, i.int() + i[0], f > d, h.double(), f.long(), d + 1],
        (torch.randn(6), torch.randn(6).bfloat16(), torch.arange(6), torch.tensor(0.25, dtype=torch.float64)),
    )


def test_half_types_meet_numbers_as_in_pytorch():
    check_taken(
        lambda h, scale: [h * scale, h / scale, h == 0.1, h > 0.1, h.bfloat16() == 0.1],
        (torch.tensor([0.001, 0.1, 0.5]).half(), torch.tensor(65536.0)),
    )


def test_reductions():
    check_taken(
        lambda x: [
            *(x.sum(), x.sum((0, -1), keepdim=True), x.mean(1), x.amax((0, 1)), x.amin(-1), x.max(), x.var(1), x.std()),
            *(x.var((0, 2), correction=0), *torch.var_mean(x, 2), x.logsumexp(1), x.norm(dim=1), x.sum().sum(0)),
            *(x.detach().prod(0), x.argmax(), x.argmin(1, keepdim=True), *x.detach().max(1), *x.detach().min(0)),
        ],
        (randn(3, 4, 5),),
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_layouts(dynamic):
    check_taken(
        lambda x: [
            one * 2
            for one in (
                *(x.permute(2, 0, 1), x.transpose(0, -1).contiguous(), x.flatten(0, 1), x[0].t(), x[None].squeeze()),
                *(x[:, 1:], x[..., -2:], x[:, :100], x[-1], x[:, 1], x.detach()[:, ::2], x[:, :1].expand(-1, 3, -1)),
                *(
                    torch.cat([x, x[:1]]),
                    torch.stack([x, -x], 1),
                    *x.split(2, dim=2),
                    nn.pad(x, (1, 2, -1, 0), value=3),
                ),
                *(
                    x.tril(),
                    x.triu(1),
                    x.repeat(1, 2, 1),
                    x + torch.arange(2, 2 + 3 * x.shape[2], 3),
                    x.new_ones(3) + 1,
                ),
            )
        ],
        (randn(3, 4, 6),),
        (randn(7, 5, 6),),
        dynamic=dynamic,
    )


def test_rolls():
    check_taken(
        lambda x: [x.roll(2, 1), x.roll(-2, 0), x.roll((2, -3), (0, -1)), x.roll(3), x.roll(0, 1), x.roll(-12, 0)],
        (randn(5, 6),),
        (randn(7, 9),),
        dynamic=True,
    )


LAYOUTS = {
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(3, 1, 0, 2),
    "expanded": lambda x: x[:1].expand(2, -1, -1, -1),
}


@pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)
def test_results_have_eager_pytorchs_strides(lay_out):
    def results(dense, mean, variance):
        x = lay_out(dense)
        other = x.contiguous()
        return [
            *(x.roll(1, 0), x.roll(1, 1), x.roll((1, 2), (2, 3)), x.roll(3), x.roll(0, 2), x.repeat(1, 2, 1, 1)),
            *(nn.batch_norm(x, mean, variance), nn.batch_norm(x, None, None, training=True), nn.logsigmoid(x)),
            *(nn.binary_cross_entropy(a, b, reduction="none") for a, b in ((x, other), (other, x))),
            *(nn.dropout(x), x.softmax(1), x.tril(), nn.group_norm(x, 2), nn.layer_norm(x, x.shape[-1:])),
        ]

    check(results, (torch.rand(2, 4, 6, 8), torch.rand(4), torch.rand(4)), tolerance=1e-4)


def test_lookups():
    rows, columns = torch.tensor([[0], [-1], [2]]), torch.tensor([4, -5, 1, 1])
    check_taken(
        lambda x, rows, columns: [
            *(x[rows], x[:, columns], x[rows, columns], x[None][:, rows, columns], nn.embedding(rows.abs(), x)),
            *(x.index_select(1, columns % 5), x.gather(1, rows.abs()), x.gather(0, (columns % 4)[None])),
        ],
        (torch.randn(4, 5), rows, columns),
    )


def test_an_index_outside_its_own_axis_is_an_error():
    lookup = torch.compile(lambda x, i, j: x[i, j], backend="kerf")
    with pytest.raises(RuntimeError, match="index"):
        lookup(torch.randn(4, 5), torch.tensor([0]), torch.tensor([5]))


def test_a_bad_index_is_an_error_even_if_its_element_is_not_used():
    lookup = torch.compile(lambda x, i: x[i][:1] * 2, backend="kerf")
    with pytest.raises(RuntimeError, match="index"):
        lookup(torch.randn(4), torch.tensor([0, 4]))


@pytest.mark.parametrize("device", ["cpu", "emu:h100"])
def test_values_where_the_last_bit_shows(device):
    def results(pixels, logits, one):
        return (
            (pixels / pixels.max() * 255).to(torch.uint8),
            logits.softmax(0).log(),
            one.div(0.1, rounding_mode="trunc"),
        )

    check(results, (torch.tensor([41.0, 1.0]), torch.tensor([0.0, -87.0]), torch.ones(2)), device=device)


def test_every_softmax_is_the_layer(tmp_path):
    def forms(x):
        masked = torch.ops.aten._safe_softmax(x.masked_fill(x > 0, -INF), 1)
        return x.softmax(0), nn.softmin(x, 1), masked, x.bfloat16().softmax(1, dtype=torch.float32), x[0, 0].softmax(0)

    check_taken(forms, (torch.randn(9, 2),), suite=tmp_path, tolerance=1e-2)
    text = "".join(file.read_text() for file in tmp_path.iterdir())
    assert text.count("softmax(") == 5
    assert " / " not in text


def test_activations():
    names = "gelu silu mish elu celu leaky_relu hardtanh hardswish hardsigmoid softplus logsigmoid relu6 glu"
    check_taken(
        lambda x: [getattr(nn, name)(x) for name in names.split()] + [nn.gelu(x, approximate="tanh")],
        (randn(5, 8),),
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_norms(dynamic):
    def norms(x, w, b, mean, variance):
        return [
            *(nn.layer_norm(x.mT, (6,), w, b), nn.rms_norm(x.mT, (6,), w), nn.group_norm(x, 2, w, b), x.softmax(1)),
            *(nn.batch_norm(x, mean.clone(), variance.clone(), w, b), nn.batch_norm(x, mean, variance, w, b, True)),
            *(nn.instance_norm(x, weight=w, bias=b), x.log_softmax(-1)),
        ]

    calls = [(randn(n, 6, length), randn(6), randn(6), torch.randn(6), torch.rand(6)) for n, length in ((3, 5), (4, 9))]
    check_taken(norms, *calls, dynamic=dynamic, tolerance=1e-4)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    def losses(x, y, labels, weight):
        return [
            nn.cross_entropy(x, labels, reduction=reduction),
            nn.cross_entropy(x, labels, weight, ignore_index=-100, reduction=reduction, label_smoothing=0.1),
            *(loss(x, y, reduction=reduction) for loss in (nn.mse_loss, nn.huber_loss, nn.smooth_l1_loss)),
            nn.binary_cross_entropy_with_logits(x, y, reduction=reduction),
        ]

    check_taken(losses, (randn(4, 6), torch.rand(4, 6), torch.tensor([1, -100, 5, 0]), torch.rand(6)))
