"""kerf.Fusion on the tensors of NumPy and PyTorch."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from comparison import allocated_bytes

import kerf

SCALED = """
input x: f32[M, N]
input w: f32[N]
scalar k: f64
y = x * w * k
total = sum(y, [1])
output y, total
"""
COUNTER = "input n: i64[N]\nscalar step: i32\nupdate n = n + step"


@pytest.fixture(scope="module", params=[None, "emu:h100"])
def scaled(request):
    return kerf.Fusion(SCALED, device=request.param)


def test_it_describes_itself():
    assert [one.name for one in kerf.Fusion(SCALED).outputs] == ["y", "total"]
    assert kerf.Fusion(COUNTER).inputs == (kerf.Parameter("n", "i64", True),)
    assert kerf.Fusion(SCALED).output_shapes([np.empty((2, 3), "f"), np.empty(3, "f")]) == [(2, 3), (2,)]


def test_numpy_in_any_layout(scaled):
    whole = np.arange(60, dtype="f").reshape(6, 10)
    for x in (whole, whole.T, whole[::-2, 1:], whole[:0]):
        w = np.broadcast_to(np.float32(3), x.shape[1])  # read-only
        y, total = scaled(x, k=np.float32(0.5), w=w)
        np.testing.assert_array_equal(y, x * 1.5)
        np.testing.assert_array_equal(total, (x * 1.5).sum(1))


def test_pytorch_gets_its_own_tensors():
    positive, doubled = kerf.Fusion("input x: bf16[N]\np = x > 0\nd = x * 2\noutput p, d")(
        x := torch.randn(9).bfloat16()
    )
    assert torch.equal(positive, x > 0)
    assert torch.equal(doubled, x * 2)


def test_numpy_shares_narrow_integers():
    a, b = np.arange(256, dtype=np.uint8), np.arange(-128, 128, dtype=np.int8)
    fusion = kerf.Fusion("input a: u8[N]\ninput b: i8[N]\nx = a * a\ny = b * 3\nz = a * b\noutput x, y, z")
    for got, wanted in zip(fusion(a, b), (a * a, b * 3, a * b), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    with pytest.raises(kerf.Error, match="declared u8, not i8"):
        fusion(b, b)


@pytest.mark.parametrize("device", [None, "emu:a100", "emu:h100"])
@pytest.mark.parametrize(("name", "dtype"), [("f8e4m3", torch.float8_e4m3fn), ("f8e5m2", torch.float8_e5m2)])
def test_every_8_bit_float_is_read_and_copied(name, dtype, device):
    x = torch.arange(256, dtype=torch.uint8).view(dtype)
    text = f"input x: {name}[N]\nwide = cast(x, f32)\nturned = flip(x, 0)\noutput wide, turned"
    wide, turned = kerf.Fusion(text, device=device)(x)
    assert turned.dtype == dtype
    for got in wide, turned.float().flip(0):
        torch.testing.assert_close(got, x.float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("device", [None, "emu:tiny"])
@pytest.mark.parametrize("library", [np, torch])
def test_an_update_reaches_the_callers_memory(library, device):
    whole = library.zeros(8, dtype=library.int64)
    assert kerf.Fusion(COUNTER, device=device)(whole[1::3], 5) == ()
    assert whole.tolist() == [0, 5, 0, 0, 5, 0, 0, 5]


def test_it_writes_to_the_callers_outputs(scaled):
    y, totals = np.zeros((3, 2), "f"), torch.zeros(4)
    scaled.run([np.ones((2, 3), "f"), torch.ones(3)], [2], [y.T, totals[::2]])
    assert y.min() == 2
    assert totals.tolist() == [6, 0, 6, 0]
    with pytest.raises(kerf.Error, match="must not overlap"):
        scaled.run([np.ones((2, 3), "f"), torch.ones(3)], [2], [y.T, y[0]])


def test_autograd_is_never_misled():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(kerf.Error, match="no gradients"):
        kerf.Fusion("input x: f32[N]\ny = -x\noutput y")(x)
    factor = torch.ones(3, dtype=torch.int64)
    loss = (x * factor).sum()
    kerf.Fusion(COUNTER)(factor, 1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_threads_share_one(scaled):
    start = threading.Barrier(4)

    def work(k):
        start.wait()
        return [scaled(np.ones((64, 40), "f"), np.ones(40, "f"), k)[1][-1] for _ in range(10)]

    assert list(ThreadPoolExecutor(4).map(work, range(4))) == [[40 * k] * 10 for k in range(4)]


def run_in_a_new_process(program, **variables):
    subprocess.run([sys.executable, "-c", program], env=os.environ | variables, check=True)


def test_tensors_lie_at_any_byte(tmp_path):
    # Most of a processor's own instructions would not notice, so the kernels are built to trap.
    compiler = tmp_path / "trapping"
    compiler.write_text('#!/bin/sh\nexec g++ "$@" -fsanitize=alignment -fsanitize-undefined-trap-on-error\n')
    compiler.chmod(0o700)
    program = """
