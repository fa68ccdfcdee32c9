"""The importer of nvFuser's scripts. Values are checked by running the imported fusion."""

import io
import math
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import kerf
from kerf.nvfuser import ScriptError, import_script
from kerf.nvfuser.__main__ import main

TYPES = {"float64": "Double", "float32": "Float", "float16": "Half", "int64": "Int", "int32": "Int32", "bool": "Bool"}
TYPES |= {"int16": "Short", "int8": "Char", "uint8": "Byte"}


def run(fusion_text, **inputs):
    fusion = kerf.Fusion(fusion_text, max_variants=0)
    inputs = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in inputs.items()}
    results = fusion(**inputs)
    results = results if isinstance(results, tuple) else (results,)
    updated = {one.name: inputs[one.name] for one in fusion.inputs if one.is_updated}
    return {one.name: result for one, result in zip(fusion.outputs, results, strict=True)} | updated


def floats(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def script(body, inputs=None):
    text = "def nvfuser_fusion_id0(fd : FusionDefinition) -> None :\n"
    text += textwrap.indent(textwrap.dedent(body).strip(), "    ")
    text += "\n\nwith FusionDefinition() as fd:\n    nvfuser_fusion_id0(fd)\n"
    return text if inputs is None else f"{text}\ninputs = [{inputs}]\nfd.execute(inputs)\n"


def script_over(expressions, arguments, with_inputs=True):
    """A script with dynamic extents, whose outputs r0, r1, ... are the expressions. `ops` is short for `fd.ops`."""
    lines, inputs = [], []
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            dtype = f"DataType.{TYPES[value.dtype.name]}"
            lines.append(f"{name} = fd.define_tensor(shape={[-1] * value.ndim}, contiguity=True, dtype={dtype})")
            inputs.append(f"torch.testing.make_tensor({value.shape}, dtype=torch.{value.dtype}, device='cuda:0')")
        else:
            lines.append(f"{name} = fd.define_scalar(None, dtype=DataType.{TYPES[np.array(value).dtype.name]})")
            inputs.append(str(value))
    for at, expression in enumerate(expressions):
        lines += [f"r{at} = {expression.replace('ops.', 'fd.ops.')}", f"fd.add_output(r{at})"]
    return script("\n".join(lines), ", ".join(inputs) if with_inputs else None)


def assert_same(actual, expected, what=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind == "f" and expected.dtype != "float16":
        tolerance = 1e-12 if expected.dtype == "float64" else 2e-5
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)


def check(expected, with_inputs=True, **arguments):
    """`expected` maps nvFuser's expressions to NumPy's results. Returns the fusion."""
    fusion = import_script(script_over(expected, arguments, with_inputs))
    declared = re.findall(r"(?m)^(?:input|scalar) (\w+)", fusion)
    results = run(fusion, **{name: arguments[name] for name in declared})
    for at, (expression, value) in enumerate(expected.items()):
        assert_same(results[f"r{at}"], np.asarray(value), expression)
    return fusion


def error_of(text):
    with pytest.raises(ScriptError) as caught:
        import_script(text, "s.py")
    return str(caught.value)


SOFTMAX = script(
    """
    T0 = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float, stride_order=[0, 1])
    S1 = fd.define_scalar(None, dtype=DataType.Double)
    T2 = fd.ops.mul(T0, S1)
    T3 = fd.ops.exp(T2)
    T4 = fd.ops.sum(T3, dims=[1], keepdim=False, dtype=DataType.Null)
    V5 = fd.ops.shape(T0)
    T6 = fd.ops.broadcast_in_dim(T4, shape=V5, broadcast_dims=[0])
    T7 = fd.ops.div(T3, T6)
    fd.add_output(T7)
    """,
    "\n    torch.randn(264, dtype=torch.float32, device='cuda:0').as_strided((8, 33), (1, 8)),\n    0.5,\n",
)


def test_the_fusion_takes_other_sizes_and_names_the_scripts_own():
    fusion = import_script(SOFTMAX)
    assert "\n# call: A=8 B=33 S1=0.5 T0.strides=1,8\n" in fusion
    x = floats(3, 5)
    assert_same(run(fusion, T0=x, S1=2.0)["T7"], np.exp(2 * x) / np.exp(2 * x).sum(1, keepdims=True))


def test_float_functions():
    x = np.array([-0.99, -0.5, -1e-3, 1e-3, 0.25, 0.75])
    erf = np.vectorize(math.erf)
    names = [
        "abs",
        "ceil",
        "cos",
        "cosh",
        "exp",
        "exp2",
        "expm1",
        "floor",
        "log1p",
        "reciprocal",
        "sign",
        "signbit",
        "sin",
        "sinh",
        "tan",
        "tanh",
        "trunc",
    ]
    expected = {f"ops.{name}(x)": getattr(np, name)(x) for name in names}
    expected |= {f"ops.a{name}(x)": getattr(np, f"arc{name}")(x) for name in ["sin", "cos", "tan", "sinh", "tanh"]}
    expected |= {f"ops.{name}(y)": getattr(np, name)(x + 2) for name in ["log", "log2", "log10", "sqrt", "round"]}
    inner = np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    expected |= {
        "ops.acosh(y)": np.arccosh(x + 2),
        "ops.rsqrt(y)": (x + 2) ** -0.5,
        "ops.frac(ops.neg(y))": np.modf(-x - 2)[0],
        "ops.erf(x)": erf(x),
        "ops.erfc(x)": 1 - erf(x),
        "ops.relu(x)": np.maximum(x, 0),
        "ops.sigmoid(x)": 1 / (1 + np.exp(-x)),
        "ops.silu(x)": x / (1 + np.exp(-x)),
        "ops.gelu(x)": x / 2 * (1 + erf(x / np.sqrt(2))),
        "ops.tanh_gelu(x)": x / 2 * (1 + np.tanh(inner)),
        "ops.atan2(x, y)": np.arctan2(x, x + 2),
        "ops.pow(-2.0, ops.round(y))": (-2.0) ** np.round(x + 2),
        "ops.lerp(x, y, 0.25)": x + 0.5,
        "ops.addcmul(x, x, y, 3)": x + 3 * x * (x + 2),
        "ops.add_alpha(x, y, -2)": -x - 4,
        "ops.sub_alpha(x, y, 2)": -x - 4,
        "ops.threshold(x, 0.25, 7)": np.where(x <= 0.25, 7, x),
        "ops.clamp(x, -0.25, 0.5)": x.clip(-0.25, 0.5),
        "ops.clamp(x, None, 0.5)": np.minimum(x, 0.5),
        "ops.clamp(x, 0.5, None)": np.maximum(x, 0.5),
        "-(x + y) * 2 - x / y": -(2 * x + 2) * 2 - x / (x + 2),
    }
    check(expected, x=x, y=x + 2)


def test_special_values():
    x = np.array([-np.inf, -3e38, -0.0, 0.0, 1e-30, 3e38, np.inf], "float32")
    expected = {
        f"ops.{name}(x)": getattr(np, name)(x) for name in ["isfinite", "isinf", "isneginf", "isposinf", "signbit"]
    }
    expected |= {
        "ops.asinh(x)": np.arcsinh(x),
        "ops.isreal(x)": np.isreal(x),
        'ops.eq(x, fd.define_scalar(float("-inf"), dtype=DataType.Double))': x == -np.inf,
        'ops.isnan(ops.maximum(x, float("nan")))': np.full(7, True),
    }
    check(expected, x=x)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_ops(dtype):
    a, b = np.array([7, -7, 7, -7, 6], dtype), np.array([2, 2, -2, -2, 3], dtype)
    expected = {
        "ops.div(a, b)": np.trunc(a / b).astype(dtype),
        "ops.truediv(a, b)": (a / b).astype("float32"),
        "ops.mod(a, b)": np.fmod(a, b),
        "ops.fmod(a, b)": np.fmod(a, b),
        "ops.remainder(a, b)": a % b,
        "ops.pow(a, 3)": a**3,
        "ops.bitwise_xor(ops.bitwise_and(a, b), ops.bitwise_or(ops.bitwise_not(a), 1))": (a & b) ^ (~a | 1),
        "ops.bitwise_left_shift(a, 2)": a << 2,
        "ops.bitwise_right_shift(a, 1)": a >> 1,
        "ops.logical_right_shift(a, 1)": (a.view(f"u{dtype}") >> 1).view(dtype),
        "ops.logical_right_shift(a, ops.abs(b))": (a.view(f"u{dtype}") >> abs(b).view(f"u{dtype}")).view(dtype),
        "ops.logical_and(a, ops.logical_not(ops.sub(b, 2)))": b == 2,
        "ops.logical_or(ops.lt(a, b), ops.ge(b, 3))": (a < b) | (b >= 3),
        "ops.add(ops.gt(a, 0), ops.le(b, 0))": (a > 0) + (b <= 0),
        "ops.mul(ops.ne(a, 7), ops.eq(b, 2))": (a != 7) * (b == 2),
        f"ops.maximum(a, {np.iinfo(dtype).min})": a,
        "ops.add(a, ops.div(-7, 2))": a - 3,
        "ops.add(a, ops.div(n, 2))": a - 2,
        "ops.add(a, ops.mod(n, 3))": a - 2,
    }
    check(expected, a=a, b=b, n=-5)


def test_type_promotion():
    h, f, i, d = floats(5, dtype="float16"), floats(5) * 3, np.arange(5, dtype="int32"), np.array(0.1)
    wide = h.astype("float32")
    expected = {
        "ops.mul(h, h)": wide * wide,
        "ops.neg(h)": -wide,
        "ops.abs(h)": abs(h),
        "ops.add(f, d)": f + np.float32(d),
        "ops.add(i, d)": i + d,
        "ops.add(i, 1)": i + 1,
        "ops.mul(i, s)": i * 0.1,
        "ops.sqrt(i)": np.sqrt(i, dtype="float32"),
        "ops.where(ops.gt(f, 0), s, 0.7)": np.where(f > 0, 0.1, 0.7),
        "ops.mul(f, ops.exp(s))": f * np.float32(np.exp(0.1)),
        "ops.mul(ops.cast(f, DataType.Double), ops.rsqrt(s))": f.astype("float64") / np.sqrt(0.1),
        "ops.mul(f, ops.reciprocal(ops.cast(ops.size(f, 0), DataType.Double)))": f / 5,
        "ops.clamp(i, 1.5, 3.5)": i.clip(1, 3),
        "ops.cast(f, dtype=DataType.Int)": f.astype("int64"),
    }
    check(expected, h=h, f=f, i=i, d=d, s=0.1)


def test_results_of_a_half_type_are_rounded_before_their_next_use():
    h = np.array([[2048, 1], [-1, 0.3]], "float16")
    wide = h.astype("float32")
    rounded = {
        "ops.sum(h, [1])": wide.sum(1),
        "ops.silu(h)": wide / (1 + np.exp(-wide)),
        "ops.where(ops.gt(h, 0), h, 0.1)": np.where(h > 0, wide, 0.1),
        "ops.pad(h, [1, 0], 0.1)": np.pad(wide, [(0, 0), (1, 0)], constant_values=0.1),
        "ops.iota(3, 0.0, 0.1, DataType.Half)": np.arange(3) * 0.1,
    }
    check(
        {f"ops.cast({key}, DataType.Float)": x.astype("float16").astype("float32") for key, x in rounded.items()}, h=h
    )


def test_reductions():
    x, i = floats(2, 3, 4), np.array([2**31 - 1, 2, 3], "int32")
    expected = {
        "ops.sum(x, dims=[0, -1], keepdim=True, dtype=DataType.Null)": x.sum((0, 2), keepdims=True),
        "ops.sum(x, axes=[1], keep_dim=False, dtype=DataType.Double)": x.sum(1, "float64"),
        "ops.sum(x, DataType.Int)": x.astype("int64").sum(),
        "ops.max(x, dim=1)": x.max(1),
        "ops.min(x)": x.min(),
        "ops.prod(x, [2], True)": x.prod(2, keepdims=True),
        "ops.sum(i)": i.sum(dtype="int64"),
        "ops.sum(i, [0], False, DataType.Int32)": i.sum(dtype="int32"),
        "ops.sum(ops.gt(x, 0), [0])": (x > 0).sum(0),
        "ops.max(ops.gt(x, 0), [0])": (x > 0).any(0),
        "ops.sum(ops.sum(x), [0])": x.sum(),
        "ops.var(x, [1], 1, True)": x.var(1, ddof=1, keepdims=True),
        "ops.var_mean(x, dims=[1, 2], correction=0)[0]": x.var((1, 2)),
        "ops.var_mean(x, dims=[1, 2], correction=0)[1]": x.mean((1, 2)),
        "ops.welford(x, [2])[0]": x.mean(2),
        "ops.welford(x, [2])[1]": x.var(2) * 4,
        "ops.welford(x, [2])[2]": np.full((2, 3), 4),
    }
    check(expected, x=x, i=i)


@pytest.mark.parametrize("with_inputs", [True, False])
def test_layout_ops(with_inputs):
    x, v = floats(4, 6), floats(4)
    expected = {
        "ops.reshape(x, new_shape=[2, -1, x.size(1)])": x.reshape(2, 2, 6),
        "ops.permute(x, dims=[-1, 0])": x.T,
        "ops.broadcast_in_dim(v, shape=[3, -1, 2], broadcast_dims=[1])": np.broadcast_to(v[:, None], (3, 4, 2)),
        "ops.expand(ops.broadcast(v, is_broadcast_dim=[False, True]), ops.shape(x))": np.repeat(v[:, None], 6, 1),
        "ops.squeeze(ops.sum(x, [0], True), dims=[0])": x.sum(0),
        "ops.squeeze(ops.broadcast_in_dim(v, [3, -1], [1]), dims=[0], squeeze_expanded=True)": v,
        "ops.pad(x, [1, 2], 5.0)": np.pad(x, [(0, 0), (1, 2)], constant_values=5),
        "ops.pad(x, pad_widths=[0, -2, 3, 0], value=None)": np.pad(x[:, :4], [(3, 0), (0, 0)]),
        "ops.cat([x, ops.broadcast(v, [False, True])], dim=-1)": np.hstack([x, v[:, None]]),
        "ops.cat([ops.pad(v, [0, 4]), ops.pad(ops.neg(v), [4, 0])], dim=0, manual_padding=True)": np.hstack([v, -v]),
        "ops.slice(x, [1, 2], [3, 9223372036854775807], [1, 1])": x[1:3, 2:],
        "ops.triu(x, 1)": np.triu(x, 1),
        "ops.stride_order(ops.segment_set(ops.set(x)), stride_order=[1, 0])": x,
        "ops.full(shape=[2, ops.at(x.shape(), 0)], fill_value=2.5, dtype=DataType.Half)": np.full((2, 4), 2.5, "f2"),
        "ops.iota(ops.size(x, dim=1), 5, -2, dtype=DataType.Int32)": np.arange(5, -7, -2, "int32"),
    }
    check(expected, with_inputs, x=x, v=v)


@pytest.mark.parametrize("bounds", [(0, 6), (2, 4), (2, 99), (7, 9), (4, 2), (-2, 6), (-99, -1), (1, -2)])
def test_slices_clamp(bounds):
    x, lists = floats(6), ", ".join(f"[{bound}]" for bound in bounds)
    check({f"ops.slice(x, {lists})": x[slice(*bounds)]}, x=x)


def test_lookups():
    x, rows, index = floats(4, 3), np.array([3, 0, 0]), np.array([[2, 0], [1, 1]])
    expected = {
        "ops.index_select(x, rows, dim=0)": x[rows],
        "ops.index_select(x, ops.broadcast(rows, [False, True]), dim=0)": x[rows],
        "ops.gather(x, index, dim=1)": np.take_along_axis(x[:2], index, 1),
        "ops.take_along_axis(x, ops.slice(index, [0, 0], [1, 2]), dim=-1)": x[:, [2, 0]],
        "ops.select(x, 2, dim=1)": x[:, 2],
        "ops.embedding_fwd(index, x, None, None, None, None, None)": x[index],
    }
    check(expected, x=x, rows=rows, index=index)


def test_random_numbers_have_their_distributions_and_are_independent():
    draws = ["ops.uniform(2.0, 4.0, shape=[4000], dtype=DataType.Double)", "ops.normal(1.0, 3.0, [4000])"]
    fusion = import_script(script_over([*draws, "ops.rand_like(r0)"], {}))
    uniform, normal, other = (run(fusion, seed=1, seed_2=2, seed_3=3)[name] for name in ("r0", "r1", "r2"))
    assert "# call: seed=1 seed_2=2 seed_3=3\n" in fusion
    assert 2 <= uniform.min() < 2.01 and 3.99 < uniform.max() < 4
    assert abs(normal.mean() - 1) < 0.2 and abs(normal.std() - 3) < 0.2 and abs(normal - 1).max() > 9
    assert abs(np.corrcoef(uniform, other)[0, 1]) < 0.06


def test_extents_that_meet_share_a_symbol_and_others_do_not():
    x, w, z = floats(4, 4), floats(4), floats(4)
    fusion = check({"ops.mul(x, w)": x * w, "ops.neg(z)": -z}, x=x, w=w, z=z)
    assert "# call: A=4 B=4 C=4\ninput x: f32[A, B]\ninput w: f32[B]\ninput z: f32[C]\n" in fusion


def test_a_dynamic_extent_of_one_broadcasts():
    x, y = floats(3, 1), floats(3, 4)
    expected = {"ops.add(x, y)": x + y, "ops.add(ops.slice(y, [0, 3], [3, 4]), y)": y[:, 3:] + y}
    assert "input x: f32[3, 1]" in check(expected, x=x, y=y)


def test_a_scalar_that_gives_a_size_becomes_that_extent_or_a_constant():
    x, v = floats(3, 4), floats(3)
    expected = {"ops.add(x, ops.broadcast_in_dim(v, [m, n], [0]))": x + v[:, None], "ops.iota(k)": np.arange(5)}
    fusion = check(expected | {"ops.mul(v, n)": v * 4}, x=x, v=v, m=3, n=4, k=5)
    assert "# call: A=3 B=4\n" in fusion
    assert "'k' is a size" in error_of(script_over(["ops.iota(k)"], {"k": 5}, with_inputs=False))


def test_erfc_keeps_its_tail():
    x = np.array([3, 5, 9], "float32")
    check({"ops.log(ops.erfc(x))": np.log([math.erfc(one) for one in x]).astype("float32")}, x=x)


def test_scans_and_sorts():
    x, n = floats(3, 7).round(), np.arange(12, dtype="int32").reshape(3, 4)
    down = np.argsort(-x, axis=1, kind="stable")
    expected = {
        "ops.cumsum(x, 1)": x.cumsum(1),
        "ops.cumprod(n, dim=-1)": n.cumprod(1, dtype="int32"),
        "ops.cummax(x, 0, 0.5)": np.maximum.accumulate(x).clip(0.5),
        "ops.cummin(x, dim=1)": np.minimum.accumulate(x, 1),
        "ops.argsort(x, 1, True, stable=True)": down,
        "ops.topk(x, 2)[1]": down[:, :2],
        "ops.topk(x, k, dim=0, largest=False, sorted=True)[0]": np.sort(x, 0)[:2],
    }
    check(expected, x=x, n=n, k=2)
    assert "k is 8, and the axis has 7" in error_of(script_over(["ops.topk(x, 8)[0]"], {"x": x}))


def test_scatters():
    x, source, index, rows = floats(4, 5), floats(3, 5), np.array([[4, 0, 4], [1, 2, 3]]), np.array([3, 0, 3])
    written, filled, added = x.copy(), x.copy(), x.copy()
    np.put_along_axis(written[:2], index, source[:2, :3], 1)
    np.put_along_axis(filled[:2], index, 7, 1)
    np.add.at(added, rows, source)
    expected = {"ops.scatter(x, index, source, 1)": written, "ops.scatter(x, index, 7.0, dim=-1)": filled}
    check(expected | {"ops.index_put_accumulate(x, rows, source)": added}, x=x, source=source, index=index, rows=rows)


def test_narrow_types():
    u, x = np.array([0, 100, 200], "uint8"), np.array([1.06, -17, 1000], "float32")
    i, stored = u.astype("int8"), "ops.cast(x, dtype=DataType.Float8_e4m3fn)"
    expected = {
        "ops.add(u, 100)": u + np.uint8(100),
        "ops.add(u, i)": u + i,
        "ops.cast(i, DataType.Short)": i.astype("int16"),
    }
    check(expected | {f"ops.mul({stored}, 2.0)": np.array([2, -32, 896], "float32")}, u=u, i=i, x=x)


def test_an_output_lies_in_its_stride_order():
    body = """
        T0 = fd.define_tensor(shape=[2, 3, 4])
        T1 = fd.ops.neg(T0)
        fd.add_output(T1, stride_order=[1, 0, 2])
        T2 = fd.ops.stride_order(T0, stride_order=[0, 2, 1])
        fd.add_output(T2)
        fd.add_output(fd.ops.neg(T2))
    """
    x = floats(2, 3, 4)
    results = run(import_script(script(body)), T0=x).values()
    for result, expected in zip(results, (-x.transpose(2, 0, 1), x.transpose(1, 2, 0), -x), strict=True):
        assert_same(result, expected)
    assert "must rank each of the 3 axes" in error_of(script(body.replace("[1, 0, 2]", "[1, 0]")))


def test_outputs_in_place_repeated_or_passed_through():
    body = """
        T0 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
        T1 = fd.define_tensor(shape=[-1], contiguity=[True], dtype=DataType.Float)
        T2 = fd.ops.add(T0, T1)
        fd.add_output(T2, T0)
        T3 = fd.ops.neg(T0)
        fd.add_output(T3, stride_order=[0])
        fd.add_output(T3)
        fd.add_output(T1)
        fd.add_output(T0)
    """
    a, b = floats(3), np.ones(3, "float32")
    fusion = import_script(script(body))
    assert fusion.endswith("output T3, T3_out, T1_out, T0_new\n")
    results = run(fusion, T0=a, T1=b)
    for name, expected in {"T0": a + b, "T3": -a, "T3_out": -a, "T1_out": b, "T0_new": a + b}.items():
        assert_same(results[name], expected, name)


def test_names_that_kerf_reserves_or_that_are_assigned_again():
    body = """
        input = fd.define_tensor([-1, -1])
        A = fd.ops.abs(input)
        f32 = fd.ops.exp(A)
        inf = None
        é = fd.ops.add(f32, A)
        é = fd.ops.exp(é)
        output = fd.ops.sum(é, [0])
        fd.add_output(output)
    """
    x = floats(2, 3) / 4
    (result,) = run(import_script(script(body)), input_2=x).values()
    assert_same(result, np.exp(np.exp(abs(x)) + abs(x)).sum(0))


@pytest.mark.parametrize(
    ("tensor", "two", "shaped"),
    [
        ("2, DataType.Float", "fd.define_constant(2.0)", "fd.ops.view(x, [2, 3], [3, 2])"),
        ("ndims=2", "fd.define_constant(2)", "fd.ops.view(x, [2, 3], [3, -1])"),
        ("symbolic_sizes=[-1, -1], contiguous=[True, True]", "2", "fd.ops.reshape(x, [2, 3], new_shape=[3, 2])"),
        ("sizes=[2, 3], strides=[3, 1]", "2.0", "fd.ops.reshape(x, original_shape=[2, 3], new_shape=[3, 2])"),
        ("[2, 3], [3, 1], DataType.Float", "fd.define_scalar(2, DataType.Int)", "fd.ops.reshape(x, (3, two))"),
        ("[2, -1], True", "fd.define_scalar(2)", "fd.ops.reshape(x, fd.define_vector([3, two], dtype=DataType.Int))"),
    ],
)
def test_spellings_of_each_period(tensor, two, shaped):
    body = f"""
        x = fd.define_tensor({tensor})
        two = {two}
        y = fd.ops.broadcast_in_dim({shaped}, output_shape=[3, 1, 2], broadcast_dims=[0, 2])
        z = fd.ops.mul(fd.ops.squeeze(y, original_shape=[3, 1, 2], dims=[1]), two)
        fd.add_output(z)
    """
    x = floats(2, 3)
    assert_same(run(import_script(script(body)), x=x)["z"], x.reshape(3, 2) * 2)


@pytest.mark.parametrize(
    ("declared", "inputs", "line"),
    [
        ("[2, 3, 4, 5], True, stride_order=[3, 0, 2, 1]", None, "# call: x.strides=60,1,15,3"),
        ("[2, 3], [None, True], stride_order=[0, 1]", "", "# call: x.strides=1,0"),
        ("[-1, -1], [None, True]", "torch.randn((3,)).as_strided((2, 3), (0, 1))", "# call: A=2 B=3 x.strides=0,1"),
        ("[-1, -1]", "torch.randn(2, 1).expand(2, 3)", "# call: A=2 B=3 x.strides=1,0"),
        ("[1, -1]", "torch.randint(0, 10, (3,)).as_strided((1, 3), (9, 1))", "# call: A=3"),
        ("[-1, -1]", "torch.randn(2, 2 * 3, device=unknown).cuda()", "# call: A=2 B=6"),
        ("[-1, -1]", None, "# The script gives no sizes that can be read; run it with --size A=...,B=..."),
        ("[-1]", "load()", "# The inputs were not read: line 8: cannot follow 'load()' without running the script"),
    ],
)
def test_the_call_line(declared, inputs, line):
    assert line in import_script(script(f"x = fd.define_tensor({declared})\nfd.add_output(x)", inputs)).splitlines()


LOG = f"ERROR    nvfuser: It's broken. Here's a script:\n```python\n{SOFTMAX}```\n  T4 = fd.ops.f(T3)\n  ^^^^\nOh (no\n"


@pytest.mark.parametrize(
    "pasted",
    [
        "\ufeff" + SOFTMAX.replace("\n", "\r\n"),
        SOFTMAX.replace("    ", "\t"),
        SOFTMAX.replace("    ", "\xa0" * 4),
        textwrap.indent(SOFTMAX, "  "),
        LOG + LOG,
        LOG.replace("    T2 =", "    \x1b[1;31mT2\x1b[0m ="),
        textwrap.indent(LOG, "[rank0]: "),
        textwrap.indent(LOG, "E   "),
        textwrap.indent(LOG, "> "),
        re.sub(r"(?m)^(    |(def|with|    nvfuser).*)", "", SOFTMAX.replace("    nvfuser_fusion_id0(fd)", "")),
    ],
)
def test_pasted_scripts(pasted):
    assert import_script(pasted) == import_script(SOFTMAX)


def test_products():
    a, b, v, bias = floats(2, 3, 5), floats(5, 4), floats(5), floats(4)
    expected = {
        "ops.matmul(a, b)": a @ b,
        "ops.matmul(v, b)": v @ b,
        "ops.matmul(a, v)": a @ v,
        "ops.matmul(v, v)": v @ v,
        "ops.matmul(v, ops.permute(a, [0, 2, 1]))": a @ v,
        "ops.linear(a, ops.permute(b, [1, 0]), bias)": a @ b + bias,
        "ops.linear(v, ops.permute(b, [1, 0]), bias=None)": v @ b,
        "ops.linear(a, v)": a @ v,
    }
    check(expected, a=a, b=b, v=v, bias=bias)


def test_a_product_of_halves_is_rounded_once():
    x, w, bias = np.array([[2048, 1]], "float16"), np.ones((1, 2), "float16"), np.ones(1, "float16")
    expected = {
        "ops.linear(x, w, bias)": np.array([[2050]], "float16"),
        "ops.add(ops.linear(x, w), bias)": np.array([[2049]], "float32"),
    }
    check(expected, x=x, w=w, bias=bias)


def attention_in_numpy(q, k, v, scale, bias=0):
    scores = q @ k.swapaxes(-1, -2) * scale + bias
    logarithm = np.logaddexp.reduce(scores, -1)
    return np.exp(scores - logarithm[..., None]) @ v, logarithm.astype("float32")


def test_attention():
    q, k, v = (floats(2, 3, *sizes, dtype="float64") for sizes in ((5, 4), (7, 4), (7, 6)))
    bias, mask = floats(3, 5, 7, dtype="float64"), floats(2, 1, 5, 7) < 0.5
    mask[0, 0, 0] = False
    with np.errstate(invalid="ignore"):
        masked = np.nan_to_num(attention_in_numpy(q, k, v, 0.5, np.where(mask, bias, -np.inf))[0])
    plain, causal = (attention_in_numpy(q, k, v, 0.5, one) for one in (0, np.where(np.tri(5, 7), 0, -np.inf)))
    expected = {
        "ops.sdpfa_fwd(q, k, v, None, None, None)[0]": plain[0],
        "ops.sdpfa_fwd(q, k, v, 0.0, True, None)[1]": causal[1],
        "ops.sdpfa_fwd(q, k, v, is_causal=yes, scale=half)[0]": causal[0],
        "ops.sdpfa_fwd(q, k, v, is_causal=no)[0]": plain[0],
        "ops.sdpfa_fwd(q, k, v, bias=bias, mask=mask)[0]": masked,
    }
    check(expected, q=q, k=k, v=v, bias=bias, mask=mask, yes=True, no=False, half=0.5)


def test_the_gradients_of_attention_drop_the_weights_that_it_dropped():
    body = "".join(f"{name} = fd.define_tensor([2, 5, 4], dtype=DataType.Double)\n" for name in "qkvg") + (
        "y, logarithm, *state = fd.ops.sdpfa_fwd(q, k, v, 0.25, True, None)\n"
        "dq, dk, dv = fd.ops.sdpfa_bwd(g, q, k, v, y, logarithm, 0.25, True, *state, None)\n"
    )
    fusion = import_script(script(body + "".join(f"fd.add_output({name})\n" for name in ("y", "dq", "dk", "dv"))))
    q, k, v, g, step = floats(5, 2, 5, 4, dtype="float64")
    inputs = {"q": q, "k": k, "v": v, "g": g, "seed": 3}
    results = run(fusion, **inputs)
    assert not np.allclose(results["y"], run(fusion, **inputs | {"seed": 4})["y"])
    for name in "qkv":
        above, below = (run(fusion, **inputs | {name: inputs[name] + by * step})["y"] for by in (1e-5, -1e-5))
        # The logarithms pass between the two in f32.
        assert (results[f"d{name}"] * step).sum() == pytest.approx(((above - below) * g).sum() / 2e-5, rel=1e-5)


TWO_TESTS = """
def test_rows(harness):
    rows = 4
    tensors = [torch.randn(rows, 8, dtype=torch.half)]

    def fusion_func(fd):
        t = fd.from_pytorch(tensors[0])
        fd.add_output(fd.ops.sum(t, [1]))

    harness.exec_nvfuser(fusion_func, tensors)

def test_gamma():
    with FusionDefinition() as fd:
        t = fd.define_tensor([-1, -1])
        fd.add_output(fd.ops.lgamma(t))

def test_copy():
    with FusionDefinition() as other:
        other.add_output(other.define_tensor([-1]))
    other.execute([torch.ones(7)])
"""


def test_each_fusion_of_a_script_gets_a_file_and_its_own_inputs(tmp_path, capsys):
    (tmp_path / "t.py").write_text(TWO_TESTS)
    assert main([str(tmp_path / "t.py"), "--out", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err == f"{tmp_path}/t.py:15:23: error: Kerf lacks lgamma (line 15)\n"
    files = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert files.keys() == {"t-test_rows.fusion", "t-test_copy.fusion"}
    assert "# call: A=4 B=8\ninput t: f16[A, B]\n" in files["t-test_rows.fusion"]
    assert "# call: A=7\n" in files["t-test_copy.fusion"]
    assert "has 3 fusions" in error_of(TWO_TESTS)


def test_one_error_names_all_that_is_lacking():
    body = """
        T0 = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float4_e2m1fn)
        T1 = fd.ops.gcd(T0, T0)
        T2 = fd.ops.grouped_mm(T1, T1, T1)
        T3 = fd.ops.gcd(fd.ops.mul(T2, 2j), T0)
    """
    lacking = "DataType.Float4_e2m1fn (line 2), gcd (line 3), grouped_mm (line 4), complex numbers (line 5)"
    assert error_of(script(body)) == f"s.py:2:74: error: Kerf lacks {lacking}"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("z = fd.ops.add(x, y)", "4:9: error: the extents 3 and 2 must be equal"),
        ("z = fd.ops.add(x, w)", "4:23: error: the value of 'w' is not known here"),
        ("z = fd.ops.add(x)", "4:9: error: 'add' takes 2 operands, not 1"),
        ("z = fd.ops.sum(x, dims=[2])", "4:9: error: axis 2 is out of range for 2 axes"),
        ("z = fd.ops.sum(x, dims='a')", "4:9: error: 'dims' of 'sum': expected a list"),
        ("z = fd.ops.sum(x, how=1)", "4:9: error: in this call of 'sum': got an unexpected keyword argument 'how'"),
        ("z = fd.ops.reshape(x, [4])", "4:9: error: cannot reshape 6 elements to [4]"),
        ("z = fd.ops.add(x, 9**9**9)", "4:23: error: cannot follow this operator"),
        ("z = fd.define_scalar(None)", "4:9: error: the script's list of inputs ends before this input"),
        ("z = fd.add_output(x, fd.ops.neg(x))", "4:9: error: only an input can be written in place, and only once"),
        ("for i in range(2): x = fd.ops.neg(x)", "4:5: error: a definition is read only if it is straight-line"),
        ("z = fd.ops.neg(x", "4:19: error: '(' was never closed"),
        ("z = fd.ops.neg(x)", "4:5: error: the fusion has no output; is the script cut short?"),
    ],
)
def test_errors_name_their_place_and_cause(line, error):
    body = f"x = fd.define_tensor([-1, -1])\ny = fd.define_tensor([-1])\n{line}"
    assert error_of(script(body, "torch.randn(2, 3), torch.randn(2)")).startswith(f"s.py:{error}")


@pytest.mark.parametrize(
    "text", ["", "print(1)", "\0\1", "(" * 500, "x = " + "-" * 20000 + "1", "x = 1" + " + 1" * 5000]
)
def test_other_text_is_refused(text):
    assert re.match(r"s\.py:1:\d+: error: ", error_of(text))


def test_nothing_of_a_script_is_executed(tmp_path):
    trace = f"open({str(tmp_path / 'trace')!r}, 'w').close()"
    harmless = [f"{trace}\n{SOFTMAX}", SOFTMAX.replace("'cuda:0'", trace), SOFTMAX.replace("-> None", f"-> {trace}")]
    for text in harmless:
        assert import_script(text) == import_script(SOFTMAX)
    assert "inputs were not read" in import_script(SOFTMAX.replace("0.5,", f"{trace},"))
    assert "cannot follow" in error_of(SOFTMAX.replace("dims=[1]", f"dims={trace}"))
    assert not (tmp_path / "trace").exists()
    subprocess.run([sys.executable, "-c", harmless[0]], capture_output=True, check=False)
    assert (tmp_path / "trace").exists()


def test_the_command_overwrites_nothing_unasked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder, text in (("a", SOFTMAX), ("b", SOFTMAX.replace("0.5", "0.25"))):
        Path(folder).mkdir()
        Path(folder, "r.py").write_text(text)
    assert main(["a/r.py", "b/r.py", "missing.py", "--out", "out", "--force"]) == 2
    assert main(["b/r.py", "--out", "out/r.fusion"]) == 2
    assert capsys.readouterr().err.splitlines() == [
        "out/r.fusion: error: would be written twice, for a/r.py and for b/r.py",
        "missing.py: error: No such file or directory",
        "out/r.fusion: error: exists and differs; --force overwrites it",
    ]
    assert [path.read_text() for path in Path("out").iterdir()] == [import_script(SOFTMAX, "r.py")]
    assert main(["a/r.py", "--out", "out"]) == 0
    assert main(["b/r.py", "--out", "out", "--force"]) == 0
    assert "S1=0.25" in Path("out/r.fusion").read_text()


def test_the_command_is_a_filter(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"caf\xe9\n" + LOG.encode())))
    assert main(["-"]) == 0
    assert capsys.readouterr().out == import_script(SOFTMAX, "-")