import kerf, numpy as np

def shifted(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    moved[...] = array
    return moved

fusion = kerf.Fusion('''
input x: f16[M, N]
input t: f32[N, M]
input i: i64[M]
input n: f64[M]
y = index_select(x, 0, i) + permute(t, [1, 0]) + pad(slice(x, 1, 1, N), 1, 1, 0)
update n = n + max(x, [1])
output y''')
x, t = np.random.rand(37, 43).astype("e"), np.random.rand(43, 37).astype("f")
aligned = [x, t, np.arange(37)[::-1].copy(), np.ones(37)]
moved = list(map(shifted, aligned))
assert (fusion(*aligned) == fusion(*moved)).all() and (aligned[3] == moved[3]).all()
"""
    run_in_a_new_process(program, KERF_CXX=str(compiler), KERF_CACHE=str(tmp_path))


def test_a_child_of_a_process_that_used_openmp_can_call():
    program = """
import kerf, os, signal, torch

torch.set_num_threads(3)
x = torch.ones(1 << 20) * 2
for generation in range(2):
    if child := os.fork():
        os._exit(os.waitpid(child, 0)[1] != 0)
    signal.alarm(120)  # Only a child that hangs lives to hear it.
    assert kerf.Fusion("input x: f32[N]\\ny = x * x\\noutput y")(x).min() == 4
os._exit(0)  # PyTorch's own thread pool would wait for the parent's threads.
"""
    run_in_a_new_process(program)


def test_it_is_copied_and_pickled_with_its_module():
    module = torch.nn.Module()
    module.count = kerf.Fusion(COUNTER, device="emu:tiny", name="mine")
    module.count(np.zeros(1, "q"), 1)
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        twin.count(n := np.zeros(1, "q"), 2)
        assert n == 2
        with pytest.raises(TypeError, match="mine takes"):
            twin.count()


def test_memory_between_kernels_is_pytorchs():
    fusion = kerf.Fusion("input x: f32[N]\ny = sum(materialize(x * 2))\noutput y")
    assert allocated_bytes(fusion, x := torch.ones(1000)) >= x.nbytes
    assert fusion(x) == 2000


@pytest.mark.parametrize("backend", ["kerf", "eager"])
def test_it_is_called_in_a_compiled_function(backend):
    fusion = kerf.Fusion(
        "input x: f32[in]\ninput n: i64[1]\nscalar k: i32\nupdate n = n + k\n"
        "y = pad(slice(x, 0, 0, in, 2), 0, 0, in)\np = x > 0\noutput y, p"
    )

    def step(x, n, k):
        y, positive = fusion(x * 2, k=k, n=n)
        return y * 3, positive.sum() + n

    compiled = torch.compile(step, backend=backend, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length in (5, 8):
            x, mine, eager = torch.randn(length), torch.tensor([1]), torch.tensor([1])
            torch.testing.assert_close((compiled(x, mine, length), mine), (step(x, eager, length), eager))


def test_scans_sorts_and_bytes_in_a_compiled_function():
    fusion = kerf.Fusion(
        "input x: u8[M, N]\nbest = argtopk(flip(x, 1), N // 2)\nplace = cumsum(x, 0)\n"
        "q = cast(scatter(x, 1, best, best), f8e4m3)\noutput best, place, q"
    )
    compiled = torch.compile(lambda x: fusion(x + 1), backend="kerf", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((3, 5), (4, 8)):
            x = torch.randint(255, shape, dtype=torch.uint8)
            torch.testing.assert_close(compiled(x), fusion(x + 1), rtol=0, atol=0)


def test_other_calls_in_a_compiled_function_are_as_outside_it():
    fusion = kerf.Fusion(SCALED)

    def step(x, w, k):
        y, total = (x.new_empty(shape) for shape in fusion.output_shapes([x, w]))
        fusion.run([x * 2, w], [3], [y, total])
        return y + fusion(x, w, k)[0]

    compiled = torch.compile(step, backend="kerf")
    assert compiled(torch.ones(2, 3), torch.ones(3), torch.tensor(4.0)).min() == 10
    assert torch.compile(lambda x: fusion(x, W, 2)[1] + 1, backend="kerf")(X).tolist() == [7, 7]
    with pytest.raises(kerf.Error, match="no gradients"):
        torch.compile(lambda x: fusion(x, x[0], 2), backend="kerf")(torch.ones(2, 3, requires_grad=True))


def test_a_compiled_function_does_not_keep_it_alive():
    fusion = kerf.Fusion(COUNTER)
    torch.compile(lambda fusion, n: fusion(n, 1), backend="kerf", fullgraph=True)(fusion, torch.tensor([1]))
    alive = weakref.ref(fusion)
    del fusion
    gc.collect()
    assert alive() is None


X, W = np.ones((2, 3), "f"), np.ones(3, "f")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda f: f(X.astype("d"), W, 1), kerf.Error, "input 'x' is declared f32, not f64"),
        (lambda f: f(X, W[:2], 1), kerf.Error, "N"),
        (lambda f: f(X, [1, 2, 3], 1), kerf.Error, "input 'w' must be a tensor .* list"),
        (lambda f: f(X.astype(">f4"), W, 1), kerf.Error, "input 'x' must be a tensor"),
        (lambda f: f(X, W, "1"), kerf.Error, "'k' must be a number"),
        (lambda f: f(X, W), TypeError, r"takes \(x, w, k\), and 'k' is missing"),
        (lambda f: f(X, W, 1, x=X), TypeError, "'x' is given twice"),
        (lambda f: f(X, W, 1, 2), TypeError, "too many"),
        (lambda f: f.run([X, W], [1], [], stream=-1), kerf.Error, "must be a CUstream .* not -1"),
        (lambda f: f.run([X, W], [1], [X]), kerf.Error, "2 outputs, not 1"),
        (lambda _: kerf.Fusion(COUNTER)(np.broadcast_to(np.int64(1), 1), 1), kerf.Error, "writable"),
        (lambda _: kerf.Fusion(COUNTER)(np.ones(1, "q"), 2**70), kerf.Error, "is i32"),
        (lambda _: kerf.Fusion(COUNTER)(np.ones(1, "q"), 0.5), kerf.Error, "is i32"),
        (lambda _: kerf.Fusion("y = full([1], 0, bf16)\noutput y")(), kerf.Error, "NumPy lacks"),
    ],
)
def test_it_says_what_is_wrong(call, error, cause):
    with pytest.raises(error, match=cause):
        call(kerf.Fusion(SCALED))


def test_a_fault_in_a_file_has_its_place(tmp_path):
    path = tmp_path / "é.fusion"
    path.write_text("\ufeffinput x: f32[N]\r\ny = exq(x)\r\noutput y", encoding="utf-8")
    with pytest.raises(kerf.Error, match=r"é\.fusion:2:5: error: unknown function 'exq'"):
        kerf.Fusion.from_file(path)
